"""`hook --confine`: what is decided, and what the rewritten command does when a shell runs it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentguard import Blocked, Decision, Fetch, Gate, Policy, Verdict, confine
from agentguard.cli import main
from agentguard.hooks import launches
from agentguard.hooks.asking import HostApprover
from tests.support import GITHUB_TOKEN

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="confinement needs Linux")

TOOLS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}
READS_ENV = """python3 -c "open('.e' + 'nv')\""""


@pytest.fixture(autouse=True)
def confining(hook):
    hook.options += ["--confine"]


@pytest.fixture
def shell(hook):
    """Runs the command of the last answer, as the agent would."""
    if not (decision := confine.check(policy=Policy(workspace=hook.project))).allowed:
        pytest.skip(decision.reason)

    def start(after="", program="bash", **options):
        words = [program, "-c", rewritten(hook)["command"] + after]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(words, cwd=hook.project, text=True, **pipes | options)

    yield start
    CliRunner().invoke(main, ["stop"])


def rewritten(hook):
    output = hook.output.get("hookSpecificOutput", {})
    return output.get("updatedInput") or output.get("tool_input") or {}


def bash(hook, command, **fields):
    return hook("claude", "Bash", {"command": command}, **fields)


@pytest.mark.parametrize("agent", TOOLS)
def test_only_the_command_changes(hook, agent):
    given = {"command": "pytest -k 'a b'", "description": "Test.", "timeout": 5}
    assert hook(agent, TOOLS[agent], given) == "allow"
    assert rewritten(hook) | {"command": given["command"]} == given
    words = shlex.split(rewritten(hook)["command"])
    assert (words[0], words[-1]) == (sys.executable, given["command"])


@pytest.mark.parametrize(
    ("command", "expected", "inside"),
    [
        ("git reset --hard", "ask", True),
        ("$TOOL push", "ask", True),
        ("echo docker; git status", "allow", True),
        ("docker ps", "ask", False),
        ("git -C src push", "ask", False),
        ("git push", "allow", False),
        ("git status && git push | tail", "allow", False),
        ("docker run image make", "allow", False),
        ("make; git push", "ask", False),
        ("make $(git push)", "ask", False),
        ("cat .env; git push", "deny", False),
    ],
)
def test_a_command_runs_outside_only_with_consent_of_its_own(hook, command, expected, inside):
    hook.write_policy('allow = ["shell(git push)", "shell(docker run *)", "shell(make *)"]')
    assert bash(hook, command) == expected, hook.reason
    assert bool(rewritten(hook)) == inside
    assert inside or expected != "ask" or "outside" in hook.reason


def test_the_list_of_outside_commands_can_be_replaced(hook):
    hook.write_policy('confine.outside = ["adb *"]')
    assert [bash(hook, "adb devices"), bash(hook, "docker ps")] == ["ask", "allow"]
    assert hook("claude", "PowerShell", {"command": "Get-Date"}) == "ask"
    hook.write_policy('confine.outside = ["a | b"]')
    assert "confine.outside" in hook.run("claude", "", "--settings").stderr


def test_a_call_that_was_left_to_claude_is_confined_too(hook):
    for command, expected in [("ls src", "allow"), ("make", "ask"), ("echo > a", "ask")]:
        assert bash(hook, command, permission_mode="plan") == expected and rewritten(hook)
    hook("claude", "Bash", {"command": "make", "dangerouslyDisableSandbox": True})
    assert rewritten(hook)["command"] != "make"
    assert hook("claude", "Monitor", {"command": "make"}) == "allow" and rewritten(hook)


def test_nothing_is_rewritten_in_observe_mode(hook):
    hook.write_policy("observe = true")
    assert bash(hook, "make") is None


def test_codex_is_sent_to_its_patch_tool(hook):
    patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\nE"
    assert hook("codex", "Bash", {"command": patch}) == "deny" and "tool" in hook.reason


def test_the_agent_cannot_change_how_its_commands_start(hook, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(hook.home / "venv"))
    hook.options += ["--workspace", str(hook.home)]
    assert bash(hook, "make", cwd=str(hook.home)) == "allow"
    *_, folder, _, name, _ = shlex.split(rewritten(hook)["command"])
    for path in (f"{folder}/{name}.json", "~/venv/lib/a.py"):
        assert hook("claude", "Write", {"file_path": path}) == "deny"
    for words in (
        [f"../.launches/{name}", "make"],
        [name, "true"],
        [name, "make", "--policy", "mine.toml"],
    ):
        assert CliRunner().invoke(main, ["confined", folder, "--", *words]).exit_code == 2


def test_streams_and_the_exit_code_pass_through_redacted(hook, shell):
    assert bash(hook, f'cat; echo "it\'s \\$HOME!"; {READS_ENV}; exit 7') == "allow"
    process = shell(program=shutil.which("zsh") or "sh")
    output, errors = process.communicate(f"in {GITHUB_TOKEN}\n")
    assert (process.returncode, output) == (7, "in [REDACTED:github_token]\nit's $HOME!\n")
    assert "PermissionError" in errors


def test_commands_share_a_sandbox_and_claudes_scratch_folder_and_follow_cd(hook, shell):
    bash(hook, "echo kept > /tmp/a; cd src")
    assert shell("; pwd").communicate() == (f"{hook.project}/src\n", "")
    [scratch] = hook.home.glob("tmp/*/-project/one/scratchpad")
    (scratch / "b").write_text("written\n")
    assert bash(hook, f"cat /tmp/a {scratch}/b; mkdir /tmp/only-inside; cd $_") == "allow"
    printed, told = shell(" && pwd").communicate()
    assert printed == f"kept\nwritten\n{hook.project}\n"
    assert "does not start in `/tmp/only-inside`" in told
    ended = {"hook_event_name": "SessionEnd", "session_id": "one", "cwd": str(hook.project)}
    assert hook.run("claude", json.dumps(ended)).exit_code == 0
    bash(hook, "cat /tmp/a")
    assert "No such file" in shell().communicate()[1]


