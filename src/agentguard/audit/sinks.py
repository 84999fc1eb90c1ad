"""The sinks that keep no file of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentguard.audit.chain import to_json
from agentguard.audit.events import Event

if TYPE_CHECKING:
    from logging import Logger

# Outcomes that an operator should notice. Exports give them a higher severity too.
_ALARMING = frozenset({"blocked", "withheld", "refused", "rejected", "torn"})


def is_alarming(kind: object, outcome: object) -> bool:
    return kind == "stop" or str(outcome) in _ALARMING


class MemorySink:
    """An audit sink that keeps every event in memory, without limit. It is meant for tests.

    Attributes:
        events: The events so far, the oldest first.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []

    def emit(self, event: Event, /) -> None:
        """Add one event to `events`.

        Args:
            event: The event to keep.
        """
        self.events.append(event)


class LoggingSink:
    """An audit sink that writes each event to Python's `logging`, as a line of JSON.

    Refusals and stops are logged as WARNING, and the rest as INFO. The log record has the event
    itself as its `audit` attribute.

    Limits: `logging` swallows a handler's errors, so a lost event does not block its call.

    Args:
        logger: The logger, or its name.
    """

    def __init__(self, logger: Logger | str = "agentguard.audit") -> None:
        import logging  # Slow to load, and the other sinks do without it.

        self._logger = logging.getLogger(logger) if isinstance(logger, str) else logger
        self._levels = {False: logging.INFO, True: logging.WARNING}

    def emit(self, event: Event, /) -> None:
        """Log one event.

        Args:
            event: The event to log.
        """
        level = self._levels[is_alarming(event.get("kind"), event.get("outcome"))]
        if self._logger.isEnabledFor(level):
            self._logger.log(level, "%s", to_json(event), extra={"audit": event})
