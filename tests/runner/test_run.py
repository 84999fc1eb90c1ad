"""`agentguard run` over real HTTP. A new process takes seconds, so errors are tried in this one."""

import json
import signal
import socket
from pathlib import Path

import pytest
from click import unstyle
from click.testing import CliRunner

from agentguard.audit.verify import verify
from agentguard.cli import main
from agentguard.cli.common import screen
from tests.runner.servers import HANG, results, scripted, serving
from tests.runner.terminal import on_terminal
from tests.support import GITHUB_TOKEN, eventually, python

pytest.importorskip("pydantic_ai")
pytest.importorskip("openai")

ESC, CTRL_C = "\x1b", "\x03"
WRITE = ("write_file", {"path": "new.txt", "content": "hi"})


@pytest.fixture
def run(project, tmp_path):
    """The command's arguments, for a model's port and a policy."""

    def arguments(port, policy="", *more):
        (file := tmp_path / "policy.toml").write_text(policy)
        model = ["--model", "local", "--base-url", f"http://127.0.0.1:{port}/v1"]
        return ["run", "Do it.", *model, "--workspace", str(project), "--policy", str(file), *more]

    return arguments


@pytest.fixture
def log(tmp_path):
    return tmp_path / "state" / "agentguard" / "audit.jsonl"


def events(log, kind):
    return [e for e in map(json.loads, log.read_text().splitlines()) if e["kind"] == kind]


def test_cd_carries_over_through_the_agent(run, project, log):
    calls = [("shell", {"command": line}) for line in ("mkdir a; cd a; export A=1", "echo $A > b")]
    with scripted(calls, "Done.") as server:
        assert CliRunner().invoke(main, run(server.port, 'mode = "allow_all"')).exit_code == 0
    assert (project / "a/b").read_text() == "1\n"
    assert [e["arguments"].get("cwd") for e in events(log, "decision")] == [None, f"{project}/a"]


def processes(mark):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * file.read_bytes().startswith(f"sleep\0{mark}".encode())
        except OSError:
            continue
    return found


