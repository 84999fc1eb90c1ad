"""Deciding recorded calls again, under another policy."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import click

from agentguard.audit.chain import to_json
from agentguard.audit.formats import Record
from agentguard.cli.common.audit_show import clipped, subject, warn
from agentguard.cli.common.options import load_policy
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import Blocked
from agentguard.gate import Gate

# Rules that answer from what a session or its store held at the time, which no log holds.
_FROM_STATE = re.compile(
    r"(grant|budget|limit|session\.required|stopped|store|flow|plan\.step|sender\.chat)\b"
)
_ALTERED = re.compile(r"\[(REDACTED|CUT):")
_LEFT_OUT = (
    (
        "state",
        "a grant, plan, stop, limit or the flow rule decided them, and a log does not hold that"
        " state",
    ),
    ("refused early", "an adapter or the browser refused them on grounds of its own"),
    ("skipped", "they could not be decided"),
)


class _Protector:
    """The gate that wrote the log kept agents from writing to it, so this one must too."""

    def __init__(self, log: str) -> None:
        self.paths = (os.path.realpath(log),)

    def emit(self, event: object, /) -> None:
        pass


def print_changes(
    records: Iterable[Record], log: str, policy: str, workspace: str | None, *, as_json: bool
) -> int:
    """Print each call whose verdict would change, then a summary. Returns how many."""

    @lru_cache(maxsize=32)
    def gate_in(folder: str | None) -> Gate:
        return Gate(load_policy(policy, folder), audit=_Protector(log))

    own = gate_in(workspace).paths.root
    counts: Counter[str] = Counter()
    folders: set[str] = set()
    for record in records:
        if record["kind"] != "decision" or "tool" not in record:
            continue
        if "actions" not in record:
            counts["refused early"] += 1
            continue
        try:
            folder = record.get("workspace", own)
            decision = _decide(gate_in(workspace or folder), record)
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            warn(f"Skipped record {record.get('seq')}: it cannot be decided ({error!r}).")
            counts["skipped"] += 1
            continue
        if folder != own and folder not in folders:
            folders.add(folder)
            where = f"{own}, so verdicts may change for that alone" if workspace else "it again"
            warn(f"Calls were made in the workspace {folder}. They are decided in {where}.")
        if _rests_on_state(record, decision):
            counts["state"] += 1
        elif decision.verdict == record["verdict"]:
            counts["same"] += 1
        else:
            counts["changed"] += 1
            counts["unplaced"] += "workspace" not in record and not workspace
            _print(record, decision, as_json=as_json)
    if counts["unplaced"]:
        warn(f"Calls were decided in {own}. If they were made elsewhere, give --workspace.")
    summary = [f"{counts['changed']} of {counts['changed'] + counts['same']} calls would change."]
    summary += [f"{counts[k]} more were left out: {why}." for k, why in _LEFT_OUT if counts[k]]
    click.echo(" ".join(summary), err=as_json)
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
    # The recorded verdict is on what the model sent, not on an approver's edit of that.
    arguments = record.get("proposed") or record.get("arguments", {})
    return gate.check(record["tool"], arguments, spec=spec, session=session)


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
    altered = bool(_ALTERED.search(to_json(record.get("arguments", {}))))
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
