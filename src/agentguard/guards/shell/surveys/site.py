"""A question that a command leaves for the disk, and the place where it is answered."""

from __future__ import annotations

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agentguard.core.actions import Read
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.names import DEPENDENCIES
from agentguard.guards.paths.npmrc import without_credentials
from agentguard.guards.paths.plain_files import read_regular

MAX_FOUND = 200
"""After this many protected files, no more are looked for."""
_MAX_EXCLUSIONS = 8
_MAX_SHOWN = 400
_QUOTED_OR_DASHES = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.| -- """


@dataclass(frozen=True)
class Site:
    """Where a command is to run, and which files are closed to it there."""

    box: PathSandbox
    start: str
    """The folder that the command line starts in."""
    confined: bool = False
    ruled_out: Callable[[str], bool] | None = None
    """Whether a rule that the sandbox knows nothing of objects to reading a path."""
    by_tool: bool = False
    """The command only stands for a tool's call, so advice cannot be another command."""

    def is_closed(
        self,
        path: str,
        *,
        folder: bool = False,
        linked: bool = False,
        stored: Callable[[str], bytes] = lambda path: b"",
    ) -> bool:
        """Whether a resolved path is protected.

        A `linked` one may have other names. `stored` gives the lines of its other versions.
        """
        if self.ruled_out and self.ruled_out(path):
            return True
        if not linked and self.box.access(path, folder=folder) != "none":
            return False
        finding = self.box.locate(Read(path, inferred=True)).finding
        if finding is None or finding.rule in ("path.outside", "path.invalid", "path.special"):
            return False
        if finding.rule != "path.protected":
            return True
        return not self.is_installed(path) and (linked or not self._is_plain_npmrc(path, stored))

    def _is_plain_npmrc(self, path: str, stored: Callable[[str], bytes]) -> bool:
        """Very many projects keep one that holds only settings."""
        folder, name = os.path.split(path)
        if name != ".npmrc" or self.box.access(folder, folder=True) == "none":
            return False
        try:
            now = read_regular(path) if os.path.lexists(path) else b""
        except OSError:
            return False
        # With no setting at all, even a harmless file would come back empty.
        lines = b"a=b\n" + now + b"\n" + stored(path)
        return len(now) < 1 << 20 and without_credentials(lines) == lines

    def is_installed(self, path: str) -> bool:
        """The test keys that a package ships are nobody's secrets."""
        return not DEPENDENCIES.isdisjoint(path.removeprefix(self.box.root).split(os.sep))

    def shown(self, path: str) -> str:
        return path.removeprefix(os.path.join(self.box.root, ""))


class Survey(ABC):
    """Hashable, and made without touching the disk."""

    @abstractmethod
    def objection(self, site: Site) -> Finding | None:
        """Why the command must ask, as things stand on the disk."""


class Rewrite(NamedTuple):
    """How to make a command leave files out."""

    before: str
    file: str
    """The words that leave out a file, with `{}` for its pattern."""
    folder: str
    after: str = ""

    def leaving_out(self, patterns: Iterable[tuple[str, bool]]) -> str:
        """The sentence that gives the new command. Each pattern comes with "is a folder"."""
        added = " ".join(
            shlex.quote(word.replace("{}", pattern))
            for pattern, is_folder in patterns
            for word in (self.folder if is_folder else self.file).split()
        )
        line = f"{self.before} {added}{self.after}"
        if len(line) > _MAX_SHOWN or "\n" in line:
            return f"To leave that out, add {quoted(added, _MAX_SHOWN)}."
        return f"To leave that out, write {quoted(line, _MAX_SHOWN)}."


def before_operands(source: str, file: str, folder: str) -> Rewrite:
    """Flags go at the end, where they win, but before any `--`."""
    dashes = (found for found in re.finditer(_QUOTED_OR_DASHES, source) if found[0] == " -- ")
    at = next((found.start() for found in dashes), len(source)) if " -- " in source else len(source)
    return Rewrite(source[:at], file, folder, source[at:])


def as_patterns(found: Iterable[tuple[str, bool]]) -> list[tuple[str, bool]]:
    """A few globs that cover these names, or none if it would take many."""
    names = list(dict.fromkeys((re.sub(r"[^\w./ @+=-]", "?", n), folder) for n, folder in found))
    endings = Counter(os.path.splitext(name)[1] for name, folder in names if not folder)
    if len(names) > _MAX_EXCLUSIONS:
        names = [
            (f"*{ending}" if ending and not folder and endings[ending] > 1 else name, folder)
            for name, folder in names
            for ending in [os.path.splitext(name)[1]]
        ]
    names = list(dict.fromkeys(names))
    return names if len(names) <= _MAX_EXCLUSIONS else []


def would_show(site: Site, paths: list[str], advice: str) -> Finding:
    others = f" and {len(paths) - 1} more" if paths[1:] else ""
    reason = f"This would also read {quoted(site.shown(paths[0]))}{others}, which may hold secrets."
    return Finding(Verdict.ASK, f"{reason} {advice}", "path.reached")


def cannot_tell(why: str, advice: str) -> Finding:
    reason = f"It cannot be told whether this would read a protected file: {why}. {advice}"
    return Finding(Verdict.ASK, reason, "path.too_many")
