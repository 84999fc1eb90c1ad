"""`agentguard call`: one request over the paired channel."""

from __future__ import annotations

import json
from typing import BinaryIO

import click

from agentguard.cli.common.channel import channel_errors
from agentguard.cli.common.options import Misuse
from agentguard.core.errors import Blocked


@click.command()
@click.option("--connection", metavar="FILE", required=True, help="The file that `pair` wrote.")
@click.option(
    "--request",
    type=click.File("rb"),
    required=True,
    help='A file, or - for standard input, with {"action": NAME, "args": {...}}.',
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Hang up after this many seconds, which cancels the call.",
)
@channel_errors()
def command(connection: str, request: BinaryIO, timeout: float | None) -> None:
    """Call a tool that `agentguard serve` hosts, and print its result as JSON.

    Exits with 0 for a result, 1 if the gate blocks the call, and 2 for any other failure.
    """
    from agentguard.channel import Client, messages, wire

    if len(text := request.read(wire.MAX_BODY + 1)) > wire.MAX_BODY:
        raise wire.too_large("The request")
    try:
        call = messages.parse(messages.Call, json.dumps(json.loads(text)))
    except (ValueError, RecursionError) as error:
        raise Misuse(f"The request is not valid JSON: {error}") from None
    try:
        client = Client(connection, timeout=timeout)
        click.echo(json.dumps(client.call(call.action, call.args, call_id=call.call_id)))
    except Blocked as blocked:
        click.echo(blocked, err=True)
        raise SystemExit(1) from None
