"""`agentguard import`: turn another program's permission rules into a policy."""

from __future__ import annotations

import json
from typing import Any, BinaryIO

import click
import tomli_w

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
    keys: dict[str, Any] = {"version": 1}
    for key, value in importer.keys.items():
        table, _, name = key.rpartition(".")
        (keys.setdefault(table, {}) if table else keys)[name] = value
    text = tomli_w.dumps(keys)
    # A policy is UTF-8, whatever the terminal is.
    click.echo(f"# From Claude Code's permission rules.\n{text}".encode(), nl=False)
    for note in dict.fromkeys(importer.notes):
        click.echo(printable(note), err=True)
