"""`agentguard approvals`: answer, from another process, the calls that wait in a store."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

import click

from agentguard.approval import Answer, Approvals, Request
from agentguard.approval.terminal import account_name, describe
from agentguard.cli.common.options import Misuse, existing_store, json_option, store_option
from agentguard.core.text import quoted

_SHORT_ID = 12

_seconds_option = click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), help="How long to remember the answer."
)


@click.group()
def command() -> None:
    """List, approve or deny the calls that wait for a person."""


@command.command("list")
@store_option
@json_option
def list_(store: str | None, as_json: bool) -> None:
    """Show each waiting call."""
    waiting = Approvals(existing_store(store)).pending()
    if as_json:
        click.echo(json.dumps([_as_data(request) for request in waiting]))
        return
    for request in waiting:
        click.echo(f"{request.id[:_SHORT_ID]}  ({request.seconds_left:.0f} s left)")
        click.echo(f"{describe(request)}\n")
    if not waiting:
        click.echo("Nothing waits.")


@command.command()
@click.argument("id")
@store_option
@click.option("--session", "choice", flag_value="session", help="Remember it for the session.")
@click.option("--always", "choice", flag_value="always", help="Remember it for good.")
@click.option("--rule", help="Remember this tool or rule, in place of the narrow one shown.")
@_seconds_option
def approve(id: str, store: str | None, choice: str | None, **details: Any) -> None:
    """Let a waiting call run."""
    if not choice and any(details.values()):
        raise click.UsageError("--rule and --seconds go with --session or --always.")
    if details["rule"]:
        from agentguard.policy.grants import checked_rule

        checked_rule(details["rule"], "allow")
    _answer(store, id, choice or "once", details)


@command.command()
@click.argument("id")
@store_option
@click.option("--never", is_flag=True, help="Remember it for good.")
@click.option("--note", help="Tell the model why, or what to do in its place.")
@_seconds_option
def deny(id: str, store: str | None, never: bool, **details: Any) -> None:
    """Refuse a waiting call."""
    _answer(store, id, "never" if never else "deny", details)


def _answer(store: str | None, id: str, choice: Any, details: dict[str, Any]) -> None:
    approvals = Approvals(existing_store(store))
    found = [r for r in approvals.pending() if len(id) >= 4 and r.id.startswith(id.lower())]
    if len(found) > 1:
        raise Misuse(f"{quoted(id)} starts several ids: give more of it.")
    if found and Answer(choice) not in found[0].options and not details.get("rule"):
        offered = ", ".join(option.choice for option in found[0].options)
        raise Misuse(f"This request cannot be answered with `{choice}`. It takes: {offered}.")
    if not found or not approvals.answer(
        found[0].id, Answer(choice, who=account_name(), **details)
    ):
        raise click.ClickException(f"No call waits under {quoted(id)}: it may be too late.")
    click.echo(f"Answered: {choice}.")


def _as_data(request: Request) -> dict[str, Any]:
    return {
        "id": request.id,
        "call": asdict(request.call),
        "session": asdict(request.session),
        "decision": asdict(request.decision),
        "preview": request.preview,
        "options": [option.choice for option in request.options],
        "deadline": request.deadline.isoformat(),
        "would_allow": request.would_allow,
        "would_deny": request.would_deny,
    }