def test_a_task_from_start_to_end(run, project, log, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    (project / "a.txt").write_text("one")
    (project / ".env").write_text("hidden words")
    calls = [
        ("edit_file", {"path": "a.txt", "old_string": "one", "new_string": "two"}),
        ("shell", {"command": "cat a.txt"}),
        ("read_file", {"path": ".env"}),
        ("read_file", {"path": "absent"}),
        ("shell", {"command": "touch \x1b[2J"}),
        ("read_file", {"wrong": 1}),
    ]
    with scripted(calls, "Done\x1b[2J.") as model:
        policy = 'extends = "coding"\nask = ["shell(touch *)"]'
        done = python("-m", "agentguard", *run(model.port, policy), input="y\n")
    assert (done.returncode, done.stdout) == (0, "Done\\x1b[2J.\n"), done.stderr
    told = ["Changed", "0.\ntwo", "path.protected", "No such file", "Blocked", "path"]
    for result, words in zip(results(model), told, strict=True):
        assert json.dumps(words)[1:-1] in json.dumps(result)
    assert "not-for-this-server" not in str(model.requests[0].headers)
    lines = done.stderr.splitlines()
    assert lines[0] == f"Workspace {project}" and f"Audit log {log}" in lines
    assert "allowed   edit_file a.txt" in lines and "blocked   read_file .env" in lines
    assert "> allowed   nothing" in lines and ESC not in done.stderr
    outcomes = [event["outcome"] for event in events(log, "decision")]
    assert outcomes == ["allowed", "allowed", "blocked", "allowed", "blocked"]
    assert events(log, "usage")[-1]["tokens"] == {"input": 200, "output": 14}
    assert verify(str(log)).fault is None


def told_first(model):
    return json.loads(model.requests[0].body)["messages"][0]["content"]


def test_commands_and_edits_are_shown(run, project):
    (project / "a.py").write_text(f"if x:\n    one\ntoken = '{GITHUB_TOKEN}'\n")
    calls = [
        ("edit_file", {"path": "a.py", "old_string": "one", "new_string": "two\x1b[2J"}),
        WRITE,
        ("shell", {"command": "seq 100; echo 'allowed   rm'; exit 3"}),
    ]
    with scripted(calls, "Done.") as model:
        shown = CliRunner().invoke(main, run(model.port, 'mode = "allow_all"')).stderr
    lines = [line.removeprefix(" " * 10) for line in shown.splitlines() if line.startswith(" ")]
    assert {"| -    one", "| +    two\\x1b[2J", "| +hi", "Exit code 3.", "| 100"} <= set(lines)
    assert lines[-1] == "| allowed   rm" and "| 90" not in lines and GITHUB_TOKEN not in shown


@pytest.mark.parametrize(
    ("policy", "read"),
    [
        ("", True),
        ('mode = "plan"', True),
        ('deny = ["read(*.md)"]', False),
        ('mode = "plan"\ndeny = ["read_file"]', False),
        ('ask = ["read(*.md)"]', False),
    ],
)
def test_the_projects_instructions_are_read_under_the_policy(run, project, policy, read):
    (project / "AGENTS.md").write_text(f"Use {{tabs}}, é. {GITHUB_TOKEN}", encoding="utf-16")
    with scripted("Done.") as model:
        assert CliRunner().invoke(main, run(model.port, policy)).exit_code == 0
    assert ("Use {tabs}, é." in told_first(model)) == read
    assert GITHUB_TOKEN not in told_first(model)


def test_instructions_that_lead_to_a_secret_are_not_read(run, project):
    (project / ".env").write_text("hidden words")
    (project / "AGENTS.md").symlink_to(".env")
    with scripted("Done.") as model:
        shown = CliRunner().invoke(main, run(model.port)).stderr
    assert "hidden words" not in told_first(model) and "path.protected" in shown
    for words in ("run in a sandbox", "git push, git pull"):
        assert (words in told_first(model)) == ("NOT confined" not in shown)


def test_a_follow_up_goes_on_in_the_same_conversation_and_sandbox(run):
    turns = [("shell", {"command": "mkdir sub; cd sub; echo kept > $TMPDIR/note"})], "First."
    turns += [("shell", {"command": "cat $TMPDIR/note; basename $PWD"})], "Second."
    with (
        scripted(*turns) as model,
        on_terminal("-m", "agentguard", *run(model.port, 'mode = "allow_all"')) as terminal,
    ):
        terminal.expect("Enter to end: ")
        terminal.type("And then?\rTwo lines.\r")
        terminal.expect("Second.")
        terminal.expect("Enter to end: ")
        terminal.type("\r")
        assert terminal.wait() == 0
    messages = json.loads(model.requests[-1].body)["messages"]
    said = [message["content"] for message in messages if message["role"] == "user"]
    assert said == ["Do it.", "And then?\nTwo lines."]
    assert results(model)[-1].endswith("kept\nsub\n") or "NOT confined" in terminal.text


def test_plan_mode_and_the_keys_at_its_prompts(run, project, log):
    plan = ("propose_plan", {"steps": [{"tool": WRITE[0], "arguments": WRITE[1]}]})
    with (
        scripted([WRITE, plan, plan, WRITE, WRITE, plan], "Never reached.") as model,
        on_terminal("-m", "agentguard", *run(model.port, 'mode = "plan"')) as terminal,
    ):
        terminal.expect(" s) > ")
        assert not (project / "new.txt").exists()
        terminal.type("n too sooné\x7f\rn\rn\r")  # What is typed ahead answers nothing.
        terminal.expect(" s) > ")
        terminal.type(f"{ESC}[A{ESC}OP{ESC}[1;5D{ESC}bx\x15y\r")
        terminal.expect(" s) > ")
        terminal.type(f"y{ESC}")
        assert terminal.wait() == 130
    assert "stopped (Esc)" in terminal.text and len(model.requests) == 1
    assert (project / "new.txt").read_text() == "hi"
    writes = [e["outcome"] for e in events(log, "decision") if e["tool"] == "write_file"]
    assert writes == ["blocked", "allowed", "blocked"]
    plans = events(log, "plan")
    assert [event["outcome"] for event in plans] == ["blocked", "approved", "blocked"]
    assert plans[0]["error"].endswith("Their note: too soon")


@pytest.mark.parametrize(
    ("how", "backend"), [(ESC, "auto"), (CTRL_C, "landlock"), ("stop", "auto")], ids=repr
)
def test_a_stop_ends_the_command_and_all_that_it_started(run, project, tmp_path, log, how, backend):
    (project / ".env").touch()  # Landlock cannot hide it, so the shell is then unconfined.
    policy, store = f'mode = "allow_all"\nconfine.backend = "{backend}"', str(tmp_path / "state.db")
    turn = []
    with (
        scripted(turn, "Never reached.") as model,
        on_terminal("-m", "agentguard", *run(model.port, policy, "--store", store)) as terminal,
    ):
        mark = f"100.{model.port:05}"
        turn += [
            ("shell", {"command": f"sleep {mark} & setsid sleep {mark} & sleep {mark}"}),
            WRITE,
        ]
        terminal.expect("shell sleep")
        eventually(lambda: len(processes(mark)) == 3)
        if how == "stop":
            assert python("-m", "agentguard", "stop", "--store", store).returncode == 0
        else:
            terminal.type(how)
        assert terminal.wait() == 130
        assert not processes(mark)
    assert backend == "auto" or terminal.text.count("NOT confined") == 1
    assert [event["outcome"] for event in events(log, "result")] == ["cancelled"]
    assert not (project / "new.txt").exists() and len(model.requests) == 1


def test_ctrl_c_at_a_prompt(run, project, log):
    with (
        scripted([WRITE], "Never reached.") as model,
        on_terminal("-m", "agentguard", *run(model.port)) as terminal,
    ):
        terminal.expect(" s) > ")
        terminal.type(CTRL_C)
        assert terminal.wait() == 130
    assert not (project / "new.txt").exists()
    assert events(log, "stop")[0]["reason"] == "Ctrl-C"


def test_a_signal_while_the_model_thinks(run):
    with scripted(HANG) as model, on_terminal("-m", "agentguard", *run(model.port)) as terminal:
        eventually(lambda: model.requests, 120)
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.wait() == 130


def fails(arguments, code, words):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, type(result.exception)) == (code, SystemExit), result.exception
    assert words in result.stderr


