"""Telling whatever waits or runs that its session has been stopped."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias

from agentguard.core.decision import Finding, Verdict, refusal
from agentguard.core.errors import Blocked
from agentguard.store.locks import fork_safe_lock

_POLL_SECONDS = 0.1

_Watched: TypeAlias = tuple[Callable[[], Finding | None], Callable[[Finding], object]]


def stopped_by(what: str, reason: str | None) -> Finding:
    why = f" ({reason})" if reason else ""
    return Finding(Verdict.DENY, f"{what} has been stopped{why}. Make no further calls.", "stopped")


async def until_stopped(
    body: Awaitable[Any],
    watch: Callable[[Callable[[Finding], object]], Callable[[], None]],
    on_stop: Callable[[], None],
) -> Any:
    """Await `body`. A stop cancels it, and then `Blocked` is raised."""
    import asyncio  # Slow to load, and sync programs do without it.

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    running, stops = True, list[Finding]()

    def cancel(finding: Finding) -> None:
        if running:
            stops.append(finding)
            task.cancel()

    def from_any_thread(finding: Finding) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the task with it.
            loop.call_soon_threadsafe(cancel, finding)

    unwatch = watch(from_any_thread)
    try:
        return await body
    finally:
        running = False
        unwatch()
        # Unless someone else has cancelled the task too, the stop is ours to report.
        if stops and not task.uncancel():
            on_stop()
            reason = f"The call was cut short. {stops[0].reason}"
            raise Blocked(refusal(reason, stops[0].rule)) from None


class StopWatcher:
    """Polls, on one thread and only while something is watched, for stops from elsewhere."""

    def __init__(self) -> None:
        self._watched: dict[object, _Watched] = {}
        self._lock = fork_safe_lock()
        self._thread: threading.Thread | None = None

    def add(
        self, closed: Callable[[], Finding | None], callback: Callable[[Finding], object]
    ) -> Callable[[], None]:
        """Call back once, when `closed` first gives a reason. Returns the way to cancel that."""
        key = object()
        with self._lock:
            self._watched[key] = (closed, callback)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="agentguard", daemon=True)
                self._thread.start()

        def remove() -> None:
            self._watched.pop(key, None)

        return remove

    def poll(self) -> None:
        for key, (closed, callback) in self._watched.copy().items():
            try:
                if (finding := closed()) and self._watched.pop(key, None):
                    callback(finding)
            except Exception:
                logging.getLogger("agentguard").exception("A stop callback failed")

    def _run(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self.poll()
            with self._lock:
                if not self._watched:
                    self._thread = None
                    return
