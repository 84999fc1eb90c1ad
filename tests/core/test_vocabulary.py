import dataclasses
import pickle

import pytest

import agentguard
from agentguard import (
    ApprovalPending,
    Blocked,
    CommandClassifier,
    DomainMatcher,
    Finding,
    PathSandbox,
    PolicyError,
    Read,
    Run,
    ToolSpec,
    Use,
    judge,
)
from tests.support import python


class Says:
    def __init__(self, answer):
        self.answer = answer

    def judge(self, action, context):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def test_the_strictest_finding_decides_and_all_are_kept():
    ask, deny = Finding("ask", "maybe", "a"), Finding("deny", "no", "d")
    decision = judge(
        [Use()], [Says(ask), Says(None), Says(deny), Says(Finding("allow", "ok", "y"))]
    )
    assert (decision.verdict, decision.rule, decision.findings) == ("deny", "d", (ask, deny))
    assert judge([Use()], [Says(None)]).allowed


@pytest.mark.parametrize("answer", [RuntimeError("broken"), True, False, "deny"])
def test_a_guard_that_fails_or_answers_nonsense_denies(answer):
    decision = judge([Use()], [Says(answer)])
    assert (decision.verdict, decision.rule) == ("deny", "guard.error")


def test_judge_refuses_to_be_vacuous():
    with pytest.raises(PolicyError):
        judge([Use()], [])
    with pytest.raises(TypeError):
        judge(["ls"], [Says(None)])


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cat notes.txt | wc -l", "allow"),
        ("curl https://good.example/", "allow"),
        ("cat .env", "deny"),
        ("cat .e*", "deny"),
        ("curl denied.example", "deny"),
        ("cp notes.txt ../copy", "ask"),
        ("python script.py", "ask"),
        ("rm -rf /", "deny"),
    ],
)
def test_other_guards_see_what_a_command_would_do(tmp_path, command, verdict):
    (tmp_path / ".env").write_text("A=1")
    guards = [CommandClassifier(), PathSandbox(tmp_path), DomainMatcher(allow=["good.example"])]
    assert judge([Run(command)], guards=guards).verdict == verdict


def test_a_decision_is_frozen_and_neither_true_nor_false():
    decision = judge([Use()], [Says(None)])
    with pytest.raises(TypeError, match="allowed"):
        bool(decision)
    with pytest.raises(dataclasses.FrozenInstanceError):
        decision.verdict = "deny"


def test_a_reason_is_one_printable_line():
    assert Finding("deny", "a\nb\x1b[2J\u202e", "r").reason == "a\\nb\\x1b[2J\\u202e"
    assert Finding("deny", "é日\u3164\ufe01", "r").reason == "é日\\u3164\\ufe01"


def test_refusals_cross_process_boundaries():
    decision = judge([Use()], [Says(Finding("deny", "no", "d"))])
    assert isinstance(Blocked(decision), PermissionError)
    assert pickle.loads(pickle.dumps(Blocked(decision))).decision == decision
    assert pickle.loads(pickle.dumps(ApprovalPending(decision, "i", "c", "s"))).call_id == "c"


@pytest.mark.parametrize(
    "keys",
    [{"reads": 5}, {"reads": ""}, {"writes": ["a..b"]}, {"dialect": "zsh"}, {"verdict": "alow"}],
)
def test_a_bad_spec_is_refused(keys):
    with pytest.raises(PolicyError):
        ToolSpec(**keys)


def test_an_action_takes_a_path_object(tmp_path):
    assert Read(tmp_path).path == str(tmp_path)


def test_every_export_exists_and_importing_loads_none_of_them():
    assert all(getattr(agentguard, name) for name in agentguard.__all__)
    ours = "[m for m in sys.modules if m.startswith(('agentguard.', 'pydantic'))]"
    code = f"import sys, agentguard; print({ours})"
    assert python("-c", code).stdout == "['agentguard.core', 'agentguard.core.version']\n"


def test_nothing_that_windows_needs_imports_a_posix_module_at_the_top():
    code = """
import asyncio, click, ctypes, filelock, getpass, pkgutil, pydantic, subprocess, sys, uuid, zoneinfo
import agentguard, importlib.metadata, tempfile, urllib.request, unittest.mock
sys.platform = "win32"
sys.modules["msvcrt"] = unittest.mock.Mock()
for name in ("fcntl", "termios", "resource", "pwd", "grp", "pty", "tty"):
    sys.modules[name] = None
for name in agentguard.__all__:
    getattr(agentguard, name)
import agentguard.approval, agentguard.audit, agentguard.confine, agentguard.cli as cli
for module in pkgutil.iter_modules(cli.__path__, "agentguard.cli."):
    __import__(module.name)
"""
    assert python("-c", code).stderr == ""
