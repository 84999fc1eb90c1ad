"""The latest audit events, cut down to what the page shows."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

from agentguard.audit.formats import actions_of
from agentguard.audit.reading import Reader
from agentguard.core.text import printable

KEPT = 1000
_BACKLOG_BYTES = 2 << 20
_COLUMNS = ("time", "kind", "outcome", "tool", "agent")
_BOOKKEEPING = ("version", "id", "prev", "hash", "spec")
_MAX_FIELDS = 30
_MAX_FIELD = 1000


class Feed:
    """An audit sink for a `Panel` to show. It keeps the last 1,000 events, shortened."""

    def __init__(self) -> None:
        self._rows: deque[dict[str, Any]] = deque(maxlen=KEPT)
        self._count = 0
        self._lock = threading.RLock()  # A signal handler may record a stop in mid-event.

    def emit(self, event: Mapping[str, Any], /) -> None:
        row = _row(event)
        with self._lock:
            self._count += 1
            self._rows.append({**row, "number": self._count})

    def rows_after(self, number: int) -> list[dict[str, Any]]:
        with self._lock:
            rows = list(self._rows) if number < self._count else []
        return [row for row in rows if row["number"] > number]


class LogFollower:
    """Copies a log's new records to a feed, across rotation. The log need not exist yet."""

    def __init__(self, path: str, feed: Feed) -> None:
        self._path, self._feed = path, feed
        self._reader: Reader | None = None
        self.problem: str | None = None

    def catch_up(self, closing: threading.Event) -> None:
        try:
            if self._reader is None:
                reader = Reader(self._path)
                reader.skip_to_last(_BACKLOG_BYTES)
                self._reader = reader
            for line in self._reader.lines():
                damaged = {"kind": "log", "outcome": "error", "error": f"Unreadable: {line.place}"}
                self._feed.emit(line.record() or damaged)
                if closing.is_set():
                    break
            self.problem = None if self._reader.exists() else "The audit log does not exist yet."
        except OSError as error:
            self.problem = printable(f"The audit log cannot be read: {error}")


def _row(event: Mapping[str, Any]) -> dict[str, Any]:
    fields = ((key, value) for key, value in event.items() if key not in _BOOKKEEPING)
    refused = event.get("outcome") not in ("allowed", "approved")
    why = event.get("error") or (refused and event.get("reason")) or ""
    return {
        **{key: shortened(event.get(key, ""), 80) for key in _COLUMNS},
        "subject": shortened(_subject(event), 300),
        "why": shortened(why, 300).removeprefix("Blocked: "),
        "fields": [
            (shortened(key, 40), shortened(value, _MAX_FIELD))
            for key, value in islice(fields, _MAX_FIELDS)
        ],
    }


def _subject(event: Mapping[str, Any]) -> object:
    arguments, actions = event.get("arguments"), actions_of(event)
    if target := next((target for kind, target in actions if target and kind != "use"), None):
        return target
    if isinstance(arguments, dict) and arguments.keys() >= {"element", "page"}:
        return f"{arguments['element']} on {arguments['page']}"
    if isinstance(milliseconds := event.get("duration_ms"), float):
        return f"took {milliseconds:,.1f} ms"
    category = next((target for _, target in actions), None)
    return arguments or category or event.get("tokens") or event.get("rule") or ""


def shortened(value: object, limit: int) -> str:
    """Any value as one line of visible characters."""
    try:
        text = (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        )
    except RecursionError:
        return "(nested too deeply)"
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else f"{text[:limit]}…"
