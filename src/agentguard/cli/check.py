"""`agentguard check`: a verdict and why, without running anything."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any, get_args

import click

from agentguard.cli.common.options import (
    existing_store,
    load_policy,
    policy_option,
    store_option,
    workspace_option,
)
from agentguard.core.actions import Dialect
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import Blocked
from agentguard.core.text import printable

_EXIT_CODES = {Verdict.ALLOW: 0, Verdict.DENY: 1, Verdict.ASK: 3}
_COLOURS = {Verdict.ALLOW: "green", Verdict.DENY: "red", Verdict.ASK: "yellow"}
_SUBJECTS = ("command", "read", "write", "url", "tool")


@click.command()
@policy_option
@click.option(
    "--central", metavar="FILE", help="An administrator's policy, which the other can only tighten."
)
@workspace_option
@store_option
@click.option("--command", metavar="LINE", help="Decide this command line.")
@click.option(
    "--dialect",
    type=click.Choice(get_args(Dialect)),
    default="bash",
    show_default=True,
    help="The shell that would read the command.",
)
@click.option("--confined", is_flag=True, help="Decide the command as one that runs confined.")
@click.option("--read", metavar="PATH", help="Decide a read of this path.")
@click.option("--write", metavar="PATH", help="Decide a write to this path.")
@click.option("--url", metavar="URL", help="Decide a request to this URL.")
@click.option("--method", default="GET", show_default=True, help="The HTTP method of that request.")
@click.option(
    "--tool", metavar="NAME", help="Decide a call of this tool, as the policy describes it."
)
@click.option("--args", metavar="JSON", help="The tool's arguments, as a JSON object.")
@click.option("--agent", help="Decide for this agent.")
@click.option("--user", help="Decide for this user.")
@click.option("--chat", help="Decide for this chat.")
@click.option("--json", "as_json", is_flag=True, help="Print the decision as JSON.")
def command(
    policy: str | None, workspace: str | None, store: str | None, as_json: bool, **options: Any
) -> None:
    """Decide a command, path, URL or tool call, and say why. Nothing runs.

    Exits with 0 for allow, 1 for deny, 3 for ask, and 2 if it cannot check.
    """
    from agentguard.gate import Gate

    tool, arguments, spec = _call(options)
    gate = Gate(
        load_policy(policy, workspace),
        store=store and existing_store(store),
        central=options["central"],
    )
    if policy is None and not as_json:
        click.echo("No --policy was given, so the defaults apply.", err=True)
    try:
        session = gate.session(agent=options["agent"], user=options["user"], chat=options["chat"])
        decision = gate.check(tool, arguments, session=session, spec=spec)
    except Blocked as blocked:
        decision = blocked.decision
    if as_json:
        click.echo(json.dumps({"allowed": decision.allowed, **asdict(decision)}))
    else:
        _print(decision)
    raise SystemExit(_EXIT_CODES[decision.verdict])


def _call(options: dict[str, Any]) -> tuple[str, dict[str, Any], ToolSpec | None]:
    """A command, path or URL is checked as a call of the runner's tool for it."""
    given = [name for name in _SUBJECTS if options[name] is not None]
    if len(given) != 1:
        raise click.UsageError(f"Give exactly one of {', '.join(f'--{s}' for s in _SUBJECTS)}.")
    if options["args"] is not None and given != ["tool"]:
        raise click.UsageError("--args goes with --tool.")
    value = options[given[0]]
    match given[0]:
        case "command":
            spec = ToolSpec(
                runs="command", dialect=options["dialect"], confined=options["confined"]
            )
            return "shell", {"command": value}, spec
        case "read":
            return "read_file", {"path": value}, ToolSpec(reads="path")
        case "write":
            return "write_file", {"path": value}, ToolSpec(writes="path")
        case "url":
            arguments = {"url": value, "method": options["method"]}
            return "fetch", arguments, ToolSpec(fetches="url", method="method")
    try:
        arguments = json.loads(options["args"] or "{}")
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"--args is not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise click.UsageError('--args takes an object, such as {"amount": 250}.')
    return value, arguments, None


def _print(decision: Decision) -> None:
    verdict = click.style(decision.verdict, fg=_COLOURS[decision.verdict], bold=True)
    click.echo(f"{verdict}: {decision.reason}")
    click.echo(f"  rule: {printable(decision.rule)}")
    if decision.layer:
        click.echo(f"  layer: {decision.layer}")
    for finding in decision.findings:
        if finding.reason not in decision.reason:
            click.echo(f"  also {finding.verdict}: {finding.reason}")
