"""Showing a run on a terminal."""

from __future__ import annotations

import logging
import os
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from unicodedata import east_asian_width

import click

from agentguard.approval.terminal import wait_for_withdrawn_prompt
from agentguard.core.text import printable
from agentguard.gate.diffs import diff

if TYPE_CHECKING:
    from agentguard.audit import Event
    from agentguard.gate import Gate

_COLOURS = {"allowed": "green", "approved": "yellow", "observed": "magenta"}
_INDENT = " " * 10
_LAST_LINES, _DIFF_LINES = 8, 40


def _columns() -> int:
    for descriptor in (2, 1):
        with suppress(OSError):
            return os.get_terminal_size(descriptor).columns or 100
    return 100


def _rows(line: str, width: int) -> Iterator[str]:
    """Pieces that the terminal need not wrap, since a row that it wraps would have no mark."""
    width = max(width, 20)
    for row in textwrap.wrap(line, width, break_on_hyphens=False) or [""]:
        wide = sum(east_asian_width(character) in "WF" for character in row)
        yield from textwrap.wrap(row, width // 2) if len(row) + wide > width else [row]


def as_quote(text: str) -> str:
    """So that the model's words cannot pass for a decision or a prompt."""
    lines = printable(text.strip("\n"), keep="\n\t").split("\n")
    mark, width = click.style("> ", dim=True), _columns() - 2
    return "\n".join(mark + row for line in lines for row in _rows(line, width))


class Screen:
    """An audit sink that prints each decision as it is made."""

    def __init__(self, *, err: bool = True) -> None:
        self._err = err
        self._root = ""
        self._outcomes: Counter[str] = Counter()
        self._tokens: dict[str, int] = {}

    def say(self, text: str = "") -> None:
        wait_for_withdrawn_prompt()
        # A closed pipe or terminal must not fail the audit, which has a log of its own.
        with suppress(OSError):
            click.echo(text, err=self._err)

    def fact(self, name: str, value: str) -> None:
        self.say(click.style(f"{name:<10}", bold=True) + printable(value))

    def quote(self, text: str) -> None:
        self.say(as_quote(text))

    def detail(self, text: str, *, mark: str = "") -> None:
        """Indented on every line that it takes."""
        for line in _rows(self._short(text, 600), _columns() - len(_INDENT + mark)):
            self.say(_INDENT + click.style(mark + line, dim=True))

    def output(self, result: str) -> None:
        """A command's exit code, and the last lines that it printed."""
        ending, *lines = result.rstrip().split("\n")
        self.detail(ending)
        if len(lines) > _LAST_LINES:
            self.detail(f"({len(lines) - _LAST_LINES:,} earlier lines)")
        for line in lines[-_LAST_LINES:]:
            self.detail(line.expandtabs(4), mark="| ")

    def edit(self, old: str, new: str) -> None:
        lines = diff(old.replace("\r\n", "\n"), new.replace("\r\n", "\n"))
        for line in lines[:_DIFF_LINES]:
            # Cut, not wrapped: wrapping would drop the indentation that a diff is about.
            room = max(_columns() - len(_INDENT) - 2, 20)
            text = printable(line[: room + 1].expandtabs(4))
            if any(east_asian_width(character) in "WF" for character in text):
                room //= 2
            text = text if len(text) <= room else f"{text[: room - 3]}..."
            colour = {"+": "green", "-": "red"}.get(line[0])
            self.say(_INDENT + click.style(f"| {text}", fg=colour, dim=not colour))
        if len(lines) > _DIFF_LINES:
            self.detail(f"({len(lines) - _DIFF_LINES:,} more lines)")

    def introduce(self, gate: Gate) -> None:
        from agentguard import confine

        self._root = os.path.join(gate.paths.root, "")
        self.fact("Workspace", gate.paths.root)
        found = confine.check(session=gate.current_session)
        self.fact("Shell", found.reason if found.allowed else "Commands are NOT confined.")
        if not found.allowed:
            self.detail(found.reason)
        # The tools would log the same again.
        logging.getLogger("agentguard.runner").addHandler(logging.NullHandler())

    def summary(self) -> str:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.items())
        tokens = ", ".join(f"{count:,} {kind}" for kind, count in self._tokens.items())
        return f"Decisions: {counts or 'none'}." + (f" Tokens: {tokens}." if tokens else "")

    def emit(self, event: Event, /) -> None:
        self._tokens = event.get("tokens", self._tokens)
        outcome, kind = event.get("outcome", ""), event["kind"]
        if kind in ("decision", "action", "plan"):
            self._outcomes[outcome] += 1
            label = click.style(f"{outcome:<10}", fg=_COLOURS.get(outcome, "red"), bold=True)
            rows = _rows(self._short(_subject(event), 200), _columns() - len(_INDENT))
            self.say(label + f"\n{_INDENT}".join(rows))
            if outcome not in ("allowed", "approved"):
                self.detail(event.get("error") or f"{event.get('rule')}: {event.get('reason')}")
        elif kind == "result" and outcome != "ok":
            self.detail(f"{outcome}: {event['error']}" if "error" in event else outcome)

    def relative(self, text: str) -> str:
        """With the paths in the workspace shortened."""
        return text.replace(f" {self._root}", " ").replace(f"`{self._root}", "`")

    def _short(self, text: str, limit: int) -> str:
        text = self.relative(text)
        return printable(text if len(text) <= limit else f"{text[:limit]}...")


def _subject(event: Event) -> str:
    """The tool, and what it acts on."""
    given = event.get("arguments", {})
    words = [str(given[key]) for key in ("pattern", "path", "command", "url", "to") if key in given]
    if event["kind"] == "plan":
        words = [f"({len(given.get('steps', ()))} steps)"]
    elif event["kind"] == "action":
        words = ["->", *(action["target"] for action in event.get("actions", ()))]
    return " ".join([event.get("tool", ""), *words])
