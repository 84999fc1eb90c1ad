"""The workspace, and what holds from one hook process to the next."""

import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from agentguard.cli import main

TEST = ("Bash", {"command": "npm test"})


@pytest.fixture
def stored(hook):
    hook.options += ["--store", hook.store, "--audit", str(hook.audit)]
    return hook


def settle(hook, verb, *more):
    told = shlex.split(re.search(r"`agentguard approvals approve (.+?)`", hook.reason)[1])
    done = CliRunner().invoke(main, ["approvals", verb, *told, *more])
    assert done.exit_code == 0, done.output


def test_paths_start_at_cwd_and_the_workspace_stays(hook):
    hook.write_policy('paths.deny = ["/src/a.py"]')
    inside = str(hook.project / "src")
    assert hook("claude", "Bash", {"command": "cat ../README.md"}, cwd=inside) == "allow"
    assert hook("claude", "Bash", {"command": "cat a.py"}, cwd=inside) == "deny"
    assert hook("claude", "Write", {"file_path": "a.txt"}, cwd=str(hook.home)) == "deny"


@pytest.mark.parametrize(("agent", "tool"), [("claude", "Write"), ("gemini", "write_file")])
def test_a_policy_at_home_serves_each_project(hook, monkeypatch, agent, tool):
    other = hook.home / "other"
    other.mkdir()
    if agent == "claude":
        monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(other))
    for path, expected in [("a", "allow"), ("../a", "deny"), (str(hook.project / "a"), "deny")]:
        assert hook(agent, tool, {"file_path": path}, cwd=str(other)) == expected


def test_a_projects_own_policy_keeps_its_folder(hook):
    hook.policy = hook.project / "policy.toml"
    hook.write_policy('paths.deny = ["/src/a.py"]')
    inside = str(hook.project / "src")
    assert hook("gemini", "read_file", {"file_path": "a.py"}, cwd=inside) == "deny"
    assert hook("gemini", "read_file", {"file_path": "../README.md"}, cwd=inside) == "allow"
    assert hook("gemini", "write_file", {"file_path": "policy.toml"}) == "deny"


def test_a_stated_workspace_wins(hook):
    hook.write_policy('workspace = "../project/src"')
    assert hook("claude", "Read", {"file_path": "README.md"}) == "deny"
    hook.options += ["--workspace", str(hook.project)]
    assert hook("claude", "Read", {"file_path": "README.md"}) == "allow"


def test_a_relative_policy_does_not_follow_cd(hook, monkeypatch):
    (hook.project / "p.toml").write_text("")
    (hook.project / "src" / "p.toml").write_text('mode = "allow_all"')
    monkeypatch.chdir(hook.project / "src")
    hook.policy = "p.toml"
    assert hook("claude", *TEST, cwd=str(hook.project / "src")) == "ask"


def test_rules_can_name_the_agent(hook):
    hook.write_policy('agents.codex.allow = ["shell(npm test)"]')
    assert (hook("codex", *TEST), hook("claude", *TEST)) == (None, "ask")


def test_a_rule_with_approvers_is_not_left_to_the_agents_own_prompt(stored):
    stored.write_policy('rules = [{ verdict = "ask", tool = "Bash", approvers = ["lead"] }]')
    assert stored("claude", *TEST) == "deny"
    with pytest.raises(AssertionError, match="cannot be changed"):
        settle(stored, "approve", "--role", "lead", "--set", "command=ls")
    settle(stored, "approve", "--role", "lead")
    assert stored("claude", *TEST) == "allow"


def test_a_budget_holds_for_its_session(stored):
    stored.write_policy("budgets.Bash = 2")
    listing = ("claude", "Bash", {"command": "ls"})
    assert [stored(*listing), stored("claude", *TEST), stored(*listing)] == ["allow", "ask", "deny"]
    assert stored(*listing, session_id="two") == "allow"
    outcomes = [(event["session"], event["outcome"]) for event in stored.events()]
    assert outcomes == [
        ("one", "allowed"),
        ("one", "pending"),
        ("one", "blocked"),
        ("two", "allowed"),
    ]


def test_the_flow_rule_counts_a_call_that_claude_asked_about(stored):
    stored.write_policy('paths.private = ["README.md"]\nnetwork.allow = ["python.org"]')
    send = ("claude", "WebFetch", {"url": "https://python.org/?q=1"})
    assert stored("claude", "WebFetch", {"url": "https://new.example/"}) == "ask"
    assert stored("claude", "Read", {"file_path": "README.md"}) == "allow"
    assert stored(*send) == "ask"
    assert "could send data out" in stored.reason
    assert stored(*send, session_id="two") == "allow"


