"""The data format that describes a program. docs/reference/shell.md explains each key."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

Table: TypeAlias = Mapping[str, Any]

_HEADER = re.compile(r'\n\[+(?:"([^"]+)"|([\w-]+))[].]')

with open(os.path.join(os.path.dirname(__file__), "destructive.toml"), "rb") as _file:
    DESTRUCTIVE: Mapping[str, Mapping[str, str]] = tomllib.load(_file)


class Flag(NamedTuple):
    names: tuple[str, ...]
    roles: tuple[str, ...] = ()
    """The role of each value that it takes."""
    optional: bool = False
    """Its value counts only when attached, as in `--color=always` or `-i.bak`."""


def items(value: str | list[str]) -> list[str]:
    return value.split() if isinstance(value, str) else [w for v in value for w in v.split()]


def read_flag(entry: str) -> Flag:
    """`-v|--verbose`, `-n=` (any text), `-o=write`, `--color=?` or `--pair=text,read`."""
    names, takes, roles = entry.partition("=")
    listed = tuple(role or "text" for role in roles.removesuffix("?").split(",")) if takes else ()
    return Flag(tuple(names.split("|")), listed, roles.endswith("?"))


class Case:
    """One entry of `when`: conditions, and the keys that then replace the program's own."""

    def __init__(self, table: Table, fold: bool) -> None:
        def names(key: str) -> frozenset[str]:
            found = (name for f in items(table.get(key, "")) for name in read_flag(f).names)
            return frozenset(name.lower() if fold else name for name in found)

        self.flags, self.also, self.unless = names("flags"), names("also"), names("unless")
        self.min_operands: int = table.get("min_operands", 0)
        self.max_operands: int | None = table.get("max_operands")
        self.matches: str | None = table.get("matches")
        self.implies = items(table.get("implies", ""))
        self.table = table


class Program:
    """A program or one of its subcommands."""

    # What a subcommand takes over from its parent.
    INHERITED = ("style", "here", "handler", "shared_flags", "inert")

    def __init__(self, table: Table) -> None:
        self.table = table
        self.style: str = table.get("style", "gnu")
        self.fold = self.style in ("slash", "powershell")
        self.cases = [Case(case, self.fold) for case in table.get("when", ())]
        self.roles = items(table.get("operands", ""))
        self.aliases, self.version = (items(table.get(key, "")) for key in ("aliases", "version"))
        self._commands: dict[str, Program] = {}

    @cached_property
    def flags(self) -> dict[str, Flag]:
        lists = [case.table.get(key, "") for case in self.cases for key in ("also", "flags")]
        lists += [self.table.get("shared_flags", ""), self.table.get("flags", "")]
        flags: dict[str, Flag] = {}
        for entry in (entry for listed in lists for entry in items(listed)):
            flag = read_flag(entry)
            if self.fold:
                flag = flag._replace(names=tuple(name.lower() for name in flag.names))
            for name in flag.names:
                # A case may name a flag briefly that is spelled out in full elsewhere.
                if name not in flags or flag.roles or len(flag.names) > len(flags[name].names):
                    flags[name] = flag
        return flags

    @cached_property
    def commands(self) -> dict[str, tuple[tuple[str, ...], Table]]:
        """Each subcommand's aliases and table. `"a|b"` are aliases; `"a b"` are only alike."""
        return {
            name: (tuple(group.split("|")), table)
            for key, table in self.table.get("commands", {}).items()
            for group in (key.lower() if self.fold else key).split()
            for name in group.split("|")
        }

    def command(self, name: str) -> Program:
        if name not in self._commands:
            inherited = {key: self.table[key] for key in self.INHERITED if key in self.table}
            self._commands[name] = Program({**inherited, **self.commands[name][1]})
        return self._commands[name]


class Catalog:
    """The programs in a folder of TOML files, one file to a family.

    A hook starts a process for each command, so only the program asked for is parsed. For that,
    all of a program's tables stand together. A header such as `["a b"]` names several programs.
    """

    def __init__(self, beside: str, defaults: Table) -> None:
        """The files are in `data/`, next to the file `beside`. Each program has the `defaults`."""
        self.folder, self._defaults = os.path.join(os.path.dirname(beside), "data"), defaults
        self._programs: dict[str, Program] = {}

    @cached_property
    def _sources(self) -> dict[str, str]:
        sources: dict[str, str] = {}
        for name in sorted(os.listdir(self.folder)):
            if name.endswith(".toml"):
                with open(os.path.join(self.folder, name), encoding="utf-8") as file:
                    for key, text in _sections("\n" + file.read()):
                        sources.update(dict.fromkeys(key.split(), text))
        return sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    def get(self, name: str) -> Program | None:
        if name not in self._programs and name in self._sources:
            (table,) = tomllib.loads(self._sources[name]).values()
            self._programs[name] = Program({**self._defaults, **table})
        return self._programs.get(name)


def _sections(text: str) -> Iterator[tuple[str, str]]:
    key, start = "", 0
    for header in _HEADER.finditer(text):
        if (found := header[1] or header[2]) != key:
            yield key, text[start : header.start()]
            key, start = found, header.start()
    yield key, text[start:]
