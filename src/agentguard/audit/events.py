"""What an audit event holds, and what a sink must do with it."""

from __future__ import annotations

from typing import Any, Literal, Protocol, Required, TypedDict

EVENT_VERSION = 1


class Event(TypedDict, total=False):
    """One audit record, as a dictionary of plain JSON data in which secrets are redacted.

    A call leaves a `decision` event before it runs and, if it ran, a `result` event. Each
    `Session.require` on the way leaves an `action` event. Keys that do not apply are absent.

    Attributes:
        version: The version of the event format, which is 1.
        id: A unique id for the event.
        time: When it happened, as RFC 3339 text in UTC, to the microsecond.
        kind: What the event is about.
        tenant: The gate's tenant.
        session: The id of the session.
        agent: The session's agent.
        user: The session's user.
        chat: The session's chat.
        attrs: The session's attributes.
        root: In a session that has a parent, the id of the outermost one. In the default session,
            an id for this gate.
        call_id: The id of the call.
        tool: The name of the tool.
        arguments: The arguments of the call.
        proposed: The model's own arguments, if an approver has edited them into `arguments`.
        decimals: The names of the arguments, or of their fields, whose text stands for a `Decimal`.
        workspace: The workspace in which the call was decided.
        spec: The `ToolSpec` that was given in code, so that the call can be decided again.
        actions: The call's actions. Each has a `type` (read, write, run, fetch, submit, sql or use)
            and a `target`.
        verdict: What the policy said, before anyone was asked.
        rule: The id of the rule that settled the verdict.
        rules: Every rule that objected, if more than one did.
        reason: The reason for the verdict.
        layer: Whether the central or the local policy decided.
        outcome: How it ended. A decision, action or plan is allowed, approved, blocked, pending or
            observed. A result is ok, error, cancelled or withheld. A policy is loaded or rejected,
            a grant is added or revoked, and an answer is accepted or rejected.
        target: Whom a stop or resume that was found in the store is for.
        answer: What the person who was asked said.
        answered_by: The name of that person.
        roles: The roles of that person.
        remembered: The rules that were granted because of the answer.
        checkpoint: The id for `agentguard undo --to`. A command that runs outside any call has an
            event of its own for it.
        error: What the tool raised, or what blocked a call that the policy did not deny.
        trace_id: The OpenTelemetry trace, if diagnostics are on.
        span_id: The span under which the event was made, if diagnostics are on.
        duration_ms: How long the call took, in milliseconds.
        tokens: The model's `input` and `output` tokens in this session so far.
    """

    version: Required[int]
    id: Required[str]
    time: Required[str]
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
    call_id: str
    tool: str
    arguments: dict[str, Any]
    proposed: dict[str, Any]
    decimals: list[str]
    workspace: str
    spec: dict[str, Any]
    actions: list[dict[str, str]]
    verdict: str
    rule: str
    rules: list[str]
    reason: str
    layer: str
    outcome: str
    target: str
    answer: str
    answered_by: str
    roles: list[str]
    remembered: list[str]
    checkpoint: str
    error: str
    trace_id: str
    span_id: str
    duration_ms: float
    tokens: dict[str, int]


class AuditSink(Protocol):
    """The protocol of an audit sink, which is any object that records events.

    Pass your own in `Gate(audit=...)`. If it writes files, list them in an attribute `paths`, and
    the gate will protect them from the agent.
    """

    def emit(self, event: Event, /) -> None:
        """Record one event. It may be called from any thread.

        If this raises an error for a `decision` event, the call does not run.

        Args:
            event: The event, in which secrets are already redacted.
        """
