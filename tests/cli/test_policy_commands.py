import json

import pytest
from click.testing import CliRunner

from agentguard.cli import main
from tests.support import make_gate


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize("preset", ["coding", "research", "read_only"])
def test_init_writes_a_clean_policy_and_overwrites_nothing(run, tmp_path, preset):
    assert run("init", "--preset", preset).exit_code == 0
    assert run("lint", "agentguard.toml").exit_code == 0
    (tmp_path / "agentguard.toml").write_text("mine")
    assert run("init").exit_code == 2 and (tmp_path / "agentguard.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["--command", "git status"], 0),
        (["--command", "pytest"], 3),
        (["--command", "pytest", "--confined"], 0),
        (["--command", "rm -rf /"], 1),
        (["--command", "type .env", "--dialect", "cmd"], 1),
        (["--read", ".env"], 1),
        (["--write", "a.txt"], 0),
        (["--write", "agentguard.toml"], 1),
        (["--url", "https://a.example"], 3),
        (["--tool", "refund", "--args", '{"amount": 5}'], 3),
        ([], 2),
        (["--read", "a", "--write", "b"], 2),
        (["--tool", "refund", "--args", "{"], 2),
        (["--read", "a", "--store", "typo.db"], 2),
        (["--read", "a", "--policy", "missing.toml"], 2),
    ],
)
def test_check_exit_codes(run, words, code):
    run("init")
    assert run("check", "--policy", "agentguard.toml", *words).exit_code == code


def test_check_says_why_and_names_the_layer(run, tmp_path):
    (tmp_path / "central.toml").write_text('deny = ["read(*.csv)"]')
    words = ["check", "--central", "central.toml", "--read", "a.csv"]
    assert "layer: central" in run(*words).output
    decision = json.loads(run(*words, "--json").output)
    assert (
        decision.items()
        >= {
            "verdict": "deny",
            "allowed": False,
            "rule": "deny:read(*.csv)",
            "layer": "central",
        }.items()
    )
    assert "\x1b" not in run("check", "--command", "make \x1b[2J").output


def test_lint_tells_warnings_from_errors(run, tmp_path):
    (tmp_path / "warns.toml").write_text("observe = true")
    (tmp_path / "fails.toml").write_text("obsreve = true")
    assert run("lint", "warns.toml").exit_code == 1
    failed = run("lint", "fails.toml")
    assert failed.exit_code == 2 and "Did you mean `observe`?" in failed.output


def test_schema(run):
    schema = json.loads(run("schema").output)
    assert (
        "plan" in schema["properties"]["mode"]["enum"] and schema["additionalProperties"] is False
    )


def test_grants_are_listed_and_revoked(run, tmp_path):
    grants = make_gate(tmp_path, store="s.db").grants
    id = grants.add("shell(make *)", user="u\x1b1", seconds=60)
    assert "shell(make *)  for u\\x1b1  until" in run("grants", "list", "--store", "s.db").output
    assert json.loads(run("grants", "list", "--store", "s.db", "--json").output)[0]["id"] == id
    assert [run("grants", "revoke", id, "--store", "s.db").exit_code for _ in range(2)] == [0, 1]
    assert grants.list() == []


def test_a_stop_on_a_mistyped_store_is_an_error(run, tmp_path):
    assert run("stop", "--store", "typo.db").exit_code == run("stop").exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_an_audit_url_is_never_taken_for_a_file(run, tmp_path):
    done = run("exec", "--audit", "mysql://user:letmein@localhost/db", "--", "true")
    assert done.exit_code and "letmein" not in done.output and list(tmp_path.iterdir()) == []
