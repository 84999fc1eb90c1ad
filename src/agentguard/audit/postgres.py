"""Audit events in PostgreSQL."""

from __future__ import annotations

import re

from agentguard.audit.chain import to_json
from agentguard.audit.events import Event
from agentguard.store.postgres.database import Database

__all__ = ["PostgresSink"]

_SCHEMA = """
CREATE TABLE agentguard_audit (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    time timestamptz NOT NULL,
    event jsonb NOT NULL
);
CREATE INDEX ON agentguard_audit (time);
"""
_INSERT = (
    "INSERT INTO agentguard_audit (id, time, event) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
)
# jsonb refuses a NUL and half a surrogate pair. The first group steps over what is in order.
_UNSTORABLE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\u(?:0000|d[89a-f]..)")


class PostgresSink:
    """An audit sink that commits each event to the PostgreSQL table `agentguard_audit`.

    Limits: rows are not hash-chained. Give the agents' role INSERT on the table and no more.

    Args:
        url: The URL of the database.
        timeout: For how many seconds to wait for a database that cannot be reached.

    Raises:
        StoreError: The database cannot be reached, or the table cannot be set up.
    """

    def __init__(self, url: str, *, timeout: float = 5.0) -> None:
        self._database = Database(url, timeout=timeout)
        self._database.prepare("audit", 1, _SCHEMA)

    def emit(self, event: Event, /) -> None:
        """Commit one event.

        Args:
            event: The event to record.

        Raises:
            StoreError: The database stayed unreachable for `timeout` seconds. The call then does
                not run.
        """
        text = _UNSTORABLE.sub(lambda found: found[1] or "\\" + found[0], to_json(event))
        self._database.run(_INSERT, event["id"], event["time"], text)

    def close(self) -> None:
        """Release the connection."""
        self._database.close()
