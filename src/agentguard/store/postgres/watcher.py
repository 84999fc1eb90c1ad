"""Keeping up with the store's changes on a thread, so that asking about them costs no query."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from agentguard.core.errors import StoreError
from agentguard.store.postgres.database import Database

_HEARTBEAT_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_POOLED_HEARTBEAT_SECONDS = 0.25
# The row's transaction id tells a restored database from ours, even if it shows the same count.
_POLL = (
    "SELECT max(revision || ' ' || xmin), pg_backend_pid(),"
    " 'agentguard' IN (SELECT pg_listening_channels()) FROM agentguard_revision"
)


class RevisionWatcher:
    """Reads the database's counter on each notification, and on a heartbeat.

    The heartbeat proves that silence means no change. It also catches up on whatever happened
    during an outage. Behind a pooler a quicker heartbeat does all the work, since LISTEN would
    stay on a connection that other clients get next.
    """

    def __init__(self, database: Database, numbers: Iterator[int]) -> None:
        self.revision = next(numbers)
        self.good_until = 0.0
        self._numbers = numbers
        self._database = database
        self._error: str | None = None
        self._started = time.monotonic()
        self._news = threading.Condition()
        self._stopped = threading.Event()
        self._wake, self._waker = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="agentguard-store", daemon=True)
        self._thread.start()

    def confirm(self) -> None:
        """Raise unless the database has answered within the bound."""
        timeout = self._database.timeout

        def known() -> bool:
            now = time.monotonic()
            return now < self.good_until or (bool(self._error) and now >= self._started + timeout)

        # Without a failure on record, it may be this process that stood still: let it find out.
        with self._news:
            self._news.wait_for(known, timeout)
            if time.monotonic() >= self.good_until:
                raise self._database.unreachable(self._error or "it does not answer")

    def stop(self, *, wait: bool = False) -> None:
        if not self._stopped.is_set():
            self._stopped.set()
            # Closing alone would not wake it while a forked child has a copy of this end.
            with self._waker, suppress(OSError):
                self._waker.send(b".")
            if wait:
                self._thread.join()

    def _run(self) -> None:
        database, seen = self._database, None
        while not self._stopped.is_set():
            asked = time.monotonic()
            try:
                counter, backend, listening = database.run(_POLL, patient=False).rows[0]
                pooled = backend != str(database.announced_pid)
                if not pooled and listening == "f":
                    database.run("LISTEN agentguard", patient=False)
                    seen, counter = None, database.run(_POLL, patient=False).rows[0][0]
            except StoreError as error:
                self._publish(str(error))
                self._stopped.wait(_RETRY_SECONDS)
                continue
            if counter != seen:
                seen, self.revision = counter, next(self._numbers)
            self.good_until = asked + database.timeout
            self._publish(None)
            heartbeat = _POOLED_HEARTBEAT_SECONDS if pooled else _HEARTBEAT_SECONDS
            database.wait_for_notice(min(heartbeat, database.timeout / 4), self._wake)
        database.close()
        self._wake.close()

    def _publish(self, error: str | None) -> None:
        with self._news:
            self._error = error
            self._news.notify_all()