@pytest.mark.parametrize(
    ("agent", "tool", "runs"), [("codex", "Bash", None), ("gemini", "run_shell_command", "allow")]
)
def test_an_approval_in_the_store_runs_that_call_once(stored, agent, tool, runs):
    def call(command="npm test", number=0, **fields):
        given = {"command": command, "description": f"Try {number}"}
        return stored(agent, tool, given, tool_use_id=f"call_{number}", **fields)

    assert [call(), call(number=1)] == ["deny", "deny"]
    settle(stored, "approve")
    assert [call("npm test -- -u"), call(session_id="two")] == ["deny", "deny"]
    assert [call(number=2), call(number=2)] == [runs, "deny"]
    settle(stored, "deny", "--note", "not now")
    assert call() == "deny"
    assert "not now" in stored.reason
    assert call() == "deny"
    settle(stored, "approve", "--session")
    assert [call(), call(), call(session_id="three")] == [runs, runs, "deny"]


def test_a_stop_reaches_the_hook(stored):
    assert stored("claude", "Bash", {"command": "ls"}) == "allow"
    assert CliRunner().invoke(main, ["stop", "--store", stored.store]).exit_code == 0
    assert stored("claude", "Bash", {"command": "ls"}) == "deny"


def test_without_a_store_of_its_own_the_hook_still_remembers(hook):
    hook.write_policy("budgets.Read = 1")
    read = ("claude", "Read", {"file_path": "README.md"})
    assert [hook(*read), hook(*read), hook("codex", *TEST)] == ["allow", "deny", "deny"]
    request = re.search(r"approve (\w+)", hook.reason)[1]
    assert CliRunner().invoke(main, ["approvals", "approve", request]).exit_code == 0
    assert hook("codex", *TEST) is None
    assert "hooks.db" in CliRunner().invoke(main, ["stop"]).stderr
    assert hook(*read, session_id="two") == "deny"


def test_gemini_asks_by_itself_if_it_is_known_to(hook, monkeypatch):
    test = ("gemini", "run_shell_command", {"command": "npm test", "dir_path": "src"})
    (log := hook.home / ".gemini/tmp/project/logs.json").parent.mkdir(parents=True)
    log.write_text('[{"sessionId": "one", "type": "user", "message": "go"}]')
    monkeypatch.setenv("GEMINI_SESSION_ID", "of the Gemini that started this one")
    assert hook(*test) == "deny"
    monkeypatch.setenv("GEMINI_SESSION_ID", "one")
    assert hook(*test) == "ask"
    assert "npm test" in hook.output["systemMessage"]
    checked = {"command": "npm test", "dir_path": str(hook.project / "src")}
    assert hook.output["hookSpecificOutput"]["tool_input"] == checked
    # Nothing was typed in this session, so it has no prompt to show.
    monkeypatch.setenv("GEMINI_SESSION_ID", "two")
    assert hook(*test, session_id="two") == "deny"
    monkeypatch.setenv("GEMINI_SESSION_ID", "one")
    # This tool would run without the prompt.
    hook.write_policy('ask = ["invoke_agent"]')
    assert hook("gemini", "invoke_agent", {"agent_name": "a"}) == "deny"


@pytest.mark.parametrize("policy", ["", 'mode = "allow_all"'])
def test_the_agent_cannot_run_the_command_that_approves(stored, policy):
    stored.write_policy(f'{policy}\nask = ["shell(npm test)"]')
    stored("codex", *TEST)
    command = re.search(r"`(agentguard approvals .+?)`", stored.reason)[1]
    assert stored("codex", "Bash", {"command": command}) == "deny"


def test_roots_open_other_folders(hook):
    picture = {"file_path": str(hook.home / "Pictures/a.png")}
    assert hook("claude", "Read", picture) == "deny" and "roots" in hook.reason
    hook.write_policy('paths.read_only_roots = ["~/Pictures"]')
    assert [hook("claude", tool, picture) for tool in ("Read", "Write")] == ["allow", "deny"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(("typed", "decision"), [("earlier", "deny"), ("now", "ask")])
def test_a_resumed_gemini_asks_only_if_it_has_been_typed_into_since(hook, typed, decision):
    (log := hook.home / ".gemini/tmp/project/logs.json").parent.mkdir(parents=True)
    log.write_text('[{"sessionId": "one", "type": "user", "message": "go"}]')
    os.utime(log, (time.time() - 1,) * 2)
    words = [sys.executable, "-m", "agentguard", "hook", "gemini", "--policy", str(hook.policy)]
    # The outer shell plays Gemini, and the inner one is the shell that it starts a hook with.
    gemini = f"touch {shlex.quote(str(log))}; " * (typed == "now")
    gemini += """GEMINI_SESSION_ID=one sh -c '"$@" || exit 2' sh "$@"; true"""
    call = json.dumps(hook.payload("gemini", "run_shell_command", {"command": "npm test"}))
    said = subprocess.check_output(
        ["sh", "-c", f"sleep 0.1; {gemini}", "sh", *words], input=call, text=True
    )
    assert json.loads(said)["decision"] == decision
