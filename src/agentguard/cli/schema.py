"""`agentguard schema`: the policy file's JSON Schema."""

from __future__ import annotations

import json

import click


@click.command()
def command() -> None:
    """Print the JSON Schema of a policy file, for an editor to complete and check it."""
    from agentguard.policy import Policy

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    about = {"description": "The rules for what an agent may do."}  # Not the Python docstring.
    click.echo(json.dumps(dialect | Policy.model_json_schema() | about, indent=2))
