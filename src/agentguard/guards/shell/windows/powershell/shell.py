"""PowerShell: its variables, and telling a cmdlet from a program."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agentguard.core.text import quoted
from agentguard.guards.shell.invocation import Invocation, ShellFrame
from agentguard.guards.shell.programs import Catalog, Program
from agentguard.guards.shell.state import UNKNOWN, Value, origin_of, unknown
from agentguard.guards.shell.tree import Assignment, Node, Word
from agentguard.guards.shell.windows import values
from agentguard.guards.shell.windows.common import (
    BATCH_FILES,
    WindowsShell,
    apply_own_program,
)
from agentguard.guards.shell.windows.powershell import evaluate, names, parts, reader
from agentguard.guards.shell.windows.powershell.binding import COMMON, Binding, resolve
from agentguard.guards.shell.windows.powershell.cmdlets import HANDLERS
from agentguard.guards.shell.windows.powershell.parts import CODE, FILES

_MODULE = re.compile(r"(?i)microsoft\.powershell\.(?:core|management|utility|security|archive)\\")
_CMDLET = {
    "style": "powershell",
    "shared_flags": COMMON,
    "builtin": True,
    "inert": True,
    "handler": "powershell.general",
}
_LAUNCHERS = ("cmd", "powershell", "pwsh")


class PowerShell(WindowsShell):
    name = "powershell"
    catalog = Catalog(__file__, _CMDLET)

    def read(self, text: str, parser: str) -> Node:
        return reader.read(text)

    def value(self, word: Word, frame: ShellFrame) -> Value:
        return evaluate.value_of(word, frame)

    def words(self, words: Sequence[Word], frame: ShellFrame) -> list[Value]:
        if words and words[0].source.endswith("()"):
            # Each argument of a method is one value, even if it is an array.
            return [self.value(word, frame) for word in words]
        found = [value for word in words for value in evaluate.arguments(word, frame)]
        if found and found[0].text == "?":
            found[0] = Value("?")
        return found

    def assign(self, assignment: Assignment, frame: ShellFrame, exported: bool) -> None:
        name = assignment.name
        if not assignment.values:
            frame.walk.fixed.add(f"${name}")
            return
        value = self.value(assignment.values[0], frame)
        if assignment.append:
            value = unknown(origin=value.origin | evaluate.variable(name, frame).origin)
        self.bind(name, value, frame)
        if name == "_":
            frame.unreadable("$_", "the variable has a meaning to PowerShell")

    def bind(self, name: str, value: Value, frame: ShellFrame) -> None:
        if name.startswith("env:"):
            values.export(name[4:], value, f"${name} = {value.text}", frame)
            return
        if name != "_" and names.is_special(name):
            frame.unreadable(f"${name}", "the variable has a meaning to PowerShell")
        if f"${name}" in frame.walk.fixed:
            value = unknown(origin=value.origin | FILES | CODE)
        elif value == UNKNOWN:
            value = unknown(f"${name}")  # Unlike one that was never set, its origin is known.
        frame.state = frame.state.assign(f"${name}", value)

    def identify(self, word: str) -> tuple[str, bool]:
        if word.endswith("()") and word[0] in ".[":
            return word.lower(), True
        if module := _MODULE.match(word):
            word = word[module.end() :]
        word = re.sub("[\u2013\u2014\u2015]", "-", word)
        if alias := names.ALIASES.get(word.lower()):
            return alias, True
        return super().identify(word)

    def examine(self, call: Invocation) -> None:
        head = call.words[0]
        name = self.identify(head.text)[0]
        cmdlet = self.catalog.get(name)
        if cmdlet and head.text in call.frame.walk.programs:
            cmdlet = None
        if cmdlet and _means_program(call, cmdlet):
            if head.text.lower() == "sc":
                call.raise_to("unknown", "is Set-Content in Windows PowerShell, and sc.exe later")
            call.words[0], cmdlet = head._replace(text=f"{head.text}.exe"), None
            name = head.text.lower()
        if cmdlet is None:
            self._program(call, name)
        elif cmdlet.style == "none":
            _check_blocks(call, call.words[2:])
            apply_own_program(call, cmdlet)
        else:
            _cmdlet(call, cmdlet)
        if spellings := names.SPELLINGS.get(name):
            call.shape = call.shape._replace(names=tuple(spellings))
        if not call.output.known and cmdlet and "origin" in cmdlet.table:
            origin = {"files": FILES, "code": CODE, "text": 0}[cmdlet.table["origin"]]
            kept = call.output.origin & ~(FILES | CODE)
            call.output = call.output._replace(origin=kept | origin)

    def _program(self, call: Invocation, name: str) -> None:
        if name.endswith("()"):
            call.raise_to("unknown", "uses .NET in a way whose effects are not known")
        call.words[1:] = words = _for_program(call.words[1:])
        super().examine(call)
        for word in words:
            # Windows PowerShell does not escape these, so the program splits the word anew.
            loose = '"' in word.text or (" " in word.text and word.text.endswith("\\"))
            if word.known and loose and name not in _LAUNCHERS and call.risk == "read_only":
                call.raise_to("unknown", f"has {quoted(word.text, 40)}, which may be split anew")
            elif name in BATCH_FILES and " " not in word.text and re.search("[&|<>]", word.text):
                call.frame.unreadable(word.text, "a batch file would take it for more commands")
        call.output = parts.without(call.output, FILES | CODE)


def _means_program(call: Invocation, cmdlet: Program) -> bool:
    """`curl`, `wget` and `sc` are aliases up to PowerShell 5, and programs from then on."""
    alias, given = call.words[0].text.lower(), call.words[1:]
    if alias == "sc":
        verbs = ("query", "queryex", "qc", "start", "stop", "config", "create", "delete")
        return bool(given) and given[0].text.lower() in verbs
    flags = [word.text.lower().removesuffix(":") for word in given if word.text.startswith("-")]
    return alias in ("curl", "wget") and any(len(f) < 3 or not resolve(cmdlet, f) for f in flags)


def _cmdlet(call: Invocation, cmdlet: Program) -> None:
    if not cmdlet.table.get("shows"):
        _check_blocks(call, call.words[1:])
    binding = Binding(cmdlet, call.words[1:])
    call.words[1:] = binding.words()
    apply_own_program(call, cmdlet)
    for value in binding.surplus[:1] if cmdlet.table.get("risk") != "executes" else ():
        call.raise_to("unknown", f"has {quoted(value.text, 40)}, whose meaning is not known")
    if call.hazard and binding.has("-whatif") and "open_ended" not in cmdlet.table:
        call.hazard, call.risk = None, "unknown"
        call.reason = f"{quoted(call.source, 80)} would be destructive without -WhatIf."
    bare = {value.text for value in binding.positional}
    named = [value for _, value in binding.bound if value and value.text not in bare]
    operands = [value.text if value.known else None for value in (*binding.positional, *named)]
    call.shape = call.shape._replace(operands=tuple(operands))


def _check_blocks(call: Invocation, words: Sequence[Value]) -> None:
    """Nearly any parameter runs a script block that it is given, once there is input."""
    unseen = [word for word in words if not parts.is_block(word) and not _is_plain_table(word)]
    if origin_of(unseen) & CODE and (call.frame.forks or call.words[0].text.endswith("()")):
        call.raise_to("unknown", "is given a value that could be a script block")


def _is_plain_table(value: Value) -> bool:
    items = value.items if isinstance(value, parts.Several) else ()
    return bool(items) and all(parts.is_block(item) or not item.origin & CODE for item in items)


def _for_program(words: list[Value]) -> list[Value]:
    """A program gets `-a:b` and `a,b` as one word each."""
    found: list[Value] = []
    joins = False
    for word in words:
        is_item = isinstance(word, parts.Further) and word.known and not word.text.startswith("-")
        if found and (joins or (is_item and found[-1].text.startswith(("-", "/")))):
            found[-1] = values.concatenate([found[-1], Value("" if joins else ","), word])
        else:
            found.append(word if word is values.HERE else Value(*word))
        joins = isinstance(word, parts.Parameter) and word.text.endswith(":")
    return found


POWERSHELL = PowerShell(HANDLERS)
