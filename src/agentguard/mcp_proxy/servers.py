"""The servers whose tools are known, from `servers.toml`."""

from __future__ import annotations

import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from agentguard.core.calls import ToolSpec
from agentguard.guards.paths import PathSandbox

IMPLIED = "implied"
"""The argument that is added for the gate, to hold what a call does beyond those it names."""
LIKE = "implied_command"
"""Another, for the git command that prints the same files."""

# A name means another package in another registry, so each launcher is tied to its own.
_LAUNCHERS = (
    (r"(npx|bunx|pnpm dlx)( -y| --yes)?", "npm"),
    (r"uvx|uv tool run|pipx run", "pypi"),
    (r"python[\d.]* -m", "module"),
)
# Its switches, and then one command: nothing that joins, redirects or escapes.
_CMD = re.compile(r"(?i)((?:/[dqs] )*/c) [^&|<>^]+")
_VERSION = r"((@|==)(latest|\d[\w.]*))?"


@dataclass(frozen=True)
class KnownTool:
    spec: ToolSpec
    command: str | None = None
    prints: str | None = None
    revision: str | None = None
    moves: Sequence[str] = ()
    excludes: str | None = None
    dry_run: str | None = None

    def judged(
        self, arguments: dict[str, Any], box: PathSandbox
    ) -> tuple[dict[str, Any], ToolSpec]:
        """The arguments and the spec to give the gate for one call."""
        judged, spec = self._implied(arguments, box)
        if not self.prints:
            return judged, spec
        folder = _located(box, arguments.get(self.spec.names("reads")[0]))
        line = shlex.join(["git", "-C", folder, *_filled(self.prints, arguments), "--"])
        return judged | {LIKE: line}, replace(spec, searches=LIKE)

    def _implied(
        self, arguments: dict[str, Any], box: PathSandbox
    ) -> tuple[dict[str, Any], ToolSpec]:
        if self.dry_run and arguments.get(self.dry_run) is True:
            return arguments, replace(self.spec, writes=())
        if self.command:
            line = shlex.join(_filled(self.command, arguments))
            return arguments | {IMPLIED: line}, replace(self.spec, runs=IMPLIED)
        if self.revision and ":" in (revision := str(arguments.get(self.revision))):
            folder = str(arguments.get(self.spec.names("reads")[0]))
            # Which colon ends the revision depends on the rest, as in `:0:a` and `@{10:30}:a`.
            names = (revision[colon.end() :] for colon in re.finditer(":", revision[:4096]))
            paths = [os.path.join(folder, name.lstrip("/")) for name in names]
            return arguments | {IMPLIED: paths}, self._with("reads")
        if self.moves:
            source, target = (_located(box, arguments.get(name)) for name in self.moves)
            if os.path.isdir(source):
                spec = replace(self._with("writes"), recursive=True)
                return arguments | {IMPLIED: _forbidden_landing(box, source, target)}, spec
        return arguments, self.spec

    def sent(self, checked: dict[str, Any], box: PathSandbox) -> dict[str, Any]:
        """The arguments to give the server, from those that the gate has checked."""
        arguments = {name: value for name, value in checked.items() if name not in (IMPLIED, LIKE)}
        top = checked.get(self.spec.names("reads")[0]) if self.excludes else None
        if self.excludes and top and (closed := list(_closed_folders(box, top))):
            arguments[self.excludes] = [*(arguments.get(self.excludes) or ()), *closed]
        return arguments

    def _with(self, key: str) -> ToolSpec:
        changes: dict[str, Any] = {key: (*self.spec.names(key), IMPLIED)}
        return replace(self.spec, **changes)


@cache
def _servers() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def tools_of(server: str | None) -> dict[str, KnownTool]:
    tools = {}
    for name, keys in _servers().get(server or "", {}).get("tools", {}).items():
        own = {key: keys[key] for key in keys.keys() & KnownTool.__annotations__}
        spec = ToolSpec(**{key: keys[key] for key in keys.keys() - own.keys()})
        tools[name] = KnownTool(spec, **own)
    return tools


def recognised(command: Sequence[str]) -> str | None:
    """Which known server a command starts. What a server says of itself is never asked."""
    program = re.sub(r"(?i)\.(exe|cmd)$", "", PureWindowsPath(command[0]).name)
    if program.lower() == "cmd":  # Clients on Windows need it to start `npx`, a batch file.
        found = _CMD.fullmatch(" ".join(command[1:]))
        words = command[1 + len(found[1].split()) :] if found else ()
        if len(words) == 1:
            words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', words[0])]
        return recognised(words) if words else None
    line = shlex.join([program, *command[1:]]) + " "
    for name, server in _servers().items():
        if program == server["program"]:
            return name
        for launcher, registry in _LAUNCHERS:
            package = server["packages"].get(registry)
            if package and re.match(f"({launcher}) {re.escape(package)}{_VERSION} ", line):
                return name
    return None


def _filled(template: str, arguments: Mapping[str, Any]) -> Iterator[str]:
    for word in template.split():
        value = arguments.get(word.strip("{}")) if word.startswith("{") else word
        if value is not None:
            yield from map(str, value if isinstance(value, list) else [value])


def _located(box: PathSandbox, path: object) -> str:
    return os.path.realpath(os.path.join(box.root, os.path.expanduser(str(path))))


def _forbidden_landing(box: PathSandbox, source: str, target: str) -> list[str]:
    """A place where something in a moved folder would land, and may not be written."""
    if box.access(source, folder=True) != "write":
        return []
    for folder, _, files in os.walk(source):
        for name in files:
            landing = os.path.join(target + folder.removeprefix(source), name)
            if box.access(landing) != "write":
                return [landing]
    return []


def _closed_folders(box: PathSandbox, top: str) -> Iterator[str]:
    """A pattern for each folder under `top` that may not be listed."""
    for parent, folders, _ in os.walk(top):
        for name in folders.copy():
            path = os.path.join(parent, name)
            if not os.path.islink(path) and box.access(path, folder=True) == "none":
                folders.remove(name)
                relative = os.path.relpath(path, top).replace(os.sep, "/")
                yield re.sub(r"[^\w/. -]", r"\\\g<0>", relative)
