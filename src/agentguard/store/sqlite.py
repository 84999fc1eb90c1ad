"""The store that processes on one machine share.

`sqlite3` is imported where it is used, so that a gate with no store file does not pay to load it.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from agentguard.core.errors import StoreError
from agentguard.store.locks import fork_safe_lock

if TYPE_CHECKING:
    import sqlite3

T = TypeVar("T")

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"agrd")
_POLL_SECONDS = 0.2
_LOCK_SECONDS = 15
_ATTEMPT_SECONDS = 0.1
_CREATION_SECONDS = 2
_DELETE = "DELETE FROM records WHERE kind = ? AND key = ? AND value = ?"
_CURE = "Restore it from a backup, or remove it and restart to go on without its answers and stops"


class SqliteStore:
    """A store in one SQLite file, which only its owner can read. It has the methods of `Store`.

    If the file is replaced, as by a restore, the new one is used. While the file is missing, cut
    short, or locked by another program for over 15 seconds, every method raises `StoreError`.

    Args:
        path: The file. It is created, with its folders, if it does not exist.

    Raises:
        StoreError: The file cannot be opened as a store.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self._lock = fork_safe_lock()
        # By process, because a connection must not be used, or even closed, after a fork.
        self._connections: dict[int, sqlite3.Connection] = {}
        self._file: tuple[int, ...] = ()
        """The `_signature` of the file as it was last used. Empty before the first use."""
        self._revision = 0
        self._data_version: object = None
        self._next_poll = 0.0
        self.revision()

    def get(self, kind: str, key: str) -> str | None:
        query = "SELECT value FROM records WHERE kind = ? AND key = ?"
        rows = self._run(lambda db: db.execute(query, (kind, key)).fetchall())
        return rows[0][0] if rows else None

    def items(self, kind: str) -> dict[str, str]:
        query = "SELECT key, value FROM records WHERE kind = ?"
        return self._run(lambda db: dict(db.execute(query, (kind,))))

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        if old is None and new is None:
            return self.get(kind, key) is None
        if old is None:
            changed = self._change(
                "INSERT OR IGNORE INTO records VALUES (?, ?, ?)", (kind, key, new)
            )
        elif new is None:
            changed = self._change(_DELETE, (kind, key, old))
        else:
            statement = "UPDATE records SET value = ? WHERE kind = ? AND key = ? AND value = ?"
            changed = self._change(statement, (new, kind, key, old))
        return changed == 1

    def discard(self, kind: str, records: Mapping[str, str]) -> None:
        """Delete several records in one commit.

        Args:
            kind: The kind of the records.
            records: Their values by key. A record whose value has changed since is kept.
        """
        self._change(_DELETE, *((kind, key, value) for key, value in records.items()))

    def revision(self) -> int:
        def poll(db: sqlite3.Connection) -> None:
            version = db.execute("PRAGMA data_version").fetchall()
            self._revision += version != self._data_version
            self._data_version = version

        if (now := time.monotonic()) >= self._next_poll:
            self._run(poll)
            self._next_poll = now + _POLL_SECONDS
        return self._revision

    def close(self) -> None:
        with self._lock:
            if db := self._connections.pop(os.getpid(), None):
                db.close()

    def _change(self, statement: str, *rows: tuple[str | None, ...]) -> int:
        def commit(db: sqlite3.Connection) -> int:
            with db:
                db.execute("BEGIN IMMEDIATE")
                changed = db.executemany(statement, rows).rowcount
            self._revision += changed
            # Our own write is no news. Another file under the name is, so its identity stays.
            self._file = self._file[:2] + _signature(self.path)[2:]
            return changed

        return self._run(commit)

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """A busy file is waited for between attempts, so that other threads and forks go on."""
        import sqlite3  # Slow to load, and a store in memory does without it.

        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                with self._lock:
                    return work(self._connection())
            except (sqlite3.Error, OSError, UnicodeError) as error:
                busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise StoreError(f"the store {self.path} cannot be used: {error}") from error
            time.sleep(0.005)

    def _connection(self) -> sqlite3.Connection:
        """A connection to the file that is at the path now, if that is whole."""
        if not self._file:
            _create(self.path)
        file, db = _signature(self.path), self._connections.get(os.getpid())
        if db and file == self._file:
            return db
        # SQLite would go on with a file that has lost its name, and trusts its cache of one that
        # was overwritten if the change counters happen to agree.
        self.close()
        if self._file and _is_empty(self.path):
            raise OSError(f"it has been emptied. {_CURE}")
        db = self._connections[os.getpid()] = _connect(self.path)
        self._file, self._data_version = file, None
        return db


def _signature(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        raise OSError("it has been removed. Put it back, or restart to begin a new one") from None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _is_empty(path: str) -> bool:
    return os.path.getsize(path) <= 1  # SQLite takes one byte for none.


def _create(path: str) -> None:
    # Only if it is new: closing any descriptor of a file drops this process's locks on it.
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        return
    # An empty file with a journal has held records, unless another process is just creating it.
    deadline = time.monotonic() + _CREATION_SECONDS
    while _is_empty(path) and os.path.exists(f"{os.path.realpath(path)}-journal"):
        if time.monotonic() > deadline:
            raise OSError(f"it has been emptied. {_CURE}")
        time.sleep(0.01)


def _connect(path: str) -> sqlite3.Connection:
    import sqlite3  # As in `_run`.

    db = sqlite3.connect(
        path, timeout=_ATTEMPT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        if _marks(db) != (_APPLICATION_ID, SCHEMA_VERSION):
            _prepare(db)
        # SQLite notices that whole pages are missing, but reads a part of one as padded with zeros.
        if os.path.getsize(path) % db.execute("PRAGMA page_size").fetchall()[0][0]:
            raise OSError(f"it has been cut short. {_CURE}")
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
