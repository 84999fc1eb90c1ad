"""inotify, as a way to know that a folder is unchanged without looking at it.

It only ever spares a `stat`. In any doubt a folder is handed back, to be looked at as usual.
"""

from __future__ import annotations

import ctypes
import os
import struct
import weakref
from contextlib import suppress
from pathlib import Path

from agentguard.confine.libc import checked, libc

# Its mode changes, a name comes or goes, or it goes itself. Told once.
_EVENTS = 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800 | 0x80000000
_EVENT = struct.Struct("iIII")
_OVERFLOW = -1
# Elsewhere, as on NFS or a folder shared with a virtual machine, changes can come unannounced.
_LOCAL = {b"ext4", b"xfs", b"btrfs", b"tmpfs", b"f2fs", b"zfs", b"overlay"}


class FolderWatcher:
    """Raises OSError if inotify cannot be used."""

    def __init__(self) -> None:
        # The user's editor needs watches too.
        self._room = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes()) // 4
        self._pid, self._mounts = os.getpid(), _mounts()
        self._descriptor = checked(libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        weakref.finalize(self, os.close, self._descriptor)
        self._paths: dict[int, str] = {}
        self._local = {
            os.makedev(*map(int, line.split()[2].split(b":")))
            for line in self._mounts.splitlines()
            if line.partition(b" - ")[2].split()[0] in _LOCAL
        }

    def watch(self, path: str, stamp: tuple[int, int, int]) -> bool:
        """Whether the folder still has this stamp, and any change from now on will be told."""
        if stamp[2] not in self._local or len(self._paths) >= self._room:
            return False
        with suppress(OSError):
            # Through a descriptor, so that the folder watched is the one looked at.
            folder = os.open(path, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY)
            try:
                name = b"/proc/self/fd/%d" % folder
                number = libc().inotify_add_watch(self._descriptor, name, ctypes.c_uint32(_EVENTS))
                status = os.fstat(folder)
            finally:
                os.close(folder)
            if number < 0:
                self._room = len(self._paths)
            # One that is known by another name already would be reported only under that.
            elif self._paths.setdefault(number, path) == path:
                return stamp == (status.st_ctime_ns, status.st_ino, status.st_dev)
        return False

    def touched(self) -> list[str] | None:
        """The folders that are watched no longer. None if this watcher can no longer be trusted."""
        # After a fork, the two processes would take each other's events.
        if self._pid != os.getpid() or self._mounts != _mounts():
            return None
        paths = []
        with suppress(BlockingIOError):
            while data := os.read(self._descriptor, 64 * 1024):
                offset = 0
                while offset < len(data):
                    number, _, _, length = _EVENT.unpack_from(data, offset)
                    offset += _EVENT.size + length
                    if number == _OVERFLOW:
                        return None
                    if path := self._paths.pop(number, None):
                        paths.append(path)
        return paths


def _mounts() -> bytes:
    return Path("/proc/self/mountinfo").read_bytes()
