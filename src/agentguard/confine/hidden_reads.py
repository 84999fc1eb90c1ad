"""Learning which hidden files a command has tried to read. `link_masks.py` says how."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from agentguard.confine.system import script_runner
from agentguard.guards.paths.names import DEPENDENCIES

FOLDER = "/.hidden-by-policy"
_MAX_WATCHED = 200
# Read once: it runs unconfined, and agentguard may be installed where commands can write.
_SCRIPT = Path(__file__).with_name("link_masks.py").read_bytes()


class HiddenReads:
    """Give bubblewrap `options` and `descriptors`, start it, and then call `watch`."""

    def __init__(self, masked: Sequence[str], tmpfs: Sequence[str], stack: ExitStack) -> None:
        own = (path for path in masked if DEPENDENCIES.isdisjoint(path.split("/")))
        self._paths = sorted(own, key=lambda path: path.count("/"))[:_MAX_WATCHED]
        self._stack, self._folder = stack, -1
        self.options: list[str] = []
        self.descriptors: list[int] = []
        if self._paths:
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
        if not self._paths:
            return
        self._theirs.close()
        with self._ours, suppress(OSError, ValueError, subprocess.SubprocessError):
            with open(self._info, "rb", closefd=False) as info:
                pid = json.load(info)["child-pid"]
            subprocess.run(
                [*script_runner(writable), "-", str(pid), FOLDER, *self._paths],
                input=_SCRIPT,
                capture_output=True,
                env={},
                cwd="/",
                timeout=30,
            )
            self._folder = os.open(f"/proc/{pid}/root{FOLDER}", os.O_PATH | os.O_NOFOLLOW)
            self._stack.callback(os.close, self._folder)

    def sought(self) -> list[str]:
        found = []
        for number, path in enumerate(self._paths):
            with suppress(OSError):
                if os.lstat(str(number), dir_fd=self._folder).st_atime:
                    found.append(path)
        return found
