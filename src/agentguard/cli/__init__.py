"""The `agentguard` command. Each module here holds one subcommand, named `command`."""

from __future__ import annotations

import pkgutil
from importlib import import_module
from typing import Any

import click

from agentguard.cli.common.options import Misuse
from agentguard.core.errors import InputTooLarge, PolicyError, StoreError
from agentguard.core.text import printable
from agentguard.core.version import __version__


class _Commands(click.Group):
    """Imports only the subcommand that runs, since a hook starts once for each tool call."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name for m in pkgutil.iter_modules(__path__) if not m.ispkg)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (PolicyError, InputTooLarge, StoreError) as error:
            raise Misuse(printable(str(error), keep="\n")) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="agentguard")
def main() -> None:
    """One policy for what an AI agent may read, write, run and fetch."""