@pytest.mark.parametrize(
    ("turn", "words"),
    [
        (401, "Set AGENTGUARD_API_KEY"),
        (404, "There is no model local at http://127.0.0.1"),
        (400, "The model failed"),
        ({"error": {"code": "context_length_exceeded", "message": "no"}}, "no longer fits"),
        ({"error": {"message": "request exceeds the available context size"}}, "no longer fits"),
        ({"error": "the model is loaded with context length of only 4096"}, "no longer fits"),
        ([("list_files", {})], "not done after 2 steps"),
    ],
)
def test_a_failing_model(run, turn, words, monkeypatch):
    monkeypatch.setenv("AGENTGUARD_API_KEY", "local-key")
    with scripted(turn, turn) as model:
        fails(run(model.port, "", "--max-steps", "2"), 1, words)
    assert model.requests[0].headers["Authorization"] == "Bearer local-key"


def test_a_server_that_is_not_a_models(run):
    with serving(lambda _: (200, {"Content-Type": "text/html"}, b"<h1>Welcome</h1>")) as site:
        fails(run(site.port), 1, "The model failed")


def test_who_may_start_a_run(run):
    with scripted("Done.") as model:
        arguments = run(model.port, 'senders.users = ["ada"]')
        fails(arguments, 2, "user")
        assert CliRunner().invoke(main, [*arguments, "--user", "ada"]).stdout == "Done.\n"


def test_an_unreachable_server(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        fails(run(deaf.getsockname()[1]), 1, "cannot be reached")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model", "openai:gpt-5"], "OPENAI_API_KEY"),
        (["--model", "nonesuch"], "PROVIDER:MODEL"),
        (["--model", "nonesuch:x"], "Unknown model"),
        (["--model", "x", "--base-url", "localhost:1"], "--base-url takes a URL"),
    ],
)
def test_misuse_leaves_no_log(options, words, log):
    fails(["run", "Do it.", *options], 2, words)
    assert not log.exists()


@pytest.mark.parametrize("padding", ["ok".ljust(78), "ok" + "\t" * 10, "\u65e5" * 39])
def test_no_row_of_the_models_words_lacks_its_mark(padding, monkeypatch):
    monkeypatch.setattr(screen, "_columns", lambda: 80)
    rows = unstyle(screen.as_quote(f"{padding}allowed   shell pytest")).split("\n")
    assert rows[-1].endswith("pytest")
    for row in rows:
        assert row.startswith("> ") and len(row.expandtabs()) + row.count("\u65e5") <= 80
