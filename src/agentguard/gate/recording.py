"""Making audit events."""

from __future__ import annotations

import logging
import os
import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from agentguard.audit.events import EVENT_VERSION
from agentguard.core.calls import spec_settings
from agentguard.core.decision import Decision
from agentguard.core.text import printable
from agentguard.core.values import plain
from agentguard.gate.redaction import redact
from agentguard.gate.tracing import Tracing
from agentguard.policy.deciding import Assessment, Question

if TYPE_CHECKING:
    from agentguard.audit import AuditSink, Event
    from agentguard.gate.session import Session


MAX_TEXT = 32_768
"""Longer strings are cut, after redaction, so that a written file does not fill the log."""
_MAX_ACTIONS = 100
_QUIET_SECONDS = 60

_spec_data = lru_cache(maxsize=4096)(spec_settings)


class Recorder:
    def __init__(self, sinks: tuple[AuditSink, ...], tracing: Tracing) -> None:
        self.sinks = sinks
        self._tracing = tracing
        self._quiet_until = 0.0

    def record(self, kind: str, session: Session | None, fields: dict[str, Any]) -> None:
        """Emit fields that are clean already. Raises if any sink does, after trying them all."""
        event: dict[str, Any] = {
            "version": EVENT_VERSION,
            "id": os.urandom(16).hex(),
            "time": datetime.now(UTC).isoformat("T", "microseconds"),
            "kind": kind,
        }
        if session is not None:
            event |= session._for_audit
        event |= fields
        self._tracing.link(event)
        failure = None
        with self._tracing.span("audit"):
            for sink in self.sinks:
                try:
                    sink.emit(cast("Event", event))
                except Exception as error:
                    failure = error
        if failure:
            raise failure

    def note(self, kind: str, session: Session | None, fields: dict[str, Any]) -> None:
        """Record what has happened already, and so cannot be blocked by a failing sink."""
        try:
            if self.sinks:
                self.record(kind, session, fields)
        except Exception as error:
            self.complain(error)

    def complain(self, error: Exception) -> None:
        """One line for an outage, not one for each call."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            logging.getLogger("agentguard").error(
                "Audit events are being lost: %s", printable(redact(str(error)))
            )


def clean(text: str, name: object = None) -> str:
    text = redact(text, name)
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}[CUT:{len(text) - MAX_TEXT}]"


def about_call(question: Question, found: Assessment, *, refused: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"call_id": question.id, "tool": question.tool}
    if question.action is None:
        try:
            fields["arguments"] = plain(found.arguments, clean)
        except RecursionError:
            # A refusal is recorded all the same. A call that cannot be recorded whole is refused.
            if not refused:
                raise ValueError("the arguments are nested too deeply") from None
        if question.spec is not None:
            fields["spec"] = dict(_spec_data(question.spec))
    fields["actions"] = [
        {"type": "run" if effect.kind == "shell" else effect.kind, "target": clean(effect.target)}
        for effect in found.effects[:_MAX_ACTIONS]
    ]
    return fields


def about_decision(decision: Decision, outcome: str, cause: Decision | None) -> dict[str, Any]:
    """`cause` is what blocked a call that the policy itself did not deny."""
    reason = decision.reason if decision.allowed else clean(decision.reason)
    fields = {"verdict": decision.verdict.value, "rule": decision.rule, "reason": reason}
    if decision.layer:
        fields["layer"] = decision.layer
    if cause is not None and cause is not decision:
        fields["error"] = clean(
            f"{cause.rule}: {cause.reason.replace(decision.reason, '')}".rstrip()
        )
    fields["outcome"] = outcome
    return fields
