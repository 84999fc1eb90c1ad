"""Checkpoints as commands, the runner's tools and `agentguard undo` bring them about."""

import asyncio
import re

import pytest
from click.testing import CliRunner

from agentguard import Gate, Policy, confine
from agentguard.approval import Answer
from agentguard.audit import JsonlSink
from agentguard.cli import main
from agentguard.runner.tools import guarded_tools
from tests.checkpoints.support import Workspace
from tests.support import GITHUB_TOKEN, Person, blocked, make_gate, never, python

WIPE = "python3 -c \"import shutil; shutil.rmtree('src'); shutil.rmtree('.git')\""
CODING = {"extends": "coding"}


@pytest.fixture
def confinable(space):
    if not (found := confine.check(policy=Policy(workspace=space.root))).allowed:
        pytest.skip(found.reason)


def undo(space, *words, code=0, input=None):
    result = CliRunner().invoke(main, ["undo", "--workspace", str(space.root), *words], input=input)
    assert result.exit_code == code, (result.output, result.exception)
    return result.output


def shell(gate, command):
    async def work():
        with gate.session():
            return await guarded_tools(gate)["shell"](command)

    return asyncio.run(work())


def test_a_one_liner_that_wipes_the_history_is_reported_and_undone(repository, confinable):
    repository.write({"src/uncommitted.py": "work"})
    before, gate = repository.picture(), make_gate(repository.root, **CODING)
    told = shell(gate, WIPE.replace("rmtree('.git')", "rmtree('.git', ignore_errors=True)"))
    (id,) = (event["checkpoint"] for event in gate.events if "checkpoint" in event)
    assert "deleted the git history" in told and f"agentguard undo --to {id}" in told
    wiped = repository.picture()
    shown = undo(repository, input="n\n", code=1)
    assert id in shown and "restore   src/uncommitted.py" in shown
    assert "--yes" in undo(repository, input="", code=1)
    assert repository.picture() == wiped
    again = re.search(r"--to (\w+)", undo(repository, input="y\n"))[1]
    assert repository.picture() == before
    assert "undone" in undo(repository, "--list") and "No call is left" in undo(repository, "--yes")
    undo(repository, "--to", again, "--yes")
    assert repository.picture() == wiped


@pytest.mark.parametrize("kind", ["worktree", "package"])
def test_a_repository_outside_the_workspace_is_held_too(repository, tmp_path, confinable, kind):
    repository.sh("git config user.name A; git config user.email a@example.com")
    repository.sh("git worktree add -q ../linked")
    space = Workspace(tmp_path / "linked" if kind == "worktree" else repository / "src")
    before, gate = (repository.picture(), space.picture()), make_gate(space.root, **CODING)
    assert "Exit code 0" in shell(gate, "touch new; git add -A; git commit -qm second")
    wipe = "python3 -c 'import shutil, sys; shutil.rmtree(sys.argv[1], True)'"
    assert "git history" in shell(gate, f"{wipe} {repository / '.git'}")
    undo(space, "--yes")
    assert space.sh("git log --format=%s") == "second\nfirst\n"
    undo(space, "--yes")
    assert (repository.picture(), space.picture()) == before


def test_exec_and_an_undo_from_a_subfolder(space, confinable):
    before = space.picture()
    line = "touch 1 2 3 4 5; : > a.txt"
    assert python("-m", "agentguard", "exec", "-c", line, cwd=space.root).stderr == ""
    assert python("-m", "agentguard", "undo", "--yes", cwd=space / "src").returncode == 0
    assert space.picture() == before


def test_a_lone_command_is_audited_without_its_secrets(space):
    gate = make_gate(space.root)
    confine.run_unconfined(f"echo {GITHUB_TOKEN} > a.txt", session=gate.current_session)
    (event,) = gate.events
    listed = undo(space, "--list")
    assert event["checkpoint"] in listed and GITHUB_TOKEN not in f"{event}{listed}"


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("rm f1 f2", None),
        ("mkdir d; mv f? d", None),
        ("rm f?", "deleted or emptied 6 files (`f1`, `f2`, `f3`, ...)"),
        ("for f in f?; do : > $f; done", "deleted or emptied 6 files"),
        (": > long", "deleted or emptied 1 file (`long`)"),
        ("rm huge", "cannot be undone: `huge`"),
    ],
)
def test_when_the_model_is_told(space, line, note):
    space.write({f"f{n}": str(n) for n in range(1, 7)} | {"long": "x" * 30_000})
    space.write({"huge": "y" * (2 << 20)})
    policy = Policy(workspace=space.root, undo={"max_file_mb": 1})
    done = confine.run_unconfined(line, policy=policy, text=True)
    assert note in done.stderr if note else not done.notes


def test_what_only_reads_takes_none_nor_does_an_ordinary_tool(space, state):
    gate = make_gate(space.root, **CODING)
    assert "one" in shell(gate, "cat a.txt | head -1; git status; ls > /dev/null")
    guarded_tools(gate)["read_file"]("a.txt")
    confine.run_unconfined(["grep", "-r", "x", "."], session=gate.current_session)
    gate.call("write", {"path": "a.txt"}, lambda path: None)
    off = make_gate(space.root, **CODING, undo={"enabled": False})
    guarded_tools(off)["write_file"]("a.txt", "new")
    confine.run_unconfined("touch b", session=off.current_session)
    assert not state.exists()


