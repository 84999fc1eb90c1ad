"""Making audit events, and handing them to the sinks."""

from __future__ import annotations

import logging
import os
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, cast

from agentguard.audit.events import EVENT_VERSION, AuditSink, Event
from agentguard.audit.tracing import Tracing
from agentguard.core.calls import ToolSpec, spec_settings
from agentguard.core.decision import Decision, refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import printable
from agentguard.core.values import leaves, plain
from agentguard.guards.redaction import redact

MAX_TEXT = 32_768
"""Longer strings are cut, after redaction, so that a written file does not fill the log."""
_MAX_ACTIONS = 100
_QUIET_SECONDS = 60

_spec_data = lru_cache(maxsize=4096)(spec_settings)


class Recorder:
    """Each method takes `whose`, the fields that name the session."""

    def __init__(
        self, sinks: tuple[AuditSink, ...], tracing: Tracing, tenant: str | None = None
    ) -> None:
        self.sinks = sinks
        self.tracing = tracing
        self._tenant = {"tenant": tenant} if tenant else {}
        self.unaudited_stops: deque[tuple[str, str, str | None]] = deque(maxlen=100)
        """Stops and resumes that were seen while deciding, which must write nothing itself."""
        self._quiet_until = 0.0

    def decision(
        self,
        kind: str,
        whose: Mapping[str, Any],
        decision: Decision,
        outcome: str,
        *,
        cause: Decision | None = None,
        call_id: str | None = None,
        tool: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        proposed: Mapping[str, Any] | None = None,
        spec: ToolSpec | None = None,
        actions: Sequence[tuple[str, str]] | None = None,
        **more: Any,
    ) -> None:
        """The one place that records a decision, whoever made it.

        `cause` is what blocked a call that the policy itself did not deny. Raises `Blocked` if
        the call was to go ahead and cannot be recorded whole.
        """
        if not self.sinks:
            return
        refused = outcome in ("blocked", "pending")
        rules = list(dict.fromkeys(finding.rule for finding in decision.findings))
        self._catch_up()
        try:
            fields = {
                "call_id": call_id,
                "tool": clean(tool) if tool and refused else tool,
                "arguments": None if arguments is None else _cleaned(arguments, refused),
                "proposed": None if proposed is None else _cleaned(proposed, refused),
                "decimals": _decimals(arguments, proposed) or None,
                "spec": spec and dict(_spec_data(spec)),
                "actions": None if actions is None else _listed(actions),
                "verdict": decision.verdict.value,
                "rule": decision.rule,
                "rules": rules if len(rules) > 1 else None,
                "reason": decision.reason if decision.allowed else clean(decision.reason),
                "layer": decision.layer,
                "error": _why(decision, cause)
                if cause is not None and cause is not decision
                else None,
                "outcome": outcome,
                **more,
            }
            self._emit(kind, whose, fields)
        except Exception as error:
            self._complain(error)
            if not refused:
                reason = f"the audit log could not record it ({redact(str(error))})"
                raise Blocked(
                    refusal(f"The call did not run: {reason}. Tell the operator.", "audit.failed")
                ) from error

    def result(
        self,
        whose: Mapping[str, Any],
        tool: str,
        call_id: str,
        outcome: str,
        seconds: float,
        error: str | None,
    ) -> None:
        self._catch_up()
        fields = {"call_id": call_id, "tool": tool, "outcome": outcome}
        more = {"duration_ms": round(seconds * 1000, 3), "error": error and clean(error)}
        self._emit_or_complain("result", whose, fields | more)

    def note(self, kind: str, whose: Mapping[str, Any], /, **fields: Any) -> None:
        """Record any other event, redacted."""
        if self.sinks:
            self._emit_or_complain(kind, whose, plain(fields, clean))

    def _catch_up(self) -> None:
        while self.unaudited_stops:
            with suppress(IndexError):  # Another thread took the last.
                kind, target, reason = self.unaudited_stops.popleft()
                self.note(kind, {}, target=target, reason=reason)

    def _emit_or_complain(
        self, kind: str, whose: Mapping[str, Any], fields: dict[str, Any]
    ) -> None:
        """For what has happened already, and so cannot be blocked by a failing sink."""
        try:
            self._emit(kind, whose, fields)
        except Exception as error:
            self._complain(error)

    def _emit(self, kind: str, whose: Mapping[str, Any], fields: dict[str, Any]) -> None:
        """Raises if any sink does, after trying them all."""
        event = {
            "version": EVENT_VERSION,
            "id": os.urandom(16).hex(),
            "time": datetime.now(UTC).isoformat("T", "microseconds"),
            "kind": kind,
            **self._tenant,
            **whose,
            **{key: value for key, value in fields.items() if value is not None},
        }
        self.tracing.link(event)
        failure = None
        with self.tracing.span("audit"):
            for sink in self.sinks:
                try:
                    sink.emit(cast(Event, event))
                except Exception as error:
                    failure = error
        if failure:
            raise failure

    def _complain(self, error: Exception) -> None:
        """One line for an outage, not one for each call."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            logging.getLogger("agentguard").error(
                "Audit events are being lost: %s", printable(redact(str(error)))
            )


def clean(text: str, name: object = None) -> str:
    text = redact(text, name)
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}[CUT:{len(text) - MAX_TEXT}]"


def _cleaned(arguments: Mapping[str, Any], refused: bool) -> Any:
    try:
        return plain(arguments, clean)
    except RecursionError:
        if refused:  # A refusal is recorded all the same.
            return None
        raise ValueError("the arguments are nested too deeply") from None


def _decimals(*arguments: Mapping[str, Any] | None) -> list[str]:
    """They are recorded as text, to keep every digit, but a rule tests them as numbers."""
    try:
        names = {name for name, value in leaves(arguments) if isinstance(value, Decimal)}
    except RecursionError:
        return []
    return sorted(map(clean, names))


def _listed(actions: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    return [
        {"type": "run" if kind == "shell" else kind, "target": clean(target)}
        for kind, target in actions[:_MAX_ACTIONS]
    ]


def _why(decision: Decision, cause: Decision) -> str:
    return clean(f"{cause.rule}: {cause.reason.replace(decision.reason, '')}".rstrip())
