"""Deciding recorded calls again, under another policy."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import click

from agentguard.audit.chain import to_json
from agentguard.audit.formats import Record
from agentguard.cli.common.audit_show import clipped, subject, warn
from agentguard.cli.common.options import load_policy
from agentguard.core.actions import Action, Fetch, Read, Write
from agentguard.core.calls import ToolCall, ToolSpec
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import Blocked
from agentguard.gate import Gate, pipeline
from agentguard.gate.api import state_of
from agentguard.store import MemoryStore

RAN = ("allowed", "approved", "observed")
ALTERED = re.compile(r"\[(REDACTED|CUT):")
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(E[+-][0-9]{1,2})?")
# Rules that answer from what a session or its store held at the time.
_NOT_IN_A_LOG = r"grant|budget|limit|session\.|stopped|store|plan\.step|sender\.chat|undo"
FROM_STATE = re.compile(rf"({_NOT_IN_A_LOG}|flow|target|host\.new_port)\b")
_LEFT_OUT = (
    (
        "state",
        "a grant, plan, stop or limit decided them, or the user's words or a result, and a log"
        " does not hold those",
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
    records: Iterable[tuple[Record, bool]],
    log: str,
    policy: str,
    workspace: str | None,
    *,
    as_json: bool,
) -> int:
    """Print each call whose verdict would change, then a summary. Returns how many.

    Each record comes with whether to report on it. The others still count for the flow rule.
    """
    sessions = MemoryStore()

    @lru_cache(maxsize=32)
    def gate_in(folder: str | None) -> Gate:
        return Gate(load_policy(policy, folder), audit=_Protector(log), store=sessions)

    own = gate_in(workspace).paths.root
    counts: Counter[str] = Counter()
    folders: set[str] = set()
    for record, wanted in records:
        if record["kind"] not in ("decision", "action") or "tool" not in record:
            continue
        wanted = wanted and record["kind"] == "decision"
        if "actions" not in record:
            counts["refused early"] += wanted
            continue
        try:
            folder = record.get("workspace", own)
            gate = gate_in(workspace or folder)
            decision = _replay(gate, record)
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            if wanted:
                warn(f"Skipped record {record.get('seq')}: it cannot be decided ({error!r}).")
                counts["skipped"] += 1
            continue
        if not wanted or decision is None:
            continue
        if folder != own and folder not in folders:
            folders.add(folder)
            where = f"{own}, so verdicts may change for that alone" if workspace else "it again"
            warn(f"Calls were made in the workspace {folder}. They are decided in {where}.")
        if _rests_on_state(
            record, decision, state_of(gate).policies.spec(record["tool"], recorded_spec(record))
        ):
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


def recorded_spec(record: Record) -> ToolSpec | None:
    return ToolSpec(**record["spec"]) if "spec" in record else None


def recorded_arguments(record: Record, key: str = "arguments") -> Any:
    """With each `Decimal` a number again."""
    decimals = set(record.get("decimals", ()))

    def restored(value: object, name: str) -> object:
        if isinstance(value, dict):
            return {k: restored(part, f"{name}.{k}" if name else k) for k, part in value.items()}
        if isinstance(value, list):
            return [restored(item, name) for item in value]
        is_decimal = name in decimals and isinstance(value, str) and NUMBER.fullmatch(value)
        return Decimal(str(value)) if is_decimal else value

    return restored(record.get(key, {}), "") if decimals else record.get(key, {})


def recorded_action(record: Record) -> Action | None:
    """What a running body came upon, if that was a path or a request."""
    kind, target = (record["actions"][0][key] for key in ("type", "target"))
    if kind in ("fetch", "submit"):
        method, _, url = target.partition(" ")
        return Fetch(url, method)
    return Read(target) if kind == "read" else Write(target) if kind == "write" else None


def _replay(gate: Gate, record: Record) -> Decision | None:
    """Decide a call as the next of its session, which then takes in what the call did."""
    Verdict(record["verdict"])
    # Where the log does not say, the call came from a chat that was listed.
    chat = record.get("chat") or next(iter(gate.policy.senders.chats or ()), None)
    whose: dict[str, Any] = {key: record.get(key) for key in ("agent", "user", "attrs")}
    id = repr((record.get("tenant"), record.get("root") or record.get("session")))
    try:
        session = state_of(gate.session(id=id, chat=chat, **whose))
    except Blocked as blocked:
        return blocked.decision
    decision = None
    if record["kind"] == "decision":
        tool = session.gate.tool(record["tool"], recorded_spec(record))
        bind = partial(pipeline.bind, session.gate, tool, session=session)
        arguments = recorded_arguments(record)
        # The recorded verdict is on what the model sent, not on an approver's edit of that.
        decision = pipeline.check(bind(recorded_arguments(record, "proposed") or arguments))
        call = bind(arguments)
    elif action := recorded_action(record):
        call = pipeline.bind_action(session, action, ToolCall(record["tool"]))
    else:
        return None
    # A hook never learns the answer, so the gate counts what is pending as if it ran.
    if record.get("outcome") in (*RAN, "pending"):
        pipeline.assume_ran(call, limits=False)  # A log's days pass here in seconds.
    return decision


def _rests_on_state(record: Record, decision: Decision, spec: ToolSpec) -> bool:
    """Whether something that no log holds would settle this call again."""
    was, findings = record["verdict"], decision.findings
    if was == Verdict.ALLOW and decision.verdict is Verdict.ASK:
        # The user's words or a result may have named the target, or given the link.
        named = (
            f.rule == "target.unknown" or (f.rule == "flow" and (f.waivable or spec.targets))
            for f in findings
        )
        if all(named):
            return True
    if not re.match(rf"({_NOT_IN_A_LOG})\b", str(record.get("rule"))):
        return False
    if was == Verdict.DENY or decision.rule == "plan.required":
        return True
    # No state lifts a denial, or silences a question that is not waivable.
    firm = was == Verdict.ALLOW and any(not finding.waivable for finding in findings)
    return decision.verdict is not Verdict.DENY and not firm


def _print(record: Record, decision: Decision, *, as_json: bool) -> None:
    altered = bool(ALTERED.search(to_json(record.get("arguments", {}))))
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
