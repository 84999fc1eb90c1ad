"""What a command finds in place of a hidden path, chosen so that git keeps working."""

from __future__ import annotations

import os
import stat
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from agentguard.confine._layout import Layout

_MAX_INDEX = 256 * 1024 * 1024

GIT_CONFIG = b"[core]\n\tcheckStat = minimal\n\ttrustCtime = false\n"
"""With this, git takes a file of the same size and time as unchanged."""


class Masks:
    def __init__(self, layout: Layout, stack: ExitStack) -> None:
        self._layout, self._stack = layout, stack
        self.lookalikes = 0

    def for_folder(self, path: str) -> str:
        """Its mode. Empty suits tools that walk the tree, but git would commit that as a loss."""
        excepted = any(inner.startswith(f"{path}/") for inner in self._layout.spots)
        return "0000" if not excepted and self._tracked(path, "/") else "0755"

    def for_file(self, path: str) -> str:
        """The file to mount over it, which cannot be opened there."""
        if not self._tracked(path, "\0"):
            return "/dev/null"
        # A device in place of a tracked file would stop `git commit -a` and `git stash`.
        real = os.lstat(path)
        self.lookalikes += 1
        mask = Path(self._folder, str(self.lookalikes))
        mask.touch()
        os.truncate(mask, real.st_size)
        os.utime(mask, ns=(real.st_atime_ns, real.st_mtime_ns))
        mask.chmod(real.st_mode & stat.S_IXUSR)
        return str(mask)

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
