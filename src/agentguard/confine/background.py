"""Supervising what a command has left running in its session's sandbox."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import ExitStack

from agentguard.confine import keeper, shared
from agentguard.confine.created_paths import CreatedPathCleaner
from agentguard.confine.explain import listed
from agentguard.confine.layout import LayoutBuilder
from agentguard.confine.supervise import SandboxHandles, limit_passed
from agentguard.confine.tree import ProcessTree
from agentguard.confine.upkeep import Upkeep
from agentguard.core.text import printable, quoted
from agentguard.policy.schema.confine import ConfineSettings

TICK = 0.25


class BackgroundProcesses:
    """Holds them to the limits, and keeps their mounts in step with the workspace."""

    def __init__(
        self,
        tree: ProcessTree,
        upkeep: Upkeep,
        sandbox: SandboxHandles,
        settings: ConfineSettings,
        builder: LayoutBuilder,
        cleaner: CreatedPathCleaner,
    ) -> None:
        self._tree, self._upkeep, self._sandbox = tree, upkeep, sandbox
        self._settings, self._builder = settings, builder
        self._cleaner = cleaner
        upkeep.add(builder.scanner.scan()[0])  # What the command has made, its server may use.
        self._planted: set[str] = set()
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
        # Covered first, so that what the cleaner finds harmless stays so.
        self._upkeep.add(self._builder.scanner.scan()[0], cover=True)
        path = self._upkeep.failure(self._tree)
        # Seen twice, since a command such as `git worktree add` may be half-way through.
        earlier, self._planted = self._planted, set(self._cleaner.planted())
        if path := path or min(earlier & self._planted, default=None):
            shown = quoted(os.path.relpath(path, self._builder.paths.root))
            return f"{shown} is protected, and has changed since they began. Start them again."
        return None

    def _note(self, line: str) -> None:
        keeper.leave_note(self._sandbox.folder, f"{printable(line)}\n")
