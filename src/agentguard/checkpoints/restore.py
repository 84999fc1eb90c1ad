"""Changing the workspace as a plan says, without following a link.

Each step either happens whole or leaves a state that `planning.plan_rest` knows.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from agentguard.checkpoints.database import CheckpointError
from agentguard.checkpoints.history import History
from agentguard.checkpoints.planning import Plan
from agentguard.checkpoints.scan import DRAFT, let_owner_in
from agentguard.checkpoints.trees import LEFT_OUT, OUTSIDE, Change, Entry, ancestors, kind_of
from agentguard.core.errors import Blocked
from agentguard.guards.paths import descend

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def folders_on_the_way(history: History, plan: Plan, now: Entry | None) -> list[Change]:
    """Steps that change nothing, for the folders that may have to be opened up for a while."""
    paths = {step.path for step in plan.steps}
    above = {folder for path in paths for folder in ancestors(path)} - paths - {OUTSIDE}
    return [Change(path, *[history.trees.find(now, path)] * 2) for path in above]


def restore(history: History, plan: Plan, steps: list[Change], since: int) -> dict[str, str]:
    """Take `steps`, sorted by path, and return the paths that failed with the reason for each.

    A file that was written after the time `since`, in nanoseconds, is left alone.
    """
    writer, failed = _Writer(history, since), dict[str, str]()

    def attempt(path: str, work: Callable[[], object]) -> None:
        if failed.keys().isdisjoint((path, *ancestors(path))):
            try:
                work()
            except (OSError, CheckpointError, Blocked) as error:
                failed[path] = getattr(error, "strerror", None) or str(error)

    for path, old, _ in steps:
        if kind_of(old) == "folder":
            attempt(path, partial(writer.open_up, path))
    for path, source in plan.moves.items():
        attempt(path, partial(writer.move, source, path))
    sources = set(plan.moves.values())
    for path, old, _ in steps:
        is_only_copy = kind_of(old) in ("large", "unreadable") or path in sources
        if is_only_copy and path not in writer.moved:  # No checkpoint could bring it back.
            failed[path] = "it cannot be saved first, and was not moved back"
    # Removals first: where case is ignored, `a` and `A` are one file.
    for path, old, new in reversed(steps):
        in_the_way = new is None or (kind_of(old) == "folder") != (new.kind == "folder")
        if old and in_the_way and path not in sources:
            attempt(path, partial(writer.remove, path, old))
    for path, _, new in steps:
        if new and new.kind not in LEFT_OUT:
            attempt(path, partial(writer.place, path, new))
    for path, old, new in reversed(steps):
        if new and new.kind == "folder":
            attempt(path, partial(writer.close, path, new, made=kind_of(old) != "folder"))
    return failed


class _Writer:
    def __init__(self, history: History, since: int) -> None:
        self._history, self._since = history, since
        self.moved: set[str] = set()

    def open_up(self, path: str) -> None:
        with self._at(path) as (folder, name):
            let_owner_in(name, folder, os.lstat(name, dir_fd=folder), 0o700)
        with self._at(f"{path}/{DRAFT}".lstrip("/")) as (folder, name), suppress(OSError):
            os.unlink(name, dir_fd=folder)

    def move(self, source: str, path: str) -> None:
        for folder in reversed(list(ancestors(path))):
            self.place(folder, Entry("folder"))
        if os.path.lexists(self._full(path)):
            raise FileExistsError(errno.EEXIST, "something else is there")
        descend.rename(self._full(source), self._full(path))
        self.moved.add(source)

    def remove(self, path: str, entry: Entry) -> None:
        with self._at(path) as (folder, name), suppress(FileNotFoundError):
            if entry.kind == "folder":
                os.rmdir(name, dir_fd=folder)
            elif entry.kind == "rebuildable":
                shutil.rmtree(name, dir_fd=folder)
            else:
                self._prepare(name, folder)
                os.unlink(name, dir_fd=folder)

    def place(self, path: str, entry: Entry) -> None:
        with self._at(path) as (folder, name):
            if entry.kind == "folder":
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
                return
            draft = os.path.join(os.path.dirname(name), DRAFT)
            try:
                self._write(draft, folder, entry)
                self._prepare(name, folder)
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(draft, dir_fd=folder)
                raise

    def close(self, path: str, entry: Entry, *, made: bool) -> None:
        with self._at(path) as (folder, name):
            if made:
                _set_owner(name, folder, entry)
            if folder is None or stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode) == entry.mode:
                return
            with _closing(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)) as descriptor:
                os.chmod(descriptor, entry.mode)

    def _write(self, name: str, folder: int | None, entry: Entry) -> None:
        if entry.kind == "link":
            os.symlink(entry.content, name, dir_fd=folder)
            _set_owner(name, folder, entry)
            return
        if entry.kind == "pipe":
            os.mkfifo(name, 0o600, dir_fd=folder)
        flags = os.O_RDWR | os.O_NOFOLLOW if entry.kind == "pipe" else _NEW_FILE
        with open(os.open(name, flags, 0o600, dir_fd=folder), "wb") as file:
            file.writelines(self._history.database.pieces(entry.content))
            file.flush()
            # With another owner, a set-id bit would hand out that owner's rights.
            mode = entry.mode if _set_owner(name, folder, entry) else entry.mode & 0o1777
            os.chmod(name if folder is None else file.fileno(), mode)

    def _prepare(self, name: str, folder: int | None) -> None:
        """Before a file is replaced or removed."""
        with suppress(FileNotFoundError):
            status = os.lstat(name, dir_fd=folder)
            if self._since < status.st_mtime_ns <= time.time_ns():
                raise CheckpointError("it was written while the undo ran")
            if sys.platform == "win32" and stat.S_ISREG(status.st_mode):
                os.chmod(name, stat.S_IWRITE)

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[int | None, str]]:
        with descend.parent(self._full(path)) as found:
            yield found

    def _full(self, path: str) -> str:
        return self._history.limits.place(self._history.root, path)


def _set_owner(name: str, folder: int | None, entry: Entry) -> bool:
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(name, entry.user, entry.group, dir_fd=folder, follow_symlinks=False)
            return True
    return False


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
