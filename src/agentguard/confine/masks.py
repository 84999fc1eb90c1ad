"""What a command finds in place of a hidden path, chosen so that git keeps working."""

from __future__ import annotations

import os
import stat
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from agentguard.confine.layout import Layout
from agentguard.confine.system import held

_MAX_INDEX = 256 * 1024 * 1024
_SECOND = 1_000_000_000
_ENTRY = struct.Struct(">8xII44xH")  # the time of the last change, and flags

GIT_CONFIG = b"[core]\n\tcheckStat = minimal\n\ttrustCtime = false\n"
"""With this, git takes a file of the same size and time as unchanged."""


def _entries(index: bytes) -> Iterator[tuple[str, int]]:
    """Each name in git's index, with its time in nanoseconds."""
    signature, version, count = struct.unpack_from(">4sII", index)
    if signature != b"DIRC" or version not in (2, 3):
        raise ValueError("another form of index")
    offset = 12
    for _ in range(count):
        seconds, nanoseconds, flags = _ENTRY.unpack_from(index, offset)
        start = offset + _ENTRY.size + (2 if flags & 0x4000 else 0)
        end = index.index(b"\0", start)
        if min(end - start, 0xFFF) != flags & 0xFFF:
            raise ValueError("another form of index")
        yield os.fsdecode(index[start:end]), seconds * _SECOND + nanoseconds
        offset += (end - offset + 8) // 8 * 8


class Masks:
    def __init__(self, layout: Layout, stack: ExitStack) -> None:
        self._layout, self._stack = layout, stack
        self.lookalikes = 0
        self._settled: set[int] = set()

    def for_folder(self, path: str) -> str:
        """Its mode. Empty suits tools that walk the tree, but git would commit that as a loss."""
        excepted = any(inner.startswith(f"{path}/") for inner in self._layout.protected)
        return "0000" if not excepted and self._tracked(path, "/") else "0755"

    def for_file(self, path: str) -> str:
        """The file to mount over it, which cannot be opened there."""
        if not self._tracked(path, "\0"):
            return "/dev/null"
        # A device in place of a tracked file would stop `git commit -a` and `git stash`.
        real = os.lstat(path)
        self.lookalikes += 1
        if (second := real.st_mtime_ns // _SECOND) not in self._settled:
            self._settled.add(second)
            self._settle_index(second)
        mask = Path(self._folder, str(self.lookalikes))
        mask.touch()
        os.truncate(mask, real.st_size)
        os.utime(mask, ns=(real.st_atime_ns, real.st_mtime_ns))
        mask.chmod(real.st_mode & stat.S_IXUSR)
        return str(mask)

    def _settle_index(self, second: int) -> None:
        """git must read a file that dates from the same second as its index, as after a clone.

        If no file of that second has changed, to the nanosecond, the index can be a second newer.
        """
        workspace = self._layout.workspace
        with suppress(OSError, ValueError, struct.error), held(f"{workspace}/.git/index") as index:
            status = os.fstat(index)
            if status.st_mtime_ns // _SECOND != second or second > time.time():
                return
            if self._layout.access(f"{workspace}/.git/index")[0] != "write":
                return
            if not stat.S_ISREG(status.st_mode) or status.st_size >= _MAX_INDEX:
                return
            time.sleep(max(0, second + 1.02 - time.time()))
            for name, changed in _entries(Path(f"/proc/self/fd/{index}").read_bytes()):
                recent = changed // _SECOND >= second
                if recent and os.lstat(f"{workspace}/{name}").st_mtime_ns != changed:
                    return
            os.utime(f"/proc/self/fd/{index}", (second + 1, second + 1))

    def _tracked(self, path: str, end: str) -> bool:
        """A guess, which a command can sway. It decides how a mask looks, never whether."""
        return os.fsencode(os.path.relpath(path, self._layout.workspace) + end) in self._index

    @cached_property
    def _index(self) -> bytes:
        index = Path(self._layout.workspace, ".git", "index")
        with suppress(OSError):
            if not index.is_symlink() and index.is_file() and index.stat().st_size < _MAX_INDEX:
                return index.read_bytes()
        return b""

    @cached_property
    def _folder(self) -> str:
        return self._stack.enter_context(tempfile.TemporaryDirectory(prefix="agentguard-"))
