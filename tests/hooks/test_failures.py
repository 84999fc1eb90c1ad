"""Whatever goes wrong blocks: exit code 2, a reason, and nothing on standard output."""

import json
import shutil
import subprocess
import sys

import pytest

from agentguard.hooks import protocol

AGENTS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}
each_agent = pytest.mark.parametrize("agent", AGENTS)


def listing(hook, agent, **fields):
    return json.dumps(hook.payload(agent, AGENTS[agent], {"command": "ls"}) | fields)


def assert_blocks(done, cause):
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


@each_agent
@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not JSON"), (b"\xff{", "not JSON"), ("[" * 10**5, "not JSON"), ("[]", "object")],
    ids=["empty", "bytes", "deep", "list"],
)
def test_input_that_is_no_payload(hook, agent, text, cause):
    assert_blocks(hook.run(agent, text), cause)


@each_agent
@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("tool_name", None, "tool_name"),
        ("tool_input", "ls", "tool_input"),
        ("cwd", "src", "absolute"),
        ("session_id", 5, "session_id"),
        ("hook_event_name", "Stop", "Stop"),
    ],
)
def test_a_bad_field(hook, agent, key, value, cause):
    assert_blocks(hook.run(agent, listing(hook, agent, **{key: value})), cause)


def test_input_past_the_limit(hook, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_BYTES", 10)
    assert_blocks(hook.run("claude", listing(hook, "claude")), "limit")


def test_a_byte_order_mark_is_no_fault(hook):
    assert "allow" in hook.run("claude", listing(hook, "claude").encode("utf-8-sig")).stdout


@each_agent
def test_a_bad_policy_or_option(hook, agent):
    text, folder = listing(hook, agent), str(hook.project)
    assert_blocks(hook.run(agent, text, "--polcy", "x"), "--polcy")
    assert_blocks(hook.run(agent, text, "--timeout", "0"), "--timeout")
    assert_blocks(hook.run(agent, text, "--workspace", f"{folder}/gone"), "not a folder")
    assert_blocks(hook.run(agent, text, "--audit", folder), "audit")
    assert_blocks(hook.run(agent, text, "--store", f"{folder}/README.md/x"), "store")
    hook.write_policy('alow = ["Bash"]')
    assert_blocks(hook.run(agent, text), "Did you mean `allow`?")
    hook.policy.unlink()
    assert_blocks(hook.run(agent, text), "cannot be read")


def test_the_project_is_not_guessed(hook, monkeypatch):
    monkeypatch.delenv("CLAUDE_PROJECT_DIR")
    assert_blocks(hook.run("claude", listing(hook, "claude")), "--workspace")


@pytest.mark.parametrize("error", [MemoryError(), KeyboardInterrupt(), SystemExit(0)])
def test_a_crash(hook, monkeypatch, error):
    def crash(*_):
        raise error

    monkeypatch.setattr("agentguard.hooks.answering.answer", crash)
    assert_blocks(hook.run("codex", listing(hook, "codex")), "hook.error")


def test_a_hang(hook):
    words = ["-m", "agentguard", "hook", "codex", "--policy", hook.policy, "--timeout", "0.2"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *words], **pipes) as process:
        assert process.wait(60) == 2
        assert b"no decision after 0.2 seconds" in process.stderr.read()


@each_agent
def test_the_printed_settings_work_from_any_folder(hook, agent, monkeypatch):
    monkeypatch.chdir(hook.home)
    hook.policy = hook.policy.rename(hook.home / 'it\'s a "$policy" é.toml').name
    printed = hook.run(agent, "", "--settings", "--no-confine", "--store", "a b.db")
    [(event, [group]), *after] = json.loads(printed.stdout)["hooks"].items()
    assert after and all(groups == [group] for _, groups in after)
    [handler] = group["hooks"]
    assert event == hook.payload(agent, "", {})["hook_event_name"]
    assert handler["timeout"] == (30_000 if agent == "gemini" else 30)
    # A project must not be able to stand in for the guard.
    (hook.project / "agentguard.py").write_text("")

    def run(command):
        text = json.dumps(hook.payload(agent, AGENTS[agent], {"command": "cat .env"}))
        options = {"cwd": hook.project, "capture_output": True, "text": True}
        return subprocess.run(command, shell=True, input=text, **options)

    assert '"deny"' in run(handler["command"]).stdout
    assert (hook.home / "a b.db").exists()
    gone = run(handler["command"].replace(sys.executable, str(hook.home / "python")))
    assert (gone.returncode, bool(gone.stderr)) == (2, True)


def test_settings_are_not_printed_for_a_bad_policy(hook):
    hook.write_policy("mode = 5")
    assert_blocks(hook.run("claude", "", "--settings"), "mode")


@pytest.mark.parametrize("agent", AGENTS)
def test_the_settings_for_windows_work_in_powershell(hook, agent, monkeypatch):
    monkeypatch.setattr(protocol, "NATIVE_SHELL", "powershell")
    hook.policy = hook.policy.rename(hook.home / "it's Ann’s $policy; é.toml")
    printed = json.loads(hook.run(agent, "", "--settings", "--no-confine").stdout)
    [handler] = next(iter(printed["hooks"].values()))[0]["hooks"]
    text = json.dumps(hook.payload(agent, AGENTS[agent], {"command": "cat .env"}))

    def run(*words):
        return subprocess.run(words, input=text, capture_output=True, text=True)

    if agent == "claude":
        assert '"deny"' in run(handler["command"], *handler["args"]).stdout
        return
    if not shutil.which("pwsh"):
        pytest.skip("needs PowerShell")
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    powershell = ("pwsh", "-NoProfile", "-Command")
    assert '"deny"' in run(*powershell, handler["command"]).stdout
    assert run(*powershell, handler["command"].replace(sys.executable, "gone")).returncode == 2
