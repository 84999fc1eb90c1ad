"""Deciding recorded calls again, under another policy."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable

import click

from agentguard.audit.chain import to_json
from agentguard.audit.formats import Record
from agentguard.cli._audit_show import clipped, subject, warn
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import Blocked
from agentguard.core.values import texts
from agentguard.gate import Gate
from agentguard.policy import Policy

# Rules that answer from what a session or its store held at the time, which no log holds.
_FROM_STATE = re.compile(r"(grant|budget|stopped|store|flow|plan\.step|sender\.chat)\b")
_ALTERED = re.compile(r"\[(REDACTED|CUT):")


class _Protector:
    """The gate that wrote the log kept agents from writing to it, so this one must too."""

    def __init__(self, log: str) -> None:
        self.paths = (os.path.realpath(log),)

    def emit(self, event: object, /) -> None:
        pass


def print_changes(records: Iterable[Record], policy: Policy, log: str, *, as_json: bool) -> int:
    """Print each call whose verdict would change, then a summary. Returns how many."""
    gate = Gate(policy, audit=_Protector(log))
    counts: Counter[str] = Counter()
    for record in records:
        if record.get("kind") != "decision" or "tool" not in record:
            continue
        try:
            decision = _decide(gate, record)
        except (LookupError, TypeError, ValueError) as error:
            warn(f"Skipped record {record.get('seq')}: it is not a call ({error!r}).")
            continue
        if _rests_on_state(record, decision):
            counts["left out"] += 1
        elif decision.verdict == record["verdict"]:
            counts["same"] += 1
        else:
            counts["changed"] += 1
            _print(record, decision, as_json=as_json)
    summary = f"{counts['changed']} of {counts['changed'] + counts['same']} calls would change."
    if counts["left out"]:
        summary += (
            f" {counts['left out']} more were left out: a grant, plan, stop, budget or the flow"
            " rule decided them, and a log does not hold that state."
        )
    click.echo(summary, err=as_json)
    return counts["changed"]


def _decide(gate: Gate, record: Record) -> Decision:
    Verdict(record["verdict"])
    spec = ToolSpec(**record["spec"]) if "spec" in record else None
    # Where the log does not say, the call came from a chat that was listed.
    chat = record.get("chat") or next(iter(gate.policy.senders.chats or ()), None)
    try:
        session = gate.session(agent=record.get("agent"), user=record.get("user"), chat=chat)
    except Blocked as blocked:
        return blocked.decision
    return gate.check(record["tool"], record.get("arguments", {}), spec=spec, session=session)


def _rests_on_state(record: Record, decision: Decision) -> bool:
    """Whether the recorded verdict came from state that would settle this call again."""
    if not _FROM_STATE.match(str(record.get("rule"))):
        return False
    if record["verdict"] == Verdict.DENY or decision.rule == "plan.required":
        return True
    # No state lifts a denial, or silences a question that is not waivable.
    firm = record["verdict"] == Verdict.ALLOW and any(not f.waivable for f in decision.findings)
    return decision.verdict is not Verdict.DENY and not firm


def _print(record: Record, decision: Decision, *, as_json: bool) -> None:
    altered = any(_ALTERED.search(text) for text in texts(record.get("arguments")))
    if as_json:
        keys = ("seq", "id", "time", "agent", "user", "tool", "arguments")
        change = {key: record[key] for key in keys if key in record}
        change["was"] = {key: record.get(key) for key in ("verdict", "rule")}
        change["now"] = {key: getattr(decision, key) for key in ("verdict", "rule", "reason")}
        click.echo(to_json({**change, "redacted": altered}))
        return
    verdicts = f"{record['verdict']} -> {decision.verdict}"
    click.echo(f"{clipped(record.get('seq', '')):>6} {verdicts:<14} {subject(record)}")
    doubt = " (Decided on arguments that were redacted or cut.)" if altered else ""
    click.echo(f"{'':22}{clipped(decision.rule)}: {clipped(decision.reason, 400)}{doubt}")
