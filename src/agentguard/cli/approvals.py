"""`agentguard approvals`: answer, from another process, the calls that wait in a store."""

from __future__ import annotations

import json
import os
from typing import Any

import click

from agentguard.approval import Answer, Approvals, Request
from agentguard.approval.stored import RequestTable
from agentguard.approval.terminal import account_name, describe
from agentguard.cli.common.options import (
    Misuse,
    audit_option,
    json_option,
    load_policy,
    open_gate,
    role_option,
    store_option,
)
from agentguard.cli.common.tenants import store_parts, tenant_option
from agentguard.core.text import quoted
from agentguard.store import Store

_SHORT_ID = 12

_seconds_option = click.option(
    "--seconds",
    type=click.FloatRange(0, 1e9, min_open=True),
    help="End the grant after this many seconds.",
)


@click.group()
def command() -> None:
    """List, approve or deny the calls that wait for a person."""


@command.command("list")
@store_option
@tenant_option
@click.option("--user", help="List only the calls from this user's sessions.")
@json_option
def list_(store: str | None, tenant: str | None, user: str | None, as_json: bool) -> None:
    """Show each waiting call."""
    waiting = [r for part in store_parts(store, tenant) for r in Approvals(part).pending(user=user)]
    if as_json:
        click.echo(json.dumps([request.to_dict() for request in waiting]))
        return
    for request in waiting:
        click.echo(f"{request.id[:_SHORT_ID]}  ({request.seconds_left:.0f} s left)")
        click.echo(f"{describe(request)}\n")
    if not waiting:
        click.echo("Nothing waits.")


@command.command()
@click.argument("id")
@store_option
@tenant_option
@audit_option
@role_option
@click.option(
    "--set",
    "edits",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change an argument before the call runs.",
)
@click.option(
    "--session",
    "choice",
    flag_value="session",
    help="Also give a grant for such calls, which lasts for the session.",
)
@click.option(
    "--always",
    "choice",
    flag_value="always",
    help="Also give a grant for such calls, which lasts until it is revoked.",
)
@click.option(
    "--rule", help="Grant this tool or rule, in place of the narrow one that the request shows."
)
@_seconds_option
def approve(id: str, choice: str | None, **details: Any) -> None:
    """Let a waiting call run."""
    if not choice and (details["rule"] or details["seconds"]):
        raise click.UsageError("--rule and --seconds go with --session or --always.")
    if choice and details["edits"]:
        raise click.UsageError("An approval with --set counts once, and cannot become a grant.")
    _answer(id, choice or "once", **details)


@command.command()
@click.argument("id")
@store_option
@tenant_option
@audit_option
@click.option(
    "--never", is_flag=True, help="Also store a grant that denies such calls from now on."
)
@click.option("--note", help="Tell the model why, or what to do in its place.")
@_seconds_option
def deny(id: str, never: bool, **details: Any) -> None:
    """Refuse a waiting call."""
    _answer(id, "never" if never else "deny", **details)


def _answer(
    id: str,
    choice: Any,
    *,
    store: str | None,
    tenant: str | None,
    audit: str | None,
    edits: tuple[str, ...] = (),
    **details: Any,
) -> None:
    too_late = f"No call waits under {quoted(id)}: it may be too late."
    found = [
        (part, request)
        for part in store_parts(store, tenant)
        for request in Approvals(part).pending()
        if len(id) >= 4 and request.id.startswith(id.lower())
    ]
    if not found:
        raise click.ClickException(too_late)
    if len(found) > 1:
        raise Misuse(f"{quoted(id)} starts several ids: give more of it, or --tenant.")
    ((part, request),) = found
    if Answer(choice) not in request.options and not details.get("rule"):
        offered = ", ".join(option.choice for option in request.options)
        raise Misuse(f"This request cannot be answered with `{choice}`. It takes: {offered}.")
    arguments = dict(_edit(request, each) for each in edits) or None
    answer = Answer(choice, who=account_name(), arguments=arguments, **details)
    if not _approvals(part, audit).answer(request.id, answer):
        problem = request.why_not(answer)
        raise click.ClickException(f"{problem} It still waits." if problem else too_late)
    click.echo(f"Answered: {choice}.")


def _approvals(part: Store, audit: str | None) -> Approvals:
    # Slow to load, and `list` does without.
    from agentguard.cli.common.joined_log import joined_log
    from agentguard.policy.grants import checked_rule

    if audit is None:
        return RequestTable(part, checked_rule=checked_rule)
    if os.path.isfile(path := os.path.expanduser(audit)) and not os.path.getsize(path):
        # An agent has opened it, perhaps with a key that is not known here.
        log = click.get_current_context().with_resource(joined_log(audit))
        return open_gate(load_policy(None), store=part, sinks=[log]).approvals
    return open_gate(load_policy(None), store=part, audit=audit).approvals


def _edit(request: Request, setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    if not equals:
        raise click.UsageError(f"Write --set NAME=VALUE, not {quoted(setting)}.")
    if isinstance(request.call.arguments.get(name, ""), str):
        return name, text
    try:
        return name, json.loads(text)
    except ValueError:
        raise click.UsageError(f"{quoted(name)} is not text: give its value as JSON.") from None
