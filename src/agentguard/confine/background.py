"""Supervising what a command has left running in its session's sandbox."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from agentguard.confine import keeper, shared
from agentguard.confine.created_paths import CreatedPathCleaner
from agentguard.confine.explain import listed
from agentguard.confine.layout import Layout, LayoutBuilder
from agentguard.confine.supervise import SandboxHandles, limit_passed
from agentguard.confine.tree import ProcessGroup
from agentguard.core.text import printable, quoted
from agentguard.guards.paths.names import DEPENDENCIES
from agentguard.policy.schema.confine import ConfineSettings

TICK = 0.25


class BackgroundProcesses:
    """Holds them to the limits, and ends them when their mounts no longer fit the workspace."""

    def __init__(
        self,
        tree: ProcessGroup,
        sandbox: SandboxHandles,
        settings: ConfineSettings,
        builder: LayoutBuilder,
        layout: Layout,
        cleaner: CreatedPathCleaner,
    ) -> None:
        self._tree, self._sandbox, self._settings = tree, sandbox, settings
        self._builder, self._layout, self._cleaner = builder, layout, cleaner
        self._known = self._protected_now()
        self._ending = threading.Event()

    def start(self, stack: ExitStack, refusals: list[str]) -> None:
        """`stack` is closed when they have ended. The proxy goes on adding to `refusals`."""
        shared.tell(self._sandbox.connection, keeper.BACKGROUND)
        self._thread = threading.Thread(
            target=self._run, args=(stack, refusals), name=shared.THREAD_NAME, daemon=True
        )
        atexit.register(self._end, os.getpid())
        self._thread.start()

    def _end(self, pid: int) -> None:
        if pid == os.getpid():
            self._ending.set()
            self._thread.join()

    def _run(self, stack: ExitStack, refusals: list[str]) -> None:
        with stack:
            try:
                while not self._ending.wait(TICK) and (running := self._tree.describe()):
                    while refusals:
                        self._note(refusals.pop(0))
                    if why := self._reason_to_end():
                        self._note(f"Background processes were ended ({listed(running)}): {why}")
                        break
            finally:
                self._tree.kill()
                for line in (*refusals, *self._cleaner.clean()):
                    self._note(line)
                atexit.unregister(self._end)

    def _reason_to_end(self) -> str | None:
        if limit := limit_passed(self._tree, self._settings):
            return f"they passed `confine.{limit}` = {getattr(self._settings, limit):g}."
        for path, stamp in self._protected_now().items():
            if self._known.get(path) != stamp:
                shown = quoted(os.path.relpath(path, self._layout.workspace))
                return f"{shown} is protected, and has changed since they began. Start them again."
        return None

    def _protected_now(self) -> Mapping[str, tuple[int, int]]:
        """A mount is lost when its file is replaced, and a new file has none."""
        stamps, own = {}, self._builder.paths.protected_files
        for path, entry in self._builder.scanner.scan()[0].items():
            installed = entry.access == "none" and not DEPENDENCIES.isdisjoint(path.split("/"))
            if entry.around == "none" or entry.kind == "socket" or entry.access == "write":
                continue
            if not installed and not path.startswith(own):
                with suppress(OSError):
                    status = os.lstat(path)
                    covered = entry.kind == "folder" and path in self._layout.protected
                    stamps[path] = (status.st_ino, 0 if covered else status.st_ctime_ns)
        return stamps

    def _note(self, line: str) -> None:
        keeper.leave_note(self._sandbox.folder, f"{printable(line)}\n")
