"""The many paths behind one: what a shell pattern expands to, and what a folder holds."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from agentguard.core.errors import InputTooLarge
from agentguard.guards.paths import names
from agentguard.guards.paths.resolve import WINDOWS
from agentguard.guards.paths.wildcards import TOKEN, fixed, name_regex, spelled

MAX_WILDCARDS = 200
MAX_MATCHES = 10_000
MAX_ENTRIES = 200_000


def expand(pattern: str, start: str, *, parents: bool) -> list[str]:
    """What bash would make of `pattern` in the folder `start`; nothing if it matches nothing.

    Before bash 5.2, `.*` also matches `..`. That is counted on the way to a file, and at the end
    with `parents`.

    A whole part `**` stands for a search, such as `find` makes: it is any number of folders, and
    the name after it may start with a dot unless it is a bare `*`.
    """
    parts = [part for part in _parts(pattern) if part]
    if parts[-1:] == ["**"]:
        parts.append("*")
    try:
        found = _follow(parts, start, parents)
    except InputTooLarge as error:
        if "**" not in parts:
            raise
        # Searching a large tree is ordinary work, so it is doubted rather than refused.
        raise ValueError(f"it is past the limit of {error}") from None
    return sorted(filter(os.path.isdir if pattern.endswith("/") else os.path.lexists, found))


def _follow(parts: list[str], start: str, parents: bool) -> list[str]:
    found, seen = [start], 0
    for index, part in enumerate(parts, 1):
        searched = index > 1 and parts[index - 2] == "**"
        if part == "**":
            found, seen = _folders_below(found, seen)
        elif (name := spelled(part)) is not None:
            seen += len(found)
            found = [os.path.join(folder, name) for folder in found]
            found = list(filter(os.path.lexists, found)) if searched else found
            _bound(seen, found)
        else:
            matches = _matcher(part, hidden=searched and part != "*")
            extra = [".."] if (parents or index < len(parts)) and _is_dotted(part) else []
            folders, found = found, []
            for folder in folders:
                for name in _listing(folder, extra):
                    if matches(name):
                        found.append(os.path.join(folder, name))
                    _bound(seen := seen + 1, found)
    return found


def _folders_below(tops: list[str], seen: int) -> tuple[list[str], int]:
    """`tops` and the folders in them. Links and installed code are listed, but not entered."""
    found, queue = dict.fromkeys(tops), deque(tops)
    while queue:
        with suppress(OSError), os.scandir(queue.popleft()) as entries:
            for entry in entries:
                _bound(seen := seen + 1, [])
                is_folder = entry.is_dir(follow_symlinks=False)
                if (is_folder or entry.is_symlink()) and entry.path not in found:
                    found[entry.path] = None
                    if is_folder and entry.name not in names.DEPENDENCIES:
                        queue.append(entry.path)
    return list(found), seen


def _parts(pattern: str) -> list[str]:
    if sum(map(pattern.count, "*?[")) > MAX_WILDCARDS:
        raise InputTooLarge(f"{MAX_WILDCARDS} wildcards")
    return pattern.split("/")


def _bound(seen: int, found: list[str]) -> None:
    if seen > MAX_ENTRIES or len(found) > MAX_MATCHES:
        raise InputTooLarge(f"{MAX_MATCHES:,} matches or {MAX_ENTRIES:,} names")


def _is_dotted(part: str) -> bool:
    return part.startswith((".", "[.]"))


def _matcher(part: str, *, hidden: bool = False) -> Callable[[str], bool]:
    regex = re.compile(name_regex(part), re.IGNORECASE if WINDOWS else 0)
    dotted = hidden or _is_dotted(part)
    return lambda name: (dotted or name[0] != ".") and regex.match(name + "/") is not None


def _listing(folder: str, extra: list[str]) -> Iterator[str]:
    try:
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries)
    except OSError:  # The shell, too, passes over what it cannot list.
        return
    yield from extra


def aims(pattern: str) -> Iterator[str]:
    """`pattern` with each well-known secret name that one of its parts plainly spells out."""
    parts = _parts(pattern)
    for index, part in enumerate(parts):
        letters = sum(fixed(token) is not None for token in TOKEN.findall(part))
        if letters >= (2 if part.startswith(".") else 3) and spelled(part) != part:
            for name in filter(_matcher(part.lower()), names.AIMED_AT):
                yield "/".join([*parts[:index], name, *parts[index + 1 :]])


class Search:
    """Goes through folders, within one limit however many of them an action names."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = self._left = limit or MAX_ENTRIES

    def contents(
        self,
        top: str,
        installed: bool,
        enter: Callable[[str], bool],
        unreadable: type[OSError] = FileNotFoundError,
    ) -> Iterator[tuple[os.DirEntry[str], bool]]:
        """Each entry under `top`, nearest first, and whether it is part of installed code.

        Links are not followed, and installed code is passed over unless `enter` wants it. So is
        a folder that has gone, or whose listing raises `unreadable`.
        """
        queue = deque([(top, installed)])
        while queue:
            folder, installed = queue.popleft()
            if installed and not enter(folder):
                continue
            with suppress(FileNotFoundError, unreadable), os.scandir(folder) as entries:
                for entry in entries:
                    self._left -= 1
                    if self._left < 0:
                        raise InputTooLarge(f"it has over {self._limit:,} files")
                    yield entry, installed
                    if entry.is_dir(follow_symlinks=False):
                        queue.append((entry.path, installed or entry.name in names.DEPENDENCIES))
