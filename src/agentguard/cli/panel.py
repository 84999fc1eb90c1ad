"""`agentguard panel`: a local page for the requests that wait in a store.

The panel is imported late, since `agentguard --help` loads every command's module.
"""

from __future__ import annotations

import os
import signal
import time
from contextlib import ExitStack, suppress

import click

from agentguard.cli.common.options import (
    Misuse,
    existing_store,
    load_policy,
    open_gate,
    role_option,
    store_option,
)
from agentguard.cli.common.tenants import tenant_option
from agentguard.core.text import quoted, suggestion
from agentguard.store import Store
from agentguard.store.tenants import TenantStore, tenants_of


@click.command()
@store_option
@tenant_option
@click.option(
    "--audit",
    metavar="LOG",
    help="The gate's audit log. The panel searches it, and adds what you do on the page.",
)
@click.option(
    "--policy",
    metavar="FILE",
    help="The gate's policy, which is read once for its host lists. Without it, only the hosts "
    "from grants are shown.",
)
@role_option
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The loopback port, by default a free one. Forward it over SSH under the same number.",
)
@click.option(
    "--notify/--no-notify", default=True, help="Raise a system notification for each request."
)
def command(
    store: str | None,
    tenant: str | None,
    audit: str | None,
    policy: str | None,
    roles: tuple[str, ...],
    port: int,
    notify: bool,
) -> None:
    """Serve a page for approvals, the live audit, the host lists and the stop switch.

    It prints its address, which holds a token. Whoever has that can answer in your name.
    Without --tenant, it covers every tenant.
    """
    from agentguard.browser.panel import Panel
    from agentguard.cli.common.audit_show import log_at, open_log, warn
    from agentguard.cli.common.joined_log import joined_log

    loaded, shared = load_policy(policy), _store(store, tenant)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        log = None
        if audit is not None:
            if log_at(audit).exists():
                open_log(audit)
            else:
                warn(f"There is no audit log at {audit} yet.")
            log = stack.enter_context(joined_log(audit))
            log.flush()
            if log.problem:
                warn(f"What is done here will not be audited for now, since {log.problem}.")
        gate = open_gate(loaded, store=shared, sinks=[log] if log else [])
        panel = Panel(
            gate, audit_log=log, port=port, notify=notify, roles=roles, show_policy=bool(policy)
        )
        try:
            stack.enter_context(panel)
        except OSError as error:
            raise Misuse(f"Port {port} cannot be used: {error.strerror}.") from error
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        click.echo("Open this address, and keep it from agents. Ctrl-C closes the panel.", err=True)
        click.echo(panel.url)
        while True:
            time.sleep(0.5)
            if log and log.held:
                log.flush()


def _store(location: str | None, tenant: str | None) -> Store:
    """The panel may start before any agent has, so what is missing is only pointed out."""
    from agentguard.cli.common.audit_show import warn
    from agentguard.cli.common.awaited_store import AwaitedStore

    store: Store
    if location and "://" not in location and not os.path.exists(os.path.expanduser(location)):
        warn(f"There is no store at {location} yet. The panel waits for an agent to create it.")
        store = AwaitedStore(location)
    else:
        store = existing_store(location)
        if tenant and tenant not in (known := tenants_of(store)):
            hint = suggestion(tenant, known)
            warn(f"No gate has used this store as the tenant {quoted(tenant)} yet. {hint}".rstrip())
    try:
        return store if tenant is None else TenantStore(store, tenant)
    except ValueError as error:
        raise Misuse(f"--tenant: {error}.") from error
