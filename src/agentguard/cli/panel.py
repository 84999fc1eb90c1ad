"""`agentguard panel`: a local page for the requests that wait in a store.

The panel is imported late, since `agentguard --help` loads every command's module.
"""

from __future__ import annotations

import signal
import time
from contextlib import ExitStack, suppress

import click

from agentguard.cli.common.options import (
    Misuse,
    existing_store,
    load_policy,
    open_gate,
    store_option,
)


@click.command()
@store_option
@click.option("--audit", metavar="LOG", help="Show this audit log. Stops and list edits are added.")
@click.option("--policy", metavar="FILE", help="Show this policy's host lists.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--notify/--no-notify", default=True, help="Raise a notification for each request.")
def command(
    store: str | None, audit: str | None, policy: str | None, port: int, notify: bool
) -> None:
    """Serve a page for approvals, the live audit, the host lists and the stop switch.

    It prints its address, which holds a token. Whoever has that can approve anything.
    """
    from agentguard.browser.panel import Panel
    from agentguard.cli.common.audit_show import open_log, warn

    loaded, shared = load_policy(policy), existing_store(store)
    log = None if audit is None else open_log(audit).path
    try:
        gate = open_gate(loaded, store=shared, audit=log)
    except Misuse as error:  # Answering and stopping matter more than a log that is read-only.
        warn(f"Stops and list edits made here will not be audited, since {error.message}")
        gate = open_gate(loaded, store=shared)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            panel = stack.enter_context(Panel(gate, audit_log=log, port=port, notify=notify))
        except OSError as error:
            raise Misuse(f"Port {port} cannot be used: {error.strerror}.") from error
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        click.echo("Open this address, and keep it from agents. Ctrl-C closes the panel.", err=True)
        click.echo(panel.url)
        while True:
            time.sleep(3600)