def test_the_command_runs_as_the_call_that_was_decided(hook, shell):
    hook.write_policy('deny = ["read(README.md) in Bash"]')
    hook.options += ["--audit", str(hook.audit)]
    assert bash(hook, """python3 -c "open('READ' + 'ME.md')\"""") == "allow"
    assert "PermissionError" in shell().communicate()[1]
    events = [(event["kind"], event["tool"], event["call_id"]) for event in hook.events()]
    assert events == [("decision", "Bash", "toolu_01"), ("checkpoint", "Bash", "toolu_01")]


def next_command(hook, *urls):
    """Whether each request of the last answer's command would pass. None is sent."""
    *_, folder, _, name, line = shlex.split(rewritten(hook)["command"])
    launch = launches.load(folder, name, line)
    approver = HostApprover(launch.approved, lambda _: None)
    approver.gate = gate = Gate(Policy.load(launch.policy), store=launch.store, approver=approver)
    session, passed = gate.session(id=launch.session, agent=launch.agent), []
    for url in urls:
        with suppress(Blocked):
            passed.append(session.require(Fetch(url)).url)
    gate.store.close()
    return passed


def test_a_host_waits_in_the_store_for_the_next_command(hook, shell):
    hook.write_policy("approval.timeout = 1.2")
    (hook.project / "get.sh").write_text("curl -sf http://a.example/")
    assert bash(hook, "sh get.sh") == "allow"
    process = shell()
    errors = process.communicate()[1]
    assert process.returncode == 22 and "run the command again" in errors
    request = re.search(r"approvals approve (\w+)", errors)[1]
    assert CliRunner().invoke(main, ["approvals", "approve", request]).exit_code == 0
    both = ["http://a.example/1", "https://a.example/2"]
    assert next_command(hook, *both, "http://b.example/") == both
    assert next_command(hook, *both) == []


def test_a_host_that_the_prompt_named_is_not_asked_about_again(hook):
    hook.write_policy("approval.timeout = 1.2")
    assert bash(hook, "curl https://a.example/") == "ask"
    assert next_command(hook, "https://a.example/", "https://b.example/") == ["https://a.example/"]


def test_settings_confine_where_that_can_work(hook, monkeypatch):
    def printed(agent, *options):
        done = hook.run(agent, "", "--settings", *options)
        return done.exit_code, "--confine" in done.stdout, done.stderr

    hook.options.clear()
    monkeypatch.setattr(confine, "check", lambda policy: Decision(Verdict.ALLOW, "", ""))
    assert printed("claude")[1] and printed("gemini")[1]
    assert not printed("claude", "--no-confine")[1]
    _, confines, said = printed("codex")
    assert not confines and "trust" in said and "--confine" in said
    assert "prefix_rule" in printed("codex", "--confine")[2]
    monkeypatch.setattr(confine, "check", lambda policy: Decision(Verdict.DENY, "No kernel.", ""))
    code, confines, said = printed("claude")
    assert (code, confines) == (0, False) and "No kernel." in said
    assert printed("claude", "--confine")[0] == 2


OWN_RULES = {
    "claude": {
        "~/.claude/settings.json": '{"permissions": {"deny": [5, "Bash(make * clean:*)"]}}',
        ".claude/settings.json": "not JSON",
        ".claude/settings.local.json": '{"permissions": {"ask": ["Bash(npm test)"]}}',
    },
    "codex": {
        "~/.codex/rules/default.rules": """
prefix_rule(pattern=["make"], decision="allow")
prefix_rule(pattern=["make", ["-C", "-f"]], decision="forbidden")
prefix_rule(["npm", "test"], "prompt")"""
    },
    "gemini": {
        ".gemini/settings.json": '{"tools": {"exclude": ["run_shell_command(make -C)"]}} // Why.',
        "~/.gemini/policies/mine.toml": """
rule = [
    { toolName = "run_shell_command", commandPrefix = "npm", decision = "ask_user", priority = 1 },
    { commandRegex = "npm t.sts", decision = "allow", priority = 2 },
]""",
    },
}


@pytest.mark.parametrize("agent", TOOLS)
def test_the_agents_own_rules_still_hold_for_a_command_that_it_no_longer_sees(hook, agent):
    for name, text in OWN_RULES[agent].items():
        (file := hook.project / Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def outcome(command):
        verdict = hook(agent, TOOLS[agent], {"command": command})
        return "ask" if "approval.pending" in (hook.reason or "") else verdict

    commands = ["ls; timeout 5 make -C a b clean", "npm 'test'", "make all", "npm tests"]
    assert [*map(outcome, commands)] == ["deny", "ask", "allow", "allow"]


def test_claudes_own_rules_on_paths_hold_for_what_a_command_names(hook):
    (hook.project / ".claude").mkdir()
    rules = '{"permissions": {"deny": ["Read(/src/**)", "Edit(*.md)"]}}'
    (hook.project / ".claude/settings.json").write_text(rules)
    commands = ["cd src && cat a.py", "echo > README.md", "cat README.md"]
    assert [bash(hook, command) for command in commands] == ["deny", "deny", "allow"]
