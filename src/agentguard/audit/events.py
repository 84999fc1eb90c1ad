"""What an audit event holds, and what a sink must do with it."""

from __future__ import annotations

from typing import Any, Literal, Protocol, Required, TypedDict

EVENT_VERSION = 1


class Event(TypedDict, total=False):
    """One audit record: plain JSON data, already redacted. Keys that do not apply are absent.

    A call leaves a `decision` before it runs and, if it ran, a `result`. What its body requires
    on the way leaves an `action`.
    """

    version: Required[int]
    id: Required[str]
    time: Required[str]
    """RFC 3339, in UTC, to the microsecond."""
    kind: Required[
        Literal[
            "decision",
            "result",
            "action",
            "plan",
            "answer",
            "stop",
            "resume",
            "policy",
            "usage",
            "channel",
            "grant",
            "checkpoint",
        ]
    ]
    tenant: str
    session: str
    agent: str
    user: str
    chat: str
    attrs: dict[str, Any]
    root: str
    """In a sub-session, the outermost one's id. In the default session, an id for this gate."""
    call_id: str
    tool: str
    arguments: dict[str, Any]
    proposed: dict[str, Any]
    """The model's own arguments, if an approver has edited them into `arguments`."""
    workspace: str
    spec: dict[str, Any]
    """The `ToolSpec` given in code, so that the call can be decided again."""
    actions: list[dict[str, str]]
    """Each has a `type` (read, write, run, fetch, submit, sql or use) and a `target`."""
    verdict: str
    """What the policy said, before anyone was asked."""
    rule: str
    rules: list[str]
    """Every rule that objected, if more than one did."""
    reason: str
    layer: str
    outcome: str
    """Of a decision, action or plan: allowed, approved, blocked, pending or observed.
    Of a result: ok, error, cancelled or withheld. Of a policy: loaded or rejected.
    Of a grant: added or revoked. Of an answer: accepted or rejected."""
    target: str
    """Whom a stop or resume that was found in the store is for."""
    answer: str
    answered_by: str
    roles: list[str]
    remembered: list[str]
    checkpoint: str
    """The id for `agentguard undo --to`. A command that no call covers has an event of its own."""
    error: str
    """What the tool raised, or what blocked a call that the policy did not deny."""
    trace_id: str
    span_id: str
    """With diagnostics on, the span under which the event was made."""
    duration_ms: float
    tokens: dict[str, int]
    """`input` and `output`: the model's use in this session so far."""


class AuditSink(Protocol):
    """Anything that records events. If `emit` raises on a decision, the call does not run.

    A sink that writes files lists them as `paths`, and the gate protects them from the agent.
    """

    def emit(self, event: Event, /) -> None: ...
