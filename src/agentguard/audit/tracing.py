"""OpenTelemetry spans and counters. With diagnostics off, nothing is imported."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from agentguard.core.decision import Decision
from agentguard.core.errors import Blocked, PolicyError
from agentguard.core.version import __version__
from agentguard.guards.redaction import redacted

_NOTHING = nullcontext()


class Tracing:
    """Does nothing."""

    def call(
        self, tool: str, id: str, arguments: Mapping[str, Any]
    ) -> AbstractContextManager[object]:
        return _NOTHING

    def span(self, name: str) -> AbstractContextManager[object]:
        return _NOTHING

    def decided(self, decision: Decision, outcome: str) -> None:
        pass

    def link(self, event: dict[str, Any]) -> None:
        """Add the ids that lead from an audit event to its trace."""


class OpenTelemetry(Tracing):
    def __init__(self, *, arguments: bool) -> None:
        try:
            from opentelemetry import metrics, trace  # Optional.
        except ModuleNotFoundError as error:
            raise PolicyError(f"diagnostics need the `otel` extra: {error}") from error
        self._trace = trace
        self._arguments = arguments
        self._tracer = trace.get_tracer("agentguard", __version__)
        self._decisions = metrics.get_meter("agentguard", __version__).create_counter(
            "agentguard.decisions", unit="{decision}", description="Decisions, by verdict"
        )

    def call(
        self, tool: str, id: str, arguments: Mapping[str, Any]
    ) -> AbstractContextManager[object]:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": id,
            "gen_ai.tool.type": "function",
        }
        if self._arguments:
            attributes["gen_ai.tool.call.arguments"] = json.dumps(redacted(arguments))
        return self._span(f"execute_tool {tool}", attributes)

    def span(self, name: str) -> AbstractContextManager[object]:
        return self._span(f"agentguard.{name}", {})

    def decided(self, decision: Decision, outcome: str) -> None:
        labels = {"agentguard.verdict": str(decision.verdict), "agentguard.outcome": outcome}
        self._decisions.add(1, labels)
        self._trace.get_current_span().set_attributes({**labels, "agentguard.rule": decision.rule})

    def link(self, event: dict[str, Any]) -> None:
        if (context := self._trace.get_current_span().get_span_context()).is_valid:
            event |= {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}

    @contextmanager
    def _span(self, name: str, attributes: Mapping[str, Any]) -> Iterator[None]:
        # An exception's text may quote the arguments, so only its type is recorded.
        with self._tracer.start_as_current_span(
            name, attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield
            except Exception as error:
                kind = "Blocked" if isinstance(error, Blocked) else type(error).__qualname__
                span.set_attribute("error.type", kind)
                span.set_status(self._trace.StatusCode.ERROR)
                raise
