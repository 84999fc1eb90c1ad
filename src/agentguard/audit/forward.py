"""Sending a log to a collector, at least once, from a saved cursor."""

from __future__ import annotations

import json
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from copy import copy
from hashlib import sha256
from itertools import chain, islice

from filelock import FileLock, Timeout

from agentguard.audit.chain import LogError, link_of
from agentguard.audit.collectors import Collector, NotDelivered
from agentguard.audit.files import Cursor, load_cursor, save_cursor
from agentguard.audit.formats import Record
from agentguard.audit.reading import Reader, reader_after
from agentguard.store.protocol import Store

_PAUSE = ("export", "paused")
_POLL = 0.25
_MAX_BACKOFF = 30


class Paused(Exception):
    """An administrator has paused the export."""


def set_paused(store: Store, paused: bool, *, reason: str = "") -> None:
    """Pause or resume every forwarder that watches this store."""
    record = json.dumps({"version": 1, "reason": reason}) if paused else None
    while not store.swap(*_PAUSE, store.get(*_PAUSE), record):
        pass


def _check_pause(store: Store) -> None:
    if (record := store.get(*_PAUSE)) is not None:
        try:
            reason = json.loads(record)["reason"]
        except (ValueError, LookupError, TypeError):
            reason = ""  # A pause that cannot be read is a pause still.
        raise Paused("Export is paused" + (f": {reason}" if reason else "."))


class Forwarder:
    """Runs apart from the gate and takes none of its locks, so no collector can slow a call."""

    def __init__(
        self,
        path: str,
        collector: Collector,
        *,
        name: str | None = None,
        batch: int | None = None,
        store: Store | None = None,
        say: Callable[[str], object] = print,
    ) -> None:
        name = name or sha256(collector.identity.encode()).hexdigest()[:12]
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise ValueError("a forwarder's name has up to 64 letters, digits, `_` and `-`")
        self.sent = 0
        self._reader = Reader(path)
        self.cursor_file = f"{self._reader.path}.cursor-{name}"
        self._collector = collector
        self._batch = batch or collector.batch
        self._store = store
        self._say = say

    def run(self, *, once: bool = False) -> None:
        """Send for ever. With `once`, send what is there, and raise if paused or on a failure."""
        try:
            held = FileLock(f"{self.cursor_file}.lock", mode=0o600).acquire(blocking=False)
        except Timeout:
            raise LogError(f"another forwarder is using {self.cursor_file}") from None
        with held:
            self._resume()
            if not once:
                self._keep_sending()
            while self._send() == self._batch:
                pass

    def _resume(self) -> None:
        # From the moment that it exists, the cursor keeps rotation from deleting anything unsent.
        if not os.path.exists(self.cursor_file):
            self._save(Cursor())
        self._cursor = load_cursor(self.cursor_file)
        if reader := reader_after(self._reader.path, self._cursor):
            self._reader = reader
        else:
            self._say(f"Record {self._cursor.seq} is not as it was sent: sending the log again.")
            self._cursor = Cursor()
            self._save(self._cursor)

    def _save(self, cursor: Cursor) -> None:
        save_cursor(self.cursor_file, cursor, self._collector.address)

    def _keep_sending(self) -> None:
        self._say(f"Sending to {self._collector.address}. The cursor is {self.cursor_file}.")
        backoff, trouble = _POLL, ""
        while True:
            try:
                count = self._send()
            except Paused as pause:
                if trouble != str(pause):
                    self._say(trouble := str(pause))
                time.sleep(_POLL)
            except OSError as error:  # That includes a store that cannot say whether to pause.
                self._say(trouble := f"Not sent, and will be tried again: {error}")
                # Jitter, or a whole fleet would return to a recovering collector at once.
                asked = error.retry_after if isinstance(error, NotDelivered) else 0
                time.sleep(asked + backoff * random.uniform(0.5, 1))
                backoff = min(backoff * 2, _MAX_BACKOFF)
            else:
                if trouble:
                    self._say("Sending again.")
                backoff, trouble = _POLL, ""
                if count < self._batch:
                    time.sleep(_POLL)

    def _send(self) -> int:
        """Deliver one batch. The place and the cursor move only if that succeeds."""
        reader, cursor, count = copy(self._reader), self._cursor, 0

        def records() -> Iterator[Record]:
            nonlocal cursor, count
            for line in reader.lines():
                if (record := line.record()) is None:
                    self._say(f"Skipped {line.place}: it is not JSON. Run `audit verify`.")
                    continue
                if link := link_of(line.data):
                    cursor = Cursor(link.seq, link.hash)
                count += 1
                yield record

        if self._store:
            _check_pause(self._store)
        batch = islice(records(), self._batch)
        if (first := next(batch, None)) is not None:
            try:
                self._collector.deliver(chain([first], batch))
            except OSError as error:
                wait = error.retry_after if isinstance(error, NotDelivered) else 0
                raise NotDelivered(f"{self._collector.address}: {error}", wait) from error
            self._save(cursor)
        self._reader, self._cursor = reader, cursor
        self.sent += count
        return count
