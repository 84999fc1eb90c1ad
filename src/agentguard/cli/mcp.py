"""`agentguard mcp`: put the gate between any MCP client and an unmodified server."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any, NoReturn

import click

from agentguard.adapters.approving import approve_command
from agentguard.approval import Answer, Request, StoreApprover
from agentguard.cli.common.options import (
    Misuse,
    audit_option,
    extra,
    load_policy,
    open_gate,
    policy_option,
    store_option,
    workspace_option,
)
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import printable, quoted
from agentguard.guards.redaction import redact


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("server", nargs=-1, required=True, metavar="-- COMMAND... | URL")
@policy_option
@workspace_option
@store_option
@audit_option
@click.option(
    "--specs",
    type=click.Choice(["filesystem", "fetch", "git", "none"], case_sensitive=False),
    help="Which reference server this is, if its command does not show that.",
)
@click.option(
    "--ask",
    type=click.Choice(["client", "store"], case_sensitive=False),
    default="client",
    show_default=True,
    help="Who is asked for consent. With a client that has no elicitation, requests wait in "
    "the store.",
)
@click.option(
    "--name",
    help="The name under which the server's pins are kept. By default, it is the whole command "
    "or URL.",
)
@click.option("--agent", help="The agent's name, for the policy's [agents] and the audit.")
@click.option(
    "--session",
    help="A session id. Proxies with the same store and id share budgets and the flow rule's "
    "marks, also after a restart.",
)
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Send this header to a server at a URL. ${VARIABLE} in it is read from the environment.",
)
def command(server: tuple[str, ...], headers: tuple[str, ...], **options: Any) -> None:
    """Guard an MCP server. Give this command to the client in place of the server's own.

    Without --store, pins, grants, requests and stops end with the process.
    """
    import asyncio

    with extra("mcp"):
        from agentguard.mcp_proxy import servers, transports
        from agentguard.mcp_proxy.calls import GuardedCalls
        from agentguard.mcp_proxy.pins import ToolPins

    is_url = server[0].lower().startswith(("http://", "https://"))
    if is_url and len(server) > 1:
        raise click.UsageError("Put the options before the URL, and nothing after it.")
    if headers and not is_url:
        raise click.UsageError("--header goes with a URL.")
    if options["ask"] == "store" and not options["store"]:
        raise click.UsageError("--ask store needs --store.")

    def through_store(request: Request) -> Answer:
        hint = approve_command(gate.store, request.id)
        click.echo(f"{quoted(request.call.tool)} waits for an answer: {hint}", err=True)
        return StoreApprover()(request)

    policy = load_policy(options["policy"], options["workspace"])
    pins = ToolPins(options["name"] or shlex.join(server))
    gate = open_gate(
        policy,
        store=options["store"],
        audit=options["audit"],
        approver=through_store if options["store"] else _nobody,
        guards=[pins],
    )
    click.get_current_context().call_on_close(gate.store.close)
    session = gate.session(agent=options["agent"], id=options["session"])
    known = servers.tools_of(options["specs"] or (None if is_url else servers.recognised(server)))
    calls = GuardedCalls(session, pins, known, elicit=options["ask"] == "client")
    transport: transports.Transport
    if is_url:
        transport = transports.by_url(server[0], dict(map(_header, headers)))
    else:
        transport = transports.by_command(server, calls)
    try:
        client_left = asyncio.run(transports.serve(transport, calls))
    except Exception as error:
        raise Misuse(redact(f"The server {quoted(server[0])} failed: {_cause(error)}")) from None
    if not client_left:
        raise Misuse(redact(f"The server {quoted(server[0])} has ended."))


def _nobody(request: Request) -> NoReturn:
    reason = (
        f"{request.decision.reason} This client cannot ask. Tell the user, who can allow it in "
        "the policy, or start the proxy with --store and approve it from a terminal."
    )
    raise Blocked(refusal(reason, "approval.no_approver"))


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon or not re.fullmatch(r"[\w-]+", name.strip()):
        raise click.UsageError("Write a header as 'NAME: VALUE'.")
    try:
        return name.strip(), re.sub(r"\$\{(\w+)\}", lambda m: os.environ[m[1]], value).strip()
    except KeyError as missing:
        raise Misuse(f"The variable {missing} of a --header is not set.") from None


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return printable(str(error) or type(error).__name__)
