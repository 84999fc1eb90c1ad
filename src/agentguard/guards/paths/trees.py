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
    """
    found, seen = [start], 0
    parts = [part for part in _parts(pattern) if part]
    for index, part in enumerate(parts, 1):
        if (name := spelled(part)) is not None:
            found = [os.path.join(folder, name) for folder in found]
            _bound(seen := seen + len(found), found)
            continue
        matches = _matcher(part)
        extra = [".."] if parents or index < len(parts) else []
        folders, found = found, []
        for folder in folders:
            for name in _listing(folder, extra):
                if matches(name):
                    found.append(os.path.join(folder, name))
                _bound(seen := seen + 1, found)
    return sorted(filter(os.path.isdir if pattern.endswith("/") else os.path.lexists, found))


def _parts(pattern: str) -> list[str]:
    if sum(map(pattern.count, "*?[")) > MAX_WILDCARDS:
        raise InputTooLarge(f"{MAX_WILDCARDS} wildcards")
    return pattern.split("/")


def _bound(seen: int, found: list[str]) -> None:
    if seen > MAX_ENTRIES or len(found) > MAX_MATCHES:
        raise InputTooLarge(f"{MAX_MATCHES:,} matches or {MAX_ENTRIES:,} names")


def _matcher(part: str) -> Callable[[str], bool]:
    regex = re.compile(name_regex(part), re.IGNORECASE if WINDOWS else 0)
    dotted = part.startswith((".", "[.]"))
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
        self, top: str, installed: bool, enter: Callable[[str], bool]
    ) -> Iterator[tuple[os.DirEntry[str], bool]]:
        """Each entry under `top`, nearest first, and whether it is part of installed code.

        Links are not followed, and installed code is passed over unless `enter` wants it.
        """
        queue = deque([(top, installed)])
        while queue:
            folder, installed = queue.popleft()
            if installed and not enter(folder):
                continue
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in entries:
                    self._left -= 1
                    if self._left < 0:
                        raise InputTooLarge(f"it has over {self._limit:,} files")
                    yield entry, installed
                    if entry.is_dir(follow_symlinks=False):
                        queue.append((entry.path, installed or entry.name in names.DEPENDENCIES))
