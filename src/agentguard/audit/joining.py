"""Adding an operator's events to the log of another process's gate."""

from __future__ import annotations

import os
import threading

from agentguard.audit.events import Event
from agentguard.audit.jsonl import JsonlSink
from agentguard.audit.reading import Reader


class JoinedLog:
    """A sink that continues a log, and starts one only if it has a key.

    The first record decides whether a log is keyed, so one written without the key would lock the
    log's own gates out. Events wait in `held` until they can be written, and `problem` says why.
    """

    def __init__(self, path: str, key: str | None) -> None:
        self.paths = (os.path.abspath(os.path.expanduser(path)),)
        self.held: list[Event] = []
        self.problem: str | None = None
        self._key = key
        self._lock = threading.Lock()

    def __fspath__(self) -> str:
        return self.paths[0]

    def backlog(self) -> str:
        """In words, if any events wait."""
        count, problem = len(self.held), self.problem
        return f"Events not yet audited: {count}, since {problem}." if count and problem else ""

    def emit(self, event: Event, /) -> None:
        self.held.append(event)
        self.flush()

    def flush(self) -> None:
        (path,) = self.paths
        with self._lock:
            try:
                reader = Reader(path)
                first = next(reader.lines(), None) if reader.exists() else None
                if first is None and not (self._key and reader.exists()):
                    self.problem = f"no agent has written to {path} yet, so it may need a key"
                    return
                with JsonlSink(path, key=self._key) as sink:
                    while self.held:
                        sink.emit(self.held[0])
                        del self.held[0]
                self.problem = None
            except OSError as error:
                self.problem = str(error)
