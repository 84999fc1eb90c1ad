"""`agentguard pair`: issue, list and revoke the pairings of a running server."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Literal

import click

from agentguard.cli.common.channel import channel_errors, operator_option, secret_option
from agentguard.cli.common.options import Misuse
from agentguard.core.text import printable, quoted

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(ctx: click.Context, option: click.Parameter, text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *([smhd])", text.strip().lower())):
        raise click.BadParameter("give a number and a unit, such as 90s, 15m, 8h or 7d.")
    if not 0 < (seconds := float(match[1]) * _UNITS[match[2]]) <= 366 * _UNITS["d"]:
        raise click.BadParameter("a pairing must last over 0 seconds and at most 366 days.")
    return seconds


@click.command()
@click.option("--agent", metavar="NAME", help="The agent that the pairing is for.")
@click.option(
    "--scope",
    "scopes",
    metavar="TOOL",
    multiple=True,
    help="A tool that the agent may call, as a name or a glob. Repeat it for several. It only "
    "narrows the policy, and must match a hosted tool.",
)
@click.option(
    "--expires",
    metavar="TIME",
    default="1h",
    show_default=True,
    callback=_seconds,
    help="How long the pairing lasts, such as 90s, 15m or 7d. The most is 366 days.",
)
@click.option("--connection", metavar="FILE", help="Where to write the agent's connection file.")
@secret_option
@click.option("--list", "listing", is_flag=True, help="List the live pairings.")
@click.option("--revoke", metavar="ID|AGENT", help="End a pairing, or all of an agent's.")
@click.option("--json", "as_json", is_flag=True, help="Print each pairing as a line of JSON.")
@operator_option
@channel_errors()
def command(
    agent: str | None,
    scopes: tuple[str, ...],
    expires: float,
    connection: str | None,
    secret_in: Literal["keyring", "file"] | None,
    listing: bool,
    revoke: str | None,
    as_json: bool,
    operator: Path,
) -> None:
    """Pair an agent with a running `agentguard serve`, or list or revoke pairings."""
    from agentguard.channel import Operator

    issuing = (agent, scopes, connection)
    if any(issuing) + listing + bool(revoke) != 1 or any(issuing) != all(issuing):
        raise click.UsageError("Give --agent, --scope and --connection; or --list; or --revoke.")
    if not operator.exists():
        raise Misuse(
            f"There is no operator file at {quoted(str(operator))}. Start `agentguard serve` "
            "first, and give both commands the same --operator."
        )
    server = Operator(operator, timeout=30)
    if agent and connection:
        pairings = [
            server.pair(
                connection, agent=agent, scopes=scopes, seconds=expires, secret_in=secret_in
            )
        ]
    else:
        pairings = server.revoke(revoke) if revoke else server.list()
    for p in pairings:
        state = "revoked" if revoke else f"until {p['expires']}"
        line = f"{p['id']}  {p['agent']}  {','.join(p['scopes'])}  {state}"
        click.echo(json.dumps(p) if as_json else printable(line))
    if not pairings:
        click.echo("No live pairings.", err=True)
