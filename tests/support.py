"""Gates, approvers and tools for tests."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from agentguard import Blocked, Gate, Policy, ToolSpec
from agentguard.audit import MemorySink

SPECS = {
    "read": ToolSpec(reads="path"),
    "write": ToolSpec(writes="path"),
    "sh": ToolSpec(runs="command"),
    "jail": ToolSpec(runs="command", confined=True),
    "get": ToolSpec(fetches="url"),
    "post": ToolSpec(fetches="url", body="data"),
    "mail": ToolSpec(category="messaging"),
    "pay": ToolSpec(category="payment"),
    "crm": ToolSpec(category="read", private=True),
    "inbox": ToolSpec(category="read", untrusted=True),
}

GITHUB_TOKEN = "gh" + "p_" + "Zq7Lm2Xv9Rt4Kw8Nb3Yc6Hd1Jf5Gs0PaUeOi"


class Person:
    """Gives its answers in turn, repeats the last, and keeps what it was asked."""

    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    def __call__(self, request):
        self.asked.append(request)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return answer(request) if callable(answer) else answer


def make_gate(workspace, *, approver=None, store=None, guards=(), central=None, **keys):
    """A gate that knows `SPECS`, with its audit events as `.events`."""
    sink = MemorySink()
    policy = Policy(workspace=workspace, **keys)
    gate = Gate(policy, approver=approver, audit=sink, store=store, guards=guards, central=central)
    for name, spec in SPECS.items():
        gate.register(name, spec)
    gate.events = sink.events
    return gate


def echo(**arguments):
    return arguments


def never(**arguments):
    pytest.fail("the body ran")


@contextmanager
def blocked(rule, text=""):
    with pytest.raises(Blocked) as caught:
        yield caught
    assert caught.value.decision.rule == rule, caught.value
    assert text in str(caught.value)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
