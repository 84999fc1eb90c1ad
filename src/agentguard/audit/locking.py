"""Holding a log's current file, to the exclusion of other processes.

`acquire` waits for the lock, and returns a number for this opening of `file`, and its size. While
both stay the same, nobody else has written. An inode number would not do: they are used again.
"""

from __future__ import annotations

import os
import stat
import sys
from io import FileIO
from itertools import count

from agentguard.audit.chain import LogError
from agentguard.audit.files import open_private

_openings = count()


def _open(path: str) -> FileIO:
    file = FileIO(path, "a+", opener=open_private)
    mode = os.fstat(file.fileno()).st_mode
    if not stat.S_ISREG(mode):
        file.close()
        raise LogError(f"{path} is not a regular file. For a stream, use LoggingSink")
    return file


class PortableLock:
    """Locks NAME.lock and opens the log anew each time, as Windows cannot rename an open file."""

    file: FileIO

    def __init__(self, path: str) -> None:
        self._path = path

    def acquire(self) -> tuple[int, int]:
        from filelock import FileLock  # Slow to load, and only some systems need it.

        self._lock = FileLock(f"{self._path}.lock", mode=0o600)
        self._lock.acquire(poll_interval=0.002)
        self.file = _open(self._path)
        return next(_openings), os.fstat(self.file.fileno()).st_size

    def release(self) -> None:
        self.close()
        if hasattr(self, "_lock"):
            self._lock.release()

    def rename(self, target: str) -> None:
        self.close()
        os.rename(self._path, target)

    def close(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


if sys.platform == "win32":
    LogLock = PortableLock
else:
    from fcntl import LOCK_EX, LOCK_UN, flock

    class LogLock:
        """Locks the log itself and keeps it open: filelock alone costs more than an event may."""

        file: FileIO

        def __init__(self, path: str) -> None:
            self._path = path
            self._inode: int | None = None

        def acquire(self) -> tuple[int, int]:
            while True:
                if self._inode is None:
                    self.file = _open(self._path)
                    self._opening = next(_openings)
                    self._inode = os.fstat(self.file.fileno()).st_ino
                flock(self.file, LOCK_EX)
                try:
                    found = os.stat(self._path)
                    if found.st_ino == self._inode:
                        return self._opening, found.st_size
                except FileNotFoundError:
                    pass
                self.release()  # It was rotated away since it was opened.
                self.close()

        def release(self) -> None:
            if self._inode is not None:
                flock(self.file, LOCK_UN)

        def rename(self, target: str) -> None:
            os.rename(self._path, target)

        def close(self) -> None:
            """Does not unlock: after a fork, the lock is still the parent's."""
            if self._inode is not None:
                self._inode = None
                self.file.close()
