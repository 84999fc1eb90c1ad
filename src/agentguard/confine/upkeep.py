"""Keeping paths protected in a sandbox that is running.

The kernel drops a mount when its file is replaced from outside, as editors and git save files.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentguard.confine.layout import Layout
from agentguard.confine.scan import ProtectedPath
from agentguard.confine.system import script_runner
from agentguard.confine.tree import ProcessTree
from agentguard.guards.paths.names import DEPENDENCIES

# Read once: it runs unconfined, and agentguard may be installed where commands can write.
_MOUNTER = Path(__file__).with_name("mounter.py").read_bytes()


def run_mounter(writable: Sequence[str], *arguments: str, keep: Sequence[int] = ()) -> bool:
    """Whether it worked. `keep` are descriptors to pass on."""
    with suppress(OSError, subprocess.SubprocessError):
        command = [*script_runner(writable), "-", *arguments]
        done = subprocess.run(
            command, input=_MOUNTER, capture_output=True, pass_fds=keep, env={}, cwd="/", timeout=30
        )
        return done.returncode == 0
    return False


class Upkeep:
    """Made before the sandbox's mounts are, so that it misses no change."""

    def __init__(self, layout: Layout) -> None:
        self._writable = layout.writable
        self._known: dict[str, tuple[ProtectedPath, object]] = {}
        self.add(layout.protected)

    def add(self, found: Mapping[str, ProtectedPath], *, cover: bool = False) -> None:
        """Without `cover`, one that is new is left as it is until it changes."""
        for path, entry in found.items():
            if path not in self._known and _needs_upkeep(path, entry):
                self._known[path] = entry, None if cover else _stamp(path, entry)

    def failure(self, tree: ProcessTree) -> str | None:
        """Covers what has changed, and returns a path that it could not."""
        stamps = (
            (path, entry, _stamp(path, entry), old) for path, (entry, old) in self._known.items()
        )
        changed = {path: (entry, new) for path, entry, new, old in stamps if new and new != old}
        with suppress(OSError):
            if not changed or (namespace := tree.mount_namespace()) is None:
                return None
            try:
                items = (f"{entry.access}:{path}" for path, (entry, _) in changed.items())
                if run_mounter(self._writable, "cover", str(namespace), *items, keep=[namespace]):
                    self._known |= changed
                    return None
            finally:
                os.close(namespace)
        return min(changed)


def _needs_upkeep(path: str, entry: ProtectedPath) -> bool:
    """The test keys that packages ship come and go with each install, and are nobody's secret."""
    if entry.access == "write" or entry.around == "none" or entry.kind in ("socket", "link"):
        return False
    return entry.access == "read" or DEPENDENCIES.isdisjoint(path.split("/"))


def _stamp(path: str, entry: ProtectedPath) -> tuple[int, int] | None:
    """A new file can get a deleted one's number, so its time counts too."""
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_ctime_ns if entry.kind == "file" else 0
    return None
