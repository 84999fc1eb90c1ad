"""What an agent does after the hook has let it can be taken back. The test plays the agent."""

import json
import shutil

import pytest
from click.testing import CliRunner

from agentguard.cli import main

SHELLS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}
AFTER = {"claude": "PostToolUseFailure", "codex": "PostToolUse", "gemini": "AfterTool"}


def undo(hook, *words):
    return CliRunner().invoke(main, ["undo", "--workspace", str(hook.project), *words]).output


@pytest.mark.parametrize("agent", SHELLS)
def test_a_command_is_undone_and_a_later_edit_kept(hook, agent):
    hook.write_policy('allow = ["shell(make *)"]')
    hook.options = ["--audit", str(hook.audit)]
    for number in range(5):
        (hook.project / f"src/{number}.py").write_text(str(number))
    call = (agent, SHELLS[agent], {"command": "make clean"})
    assert hook(*call) in ("allow", None)
    shutil.rmtree(hook.project / "src")
    done = hook.run(agent, json.dumps(hook.payload(*call, hook_event_name=AFTER[agent])))
    told, id = json.loads(done.stdout)["hookSpecificOutput"], hook.events()[0]["checkpoint"]
    assert told["hookEventName"] == AFTER[agent] and f"undo --to {id}" in told["additionalContext"]
    (hook.project / "README.md").write_text("mine")
    assert "not seen" not in undo(hook, "--yes")
    assert (hook.project / "src/4.py").read_text() == "4"
    assert (hook.project / "README.md").read_text() == "mine"


def test_with_no_hook_after_the_call(hook):
    assert hook("claude", "Write", {"file_path": "src/a.py", "content": "new"}) == "allow"
    (hook.project / "src/a.py").write_text("new")
    (hook.project / "README.md").write_text("mine")
    assert "was not seen" in undo(hook, "--yes")
    assert (hook.project / "src/a.py").read_text() == "x"
    assert (hook.project / "README.md").read_text() == "mine"


@pytest.mark.parametrize("call", [("Bash", {"command": "git reset --hard"}), ("mcp__a__b", {})])
def test_what_the_agent_asks_about_itself_has_a_checkpoint(hook, call):
    assert hook("claude", *call) == "ask"
    (hook.project / "src/a.py").unlink()
    undo(hook, "--yes")
    assert (hook.project / "src/a.py").exists()


@pytest.mark.parametrize("to", [False, True])
def test_what_a_person_does_after_refusing_a_call_is_kept(hook, to):
    write = ("claude", "Write", {"file_path": "src/a.py", "content": "new"})
    hook.options = ["--audit", str(hook.audit)]
    assert hook(*write) == "allow"
    (hook.project / "src/a.py").write_text("new")
    hook.run("claude", json.dumps(hook.payload(*write, hook_event_name="PostToolUse")))
    assert hook("claude", "Bash", {"command": "rm -r src"}, tool_use_id="refused") == "ask"
    (mine := hook.project / "mine.txt").write_text("mine")
    first, *_, refused = (event.get("checkpoint") for event in hook.events())
    assert f"--to {refused}" in undo(hook, "--yes", *["--to", first] * to)
    assert mine.exists() and (hook.project / "src/a.py").read_text() == "x"
    undo(hook, "--yes", "--to", refused)
    assert not mine.exists()


def test_reads_and_refusals_take_none(hook):
    hook("claude", "Read", {"file_path": "src/a.py"})
    hook("claude", "Bash", {"command": "git status"})
    hook("claude", "TodoWrite", {"todos": []})
    hook("claude", "Write", {"file_path": ".env", "content": ""})
    assert "no checkpoints" in undo(hook)


def test_without_a_checkpoint_the_agent_asks(hook):
    hook.write_policy("undo.max_mb = 1")
    (hook.project / "data").write_bytes(bytes(2 << 20))
    assert hook("claude", "Write", {"file_path": "a", "content": ""}) == "ask"
    assert "could not be undone" in hook.reason
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"
    assert hook("codex", "apply_patch", {"command": patch}) == "deny"
    assert "agentguard approvals" in hook.reason
