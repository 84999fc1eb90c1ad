import pytest

from agentguard import Gate, Policy
from agentguard.approval import Answer
from agentguard.audit import MemorySink
from tests.support import GITHUB_TOKEN, Person, blocked, echo, never, python


@pytest.fixture
def telemetry(monkeypatch):
    """Starts real providers that only this test's gates see. Gives the spans and the counters."""
    pytest.importorskip("opentelemetry.sdk")
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider, sampling
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    def start(sampled=True):
        spans, counters = InMemorySpanExporter(), InMemoryMetricReader()
        provider = TracerProvider(sampling.ALWAYS_ON if sampled else sampling.ALWAYS_OFF)
        provider.add_span_processor(SimpleSpanProcessor(spans))
        monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
        monkeypatch.setattr(metrics, "get_meter", MeterProvider([counters]).get_meter)
        return spans.get_finished_spans, counters

    return start


def test_each_stage_is_a_span_under_execute_tool(telemetry):
    spans, counters = telemetry()
    gate = Gate(
        Policy(deny=["b"]), approver=Person(Answer.ONCE), audit=MemorySink(), diagnostics=True
    )
    gate.call("a", {"text": "private words"}, echo, call_id="c1")
    *stages, root = spans()
    assert root.name == "execute_tool a"
    assert (
        dict(root.attributes).items()
        >= {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "a",
            "gen_ai.tool.call.id": "c1",
            "agentguard.verdict": "ask",
        }.items()
    )
    assert {span.name.removeprefix("agentguard.") for span in stages} == {
        "authorization",
        "approval_wait",
        "audit",
        "dispatch",
        "result_filtering",
    }
    assert {span.parent.span_id for span in stages} == {root.context.span_id}
    with blocked("deny:b"):
        gate.call("b", {"text": "private words"}, never)
    assert spans()[-1].attributes["error.type"] == "Blocked"
    assert "private words" not in "".join(span.to_json() for span in spans())
    (metric,) = counters.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert {p.attributes["agentguard.verdict"]: p.value for p in metric.data.data_points} == {
        "ask": 1,
        "deny": 1,
    }


def test_arguments_are_added_on_request_and_redacted(telemetry):
    spans, _ = telemetry()
    Gate(Policy(mode="allow_all"), diagnostics="arguments").call(
        "a", {"b": "c", "d": GITHUB_TOKEN}, echo
    )
    assert (
        spans()[-1]
        .attributes["gen_ai.tool.call.arguments"]
        .startswith('{"b": "c", "d": "[REDACTED')
    )


def test_the_audit_does_not_depend_on_sampling(telemetry):
    spans, _ = telemetry(sampled=False)
    Gate(Policy(mode="allow_all"), audit=(sink := MemorySink()), diagnostics=True).call(
        "a", {}, echo
    )
    assert not spans() and len(sink.events) == 2
    assert sink.events[0]["trace_id"] == sink.events[1]["trace_id"]


def test_off_it_imports_nothing():
    call = "a.Gate(a.Policy(allow='t')).call('t', {}, dict)"
    code = f"import sys, agentguard as a; {call}; print('opentelemetry' in sys.modules)"
    assert python("-c", code).stdout == "False\n"
