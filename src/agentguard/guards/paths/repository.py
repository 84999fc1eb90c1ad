"""Finding the git repository that a folder belongs to, and what its index lists."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.resolve import is_narrow

MAX_INDEX = 256 * 1024 * 1024
_SECOND = 1_000_000_000
_SUBMODULE = (0o160000).to_bytes(4)  # its mode
_PLACEHOLDER = re.compile(r"(?i)/(?:\.[^/]*|readme[^/]*)\Z")
_ENTRY = struct.Struct(">8xII44xH")  # the time of the last change, and flags


class Repository(NamedTuple):
    top: str
    git_dir: str
    common_dir: str
    """The objects, settings and hooks. In a linked worktree it differs from `git_dir`."""


def top_of(folder: str) -> str | None:
    """The nearest folder at or above `folder` that has a `.git`."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def is_bare(folder: str) -> bool:
    """Whether git may take the folder itself for a repository."""
    stores = (os.path.join(folder, name) for name in ("objects", "commondir"))
    return os.path.lexists(os.path.join(folder, "HEAD")) and any(map(os.path.exists, stores))


def repository_at(folder: str) -> Repository | None:
    """The nearest at or above `folder`. A command can make this say anything."""
    if (top := top_of(folder)) is None:
        return None
    if not os.path.isdir(git := os.path.join(top, ".git")):
        if not (link := _line(git)).startswith("gitdir: "):
            return None
        git = os.path.join(top, link.removeprefix("gitdir: "))
    git = os.path.realpath(git)
    common = _line(f"{git}/commondir")
    return Repository(top, git, os.path.realpath(os.path.join(git, common)) if common else git)


def repository_of(workspace: str) -> Repository | None:
    """The workspace's, if the repository itself says that the workspace is part of it."""
    found = repository_at(workspace)
    if found is None or found.git_dir == f"{workspace}/.git":
        return found
    top, git, common = found
    if not is_narrow(top):  # A home folder kept in git is nobody's project.
        return None
    if git != f"{top}/.git":
        linked = os.path.dirname(git) == f"{common}/worktrees" and linked_file(git) == f"{top}/.git"
        named = re.search(r"(?m)^\s*worktree = (.*)$", _text(f"{git}/config"))
        submodule = git == common and named and os.path.realpath(os.path.join(git, named[1])) == top
        if not linked and not submodule:
            return None
    if top == workspace:
        return found
    # A scratch folder that an application keeps for its agent is not a package of it.
    names = Index(git).names_under(f"{os.path.relpath(workspace, top)}/")
    return found if any(not _PLACEHOLDER.search(name) for name in names) else None


def linked_file(admin: str) -> str:
    """The `.git` file that a folder under `worktrees` belongs to."""
    return os.path.normpath(os.path.join(admin, _line(f"{admin}/gitdir")))


def live_worktrees(common_dir: str) -> Iterator[tuple[str, str]]:
    """For each linked worktree that exists: its `.git` file, and its folder under `worktrees`."""
    with suppress(OSError):
        for name in os.listdir(f"{common_dir}/worktrees"):
            file = linked_file(admin := f"{common_dir}/worktrees/{name}")
            found = repository_at(os.path.dirname(file))
            if found and (f"{found.top}/.git", found.git_dir) == (file, admin):
                yield file, admin


class Index:
    def __init__(self, git_dir: str) -> None:
        self._parts: list[bytes] = []
        with suppress(OSError):
            # A split index keeps most names in a second file.
            shared = (name for name in os.listdir(git_dir) if name.startswith("sharedindex."))
            for name in ("index", *shared):
                self._parts.append(read_regular(f"{git_dir}/{name}", MAX_INDEX))

    def names_under(self, start: str) -> Iterator[str]:
        """The names that begin with `start`. In an index that cannot be read, `start` itself."""
        for data in self._parts:
            # Before version 4 names are stored whole, so most can be ruled out at once.
            if data[7:8] == b"\4" or os.fsencode(start) in data:
                try:
                    yield from (name for name, _, _ in entries(data) if name.startswith(start))
                except (ValueError, IndexError, struct.error):
                    yield start

    def submodules(self) -> Iterator[str]:
        """Their names. Raises ValueError for an index that may list one, and cannot be read."""
        for data in self._parts:
            if _SUBMODULE in data:
                try:
                    yield from (name for name, _, kept in entries(data) if kept[:4] == _SUBMODULE)
                except (IndexError, struct.error) as error:
                    raise ValueError("another form of index") from error


def entries(index: bytes) -> Iterator[tuple[str, int, bytes]]:
    """Each name in git's index, its time in nanoseconds, and its staged mode, hash and flags."""
    signature, version, count = struct.unpack_from(">4sII", index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("another form of index")
    offset, name = 12, b""
    for _ in range(count):
        seconds, nanoseconds, flags = _ENTRY.unpack_from(index, offset)
        start, kept = offset + _ENTRY.size + (2 if flags & 0x4000 else 0), b""
        staged = index[offset + 24 : offset + 28] + index[offset + 40 : start]
        if version == 4:  # A number says how much to drop of the name before.
            dropped, more = -1, True
            while more and dropped < len(index):
                dropped, more = (dropped + 1) << 7 | index[start] & 0x7F, index[start] > 0x7F
                start += 1
            kept = name[: len(name) - dropped]
        end = index.index(b"\0", start)
        name = kept + index[start:end]
        if min(len(name), 0xFFF) != flags & 0xFFF:
            raise ValueError("another form of index")
        yield os.fsdecode(name), seconds * _SECOND + nanoseconds, staged
        offset = end + 1 if version == 4 else offset + (end - offset + 8) // 8 * 8


def _text(path: str) -> str:
    with suppress(OSError):
        return os.fsdecode(read_regular(path)).replace("\0", "")
    return ""


def _line(path: str) -> str:
    return _text(path).rstrip("\r\n")
