"""`agentguard resume`: undo `agentguard stop`."""

from __future__ import annotations

import click

from agentguard.cli.common.options import existing_store, store_option
from agentguard.cli.common.stops import target, target_options
from agentguard.core.text import printable
from agentguard.store import stops


@click.command()
@store_option
@target_options
def command(store: str | None, **only: str | None) -> None:
    """Lift a stop, and list those that remain."""
    key, shared = target(only), existing_store(store)
    click.echo(
        printable(f"Resumed: {key}." if stops.resume(shared, key) else f"Not stopped: {key}.")
    )
    for remaining in stops.in_force(shared):
        click.echo(printable(f"Still stopped: {remaining}."))
