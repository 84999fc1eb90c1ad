"""`agentguard import`: turn another program's permission rules into a policy."""

from __future__ import annotations

import json
from typing import Any, BinaryIO

import click

from agentguard.cli.common.options import Misuse
from agentguard.core.errors import PolicyError
from agentguard.core.text import printable, quoted
from agentguard.hooks.claude_rules import Importer

_MAX_BYTES = 2**20


@click.command()
@click.argument("agent", type=click.Choice(["claude"], case_sensitive=False))
@click.argument("files", metavar="SETTINGS...", type=click.File("rb"), nargs=-1, required=True)
def command(agent: str, files: tuple[BinaryIO, ...]) -> None:
    """Print a policy with the permission rules of Claude Code's settings files.

    What cannot be carried over is named on standard error.
    """
    importer = Importer()
    for file in files:
        try:
            if len(data := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                raise PolicyError("it is larger than the limit of 1 MB")
            importer.add(json.loads(data), file.name)
        except (PolicyError, ValueError, RecursionError) as error:
            cause = printable(str(error))
            raise Misuse(f"{quoted(file.name)} is not a JSON settings file: {cause}") from None
    lines = ["# From Claude Code's permission rules.", "version = 1"]
    for key, value in importer.keys.items():
        if isinstance(value, list):
            lines += ["", f"{key} = [", *(f"    {_toml(item)}," for item in value), "]"]
        else:
            lines += [f"{key} = {_toml(value)}"]
    click.echo("\n".join(lines).encode())  # A policy is UTF-8, whatever the terminal is.
    for note in dict.fromkeys(importer.notes):
        click.echo(printable(note), err=True)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(part)}" for key, part in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
