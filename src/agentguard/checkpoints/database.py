"""One workspace's checkpoints on disk: an SQLite file in the user's state folder.

Its transactions are the lock between processes, and what makes a kill at any moment harmless.
"""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from agentguard.guards.paths.state_folder import state_path

VERSION = 1
ID_LENGTH = 40

_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # Trees, and the pieces of files, each under its hash.
    "CREATE TABLE objects (id TEXT NOT NULL UNIQUE, data BLOB NOT NULL)",
    "CREATE TABLE checkpoints (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " fields TEXT NOT NULL)",
    # What the last scan saw. It only saves time.
    "CREATE TABLE folders (path BLOB NOT NULL UNIQUE, stamp BLOB, tree TEXT, size INTEGER,"
    " subfolders INTEGER, names BLOB, stamps BLOB)",
)


class CheckpointError(Exception):
    """A checkpoint cannot be taken or read. The text says why, as part of a sentence."""


def file_for(workspace: str) -> str:
    name = hashlib.sha256(os.fsencode(os.path.normcase(workspace))).hexdigest()[:32]
    return os.path.join(state_path(".checkpoints"), f"{name}.db")


class Database:
    def __init__(self, connection: sqlite3.Connection, path: str) -> None:
        self.execute = connection.execute
        self.path = path

    def put(self, data: bytes) -> str:
        id = _hash(data)
        self.execute("INSERT OR IGNORE INTO objects VALUES (?, ?)", (id, data))
        return id

    def get(self, id: str) -> bytes:
        row = self.execute("SELECT data FROM objects WHERE id = ?", (id,)).fetchone()
        if row is None or _hash(row[0]) != id:
            raise CheckpointError(f"{self.path} is damaged. Delete it to start anew")
        return bytes(row[0])

    def pieces(self, content: str) -> Iterator[bytes]:
        return map(self.get, piece_ids(content))

    def setting(self, name: str) -> Any:
        row = self.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return row and json.loads(row[0])

    def set_setting(self, name: str, value: object) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def size(self) -> int:
        pages, free, each = (
            self.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * each)

    def commit(self) -> None:
        """Make what was written last, and take the lock again."""
        self.execute("COMMIT")
        self.execute("BEGIN IMMEDIATE")


@contextmanager
def opened(workspace: str, *, wait: float) -> Iterator[Database]:
    """One transaction, for which others wait. Any failure is a `CheckpointError`."""
    path = file_for(workspace)
    try:
        _create_private(path)
        with closing(sqlite3.connect(path, timeout=wait, isolation_level=None)) as connection:
            if not os.path.getsize(path):
                connection.execute("PRAGMA auto_vacuum = FULL")  # So that the file shrinks.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("BEGIN IMMEDIATE")
            _require_version(database := Database(connection, path), workspace)
            yield database
            connection.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise CheckpointError(f"{path} cannot be used ({error})") from error
    except sqlite3.Error as error:
        raise CheckpointError(f"{path} is damaged ({error}). Delete it to start anew") from error
    except OSError as error:
        raise CheckpointError(str(error)) from error


def drop_other_workspaces(own: str, max_bytes: int) -> None:
    """Keep all the files together within a size. Those that were used longest ago go first."""
    files = []
    with os.scandir(os.path.dirname(own)) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.name.endswith(".db"):
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = sum(size for _, size, _ in files)
    for _, size, path in sorted(files):
        if total > max_bytes and path != own:
            with suppress(OSError):
                os.unlink(path)
                total -= size


def piece_ids(content: str) -> list[str]:
    return [content[at : at + ID_LENGTH] for at in range(0, len(content), ID_LENGTH)]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:ID_LENGTH]


def _create_private(path: str) -> None:
    # Closing a descriptor would drop the locks that other threads hold on the file.
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _require_version(database: Database, workspace: str) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version == 0:
        for statement in (*_SCHEMA, f"PRAGMA user_version = {VERSION}"):
            database.execute(statement)
        database.set_setting("workspace", workspace)
    elif version != VERSION:
        raise CheckpointError(
            f"{database.path} has format {version}, and this agentguard reads format {VERSION}. "
            "Upgrade agentguard"
        )
