"""Looking through a folder for the protected files that a search of it would open."""

from __future__ import annotations

import glob
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from agentguard.core.actions import Read
from agentguard.core.decision import Finding, Verdict
from agentguard.core.errors import InputTooLarge
from agentguard.core.text import quoted
from agentguard.guards.paths.names import DEPENDENCIES
from agentguard.guards.shell.surveys.find_tests import Found
from agentguard.guards.shell.surveys.selections import ByName, Kind, Selection
from agentguard.guards.shell.surveys.site import (
    MAX_FOUND,
    Rewrite,
    Site,
    Survey,
    as_patterns,
    cannot_tell,
    would_show,
)

MAX_NAMES = 200_000
_COST_OUTSIDE = 10  # A name outside the roots takes so many times as long to judge.
_NARROWER = "Name narrower folders or types of file."
_RUNNABLE = ("com", "exe", "bat", "cmd", "vbs", "vbe", "js", "jse", "wsf", "wsh", "msc")


@dataclass(frozen=True)
class FolderSearch(Survey):
    """A command opens the files under `path` that `selection` takes."""

    path: str
    glob: bool
    selection: Selection
    folder: str = ""
    """Where the command runs."""
    follows_links: bool = False
    rewrite: Rewrite | None = None
    also: ByName = ByName()  # noqa: RUF009 (it is frozen)
    """What the program that is given the files leaves out of its own accord."""
    unless_found: tuple[FolderSearch, ...] = ()
    """It takes place only if these find nothing, as when xargs starts `grep -r` with no file."""

    def given_to(self, names: ByName, recursive: bool) -> FolderSearch:
        """The search when what it finds is handed to a program that chooses too."""
        selection = self.selection
        if recursive and isinstance(selection, Found):
            selection = replace(selection, whole_folders=True)
            return replace(self, selection=selection, follows_links=True, also=names, rewrite=None)
        return replace(self, also=names)

    def objection(self, site: Site) -> Finding | None:
        # The kernel hides from a confined command all that the sandbox protects.
        if site.box.disabled or (site.confined and not site.ruled_out):
            return None
        try:
            if any(_Walk(other, site).finds_a_file() for other in self.unless_found):
                return None
            found = dict(islice(_Walk(self, site).closed(), MAX_FOUND))
        except InputTooLarge as error:
            return cannot_tell(str(error), _NARROWER)
        return would_show(site, list(found), self._advice(site, found)) if found else None

    def _advice(self, site: Site, found: dict[str, bool]) -> str:
        patterns = as_patterns((os.path.basename(path), folder) for path, folder in found.items())
        if patterns and site.by_tool:
            names = ",".join(name for name, _ in patterns)
            rest = quoted(f"!{{{names}}}" if patterns[1:] else f"!{names}")
            return f"To leave that out, search a narrower folder or give the glob {rest}."
        return self.rewrite.leaving_out(patterns) if patterns and self.rewrite else _NARROWER


