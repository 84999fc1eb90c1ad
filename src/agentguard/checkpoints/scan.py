"""Reading the workspace into trees, and only what has changed since the last time.

A file's change time moves with every write, and no program can set it back. So one `lstat` of each
name shows which folders still hold. That first pass also gives the size, so that a workspace
which cannot fit is refused before anything is copied. The second pass copies.

Every step is by descriptor and follows no link, since a command may be running meanwhile.
"""

from __future__ import annotations

import marshal
import os
import stat
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from agentguard.checkpoints.database import CheckpointError
from agentguard.checkpoints.rebuildable import FOLDERS, is_rebuildable
from agentguard.checkpoints.trees import (
    OUTSIDE,
    OUTSIDE_GIT,
    Entry,
    Trees,
    git_folder_of,
    join,
    kind_of,
)
from agentguard.core.errors import Blocked
from agentguard.guards.paths import descend

MAX_NAMES = 500_000
DRAFT = ".agentguard-undo.tmp"
"""The name under which an undo writes a file, until it is whole."""

_MAX_DEPTH = 200
_PIECE = 4 << 20
_SECOND = 1_000_000_000
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_FOLDER = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | _NO_FOLLOW
_FILE = os.O_RDONLY | _NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_COMPANIONS = (".", "-wal", "-shm", "-journal")
_stamp = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


class Limits(NamedTuple):
    max_bytes: int
    max_file_bytes: int
    own_files: tuple[str, ...] = ()
    """The guard's log and store, which an undo must not turn back."""
    git_dir: str | None = None
    """The repository of a linked worktree, a submodule or a package, which commands can write."""

    def place(self, root: str, path: str) -> str:
        if self.git_dir and path.startswith(OUTSIDE_GIT):
            root, path = self.git_dir, path[len(OUTSIDE_GIT) + 1 :]
        return os.path.join(root, os.path.normpath(path)) if path else root


class _Known(NamedTuple):
    """A folder as the last scan left it."""

    stamp: bytes | None
    """Its own, which vouches for the names. None if it must be listed again."""
    tree: str
    size: int
    subfolders: int
    """So many of the names, which come first."""
    names: bytes
    stamps: bytes
    """For each name. In the place of one that must be read again stands None."""


@dataclass
class _Changed:
    status: os.stat_result
    listing: dict[str, os.stat_result] | None = None
    """None if the change is further down."""
    subfolders: list[str] = field(default_factory=list)
    size: int = 0
    inner: dict[str, _Changed | Entry] = field(default_factory=dict)


class _OutOfTime(Exception):
    pass


def scan(
    trees: Trees,
    root: str,
    limits: Limits,
    *,
    whole: bool,
    only: Collection[str] | None = None,
    seconds: float | None = None,
) -> Entry | None:
    """The workspace as it is now, or None if it is gone.

    With `whole`, one that is past the limits is an error. Otherwise what does not fit is left out.
    With `only`, other folders are taken to be as they were. After `seconds` it is an error too,
    and the next scan goes on from there.
    """
    with ExitStack() as stack:
        return _Scan(trees, root, limits, whole, only, seconds, stack).run()


def let_owner_in(name: str, folder: int | None, status: os.stat_result, rights: int) -> bool:
    """Add rights that the owner lacks, if that is us. The caller puts the mode back."""
    if status.st_mode & rights == rights or sys.platform == "win32":
        return False
    if os.geteuid() == 0 or os.geteuid() != status.st_uid:
        return False
    with suppress(OSError, NotImplementedError, ValueError):
        mode = stat.S_IMODE(status.st_mode) | rights
        os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
        return True
    return False


