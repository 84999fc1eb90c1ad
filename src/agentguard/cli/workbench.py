"""`agentguard workbench`: a guarded browser, served over MCP.

Imports are late, since the browser is an extra and `agentguard --help` loads this module.
"""

from __future__ import annotations

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentguard.cli.common import options
from agentguard.cli.common.options import Misuse
from agentguard.core.text import printable

if TYPE_CHECKING:
    from agentguard.browser import Workbench
    from agentguard.policy import Policy

_PORT = click.IntRange(0, 65535)


@click.command()
@options.policy_option
@click.option(
    "--connection",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the endpoint's `url` and `token` to this owner-only JSON file.",
)
@click.option(
    "--port", type=_PORT, default=0, help="The loopback port. By default, a free one is used."
)
@click.option(
    "--panel/--no-panel",
    default=True,
    help="Ask for consent in the panel, which is the default, or else at this terminal.",
)
@click.option(
    "--regenerate-token",
    is_flag=True,
    help="Give the workbench behind --connection a new token, and exit.",
)
@click.option("--sign-in", metavar="SITE", help="Open a window for you to sign in, and exit.")
@options.workspace_option
@options.store_option
@options.audit_option
def command(
    policy: str | None,
    connection: Path | None,
    port: int,
    panel: bool,
    regenerate_token: bool,
    sign_in: str | None,
    workspace: str | None,
    store: str | None,
    audit: str | None,
) -> None:
    """Serve a guarded Chromium to an agent over MCP, until interrupted."""
    from agentguard.browser import BrowserError
    from agentguard.browser.connection import regenerate

    try:
        if sign_in is not None:
            _sign_in(options.load_policy(policy, workspace), sign_in)
        elif connection is None:
            raise click.UsageError("Give --connection FILE, from which the agent reads its token.")
        elif regenerate_token:
            regenerate(connection)
            click.echo(printable(f"{connection} has a new token. The old one no longer works."))
        else:
            _run(options.load_policy(policy, workspace), connection, port, panel, store, audit)
    except BrowserError as error:
        raise Misuse(printable(str(error), keep="\n")) from error


def _sign_in(policy: Policy, site: str) -> None:
    import asyncio

    with options.extra("browser"):
        from agentguard.browser.sign_in import sign_in
    advice = "Sign in, choose to stay signed in, and close the tab."
    asyncio.run(sign_in(options.open_gate(policy), site, lambda: click.echo(advice, err=True)))


def _run(
    policy: Policy, connection: Path, port: int, panel: bool, store: str | None, audit: str | None
) -> None:
    import asyncio

    from agentguard.approval import Approver, StoreApprover, TerminalApprover
    from agentguard.browser.panel import Feed, Panel
    from agentguard.browser.scoped_store import ScopedStore, owner_of
    from agentguard.store import open_store

    with options.extra("browser"):
        from agentguard.browser import Workbench

    if audit is None and policy.browser.audit.save:
        audit = os.path.join(policy.workspace, os.path.expanduser(policy.browser.audit.file))
    terminal = TerminalApprover() if sys.stdin.isatty() else None
    approver: Approver | None = StoreApprover() if panel or (store and not terminal) else terminal
    feed = Feed()
    log = audit if audit and "://" not in audit else feed
    own = ScopedStore(open_store(store), owner_of(policy.browser.name, connection))
    gate = options.open_gate(policy, store=own, audit=audit, approver=approver, sinks=[feed])
    workbench = Workbench(gate, connection=connection, port=port)
    with ExitStack() as stack:
        if panel:
            page = stack.enter_context(Panel(gate, audit_log=log))
            workbench.reserve_port(page.port)
            click.echo(f"Your panel, for approvals and the stop button: {page.url}", err=True)
        asyncio.run(_serve(workbench, connection))


async def _serve(workbench: Workbench, connection: Path) -> None:
    import asyncio

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with workbench:
        click.echo(printable(f"Serving MCP at {workbench.url}. The token is in {connection}."))
        await stop.wait()
