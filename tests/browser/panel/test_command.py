"""What `agentguard panel` says when it cannot start."""

from click.testing import CliRunner

from agentguard import Gate
from agentguard.audit import JsonlSink
from agentguard.cli import main


def test_mistakes_are_named_and_create_nothing(gate, panel, tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTGUARD_STORE", raising=False)
    store, typo = ["--store", str(gate.store.path)], tmp_path / "typo"
    for options, text in [
        ([], "--store"),
        (["--store", str(typo)], "There is no store"),
        ([*store, "--audit", str(typo)], "There is no audit log"),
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
