"""A request as a record in the store.

A record goes from `pending` to `answered` to `spent`, or else to `withdrawn`. Each move is one
atomic swap, so of many who race for an answer exactly one gets it.
"""

from __future__ import annotations

import time
from dataclasses import asdict
from datetime import UTC, datetime

from agentguard.approval.answers import Answer, Request
from agentguard.core.calls import SessionInfo, ToolCall
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.values import plain
from agentguard.store.records import Record

KIND = "approval"
OPEN = ("pending", "answered")


def is_now(record: Record, state: str) -> bool:
    return bool(record["state"] == state and time.time() < record["deadline"])


def pending(request: Request) -> Record:
    return {
        "state": "pending",
        "deadline": request.deadline.timestamp(),
        "call": asdict(request.call),
        "session": asdict(request.session),
        "decision": asdict(request.decision, dict_factory=_without_unused),
        "preview": request.preview,
        "options": [option.choice for option in request.options],
        "would_allow": request.would_allow,
        "would_deny": request.would_deny,
        "editable": request.editable,
    }


def answered(record: Record, answer: Answer) -> Record:
    fields = _without_unused([*plain(answer, lambda text, _: text).items()])
    return {**record, "state": "answered", "answer": fields}


def closed(record: Record, state: str) -> Record:
    """Without the arguments, but still told from another session's call with the same id."""
    kept: Record = {
        key: record[key] for key in ("deadline", "session", "remembered") if key in record
    }
    if "answer" in record:
        kept["given"] = given(record)
    return {"state": state, "call": {"id": record["call"]["id"]}, **kept}


def given(record: Record) -> Record:
    """What is kept of an answer: its choice, who gave it, and the arguments that it changed."""
    if not (answer := record.get("answer")):
        return dict(record.get("given", {}))
    shown, edits = record["call"]["arguments"], answer.get("arguments") or {}
    edited = [name for name, value in edits.items() if value != shown.get(name)]
    edited += ["steps"] if answer.get("steps") is not None else []
    return {"choice": answer["choice"], "who": answer["who"], "edited": edited}


def request_of(id: str, record: Record, tenant: str | None) -> Request:
    decision = record["decision"]
    findings = tuple(Finding(**finding) for finding in decision["findings"])
    return Request(
        id=id,
        call=ToolCall(**record["call"]),
        session=SessionInfo(**record["session"]),
        tenant=tenant,
        decision=Decision(**{**decision, "verdict": Verdict.ASK, "findings": findings}),
        preview=record["preview"],
        options=tuple(Answer(choice) for choice in record["options"]),
        deadline=datetime.fromtimestamp(record["deadline"], UTC),
        would_allow=tuple(record["would_allow"]),
        would_deny=tuple(record["would_deny"]),
        editable=record.get("editable", True),
    )


def _without_unused(fields: list[tuple[str, object]]) -> Record:
    """A process that has not been upgraded yet can read a record that uses nothing new to it."""
    return {k: v for k, v in fields if v or k not in ("approvers", "roles", "arguments")}
