"""A workspace as it stood at one moment, and how two such moments differ.

A path is relative to the workspace and has `/` between its names. The workspace itself is "".
Its repository, if that lies elsewhere, is "../.git" wherever it really is.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias

from agentguard.checkpoints.database import Database
from agentguard.guards.paths.repository import entries

Kind: TypeAlias = Literal["file", "folder", "link", "pipe", "rebuildable", "large", "unreadable"]

OUTSIDE, OUTSIDE_GIT = "..", "../.git"

LEFT_OUT: Mapping[str, str] = {
    "rebuildable": "rebuildable",
    "large": "too large",
    "unreadable": "cannot be read",
}
"""The kinds of which only the name is kept, and why."""


class Entry(NamedTuple):
    kind: Kind
    mode: int = 0
    content: str = ""
    """A file's pieces, a folder's tree, a link's target, or what to know a left-out one by."""
    size: int = 0
    user: int = -1
    group: int = -1


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


def kind_of(entry: Entry | None) -> Kind | None:
    return entry.kind if entry else None


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    while path:
        yield (path := parent(path))


def git_folder_of(path: str) -> str | None:
    """The `.git` that a path is, or lies in."""
    above, found, _ = f"/{path}/".partition("/.git/")
    return f"{above}/.git"[1:] if found else None


class Trees:
    """Reads and writes the listings of folders."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._read: dict[str, dict[str, Entry]] = {}

    def put(self, listing: Mapping[str, Entry]) -> str:
        text = json.dumps(listing, sort_keys=True, separators=(",", ":"), check_circular=False)
        return self.database.put(text.encode())

    def get(self, id: str) -> Mapping[str, Entry]:
        if id not in self._read:
            listing = json.loads(self.database.get(id))
            self._read[id] = dict(zip(listing, map(Entry._make, listing.values()), strict=True))
        return self._read[id]

    def children(self, entry: Entry | None) -> Mapping[str, Entry]:
        return self.get(entry.content) if entry and entry.kind == "folder" else {}

    def find(self, top: Entry | None, path: str) -> Entry | None:
        for name in path.split("/") if path else ():
            top = self.children(top).get(name)
        return top

    def changes(self, old: Entry | None, new: Entry | None, path: str = "") -> Iterator[Change]:
        """Each path that differs, a folder before what is in it."""
        if old == new:
            return
        if not self.same(path, old, new):
            yield Change(path, old, new)
        before, after = self.children(old), self.children(new)
        for name in sorted(before.keys() | after.keys()):
            yield from self.changes(before.get(name), after.get(name), join(path, name))

    def same(self, path: str, one: Entry | None, other: Entry | None) -> bool:
        """Leaving aside what is in a folder."""
        if one is None or other is None or one[:2] != other[:2]:
            return one is other
        if one.kind == "folder" or one.content == other.content:
            return True
        if one.kind == "file" and path.endswith("/index") and git_folder_of(path):
            staged = [_staged(b"".join(self.database.pieces(e.content))) for e in (one, other)]
            return staged[0] is not None and staged[0] == staged[1]
        return False


def _staged(index: bytes) -> list[tuple[str, bytes]] | None:
    """What git's index says, without the file times that any `git status` rewrites."""
    if b"link\0\0" in index:  # It may be split, with the rest in another file.
        return None
    try:
        return [(name, staged) for name, _, staged in entries(index)]
    except (ValueError, IndexError, struct.error):
        return None
