"""The store that processes on one machine share."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agentguard.core.errors import StoreError

if TYPE_CHECKING:
    import sqlite3

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"agrd")
_POLL_SECONDS = 0.2
_LOCK_SECONDS = 15


class SqliteStore:
    """A `Store` in one file, which only its owner can read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self._lock = threading.Lock()
        # By process, because a connection must not be used, or even closed, after a fork.
        self._connections: dict[int, sqlite3.Connection] = {}
        self._revision = 0
        self._seen: object = None
        self._next_poll = 0.0
        self.revision()

    def get(self, kind: str, key: str) -> str | None:
        with self._database() as db:
            query = "SELECT value FROM records WHERE kind = ? AND key = ?"
            rows = db.execute(query, (kind, key)).fetchall()
        return rows[0][0] if rows else None

    def items(self, kind: str) -> dict[str, str]:
        with self._database() as db:
            return dict(db.execute("SELECT key, value FROM records WHERE kind = ?", (kind,)))

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        where = "WHERE kind = :kind AND key = :key AND value = :old"
        if old is None and new is None:
            return self.get(kind, key) is None
        if old is None:
            statement = "INSERT OR IGNORE INTO records VALUES (:kind, :key, :new)"
        elif new is None:
            statement = f"DELETE FROM records {where}"
        else:
            statement = f"UPDATE records SET value = :new {where}"
        with self._database() as db:
            changed = db.execute(statement, {"kind": kind, "key": key, "old": old, "new": new})
            self._revision += changed.rowcount
            return changed.rowcount == 1

    def revision(self) -> int:
        if (now := time.monotonic()) >= self._next_poll:
            with self._database() as db:
                seen = (id(db), db.execute("PRAGMA data_version").fetchall())
                self._revision += seen != self._seen
                self._seen, self._next_poll = seen, now + _POLL_SECONDS
        return self._revision

    def close(self) -> None:
        with self._lock:
            if db := self._connections.pop(os.getpid(), None):
                db.close()
            self._seen = None

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        import sqlite3

        try:
            if not self._lock.acquire(timeout=2 * _LOCK_SECONDS):
                raise TimeoutError("another thread holds it")
            try:
                if os.getpid() not in self._connections:
                    self._connections[os.getpid()] = _connect(self.path)
                yield self._connections[os.getpid()]
            finally:
                self._lock.release()
        except (sqlite3.Error, OSError, UnicodeError) as error:
            raise StoreError(f"the store {self.path} cannot be used: {error}") from error


def _connect(path: str) -> sqlite3.Connection:
    import sqlite3

    # Only if it is new: closing any descriptor of a file drops this process's locks on it.
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    db = sqlite3.connect(path, _LOCK_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        if _marks(db) != (_APPLICATION_ID, SCHEMA_VERSION):
            _prepare(db)
        # The journal must stay in place: deleting it would lift its mask in a confined command.
        db.execute("PRAGMA journal_mode = TRUNCATE")
    except BaseException:
        db.close()
        raise
    return db


def _marks(db: sqlite3.Connection) -> tuple[int, int]:
    query = "SELECT * FROM pragma_application_id, pragma_user_version"
    marks: tuple[int, int] = db.execute(query).fetchall()[0]
    return marks


def _prepare(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        application, version = _marks(db)
        if application == _APPLICATION_ID:
            if version != SCHEMA_VERSION:
                raise OSError(f"its schema, version {version}, needs a newer agentguard")
            return
        if db.execute("SELECT 1 FROM sqlite_master").fetchall():
            raise OSError("it is another program's database")
        db.execute(
            "CREATE TABLE records (kind TEXT, key TEXT, value TEXT NOT NULL,"
            " PRIMARY KEY (kind, key)) WITHOUT ROWID"
        )
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