class _Scan:
    def __init__(
        self,
        trees: Trees,
        root: str,
        limits: Limits,
        whole: bool,
        only: Collection[str] | None,
        seconds: float | None,
        stack: ExitStack,
    ) -> None:
        self._trees, self._database, self._root = trees, trees.database, root
        self._limits, self._whole, self._only, self._stack = limits, whole, only, stack
        self._started = time.time_ns()
        self._deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        rows = self._database.execute("SELECT * FROM folders")
        self._known = {os.fsdecode(row[0]): _Known._make(row[1:]) for row in rows.fetchall()}
        self._unvisited = set(self._known)
        self._unsaved: set[str] = set()
        self._size = self._names = self._copied = 0
        self._own_files = frozenset(limits.own_files)
        self._companions = tuple(file + end for file in limits.own_files for end in _COMPANIONS)

    def run(self) -> Entry | None:
        places = {"": self._root, OUTSIDE_GIT: self._limits.git_dir}
        tops = {path: place for path, place in places.items() if place and os.path.lexists(place)}
        if "" not in tops:
            return None
        statuses = {path: os.lstat(place) for path, place in tops.items()}
        try:
            found = {path: self._visit(None, tops[path], path, statuses[path]) for path in tops}
            if self._whole and self._size > self._limits.max_bytes:
                raise CheckpointError(
                    f"the workspace holds {self._size >> 20:,} MB, and `undo.max_mb` is "
                    f"{self._limits.max_bytes >> 20:,}"
                )
            entries = {path: self._folder(path, statuses[path], found[path]) for path in tops}
        except _OutOfTime:
            for path in self._unsaved:  # Their trees lack what has just been copied below them.
                forget = "UPDATE folders SET stamp = NULL WHERE path = ?"
                self._database.execute(forget, (os.fsencode(path),))
            self._database.commit()
            raise CheckpointError("copying takes too long. The next call goes on with it") from None
        if (entry := entries[""]).kind != "folder":
            raise CheckpointError(f"{self._root} cannot be read")
        for path in self._unvisited if self._only is None else ():
            self._database.execute("DELETE FROM folders WHERE path = ?", (os.fsencode(path),))
        if self._limits.git_dir:
            above = self._trees.put({".git": entries[OUTSIDE_GIT]} if OUTSIDE_GIT in tops else {})
            listing = {**self._trees.children(entry), OUTSIDE: Entry("folder", 0, above)}
            return entry._replace(content=self._trees.put(listing))
        return entry

    # The first pass.

    def _visit(
        self, above: int | None, name: str, path: str, status: os.stat_result
    ) -> _Changed | Entry | None:
        """None if a folder and all under it are as known, and an entry if it is left out."""
        known = self._known.get(path)
        if self._only is not None and path not in self._only and known and known.stamp:
            return None
        # Git never rewrites a loose object. If a call does, the scan at its end sees that.
        loose = self._whole and path[:-2].endswith(".git/objects/")
        if loose and known and not known.subfolders and known.stamp == _packed(_stamp(status)):
            self._unvisited.discard(path)
            self._size += known.size
            return None
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        if self._names > MAX_NAMES and self._whole:
            raise CheckpointError(f"the workspace has over {MAX_NAMES:,} files")
        if path.count("/") >= _MAX_DEPTH:
            return Entry("unreadable")
        here = None
        try:
            if descend.BY_DESCRIPTOR:
                opened_up = ~status.st_mode & 0o500 and let_owner_in(name, above, status, 0o500)
                here = os.open(name, _FOLDER, dir_fd=above)
                if opened_up:
                    self._stack.callback(os.close, kept := os.dup(here))
                    self._stack.callback(os.chmod, kept, stat.S_IMODE(status.st_mode))
            return self._compare(here, path, status, known)
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            return Entry("unreadable")
        finally:
            if here is not None:
                os.close(here)

    def _compare(
        self, here: int | None, path: str, status: os.stat_result, known: _Known | None
    ) -> _Changed | None:
        changed = None
        self._unvisited.discard(path)
        found = _as_known(here, status, known) if known else None
        if known and found and _packed([*map(_stamp, found[1])]) == known.stamps:
            names, statuses = found
            self._size += known.size
            self._names += len(names)
            if not known.subfolders:
                return None
            subfolders = zip(map(os.fsdecode, names[: known.subfolders]), statuses, strict=False)
        else:
            if known and found:
                listing = dict(zip(_names(known), found[1], strict=True))
            else:
                listing = self._list(here, path)
            folders = (name for name, each in listing.items() if stat.S_ISDIR(each.st_mode))
            entered = [name for name in folders if self._enters(path, name, listing[name])]
            changed = _Changed(status, listing, entered, self._size_of(path, listing))
            subfolders = zip(entered, [listing[name] for name in entered], strict=True)
            self._size += changed.size
            self._names += len(listing)
        for name, each in subfolders:
            if inner := self._visit(here, name, join(path, name), each):
                changed = changed or _Changed(status)
                changed.inner[name] = inner
        if changed:
            self._unsaved.add(path)
        return changed

    def _list(self, here: int | None, path: str) -> dict[str, os.stat_result]:
        listing, folder = {}, os.path.join(self._limits.place(self._root, path), "")
        for name in os.listdir(folder if here is None else here):
            full = folder + name
            if name == DRAFT or full in self._own_files or full.startswith(self._companions):
                continue
            try:
                listing[name] = os.lstat(full if here is None else name, dir_fd=here)
            except FileNotFoundError:
                continue
        return listing

    def _enters(self, path: str, name: str, status: os.stat_result) -> bool:
        return _is_folder(status) and not (
            name in FOLDERS and is_rebuildable(self._root, join(path, name))
        )

    def _size_of(self, path: str, listing: dict[str, os.stat_result]) -> int:
        sizes = (each.st_size for each in listing.values() if stat.S_ISREG(each.st_mode))
        most = self._largest_in(path)
        return sum(size for size in sizes if size <= most)

    def _largest_in(self, path: str) -> float:
        # A repository's whole history may lie in one pack.
        return float("inf") if git_folder_of(path) else self._limits.max_file_bytes

    # The second pass.

    def _folder(self, path: str, status: os.stat_result, found: _Changed | Entry | None) -> Entry:
        if isinstance(found, Entry):
            return found
        tree = self._save(path, found) if found else self._known[path].tree
        return Entry("folder", stat.S_IMODE(status.st_mode), tree, 0, status.st_uid, status.st_gid)

    def _save(self, path: str, changed: _Changed) -> str:
        key, known = os.fsencode(path), self._known.get(path)
        entries = dict(self._trees.get(known.tree)) if known else {}
        if changed.listing is not None:
            old = (
                dict(zip(_names(known), marshal.loads(known.stamps), strict=True)) if known else {}
            )
            known = self._save_listing(path, changed, changed.listing, entries, old)
            self._database.execute("REPLACE INTO folders VALUES (?,?,?,?,?,?,?)", (key, *known))
            tree = known.tree
        else:
            for name, inner in changed.inner.items():
                if isinstance(inner, Entry):  # It was replaced while we looked.
                    raise CheckpointError(f"{join(path, name)} changed while it was being read")
                entries[name] = entries[name]._replace(content=self._save(join(path, name), inner))
            tree = self._trees.put(entries)
            self._database.execute("UPDATE folders SET tree = ? WHERE path = ?", (tree, key))
        self._unsaved.discard(path)
        return tree

    def _save_listing(
        self,
        path: str,
        changed: _Changed,
        listing: dict[str, os.stat_result],
        old_entries: dict[str, Entry],
        old_stamps: dict[str, object],
    ) -> _Known:
        entries, stamps, largest = {}, {}, self._largest_in(path)
        for name in changed.subfolders:
            entry = self._folder(join(path, name), listing[name], changed.inner.get(name))
            entries[name], stamps[name] = entry, self._lasting(listing[name], entry, largest)
        with self._entered(path) as (here, prefix):
            for name, status in listing.items():
                if name in stamps:
                    continue
                stamp, old = _stamp(status), old_entries.get(name)
                held = old and old.kind == "file" and old.mode == status.st_mode & 0o7777
                if old and held and old_stamps.get(name) == stamp:
                    entries[name], stamps[name] = old, stamp
                    continue
                if new := self._read(here, prefix + name, status, largest):
                    entries[name] = new
                stamps[name] = self._lasting(status, new, largest)
        return _Known(
            _packed(self._lasting(changed.status, None, largest)),
            self._trees.put(entries),
            changed.size,
            len(changed.subfolders),
            os.fsencode("\0".join(stamps)),
            _packed([*stamps.values()]),
        )

    @contextmanager
    def _entered(self, path: str) -> Iterator[tuple[int | None, str]]:
        """The open folder, and what to put before a name in it. One that has gone is empty."""
        folder = os.path.join(self._limits.place(self._root, path), "")
        with ExitStack() as stack:
            try:
                here, _ = stack.enter_context(descend.parent(folder))
            except (FileNotFoundError, NotADirectoryError, Blocked):
                yield None, os.path.join(os.devnull, "")
            else:
                yield here, folder if here is None else ""

    def _read(
        self, here: int | None, name: str, status: os.stat_result, largest: float
    ) -> Entry | None:
        """None for what has gone, and for a socket or a device, which hold nothing."""
        mode, owner = stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)
        try:
            if _is_folder(status):
                return Entry("rebuildable", 0, str(status.st_ino))
            if stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):
                return Entry("link", 0, os.readlink(name, dir_fd=here), 0, *owner)
            if not stat.S_ISREG(status.st_mode):
                return Entry("pipe", mode, "", 0, *owner) if stat.S_ISFIFO(status.st_mode) else None
            room = float("inf") if self._whole else self._limits.max_bytes - self._copied
            if status.st_size > min(largest, room):
                return Entry("large", 0, f"{status.st_ino} {status.st_mtime_ns}", status.st_size)
            opened_up = let_owner_in(name, here, status, 0o400)
            with open(os.open(name, _FILE, dir_fd=here), "rb") as file:
                if opened_up:
                    os.chmod(file.fileno(), mode)
                ids, size = [], 0
                while piece := file.read(min(_PIECE, status.st_size - size)):
                    if time.monotonic() > self._deadline:
                        raise _OutOfTime
                    ids.append(self._database.put(piece))
                    size += len(piece)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:
            return Entry("unreadable")
        self._copied += size
        return Entry("file", mode, "".join(ids), size, *owner)

    def _lasting(self, status: os.stat_result, entry: Entry | None, largest: float) -> object:
        """The stamp, unless the next scan must look again even if it is the same."""
        kind = kind_of(entry)
        if kind == "unreadable" or (kind == "large" and status.st_size <= largest):
            return None
        # Another change could still fall in the same tick of the file system's clock.
        changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        tick = _SECOND // 40 if changed % _SECOND else 2 * _SECOND
        return _stamp(status) if self._started - changed > tick else None


def _as_known(
    here: int | None, status: os.stat_result, known: _Known
) -> tuple[list[bytes], list[os.stat_result]] | None:
    """A folder's names and how each is now, if none has come or gone."""
    if here is None or _packed(_stamp(status)) != known.stamp:
        return None
    names, lstat = known.names.split(b"\0") if known.names else [], os.lstat
    try:
        return names, [lstat(name, dir_fd=here) for name in names]
    except FileNotFoundError:
        return None


def _names(known: _Known) -> list[str]:
    return os.fsdecode(known.names).split("\0") if known.names else []


def _packed(stamps: Any) -> bytes:
    return marshal.dumps(stamps, 2)  # In this version, equal values give equal bytes.


def _is_folder(status: os.stat_result) -> bool:
    # A Windows junction is a link that calls itself a folder.
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != 0xA0000003
