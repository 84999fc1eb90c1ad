"""cmd: expanding its variables, and the commands that change the shell or start others."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agentguard.guards.shell.invocation import Invocation, ShellFrame, by_name
from agentguard.guards.shell.programs import Catalog
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import NUMBER, UNKNOWN, Value, origin_of, unknown
from agentguard.guards.shell.surveys.folders import LocalProgram
from agentguard.guards.shell.tree import Computed, Node, Part, Substitution, Text, Variable, Word
from agentguard.guards.shell.windows import values
from agentguard.guards.shell.windows.cmd import reader
from agentguard.guards.shell.windows.common import WindowsShell
from agentguard.guards.shell.windows.handlers import HANDLERS, move_to

_START = re.compile(
    r'(?i)(?:\s*(?:/(?:d|node|affinity)\s*(?:"[^"]*"|\S+)|/\w+))*\s*(?:"[^"]*"(?=\s))?'
    r'(?:\s*(?:/(?:d|node|affinity)\s*(?:"[^"]*"|\S+)|/\w+))*\s*'
)


class Cmd(WindowsShell):
    name = "cmd"
    catalog = Catalog(__file__, {"style": "slash", "builtin": True})

    def read(self, text: str, parser: str) -> Node:
        return reader.read(text)

    def words(self, words: Sequence[Word], frame: ShellFrame) -> list[Value]:
        found: list[Value] = []
        for word in words:
            value = self.value(word, frame)
            bare = [part for part in word.parts if not part.quoted]
            if not any(isinstance(part, Variable) for part in bare):
                found.append(values.with_wildcard(value) if bare else value)
            elif not value.known:
                found.append(value._replace(many=not value.number and not value.places))
            elif re.match(r"(?i)c:\\program files", value.text):
                found.append(value)  # It would be split, but the whole of it is what is meant.
            else:
                found += values.split(value)
        return found

    def value(self, word: Word, frame: ShellFrame) -> Value:
        return values.concatenate([self._part(part, frame) for part in word.parts])

    def _part(self, part: Part, frame: ShellFrame) -> Value:
        if isinstance(part, Text):
            return Value(part.text)
        if isinstance(part, Substitution):
            return frame.substitute(part.body)
        if isinstance(part, Computed):
            return unknown(origin=origin_of([self.value(word, frame) for word in part.inputs]))
        name, variables = part.name.upper(), frame.state.variables
        if name.startswith("%"):
            value = variables.get(part.name, UNKNOWN)
        elif name in variables:
            value = values.environment(name, f"%{name}%", frame.state)
            if not value.known or re.search(r"[&|<>^()%]", value.text):
                frame.unreadable(f"%{name}%", "what it expands to could be more commands")
        elif name == "CD":
            value = values.HERE
        elif name in ("ERRORLEVEL", "RANDOM"):
            value = NUMBER
        else:
            spelled = f"%{name}" if name.isdecimal() else f"%{part.name}%"
            value = values.environment(name, spelled, frame.state)
        return unknown(origin=value.origin) if part.operator else value

    def bind(self, name: str, value: Value, frame: ShellFrame) -> None:
        if value.known and re.search(r"[*?]", value.text):
            found = (self.locate(value, folder) for folder in frame.state.folders)
            value = Value(value.text, False, places=tuple(place for place in found if place))
        super().bind(name, value, frame)

    def examine(self, call: Invocation) -> None:
        super().examine(call)
        if call.risk == "read_only" and call.words[0].text.isalnum() and not self.is_builtin(call):
            call.surveys += (LocalProgram(f or "", call.name) for f in call.frame.state.folders)
        if call.words[0].text == "%0" and call.frame.forks:
            call.destroys("shell.fork_bomb")


def echo(call: Invocation) -> None:
    if len(call.words) == 2:
        call.output = call.words[1]


def change_folder(call: Invocation) -> None:
    for operand in call.arguments.operands[:1]:
        move_to(call, operand)


def set_variable(call: Invocation) -> None:
    if not any("=" in word.text or word.text.startswith("/") for word in call.words):
        ROLES["variable"](call, call.words[-1])
    for word in call.words[1:]:
        switch, text = "", word.text
        if found := re.match(r"(?i)/([ap])\s*", text):
            switch, text = found[1], text[found.end() :]
        if text.startswith('"'):
            text = text[1:].rpartition('"')[0] or text[1:]
        name, assigns, text = text.partition("=")
        if switch:
            value = unknown(origin=word.origin | call.frame.stdin.origin)
            values.export(name, value, call.source, call.frame, call)
        elif assigns or not word.known:
            value = Value(text, word.known, origin=word.origin)
            values.export(name, value, call.source, call.frame, call)


def call_again(call: Invocation) -> None:
    """`call` expands its line a second time, and then runs it."""
    for line in call.words[1:]:
        if line.text.startswith(":"):
            call.raise_to("unknown", "jumps to a label")
        else:
            call.open(line._replace(text=line.text.replace("%%", "%")), same_shell=True)


def start(call: Invocation) -> None:
    for line in call.words[1:]:
        found = _START.match(line.text)
        options = found[0] if found else ""
        if folder := re.search(r'(?i)/d\s*(?:"([^"]*)"|(\S+))', options):
            move_to(call, Value(folder[1] or folder[2] or ".", "%" not in folder[0]))
            call.failed = None
        rest = line.after(len(options))
        if address := re.match(r'(?i)"?(https?://[^\s"]+)', rest.text):
            call.fetch(Value(address[1], rest.known))
        elif rest.text == "%0":
            call.destroys("shell.fork_bomb")
        elif rest.text:
            call.open(rest)


CMD = Cmd(HANDLERS | by_name("cmd.", call_again, change_folder, echo, set_variable, start))
