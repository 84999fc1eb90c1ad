"""Audit events as the page shows them, and a sink that keeps the latest."""

from __future__ import annotations

import json
import re
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from agentguard.audit.formats import actions_of
from agentguard.audit.searching import EventQuery, Found
from agentguard.core.text import printable

KEPT = 1000
_FILE_NAME = re.compile(r"[/\\]?[^/\\]{1,255}[/\\]?\Z")
_COLUMNS = ("time", "kind", "outcome", "tool", "agent", "tenant")
_BOOKKEEPING = ("version", "id", "prev", "hash", "spec")
_MAX_FIELDS = 30
_MAX_FIELD = 1000
_MAX_KEPT = 4000


class Feed:
    """An audit sink that keeps the last 1,000 events in memory, for a `Panel` to show."""

    def __init__(self) -> None:
        self._events: deque[tuple[int, Mapping[str, Any]]] = deque(maxlen=KEPT)
        self._count = 0
        self._lock = threading.RLock()  # A signal handler may record a stop in mid-event.

    def emit(self, event: Mapping[str, Any], /) -> None:
        """Keep one event. Very long values in it are shortened.

        Args:
            event: The event to keep.
        """
        # What is too large to keep a thousand of is kept as the text that the page would show.
        kept = {
            key: value if len(text := shortened(value, _MAX_KEPT)) <= _MAX_KEPT else text
            for key, value in islice(event.items(), _MAX_FIELDS + len(_BOOKKEEPING))
        }
        with self._lock:
            self._events.append((self._count, kept))
            self._count += 1

    def version(self) -> str:
        """Tell the panel whether there is anything new.

        Returns:
            A text that changes whenever an event is added.
        """
        return str(self._count)

    def newest_first(
        self, query: EventQuery, *, before: str | None, after: str | None
    ) -> Iterator[Found]:
        """Search the events for the panel, as it would search a log file.

        Args:
            query: The panel's filters.
            before: A position from an earlier search. Only older events are given.
            after: A position from an earlier search. Only newer events are given.

        Yields:
            The position and the event of each match, the newest first. The first and last pairs
            have None for the event, and mark the range that was searched.
        """
        with self._lock:
            events, count = list(self._events), self._count
        end = int(before.partition(":")[2]) if before else count
        floor = int(after.partition(":")[2]) if after else 0
        yield f"feed:{end}", None
        for number, event in reversed(events):
            if floor <= number < end and query.matches(event):
                yield f"feed:{number}", event
        yield f"feed:{floor}", None


def row_of(event: Mapping[str, Any]) -> dict[str, Any]:
    fields = ((key, value) for key, value in event.items() if key not in _BOOKKEEPING)
    refused = event.get("outcome") not in ("allowed", "approved")
    why = event.get("error") or (refused and event.get("reason")) or ""
    subject, file = _subject(event)
    return {
        **{key: shortened(event.get(key, ""), 80) for key in _COLUMNS},
        "subject": shortened(subject, 300),
        "file": shortened(file, 300),
        "why": shortened(why, 300).removeprefix("Blocked: "),
        "fields": [
            (shortened(key, 40), shortened(value, _MAX_FIELD))
            for key, value in islice(fields, _MAX_FIELDS)
        ],
    }


def _subject(event: Mapping[str, Any]) -> tuple[object, str]:
    """What it is about. A path's file name comes apart, so that only its folder is cut short."""
    arguments, actions = event.get("arguments"), actions_of(event)
    for kind, target in actions:
        if kind in ("read", "write") and (name := _FILE_NAME.search(target[-257:])):
            return target.removesuffix(name[0]), name[0]
        if target and kind != "use":
            return target, ""
    if isinstance(arguments, dict) and arguments.keys() >= {"element", "page"}:
        return f"{arguments['element']} on {arguments['page']}", ""
    if isinstance(milliseconds := event.get("duration_ms"), float):
        return f"took {milliseconds:,.1f} ms", ""
    if event.get("kind") == "answer":
        return f"{event.get('answer')}, by {event.get('answered_by', 'someone')}", ""
    category = next((target for _, target in actions), None)
    return arguments or category or event.get("tokens") or event.get("rule") or "", ""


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
