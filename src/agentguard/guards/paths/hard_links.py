"""Finding a file's other names. No system call gives them, so folders have to be searched."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from agentguard.core.errors import InputTooLarge
from agentguard.guards.paths import names
from agentguard.guards.paths.trees import Search

_ENTRIES_ELSEWHERE = 500  # In each folder that is not a writable root.
_SECOND = 1_000_000_000
_KEPT_FOR = 5 * _SECOND
_CLOCK_TICK = _SECOND // 25


class _Index(NamedTuple):
    by_inode: dict[int, list[str]]
    made: int
    complete: bool


class HardLinks:
    """Looks in the `roots`, less installed code, and in `elsewhere` and the usual homes of secrets.

    pnpm and uv link every file that they install, so one search has to serve many look-ups.
    """

    def __init__(self, roots: Iterable[str], elsewhere: Iterable[str] = ()) -> None:
        self._roots, self._elsewhere = tuple(roots), list(elsewhere)
        self._index: _Index | None = None

    def add(self, path: str) -> None:
        self._elsewhere.append(path)
        self._index = None

    def other_names(self, path: str) -> tuple[list[str], bool]:
        """The other names of a file, and whether the roots were small enough to search whole."""
        try:
            status = os.lstat(path)
        except OSError:
            return [], True
        if status.st_nlink < 2:
            return [], True
        # Adding or moving a name moves the file's change time. Moving a folder above it does not.
        stale = max(status.st_ctime_ns + _CLOCK_TICK, time.time_ns() - _KEPT_FOR)
        if (index := self._index) is None or index.made <= stale:
            index = self._index = self._search()
        found = []
        for name in dict.fromkeys(index.by_inode.get(status.st_ino, ())):
            with suppress(OSError):
                if name != path and os.path.samestat(status, os.lstat(name)):
                    found.append(name)
        return found, index.complete or len(found) + 1 == status.st_nlink

    def outside(self) -> list[str]:
        """The files and folders that are searched besides the roots."""
        return [*self._elsewhere, *_usual_homes(os.path.expanduser("~"))]

    def _search(self) -> _Index:
        made, complete = time.time_ns(), True
        by_inode: dict[int, list[str]] = {}
        search = Search()
        try:
            for root in self._roots:
                for inode, path in _files(root, search):
                    by_inode.setdefault(inode, []).append(path)
        except InputTooLarge:
            complete = False
        for inode, path in files_at(self.outside()):
            by_inode.setdefault(inode, []).append(path)
        return _Index(by_inode, made, complete)


@lru_cache(maxsize=1)
def _usual_homes(home: str) -> tuple[str, ...]:
    return tuple(os.path.join(home, n) for n in names.SECRET if n[0] in "./" and "*" not in n)


def files_at(places: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The inode and path of each of these files, and of the nearest files in these folders."""
    for place in places:
        with suppress(OSError, InputTooLarge):
            if os.path.isdir(place):
                yield from _files(place.rstrip("/") or "/", Search(_ENTRIES_ELSEWHERE))
            else:
                yield os.lstat(place).st_ino, place


def _files(top: str, search: Search) -> Iterator[tuple[int, str]]:
    for entry, _ in search.contents(top, False, lambda _: False, unreadable=PermissionError):
        if entry.is_file(follow_symlinks=False):
            yield entry.inode(), entry.path
