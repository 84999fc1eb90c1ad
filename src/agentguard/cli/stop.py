"""`agentguard stop`: the stop switch, from another process."""

from __future__ import annotations

import click

from agentguard.approval.stored import RequestTable
from agentguard.cli.common.options import existing_store, store_option
from agentguard.cli.common.stops import target, target_options
from agentguard.core.text import printable
from agentguard.store import stops


@click.command()
@store_option
@click.option("--reason", help="Shown to the agents, and kept in their audit logs.")
@target_options
def command(store: str | None, reason: str | None, **only: str | None) -> None:
    """Stop every agent that uses a store, within a second, until `agentguard resume`."""
    key, shared = target(only), existing_store(store)
    stops.stop(shared, key, reason)
    RequestTable(shared).withdraw_all(
        lambda session: key in stops.targets(session), everywhere=True
    )
    click.echo(printable(f"Stopped: {key}."))
