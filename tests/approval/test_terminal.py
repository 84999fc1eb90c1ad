"""The prompt, on a real pseudo-terminal."""

import io
import os
import select
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentguard.approval import TerminalApprover
from agentguard.approval.terminal import _queued
from tests.support import GITHUB_TOKEN, blocked, echo, eventually, make_gate, never

pty = pytest.importorskip("pty", reason="needs a POSIX terminal")


class Terminal:
    def __init__(self, keys, stream):
        self.keys, self.approver = keys, TerminalApprover(input=stream, output=stream)
        self.screen, self.prompts = "", 0

    def look(self):
        while select.select([self.keys], [], [], 0)[0]:
            self.screen += os.read(self.keys, 4096).decode()
        return self.screen

    def answer(self, line):
        self.prompts += 1
        eventually(lambda: self.look().count(" s) > ") >= self.prompts)
        os.write(self.keys, f"{line}\n".encode())


@pytest.fixture
def terminal():
    keys, device = pty.openpty()
    with io.TextIOWrapper(io.FileIO(device, "r+"), encoding="utf-8") as stream:
        yield Terminal(keys, stream)
    os.close(keys)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


@pytest.mark.parametrize(
    ("typed", "choice"),
    [
        (["y"], "once"),
        (["S"], "session"),
        (["always"], "always"),
        ([""], "deny"),
        (["v"], "never"),
        (["yes but later", "what", "n use staging"], "deny"),
    ],
)
def test_answers(tmp_path, terminal, pool, typed, choice):
    gate = make_gate(tmp_path, approver=terminal.approver)
    call = pool.submit(gate.call, "sh", {"command": "make a\nmake b # \x1b[2K"}, echo)
    for line in typed:
        terminal.answer(line)
    error = call.exception(30)
    assert (error is None) == (choice not in ("deny", "never"))
    assert ("use staging" in str(error)) == (len(typed) > 1)
    assert gate.events[0]["answer"] == choice and gate.events[0]["answered_by"]
    assert "make b # \\x1b[2K" in terminal.screen and "\x1b" not in terminal.screen


def test_what_was_typed_before_the_prompt_does_not_answer_it(tmp_path, terminal):
    os.write(terminal.keys, b"y\n")
    eventually(terminal.look)
    gate = make_gate(tmp_path, approver=terminal.approver, approval={"timeout": 0.5})
    with blocked("approval.timeout"):
        gate.call("mail", {}, never)
    eventually(lambda: "No longer waiting" in terminal.look())
    assert "`always` allows: category(messaging) in mail" in terminal.screen


def test_parallel_calls_are_shown_one_at_a_time(tmp_path, terminal, pool):
    gate = make_gate(tmp_path, approver=terminal.approver)
    calls = {to: pool.submit(gate.call, "mail", {"to": to}, echo) for to in "ab"}
    eventually(lambda: " s) > " in terminal.look())
    (first,) = [to for to in calls if f"to: {to}" in terminal.screen]
    terminal.answer("y")
    terminal.answer("n")
    assert [to for to, call in calls.items() if call.exception(30) is None] == [first]


def test_a_plan_is_modified_step_by_step(tmp_path, terminal, pool):
    gate = make_gate(tmp_path, approver=terminal.approver, mode="plan")
    steps = [
        {"tool": "other"},
        {"tool": "mail", "arguments": {"n": 1}, "patterns": {"to": "*"}, "times": 9},
    ]
    plan = pool.submit(gate.current_session.propose, steps)
    for line in ("m", "d", "2", "to=team", "n=x", "n=3", ""):
        terminal.answer(line)
    (step,) = plan.result(30)
    assert (step.tool, step.times, step.arguments, step.patterns) == (
        "mail",
        2,
        {"n": 3, "to": "team"},
        {},
    )


def test_a_pipe_is_no_terminal(tmp_path):
    gate = make_gate(tmp_path, approver=TerminalApprover(input=io.StringIO("y\n")))
    with blocked("approval.no_terminal", "did not run"):
        gate.call("mail", {}, never)


def test_a_queued_call_gets_its_whole_time_once_the_one_before_is_answered(
    tmp_path, terminal, pool
):
    asked = []
    gate = make_gate(tmp_path, approver=lambda r: asked.append(r) or terminal.approver(r))
    calls = [pool.submit(gate.call, "mail", {}, echo) for _ in range(2)]
    eventually(lambda: _queued and " s) > " in terminal.look())
    first = max(request.deadline for request in asked)
    time.sleep(0.3)
    terminal.answer("y")
    terminal.answer("y")
    assert [call.result(30) for call in calls] == [{}, {}]
    assert max(request.deadline for request in asked) > first


def test_a_kept_step_is_told_from_one_that_differs_only_in_a_secret(tmp_path, terminal, pool):
    gate = make_gate(tmp_path, approver=terminal.approver, mode="plan")
    steps = [{"tool": "mail", "arguments": {"text": GITHUB_TOKEN[:-1] + end}} for end in "ab"]
    plan = pool.submit(gate.current_session.propose, steps)
    for line in ("m", "", "d"):
        terminal.answer(line)
    assert [step.arguments for step in plan.result(30)] == [steps[0]["arguments"]]
