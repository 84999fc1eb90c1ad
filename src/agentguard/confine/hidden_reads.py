"""Learning which hidden files a command has tried to read. `mounter.py` says how."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from agentguard.confine.upkeep import run_mounter
from agentguard.guards.paths.names import DEPENDENCIES

FOLDER = "/.hidden-by-policy"
_MAX_WATCHED = 200


class HiddenReads:
    """Give bubblewrap `options` and `descriptors`, start it, and then call `watch`."""

    def __init__(self, masked: Sequence[str], tmpfs: Sequence[str], stack: ExitStack) -> None:
        own = (path for path in masked if DEPENDENCIES.isdisjoint(path.split("/")))
        self.paths = sorted(own, key=lambda path: path.count("/"))[:_MAX_WATCHED]
        self._stack, self._folder = stack, -1
        self.options: list[str] = []
        self.descriptors: list[int] = []
        if self.paths:
            self._ours = stack.enter_context(ExitStack())
            self._theirs = stack.enter_context(ExitStack())
            (self._info, info), (wait, go) = os.pipe(), os.pipe()
            for ours, theirs in (self._info, info), (go, wait):
                self._ours.callback(os.close, ours)
                self._theirs.callback(os.close, theirs)
            self.descriptors = [info, wait]
            self.options = ["--info-fd", str(info), "--block-fd", str(wait)]
            self.options += [*tmpfs, FOLDER, "--ro-bind", "/dev/null", f"{FOLDER}/denied"]

    def watch(self, writable: Sequence[str]) -> None:
        """The command starts when this returns."""
        if not self.paths:
            return
        self._theirs.close()
        with self._ours, suppress(OSError, ValueError):
            with open(self._info, "rb", closefd=False) as info:
                pid = json.load(info)["child-pid"]
            run_mounter(writable, "link", str(pid), FOLDER, *self.paths)
            self._folder = os.open(f"/proc/{pid}/root{FOLDER}", os.O_PATH | os.O_NOFOLLOW)
            self._stack.callback(os.close, self._folder)

    def sought(self) -> list[str]:
        found = []
        for number, path in enumerate(self.paths):
            with suppress(OSError):
                if os.lstat(str(number), dir_fd=self._folder).st_atime:
                    found.append(path)
        return found
