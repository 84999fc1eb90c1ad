"""Telling whatever waits or runs that its session has been stopped."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeAlias

from agentguard.core.decision import Finding

_POLL_SECONDS = 0.1

_Watched: TypeAlias = tuple[Callable[[], Finding | None], Callable[[Finding], object]]


class Watch:
    """Polls, on one thread and only while something is watched, for stops from elsewhere."""

    def __init__(self) -> None:
        self._watched: dict[object, _Watched] = {}
        self._lock = threading.Lock()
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
