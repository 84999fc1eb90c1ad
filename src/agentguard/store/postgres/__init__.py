"""The store that many machines share. It needs the `postgres` extra."""

from __future__ import annotations

import json
import os
import time
import weakref
from collections.abc import Mapping
from hashlib import sha256
from itertools import count

from agentguard.store.postgres.database import Database, QueryResult
from agentguard.store.postgres.watcher import RevisionWatcher

__all__ = ["PostgresStore"]

_SCHEMA_VERSION = 1
# Triggers announce changes, so those that an administrator makes in SQL reach everyone too.
_SCHEMA = """
CREATE TABLE agentguard_records (
    kind text, digest text, key text NOT NULL, value text NOT NULL, PRIMARY KEY (kind, digest)
);
CREATE TABLE agentguard_revision (revision bigint NOT NULL);
INSERT INTO agentguard_revision VALUES (0);
CREATE OR REPLACE FUNCTION agentguard_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE %I.agentguard_revision SET revision = revision + 1', TG_TABLE_SCHEMA);
    NOTIFY agentguard;
    RETURN NULL;
END $$;
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON agentguard_records
    FOR EACH ROW EXECUTE FUNCTION agentguard_changed();
CREATE TRIGGER emptied AFTER TRUNCATE ON agentguard_records
    EXECUTE FUNCTION agentguard_changed();
"""
_RECORD = "kind = $1 AND digest = $2"


class PostgresStore:
    """A store in PostgreSQL, which many machines can share. It has the methods of `Store`.

    It creates its tables on first use.

    Limits: for up to `timeout` seconds after losing the database, `revision` knows of no change, so
    a stop that is made meanwhile takes that long to block this process's calls.

    Args:
        url: The URL of the database.
        timeout: For how many seconds an outage only delays a query. After that, every method raises
            `StoreError` until the database is back.

    Raises:
        StoreError: The database cannot be reached, or its tables cannot be set up.
    """

    def __init__(self, url: str, *, timeout: float = 5.0) -> None:
        self._url = url
        self._database = Database(url, timeout=timeout)
        self._database.prepare("records", _SCHEMA_VERSION, _SCHEMA)
        self._numbers = count()
        self._watchers: dict[
            int, RevisionWatcher
        ] = {}  # By process, as a fork leaves threads behind.
        weakref.finalize(self, _stop, self._watchers).atexit = False

    def get(self, kind: str, key: str) -> str | None:
        query = f"SELECT value FROM agentguard_records WHERE {_RECORD}"
        rows = self._run(query, kind, _digest(key)).rows
        return _decode(rows[0][0]) if rows else None

    def items(self, kind: str) -> dict[str, str]:
        rows = self._run("SELECT key, value FROM agentguard_records WHERE kind = $1", kind).rows
        return {_decode(key): _decode(value) for key, value in rows}

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        if old is None:
            if new is None:
                return self.get(kind, key) is None
            change = "INSERT INTO agentguard_records VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
            values = [key, new]
        elif new is None:
            change = f"DELETE FROM agentguard_records WHERE {_RECORD} AND value = $3"
            values = [old]
        else:
            change = f"UPDATE agentguard_records SET value = $4 WHERE {_RECORD} AND value = $3"
            values = [old, new]
        return self._change(change, kind, _digest(key), *values) == 1

    def discard(self, kind: str, records: Mapping[str, str]) -> None:
        """Delete several records in one commit.

        Args:
            kind: The kind of the records.
            records: Their values by key. A record whose value has changed since is kept.
        """
        digests = json.dumps({_digest(key): _digest(value) for key, value in records.items()})
        self._change(
            "DELETE FROM agentguard_records USING json_each_text($2) AS old (name, hash)"
            " WHERE kind = $1 AND digest = old.name"
            " AND encode(sha256(convert_to(value, 'UTF8')), 'hex') = old.hash",
            kind,
            digests,
        )

    def revision(self) -> int:
        watcher = self._watchers.get(os.getpid()) or self._watch()
        if time.monotonic() >= watcher.good_until:
            watcher.confirm()
        return watcher.revision

    def close(self) -> None:
        _stop(self._watchers, wait=True)
        self._database.close()

    def _watch(self) -> RevisionWatcher:
        # No lock, which a fork could inherit held: of two racing threads, one stops its own.
        mine = RevisionWatcher(Database(self._url, timeout=self._database.timeout), self._numbers)
        watcher = self._watchers.setdefault(os.getpid(), mine)
        if watcher is not mine:
            mine.stop()
        return watcher

    def _change(self, statement: str, *values: str) -> int:
        changed = self._run(statement, *values, repeatable=False).changed
        if changed and (watcher := self._watchers.get(os.getpid())):
            watcher.revision = next(self._numbers)
        return changed

    def _run(self, statement: str, *values: str, repeatable: bool = True) -> QueryResult:
        if watcher := self._watchers.get(os.getpid()):
            watcher.confirm()  # In a known outage, fail at once.
        # PostgreSQL's text cannot hold a NUL, half a surrogate pair, or what its encoding lacks.
        encoded = (value.encode("unicode_escape").decode() for value in values)
        return self._database.run(statement, *encoded, repeatable=repeatable)


def _digest(key: str) -> str:
    """What is indexed, since an index entry cannot pass about 2,700 bytes and a key can."""
    return sha256(key.encode("unicode_escape")).hexdigest()


def _decode(text: str | None) -> str:
    return (text or "").encode("ascii", "backslashreplace").decode("unicode_escape")


def _stop(watchers: dict[int, RevisionWatcher], *, wait: bool = False) -> None:
    if watcher := watchers.pop(os.getpid(), None):
        watcher.stop(wait=wait)
