"""Finding every protected path under the roots, again and again, without reading them all again.

A folder's change time moves whenever a name in it comes or goes, and no program can set it back.
So one `stat` of each folder shows which listings still hold. In a large tree, inotify spares most
of those too.
"""

from __future__ import annotations

import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, TypeAlias

from agentguard.confine.watch import FolderWatcher
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted

Access: TypeAlias = Literal["write", "read", "none"]
Kind: TypeAlias = Literal["file", "folder", "link", "socket", "unlisted"]
Stamp: TypeAlias = tuple[int, int, int]
"""Change time, inode and device."""
Judge: TypeAlias = Callable[[str, Kind], Access]

MAX_FOLDERS = 500_000
WATCH_FROM = 1000
_SECOND = 1_000_000_000


class ProtectedPath(NamedTuple):
    """A path whose access differs from that of the folder around it."""

    kind: Kind
    access: Access
    around: Access


class _Folder(NamedTuple):
    around: Access
    inner: frozenset[str]
    identity: tuple[int, int] | None = None


class ProtectedPathScanner:
    def __init__(self, tops: Mapping[str, Access], judge: Judge) -> None:
        self._tops, self._judge = tops, judge
        self._lock = threading.Lock()
        self._forget_all()

    def scan(self) -> tuple[dict[str, ProtectedPath], list[str]]:
        """The protected paths as they are now, and the folders named `.git`."""
        with self._lock:
            try:
                for path in sorted(self._changed()):
                    if path in self._folders:
                        self._read_tree(path)
            except BaseException:
                self._forget_all()
                raise
            protected = {
                path: found for held in self._protected.values() for path, found in held.items()
            }
            return protected, sorted(self._repositories)

    def repositories(self) -> list[str]:
        """The folders named `.git`, as of the last scan."""
        with self._lock:
            return sorted(self._repositories)

    def environments(self) -> list[str]:
        """The virtual environments, as of the last scan."""
        with self._lock:
            return sorted(self._environments)

    def bare_repositories(self) -> list[str]:
        """The writable folders that git would take for one, as of the last scan."""
        with self._lock:
            return sorted(self._bare)

    def _forget_all(self) -> None:
        self._folders = {top: _Folder(access, frozenset()) for top, access in self._tops.items()}
        self._stamps: dict[str, Stamp | None] = dict.fromkeys(self._tops)
        self._watched: dict[str, Stamp] = {}
        self._watcher: FolderWatcher | None = None
        self._scans = 0
        self._protected: dict[str, dict[str, ProtectedPath]] = {}
        self._repositories: set[str] = set()
        self._environments: set[str] = set()
        self._bare: set[str] = set()

    def _changed(self) -> list[str]:
        watcher, changed = self._ready_watcher(), []
        for path, stamp in list(self._stamps.items()):
            # A top is always looked at: no watch tells that a folder above it has been replaced.
            if watcher and stamp and path not in self._tops and watcher.watch(path, stamp):
                self._watched[path] = stamp
                del self._stamps[path]
                continue
            try:
                status = os.lstat(path)
                if stamp != (status.st_ctime_ns, status.st_ino, status.st_dev):
                    changed.append(path)
            except OSError:
                changed.append(path)
        return changed

    def _ready_watcher(self) -> FolderWatcher | None:
        """Put the folders that may have changed back among those to look at."""
        if self._watcher:
            if (touched := self._watcher.touched()) is None:
                touched, self._watcher = list(self._watched), None
            for path in touched:
                if stamp := self._watched.pop(path, None):
                    self._stamps[path] = stamp
        self._scans += 1
        # One run makes two scans, and watches pay off only from the second run on.
        if not self._watcher and self._scans > 2 and len(self._folders) >= WATCH_FROM:
            with suppress(OSError):
                self._watcher = FolderWatcher()
        return self._watcher

    def _read_tree(self, top: str) -> None:
        pending = [top]
        while pending:
            pending += self._read(pending.pop())
            if len(self._folders) > MAX_FOLDERS:
                reason = (
                    f"{quoted(top)} has over {MAX_FOLDERS:,} folders to search for protected"
                    " files. The operator must choose a smaller workspace."
                )
                raise Blocked(refusal(reason, "confine.too_large"))

    def _read(self, path: str) -> frozenset[str]:
        """List one folder, and return the folders in it that are new."""
        old, access = self._folders[path], self._judge(path, "folder")
        protected: dict[str, ProtectedPath] = {}
        inner: list[str] = []
        self._stamps[path] = identity = None
        self._watched.pop(path, None)
        self._environments.discard(path)
        self._bare.discard(path)
        try:
            with _listing(path) as (status, entries):
                stamp, identity = _stamp(status), (status.st_ino, status.st_dev)
                for entry in entries:
                    name = f"{path}/{entry.name}"
                    if entry.name == "pyvenv.cfg":
                        self._environments.add(path)
                    elif entry.name == "HEAD" and access == "write" and _is_bare(path):
                        self._bare.add(path)
                    if entry.is_dir(follow_symlinks=False):
                        inner.append(name)
                    elif found := self._protection(name, entry, access):
                        protected[name] = found
            self._stamps[path] = stamp
            if access != old.around:
                protected[path] = ProtectedPath("folder", access, old.around)
        except (FileNotFoundError, NotADirectoryError):
            protected, inner = {}, []
        except OSError:
            # It may hold anything, and its owner could open it up from inside.
            protected, inner = {path: ProtectedPath("unlisted", "none", old.around)}, []
        self._folders[path] = new = _Folder(old.around, frozenset(inner), identity)
        self._protected.pop(path, None)
        if protected:
            self._protected[path] = protected
        if path.endswith("/.git") and access == "write":
            self._repositories.add(path)
        # In another folder of the same name, nothing that was known or watched holds.
        kept = old.inner & new.inner if identity == old.identity else frozenset()
        self._forget(old.inner - kept)
        added = new.inner - kept
        self._folders |= dict.fromkeys(added, _Folder(access, frozenset()))
        return added

    def _protection(
        self, path: str, entry: os.DirEntry[str], around: Access
    ) -> ProtectedPath | None:
        kind: Kind = "file"
        if not entry.is_file(follow_symlinks=False):
            try:
                mode = entry.stat(follow_symlinks=False).st_mode
            except FileNotFoundError:
                return None
            if stat.S_ISLNK(mode):
                kind = "link"
            elif around != "write" or not stat.S_ISFIFO(mode):
                # A read-only mount does not stop anyone talking to what listens there.
                return None if around == "none" else ProtectedPath("socket", "none", around)
        access = self._judge(path, kind)
        return None if access == around else ProtectedPath(kind, access, around)

    def _forget(self, paths: Iterable[str]) -> None:
        pending = list(paths)
        while pending:
            path = pending.pop()
            pending += self._folders.pop(path).inner
            self._stamps.pop(path, None)
            self._watched.pop(path, None)
            self._protected.pop(path, None)
            self._repositories.discard(path)
            self._environments.discard(path)
            self._bare.discard(path)


def _is_bare(folder: str) -> bool:
    """For a folder that has a HEAD."""
    held = (os.path.lexists(f"{folder}/{name}") for name in ("objects", "commondir"))
    return "/.git/" not in f"{folder}/" and any(held)


@contextmanager
def _listing(path: str) -> Iterator[tuple[os.stat_result, Iterator[os.DirEntry[str]]]]:
    """Both from one descriptor, so that they are of the same folder."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        with os.scandir(descriptor) as entries:
            yield os.fstat(descriptor), entries
    finally:
        os.close(descriptor)


def _stamp(status: os.stat_result) -> Stamp | None:
    """None while another change could still fall in the same tick of the file system's clock."""
    tick = _SECOND // 25 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    if time.time_ns() - status.st_ctime_ns <= tick:
        return None
    return status.st_ctime_ns, status.st_ino, status.st_dev
