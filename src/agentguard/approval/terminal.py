"""Asking at the terminal."""

from __future__ import annotations

import getpass
import json
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, TextIO

from agentguard.approval.answers import PLAN_TOOL, Answer, Request, who_may_approve
from agentguard.approval.keyboard import Keyboard
from agentguard.approval.refusals import unapproved
from agentguard.core.text import printable

_KEYS = {"once": "y", "session": "s", "always": "a", "deny": "n", "never": "v"}
_WORDS = {"yes": "once", "no": "deny", **{c: c for c in _KEYS}, **{k: c for c, k in _KEYS.items()}}

# There is one terminal, however many gates and approvers.
_terminal = threading.Lock()
_queued: dict[int, tuple[Request, float]] = {}
_shown: list[Request] = []


class TerminalApprover:
    """An approver that shows each request at the terminal, one at a time, and reads the answer.

    If either stream is not a terminal, the call is blocked.

    Args:
        input: Where the answer is read. By default, it is standard input.
        output: Where the request is shown. By default, it is standard error.
    """

    def __init__(self, *, input: TextIO | None = None, output: TextIO | None = None) -> None:
        self._input = input
        self._output = output

    def __call__(self, request: Request) -> Answer:
        input, output = self._input or sys.stdin, self._output or sys.stderr
        if not all(stream and not stream.closed and stream.isatty() for stream in (input, output)):
            raise unapproved("no_terminal", request.decision.reason)
        _queued[id(request)] = (request, request.seconds_left)
        with _terminal:
            del _queued[id(request)]
            if request.withdrawn.is_set():
                raise unapproved("withdrawn")
            _shown.append(request)
            try:
                with Keyboard(input, output) as keyboard:
                    answer = _Prompt(request, keyboard, output).run()
            finally:
                _shown.clear()
            # Someone is there, and those in the queue have not had their turn yet.
            for waiting, seconds in _queued.copy().values():
                later = datetime.now(UTC) + timedelta(seconds=seconds)
                object.__setattr__(waiting, "deadline", later)
            return replace(answer, who=account_name())


def wait_for_withdrawn_prompt() -> None:
    """Let a prompt that was withdrawn say so, lest its words mix with what is printed next."""
    if any(request.withdrawn.is_set() for request in _shown[:]) and _terminal.acquire(timeout=1):
        _terminal.release()


def account_name() -> str:
    """Who is at this terminal, for the audit log."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # A container may run under an id that has no name.
        return "terminal"


def describe(request: Request) -> str:
    """A request as lines that are safe to print. What an agent wrote is always indented."""
    whose = [f"{k} {v}" for k in ("agent", "user") if (v := getattr(request.session, k))]
    whose += [f"tenant {request.tenant}"] if request.tenant else []
    title = f"Approve {request.call.tool}?" + (f" ({', '.join(whose)})" if whose else "")
    body = [f"  | {line}" for line in request.preview.split("\n")]
    why = [finding.reason for finding in request.decision.findings] or [request.decision.reason]
    lines = [title, *body, *(f"  Why: {reason}" for reason in dict.fromkeys(why))]
    if wanted := who_may_approve(request.decision):
        lines.append(f"  Needs: {wanted}")
    if request.would_allow:
        lines.append(f"  Answering `session` or `always` allows: {', '.join(request.would_allow)}")
    if request.would_deny:
        lines.append(f"  Answering `never` denies: {', '.join(request.would_deny)}")
    return "\n".join(printable(line, keep="\t") for line in lines)


class _Prompt:
    def __init__(self, request: Request, keyboard: Keyboard, output: TextIO) -> None:
        self._request = request
        self._keyboard = keyboard
        self._output = output

    def run(self) -> Answer:
        self._say(f"\n{describe(self._request)}\n")
        offered = [option.choice for option in self._request.options]
        is_plan = self._request.call.tool == PLAN_TOOL
        menu = "  ".join([*(f"[{_KEYS[c]}] {c}" for c in offered), *["[m] modify"] * is_plan])
        while True:
            word, _, note = self._read(menu).partition(" ")
            if is_plan and word.lower() in ("m", "modify"):
                return self._modify()
            choice = _WORDS.get(word.lower() or "n")
            # Words after a yes may be a condition, as in "yes but not on main": ask again.
            if choice in offered and not (note and Answer(choice).approves):
                return Answer(choice, note=note.strip() or None)
            self._say("  Type one of the letters. After n or v you can add a note for the model.\n")

    def _modify(self) -> Answer:
        steps = enumerate(self._request.call.arguments["steps"], 1)
        kept = [
            number - 1 if step == old else step
            for number, old in steps
            if (step := self._modify_step(number, old))
        ]
        return Answer("once", steps=tuple(kept)) if kept else Answer.DENY

    def _modify_step(self, number: int, step: dict[str, Any]) -> dict[str, Any] | None:
        while True:
            line = self._read(f"Step {number}: [Enter] keep  [d] drop  TIMES  NAME=VALUE")
            name, is_setting, value = line.partition("=")
            if line in ("", "d"):
                return None if line else step
            if line.isdecimal() and int(line) > 0:
                step = {**step, "times": int(line)}
            elif is_setting:
                name, value = name.strip(), value.strip()
                was_text = isinstance(step["arguments"].get(name, ""), str)
                try:
                    arguments = {
                        **step["arguments"],
                        name: value if was_text else json.loads(value),
                    }
                except ValueError:
                    self._say("  That argument is not text: give its value as JSON.\n")
                    continue
                patterns = {key: text for key, text in step["patterns"].items() if key != name}
                step = {**step, "arguments": arguments, "patterns": patterns}
            self._say(f"  | {json.dumps(step)}\n")

    def _read(self, menu: str) -> str:
        self._say(f"  {menu}  ({self._request.seconds_left:.0f} s) > ")
        line = self._keyboard.read_line(self._request.withdrawn.is_set)
        if line is None:
            self._say("\n  No longer waiting: the call did not run.\n")
            raise unapproved("withdrawn")
        return line.strip()

    def _say(self, text: str) -> None:
        print(text, end="", file=self._output, flush=True)
