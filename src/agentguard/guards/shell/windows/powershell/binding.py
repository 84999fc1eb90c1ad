"""Binding a cmdlet's arguments to its parameters, as PowerShell does."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence

from agentguard.guards.shell.programs import Flag, Program, items
from agentguard.guards.shell.state import Value
from agentguard.guards.shell.windows.powershell import parts

COMMON = (
    "-ErrorAction|-ea= -WarningAction|-wa= -InformationAction|-infa= -ProgressAction|-proga="
    " -Verbose|-vb -WhatIf|-wi -Confirm|-cf"
)
_COMMON_NAMES = frozenset(re.findall(r"-\w+", COMMON.lower()))
# These are whole names, of parameters that set variables, and so abbreviate nothing.
_SETS_VARIABLE = ("-ov", "-ev", "-wv", "-iv", "-pv")
_PATH_ROLES = ("read", "write", "edit", "delete", "move", "permissions", "path")


class Binding:
    """The arguments, with each value after its parameter's full name."""

    def __init__(self, program: Program, words: Sequence[Value]) -> None:
        self._program = program
        self.bound: list[tuple[str, Value | None]] = []
        self.positional: list[Value] = []
        self.surplus: list[Value] = []
        self._rest = deque(words)
        unnamed: list[list[Value]] = []
        while self._rest:
            if isinstance(self._rest[0], parts.Parameter):
                self._parameter(self._rest.popleft().text.lower())
            elif (found := self._argument())[0].text != "--":
                unnamed.append(found)
        self._by_position(unnamed)

    def has(self, name: str) -> bool:
        return any(bound == name for bound, _ in self.bound)

    def words(self) -> list[Value]:
        return [w for name, value in self.bound for w in (Value(name), value) if w is not None]

    def _argument(self) -> list[Value]:
        found = [self._rest.popleft()]
        while self._rest and isinstance(self._rest[0], parts.Further):
            found.append(self._rest.popleft())
        return found

    def _parameter(self, spelled: str) -> None:
        name, colon = spelled.removesuffix(":"), spelled.endswith(":")
        flag = resolve(self._program, name)
        follows = self._rest and (colon or not isinstance(self._rest[0], parts.Parameter))
        if flag and flag.roles:
            if follows:
                literal = name.startswith(("-l", "-psp"))
                self._bind(flag, self._argument(), literal)
            else:
                self.surplus.append(Value(name))
            return
        off = colon and follows and self._argument()[0].text in (parts.FALSE.text, "0")
        if flag is None:
            # The data's own reader must not take it for an abbreviation either.
            self.bound.append((name if self._is_foreign(name) else f"{name}?", None))
        elif not off:
            self.bound.append((flag.names[0], None))

    def _is_foreign(self, name: str) -> bool:
        return not any(full.startswith(name) for full in self._program.flags)

    def _bind(self, flag: Flag, values: list[Value], literal: bool = False) -> None:
        for value in values:
            value = Value(*value)._replace(many=False, pattern=None)
            is_path = flag.roles[0] in _PATH_ROLES or flag.names[0] == "-path"
            if is_path and value.known and not literal and re.search(r"[\[`]", value.text):
                pattern = value.text.replace("`", "").replace("[!", "[").replace("[^", "[")
                value = value._replace(pattern=pattern)
            self.bound.append((flag.names[0], value))

    def _by_position(self, unnamed: list[list[Value]]) -> None:
        given = {name for name, _ in self.bound}
        free = deque(
            name
            for name in items(self._program.table.get("positions", "").lower())
            if name.endswith("...") or name not in given
        )
        for values in unnamed:
            self.positional += values
            if not free:
                self.surplus += values
                continue
            name = free[0].removesuffix("...") if free[0].endswith("...") else free.popleft()
            self._bind(self._program.flags[name], values)


def resolve(program: Program, name: str) -> Flag | None:
    """The parameter that `name` is, or is short for. A cmdlet's own come before the common ones."""
    if name in program.flags or name in _SETS_VARIABLE:
        return program.flags.get(name)
    found = {flag for full, flag in program.flags.items() if full.startswith(name)}
    own = {flag for flag in found if flag.names[0] not in _COMMON_NAMES}
    found = own or found
    return found.pop() if len(found) == 1 else None
