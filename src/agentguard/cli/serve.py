"""`agentguard serve`: host guarded tools for paired agents.

Imports are late, since the channel is an extra and `agentguard --help` loads this module.
"""

from __future__ import annotations

import logging
import os
import pkgutil
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from agentguard.cli.common import options
from agentguard.cli.common.channel import channel_errors, operator_option, secret_option
from agentguard.cli.common.options import Misuse
from agentguard.core.text import printable, quoted

if TYPE_CHECKING:
    from agentguard.channel import Server
    from agentguard.gate import Gate


@click.command()
@click.option(
    "--tools",
    metavar="MODULE:NAME",
    required=True,
    help="A list of functions to host, sync or async, with or without @guarded. Generators "
    "cannot be hosted. The module must be installed or in the current folder.",
)
@click.option(
    "--socket", metavar="PATH", help="Listen on this unix socket, which only you can use."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Listen on this port of 127.0.0.1. By default, a free one is used.",
)
@operator_option
@secret_option
@options.policy_option
@options.workspace_option
@options.store_option
@options.audit_option
@channel_errors()
def command(
    tools: str,
    socket: str | None,
    port: int | None,
    operator: Path,
    secret_in: Literal["keyring", "file"] | None,
    policy: str | None,
    workspace: str | None,
    store: str | None,
    audit: str | None,
) -> None:
    """Host guarded tools for the agents that `agentguard pair` admits.

    A call that needs approval waits in the store if there is one, or else asks at this terminal.
    """
    import asyncio

    from agentguard.approval import StoreApprover, TerminalApprover
    from agentguard.channel import Server

    if socket is not None and port is not None:
        raise click.UsageError("Give --socket or --port, not both.")
    terminal = TerminalApprover() if sys.stdin.isatty() else None
    gate = options.open_gate(
        options.load_policy(policy, workspace),
        approver=StoreApprover(wait=True) if store else terminal,
        audit=audit,
        store=store,
    )
    before = set(sys.modules)
    server = Server(
        gate,
        _load(tools),
        operator=operator,
        socket=socket,
        port=port or 0,
        secret_in=secret_in or "keyring",
    )
    _protect(gate, sys.modules.keys() - before)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("agentguard.channel").setLevel(logging.INFO)
    asyncio.run(_serve(server, operator))


def _load(name: str) -> list[Any]:
    # Last, so that a file in the workspace cannot stand in for an installed module.
    sys.path.append(os.getcwd())
    try:
        tools = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise Misuse(f"--tools {quoted(name)} cannot be loaded: {printable(str(error))}") from error
    finally:
        sys.path.remove(os.getcwd())
    if not isinstance(tools, list | tuple) or not tools:
        raise Misuse(f"--tools {quoted(name)} is not a list of functions. Write MODULE:NAME.")
    return list(tools)


def _protect(gate: Gate, modules: set[str]) -> None:
    """What an agent wrote to the tools' code would run as the server at its next start."""
    specs = [getattr(sys.modules[name], "__spec__", None) for name in sorted(modules)]
    exposed = [
        spec
        for spec in specs
        if spec and spec.has_location and gate.paths.check(spec.origin, "write").allowed
    ]
    for spec in exposed:
        for file in filter(None, (spec.origin, spec.cached)):
            gate.hide(file)
    if exposed:
        warning = (
            f"Warning: the tools' code, such as {exposed[-1].origin}, lies where agents may write. "
            "The loaded files are now hidden from them, but a new file could stand in for one at "
            "the next start. Keep the code out of the workspace."
        )
        click.echo(printable(warning), err=True)


async def _serve(server: Server, operator: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    # The default has a few threads for each core, and tools mostly wait.
    loop.set_default_executor(ThreadPoolExecutor(64))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with server:
        where = (
            f"loopback port {server.address}" if isinstance(server.address, int) else server.address
        )
        click.echo(printable(f"Listening on {where}. The operator file is {operator}."))
        await stop.wait()
        for number in (signal.SIGINT, signal.SIGTERM):  # A second signal ends a stuck tool too.
            signal.signal(number, signal.SIG_DFL)
