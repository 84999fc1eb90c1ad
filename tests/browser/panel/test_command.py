"""How an operator's commands start, and how they add to the agents' log."""

import pytest
from click.testing import CliRunner

from agentguard import ApprovalPending, Gate
from agentguard.approval import StoreApprover
from agentguard.audit import JsonlSink
from agentguard.audit.joining import JoinedLog
from agentguard.audit.verify import verify
from agentguard.cli import main


def test_mistakes_are_named_and_create_nothing(gate, panel, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTGUARD_STORE", raising=False)
    store, typo = ["--store", str(gate.store.path)], tmp_path / "typo"
    for options, text in [
        ([], "--store"),
        (["--store", str(typo), "--port", str(panel.port)], "There is no store"),
        ([*store, "--audit", str(typo), "--port", str(panel.port)], "There is no audit log"),
        ([*store, "--policy", str(typo)], "typo"),
        ([*store, "--port", str(panel.port)], f"Port {panel.port} cannot be used"),
    ]:
        result = CliRunner().invoke(main, ["panel", *options])
        assert (result.exit_code, text in result.output) == (2, True), result.output
    assert not typo.exists()


def test_a_log_that_it_cannot_continue_is_only_read(gate, panel, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTGUARD_AUDIT_KEY", raising=False)
    with JsonlSink(log := tmp_path / "audit.jsonl", key="k" * 32) as sink:
        Gate(gate.policy, audit=sink).record("decision")
    options = ["--store", gate.store.path, "--audit", log, "--port", panel.port]
    said = CliRunner().invoke(main, ["panel", *map(str, options)]).output
    assert "will not be audited" in said and "cannot be used" in said


@pytest.mark.parametrize(("agents", "operator"), [(None, None), ("k" * 32, "k" * 32)])
def test_events_from_before_a_log_was_started_are_added_later(tmp_path, agents, operator):
    joined = JoinedLog(log := str(tmp_path / "audit.jsonl"), operator)
    joined.emit({"kind": "stop"})
    assert not list(tmp_path.iterdir()) and "not yet audited: 1" in joined.backlog()
    with JsonlSink(log, key=agents) as sink:
        sink.emit({"kind": "decision"})
    joined.flush()
    report = verify(log, key=agents)
    assert (report.records, report.fault, joined.backlog()) == (2, None, "")


def test_an_answer_at_the_command_line_does_not_lock_agents_out(gate, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTGUARD_AUDIT_KEY", raising=False)
    monkeypatch.setattr("agentguard.cli.common.joined_log._PATIENCE_SECONDS", 0)
    with pytest.raises(ApprovalPending) as paused:
        gate.authorize("mail", {"to": "ann"}, approver=StoreApprover(wait=False))
    with JsonlSink(log := tmp_path / "audit.jsonl", key="k" * 32) as sink:
        options = [paused.value.id, "--store", gate.store.path, "--audit", str(log)]
        result = CliRunner().invoke(main, ["approvals", "approve", *options])
        assert result.exit_code == 0 and '"kind":"answer"' in result.output, result.output
        sink.emit({"kind": "decision"})
