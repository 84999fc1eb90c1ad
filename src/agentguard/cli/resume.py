"""`agentguard resume`: undo `agentguard stop`."""

from __future__ import annotations

import click

from agentguard.cli.common.options import store_option
from agentguard.cli.common.stops import described, target, target_options
from agentguard.cli.common.tenants import store_parts, tenant_option
from agentguard.core.text import printable
from agentguard.store import stops


@click.command()
@store_option
@tenant_option
@target_options
def command(store: str | None, tenant: str | None, **only: str | None) -> None:
    """Lift a stop, and list those that remain."""
    key, parts = target(only), store_parts(store, tenant)
    result = "Resumed" if stops.resume(parts[0], key) else "Not stopped"
    click.echo(printable(f"{result}: {described(key, parts[0])}."))
    for part in store_parts(store, None):
        # A tenant sees the stops that are for all, and those are listed once.
        own = [each for each in stops.in_force(part) if part.get(stops.KIND, each)]
        for remaining in own:
            click.echo(printable(f"Still stopped: {described(remaining, part)}."))
