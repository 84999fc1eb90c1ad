"""`agentguard stop`: the stop switch, from another process."""

from __future__ import annotations

import click

from agentguard.approval.stored import RequestTable
from agentguard.cli.common.options import store_option
from agentguard.cli.common.stops import described, target, target_options
from agentguard.cli.common.tenants import store_parts, tenant_option
from agentguard.core.text import printable
from agentguard.store import stops


@click.command()
@store_option
@tenant_option
@click.option(
    "--reason", help="Why they are stopped. The agents are told, and their audit logs keep it."
)
@target_options
def command(store: str | None, tenant: str | None, reason: str | None, **only: str | None) -> None:
    """Stop every agent that uses a store, within a second, until `agentguard resume`."""
    key, (named, *tenants) = target(only), store_parts(store, tenant)
    stops.stop(named, key, reason)
    RequestTable(named).withdraw_stopped()
    click.echo(printable(f"Stopped: {described(key, named)}."))
    if tenants and not stops.crosses_tenants(key):
        click.echo("That is in no tenant. For a tenant's user or session, give --tenant.", err=True)
