"""Checking a program's description, with errors written for the policy's author."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.guards.shell.bash.shell import BASH
from agentguard.guards.shell.dialects import NAMES
from agentguard.guards.shell.programs import DESTRUCTIVE, Program, Table, items, read_flag
from agentguard.guards.shell.report import RANK, Classification
from agentguard.guards.shell.roles import ROLES

_WORDS = (str, list, tuple)
_TABLES = (list, tuple)
# Each key's types, or the words that it may be.
_EFFECTS: dict[str, Any] = {
    "risk": {risk for risk in RANK if risk != "destructive"},
    "operands": _WORDS,
    "default": str,
    "category": {"software_install", "system_change", "database_delete", "messaging", "publishing"},
    "destructive": set(DESTRUCTIVE),
    "method": {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"},
    "stdin": {"code", "shell", "sql"},
    "output": {"none", "input", "copy", "lines", "files", "names", "number", "count"}
    | {"processes", "program", "commit"},
    "modules": str,
    **dict.fromkeys(("discards", "recursive", "inert", "here", "remote", "open_ended"), bool),
    "summary": bool,
}
_CASE = _EFFECTS | {
    **dict.fromkeys(("flags", "also", "unless", "implies"), _WORDS),
    "min_operands": int,
    "max_operands": int,
    "joined": bool,
    "forceful": bool,
    "matches": str,
}
_PROGRAM = _EFFECTS | {
    **dict.fromkeys(("flags", "shared_flags", "aliases", "version"), _WORDS),
    **dict.fromkeys(
        ("flags_first", "assignments", "command_first", "dashless", "detached", "targets"), bool
    ),
    "style": {"gnu", "word", "slash", "powershell", "none"},
    "when": _TABLES,
    "commands": Mapping,
    "examples": Mapping,
}
# These tie the built-in data to code.
_BUILT_IN = {"handler": str, "dialect": set(NAMES)}
_BUILT_IN |= dict.fromkeys(("builtin", "same_shell", "own_flags"), bool)


def load_programs(programs: Mapping[str, Table]) -> dict[str, Program]:
    _check_type("shell.programs", programs, Mapping)
    for name, table in programs.items():
        key = f"shell.programs.{name}"
        if not isinstance(name, str) or not re.fullmatch(r"\S+", name):
            raise PolicyError(
                f"{key}: a program's name is one word. Put subcommands in `commands`."
            )
        check_program(key, table, built_in=False)
    return {name: Program(_extended(name, table)) for name, table in programs.items()}


def _extended(name: str, table: Table) -> Table:
    """With no `risk` of its own, a description adds subcommands to the built-in one."""
    built_in = BASH.program(name)
    if built_in is None or "risk" in table:
        return table
    old = built_in.table
    merged = {**old, **table, "commands": {**old.get("commands", {}), **table["commands"]}}
    merged["when"] = [*old.get("when", ()), *table.get("when", ())]
    for key in ("flags", "shared_flags"):
        if key in old and key in table:
            merged[key] = [*items(old[key]), *items(table[key])]
    return merged


def check_program(key: str, table: Table, *, built_in: bool = True) -> None:
    extra = _BUILT_IN if built_in else {}
    _check_keys(key, table, _PROGRAM | extra)
    if not {"risk", "commands", "dialect"} & table.keys():
        raise PolicyError(f"{key} needs a `risk`. {suggestion('', _EFFECTS['risk'])}")
    for at, case in enumerate(table.get("when", ())):
        _check_keys(f"{key}.when[{at}]", case, _CASE | extra)
        if not {"flags", "unless", "min_operands", "max_operands", "matches"} & case.keys():
            raise PolicyError(f"{key}.when[{at}] needs a condition, such as `flags`.")
    for name, command in table.get("commands", {}).items():
        check_program(f"{key}.commands.{name}", command, built_in=built_in)
    for risk, commands in table.get("examples", {}).items():
        _check_word(f"{key}.examples", risk, RANK)
        _check_strings(f"{key}.examples.{risk}", commands, _TABLES)


def check_examples(key: str, table: Table, classify: Callable[[str], Classification]) -> None:
    for risk, commands in table.get("examples", {}).items():
        for command in commands:
            if (found := classify(command)).risk != risk:
                problem = f"{quoted(command)} is {found.risk}, not {risk}"
                raise PolicyError(f"{key}.examples: {problem}. {found.reason}")
    for name, inner in table.get("commands", {}).items():
        check_examples(f"{key}.commands.{name}", inner, classify)


def _check_keys(key: str, table: Table, allowed: Mapping[str, Any]) -> None:
    _check_type(key, table, Mapping)
    for name, value in table.items():
        if name not in allowed:
            raise PolicyError(f"{key}.{name} is not a key. {suggestion(str(name), allowed)}")
        where, kind = f"{key}.{name}", allowed[name]
        if isinstance(kind, set):
            _check_word(where, value, kind)
        elif kind is _WORDS:
            _check_strings(where, value, kind)
        else:
            _check_type(where, value, kind)
        if name in ("flags", "shared_flags", "also", "unless"):
            _check_flags(where, items(value))
        elif name == "operands":
            _check_operands(where, items(value))
        elif name == "matches":
            try:
                re.compile(value)
            except re.error as error:
                raise PolicyError(f"{where} is not a regular expression: {error}.") from None


def _check_flags(key: str, entries: list[str]) -> None:
    for entry in entries:
        flag = read_flag(entry)
        if not all(re.fullmatch(r"[-+/]\S*[^,\s]|-,", name) for name in flag.names):
            raise PolicyError(f"{key}: {quoted(entry)} is not a flag such as `-o|--output=write`.")
        for role in flag.roles:
            _check_role(key, role)


def _check_operands(key: str, roles: list[str]) -> None:
    for role in roles:
        _check_role(key, role.removesuffix("..."))
    if sum(role.endswith("...") for role in roles) > 1:
        raise PolicyError(f"{key}: only one role can end in `...`.")
    if any(role.startswith("command") or role == "shell..." for role in roles[:-1]):
        raise PolicyError(f"{key}: the command to run must come last.")
    if "command..." in roles:
        raise PolicyError(f"{key}: write `command`, which takes all the remaining words.")


def _check_role(key: str, role: str) -> None:
    if role not in ROLES:
        raise PolicyError(f"{key}: {quoted(role)} is not a role. Choose from: {', '.join(ROLES)}.")


def _check_word(key: str, word: object, valid: Iterable[str]) -> None:
    if not isinstance(word, str) or word not in valid:
        raise PolicyError(f"{key} cannot be {quoted(str(word))}. {suggestion(str(word), valid)}")


def _check_strings(key: str, value: Any, kinds: tuple[type, ...]) -> None:
    _check_type(key, value, kinds)
    for item in () if isinstance(value, str) else value:
        _check_type(key, item, str)


def _check_type(key: str, value: object, kinds: type | tuple[type, ...]) -> None:
    if not isinstance(value, kinds):
        names = {str: "text", bool: "true or false", int: "a number", list: "a list"}
        wanted = names.get(kinds[0] if isinstance(kinds, tuple) else kinds, "a table")
        raise PolicyError(f"{key} takes {wanted}, not {quoted(repr(value))}.")