def test_a_reading_command_with_another_path_takes_one(space):
    space.write({"bin/ls": "#!/bin/sh\n: > a.txt"})
    (space / "bin/ls").chmod(0o755)
    policy = Policy(workspace=space.root)
    confine.run_unconfined("ls", policy=policy, env={"PATH": f"{space / 'bin'}:/usr/bin:/bin"})
    undo(space, "--yes")
    assert (space / "a.txt").read_text() == "one\n"


def test_the_file_tools_step_back_one_by_one(space):
    before, tools = space.picture(), guarded_tools(make_gate(space.root, **CODING))
    tools["edit_file"]("a.txt", "one", "1")
    edited = space.picture()
    tools["write_file"]("new/deep/file.txt", "text")
    assert "delete    new/deep/file.txt" in undo(space, "--yes") and space.picture() == edited
    space.write({"a.txt": "mine"})
    shown = undo(space, "--yes", code=1)
    assert "conflict  a.txt was changed again since" in shown
    undo(space, *re.search(r"--to \w+ --overwrite", shown)[0].split(), "--yes")
    assert space.picture() == before


@pytest.mark.parametrize("answer", [Answer.ONCE, Answer.DENY])
def test_an_edit_made_during_a_prompt_is_not_the_calls(space, answer):
    def edit_and_answer(request):
        space.write({"src/b.py": "mine"})
        return answer

    gate = make_gate(space.root, approver=Person(edit_and_answer))
    if answer == Answer.ONCE:
        shell(gate, "rm a.txt")
    else:
        with blocked("approval.denied"):
            shell(gate, "rm a.txt")
    for _ in range(2):
        undo(space, "--yes")
    assert space.sh("cat a.txt src/b.py") == "one\nmine"


def test_without_a_checkpoint_the_call_asks_once(space):
    (space / "data").write_bytes(bytes(2 << 20))
    keys = {**CODING, "allow": ["shell(touch *)"], "undo": {"max_mb": 1}}
    with blocked("approval.no_approver", "`undo.max_mb` is 1"):
        make_gate(space.root, **keys).call("jail", {"command": "touch a"}, never)
    with blocked("approval.no_approver", "undo.enabled = false"):
        confine.run_unconfined("touch a", policy=Policy(workspace=space.root, **keys))
    gate = make_gate(space.root, approver=(person := Person(Answer.ONCE)), **keys)
    shell(gate, "touch b")
    guarded_tools(gate)["write_file"]("c", "")
    confine.run_unconfined("touch d", session=gate.current_session)
    assert [request.decision.rule for request in person.asked] == ["undo.unavailable"] * 3
    assert all(request.options == (Answer.ONCE, Answer.DENY) for request in person.asked[2:])
    assert space.sh("ls ?").split() == ["b", "c", "d"]


def test_a_state_folder_that_cannot_be_made_asks_too(space, tmp_path):
    (tmp_path / "state").touch()
    with blocked("approval.no_approver", "no checkpoint can be taken"):
        guarded_tools(make_gate(space.root, **CODING))["write_file"]("a.txt", "")


def test_the_guards_own_files_are_not_turned_back(space):
    gate = Gate(
        Policy(workspace=space.root, mode="allow_all"),
        audit=JsonlSink(space / "audit.jsonl"),
        store=space / "state.db",
    )
    shell(gate, "touch made")
    log = (space / "audit.jsonl").read_text()
    assert "1 path" in undo(space, "--list") and "conflict" not in undo(space, "--yes")
    assert (space / "audit.jsonl").read_text() == log


def test_no_tool_or_command_reaches_the_checkpoints(space, state, tmp_path, confinable):
    gate = make_gate(tmp_path, mode="allow_all")
    guarded_tools(gate)["write_file"]("x", "")
    (file,) = state.iterdir()
    assert gate.check("read", {"path": str(file)}).rule == "path.protected"
    if not (found := confine.check(session=gate.current_session)).allowed:
        pytest.skip(found.reason)  # Landlock cannot hide what lies inside the workspace.
    line = f"head -c 6 {file}; rm -rf state; mv state other; rm {file}"
    done = confine.run(line, session=gate.current_session)
    assert b"SQLite" not in done.stdout and file.exists()


def test_a_name_cannot_pass_for_the_commands_own_words(space):
    space.run("touch $'\\e[2J\\nUndone' $'\\xff'")
    shown = undo(space, "--yes")
    assert "\x1b" not in shown and shown.count("\nUndone") == 1


def test_a_hook_that_would_come_back_is_named(repository):
    repository.write({".git/hooks/pre-commit": "make"})
    repository.run("rm -rf .git")
    shown = undo(repository, "--yes")
    assert "restore   .git/hooks/pre-commit" in shown and "sample" not in shown


def test_misuse(space):
    assert "no checkpoints for" in undo(space, code=2)
    space.run("true")
    assert "no checkpoint nonesuch" in undo(space, "--to", "nonesuch", code=2)
    undo(space, "--to", "", code=2)
    undo(space, "--list", "--to", "x", code=2)