class _Walk:
    def __init__(self, search: FolderSearch, site: Site) -> None:
        self._search, self._site = search, site
        self._left = MAX_NAMES
        self._linked_folders: set[str] = set()

    def closed(self) -> Iterator[tuple[str, bool]]:
        """Each protected file that is opened, or the protected folder that it lies in."""
        for top in self._tops():
            yield from self._under(top)

    def finds_a_file(self) -> bool:
        """Whether `find` is sure to print at least one name."""
        if not isinstance(selection := self._search.selection, Found):
            return False
        for top in self._tops():
            takes, queue = replace(selection, surely=True).under(top, top), deque([(top, "")])
            while queue:
                folder, relative = queue.popleft()
                for entry in self._entries(folder, 1):
                    if (kind := self._kind(entry)) and takes(relative + entry.name, kind):
                        if kind != "d":
                            return True
                        queue.append((entry.path, f"{relative}{entry.name}/"))
        return False

    def _tops(self) -> Iterator[str]:
        search, site = self._search, self._site
        path = search.path if search.path[:1] == "~" else os.path.join(site.start, search.path)
        if search.glob and not search.path.startswith(("/", "~")):
            path = os.path.join(glob.escape(site.start), search.path)
        located = site.box.locate(Read(path, glob=search.glob, inferred=True))
        return filter(os.path.isdir, located.paths)

    def _under(self, top: str) -> Iterator[tuple[str, bool]]:
        search, site = self._search, self._site
        takes = search.selection.under(
            top, os.path.realpath(os.path.join(site.start, search.folder))
        )
        inside = site.box.access(top, folder=True) != "none"
        queue: deque[tuple[str, str, str | None]] = deque()
        if not site.is_installed(top) or self._holds_denied(top):
            queue.append((top, "", None))
        while queue:
            folder, relative, closed_folder = queue.popleft()
            for entry in self._entries(folder, 1 if inside else _COST_OUTSIDE):
                kind, name = self._kind(entry), relative + entry.name
                if kind is None or (kind == "d" and not takes(name, kind)):
                    continue
                if kind == "d" and not entry.is_symlink():
                    if self._may_hold_secrets(entry):
                        is_closed = not closed_folder and self._is_closed(entry, inside, True)
                        queue.append(
                            (entry.path, f"{name}/", entry.path if is_closed else closed_folder)
                        )
                elif kind == "d":
                    if self._is_closed(entry, inside, True):
                        yield entry.path, True
                    elif (real := os.path.realpath(entry.path)) not in self._linked_folders:
                        self._linked_folders.add(real)
                        queue.append((real, f"{name}/", closed_folder))
                # Few files are protected, and that is quicker to tell than whether one is taken.
                elif (
                    self._is_closed(entry, inside, False)
                    and takes(name, kind)
                    and search.also.takes(entry.name, kind)
                ):
                    yield (closed_folder, True) if closed_folder else (entry.path, False)

    def _entries(self, folder: str, cost: int) -> Iterator[os.DirEntry[str]]:
        # The search, too, passes over what it cannot list.
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                self._left -= cost
                if self._left < 0:
                    raise InputTooLarge(f"it passes over more than {MAX_NAMES // cost:,} names")
                yield entry

    def _kind(self, entry: os.DirEntry[str]) -> Kind | None:
        follows = self._search.follows_links
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=follows):
                return "d"
            if entry.is_file(follow_symlinks=follows):
                return "f"
            return "l" if entry.is_file() else None
        return None

    def _may_hold_secrets(self, folder: os.DirEntry[str]) -> bool:
        if folder.name in DEPENDENCIES:
            return self._holds_denied(folder.path)
        return not folder.path.endswith(f"{os.sep}.git{os.sep}objects")  # They are compressed.

    def _holds_denied(self, installed: str) -> bool:
        """Only the operator's own patterns count in installed code, and few reach it."""
        finding = self._site.box.locate(Read(installed, recursive=True, inferred=True)).finding
        return finding is not None and finding.rule not in ("path.outside", "path.protected")

    def _is_closed(self, entry: os.DirEntry[str], inside: bool, folder: bool) -> bool:
        site = self._site
        if site.confined:
            return bool(site.ruled_out and site.ruled_out(entry.path))
        if entry.is_symlink():
            real = os.path.realpath(entry.path)
            # It may also lead out of the workspace, where any file may be a secret.
            if inside and site.box.access(real, folder=folder) == "none":
                return site.is_closed(real) or not site.is_installed(entry.path)
            return site.is_closed(entry.path, linked=True) or site.is_closed(real)
        with suppress(OSError):
            linked = not folder and os.lstat(entry.path).st_nlink > 1
            return site.is_closed(entry.path, folder=folder, linked=linked)
        return False


@dataclass(frozen=True)
class LocalProgram(Survey):
    """cmd looks for a program in the current folder before it looks on the PATH."""

    folder: str
    name: str

    def objection(self, site: Site) -> Finding | None:
        wanted = {f"{self.name}.{ending}" for ending in _RUNNABLE}
        with suppress(OSError):
            for name in os.listdir(os.path.join(site.start, self.folder)):
                if name.lower() in wanted and not site.confined:
                    reason = (
                        f"cmd would run the folder's own {quoted(name)} in place of the program."
                    )
                    advice = "Give the program's full path."
                    return Finding(Verdict.ASK, f"{reason} {advice}", "shell.local_program")
        return None
