"""What differs from one shell to the next, and the table that loads each on first use."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from agentguard.core.actions import Dialect
from agentguard.guards.shell.programs import Catalog, Program
from agentguard.guards.shell.state import Place, State, Value, unknown
from agentguard.guards.shell.tree import (
    Assignment,
    Computed,
    Node,
    Redirect,
    Substitution,
    Text,
    Word,
)

if TYPE_CHECKING:
    from agentguard.guards.shell.call import Call
    from agentguard.guards.shell.walk import Frame

_HOMES = {
    "bash": ("bash", "BASH"),
    "cmd": ("windows", "CMD"),
    "powershell": ("windows", "POWERSHELL"),
}
NAMES = tuple(_HOMES)


@cache
def shell_for(dialect: str) -> Shell:
    module, name = _HOMES[dialect]
    shell: Shell = getattr(import_module(f"agentguard.guards.shell.{module}"), name)
    return shell


class Shell:
    """A dialect: its reader, and what it knows. Only `read` has no default."""

    name: Dialect
    catalog: Catalog | None = None
    handlers: Mapping[str, str] = {}
    """Each `handler` that the data names, as `module:function` under this package."""

    def read(self, text: str, parser: str) -> Node:
        """The tree for `text`, with an `Unreadable` node for whatever is not understood."""
        raise NotImplementedError

    def words(self, words: Sequence[Word], frame: Frame) -> list[Value]:
        """The arguments that words turn into. Any commands inside them are walked."""
        return [self.value(word, frame) for word in words]

    def target(self, redirect: Redirect, frame: Frame) -> list[Value]:
        if redirect.operator == "<<":
            return [self.value(redirect.target, frame)]
        return self.words([redirect.target], frame)

    def value(self, word: Word, frame: Frame) -> Value:
        """A word as one value, as on the right of an assignment."""
        values = []
        for part in word.parts:
            if isinstance(part, Text):
                values.append(Value(part.text))
            elif isinstance(part, Substitution):
                values.append(frame.substitute(part.body))
            elif isinstance(part, Computed):
                inputs = [self.value(inner, frame) for inner in part.inputs]
                values.append(unknown(origin=origin_of(inputs)))
            else:
                values.append(self.variable(part.name, frame.state))
        if all(value.known for value in values):
            return Value("".join(value.text for value in values), origin=origin_of(values))
        return unknown(word.source, origin_of(values))

    def variable(self, name: str, state: State) -> Value:
        return state.variables.get(name) or unknown(name)

    def assign(self, assignment: Assignment, frame: Frame, exported: bool) -> None:
        """Record a variable in `frame.state`. `exported` ones are set for a single command."""
        values = [self.value(word, frame) for word in assignment.values]
        plain = len(values) == 1 and not assignment.append and not assignment.subscript
        value = values[0] if plain else unknown(origin=origin_of(values))
        self.bind(assignment.name, value, frame)

    def bind(self, name: str, value: Value, frame: Frame) -> None:
        frame.state = frame.state.assign(name, value)

    def is_taken(self, name: str) -> bool:
        """Whether a function of this name would stand in for something that is trusted."""
        return self.program(self.identify(name)[0]) is not None

    def is_builtin(self, call: Call) -> bool:
        """Whether it runs in the shell itself: `/usr/bin/cd` moves nothing."""
        return call.spelled[0] == call.name

    def identify(self, word: str) -> tuple[str, bool]:
        """A program's name in the catalog, and whether `word` is sure to mean that program."""
        return word, True

    def program(self, name: str) -> Program | None:
        return self.catalog.get(name) if self.catalog else None

    def run(self, call: Call) -> None:
        """Work out what one simple command does."""
        from agentguard.guards.shell.describe import describe

        describe(call)

    def wrap(self, call: Call, words: list[Value]) -> None:
        """Examine the operands that have the role `command`."""
        keys = call.keys
        same_shell, remote = keys.get("same_shell", False), keys.get("remote", False)
        launcher = not remote and bool(call.shape.path or keys.get("targets"))
        call.wrap(words, same_shell=same_shell, remote=remote, launcher=launcher)

    def locate(self, value: Value, folder: str | None) -> Place | None:
        """Where a known word leads from `folder`. None if it is no file, as with /dev/null."""
        path = value.pattern or value.text
        if not path.startswith("/"):
            if folder is None:
                return Place("$PWD" if value.text == "." else value.text, unknown=True)
            path = posixpath.join(escape(folder) if value.pattern else folder, path)
        return Place(path, glob=value.pattern is not None)

    def inspect(self, call: Call, place: Place, change: str) -> None:
        """Note any hazard or category in a change: `write`, `delete` or `permissions`."""

    def handler(self, name: str) -> Callable[[Call], None]:
        return _load(self.handlers.get(name) or _LAUNCHERS[name])


_LAUNCHERS = {name: f"launchers:{name}" for name in ("cmd", "powershell", "wsl")}


@cache
def _load(target: str) -> Callable[[Call], None]:
    module, _, name = target.partition(":")
    home = import_module(f"agentguard.guards.shell.{module}")
    found: Callable[[Call], None] = getattr(home, name)
    return found


def origin_of(values: list[Value]) -> int:
    origin = 0
    for value in values:
        origin |= value.origin
    return origin


def escape(text: str) -> str:
    """`text` as a glob that matches only itself."""
    return text.translate({ord(c): f"[{c}]" for c in "*?["})
