"""Remembered state: in memory, in a SQLite file, or in PostgreSQL."""

from __future__ import annotations

import os

from agentguard.core.errors import StoreError
from agentguard.store.memory import MemoryStore
from agentguard.store.protocol import Store
from agentguard.store.sqlite import SqliteStore

__all__ = ["MemoryStore", "SqliteStore", "Store"]


def open_store(location: Store | str | os.PathLike[str] | None) -> Store:
    """The store at a SQLite path or a PostgreSQL URL; with None, a new one in memory."""
    if location is None:
        return MemoryStore()
    if not isinstance(location, str | os.PathLike):
        return location
    scheme, is_url, _ = os.fspath(location).partition("://")
    if not is_url:
        return SqliteStore(location)
    if scheme not in ("postgresql", "postgres"):
        raise StoreError(f"a store is a file path or a postgresql:// URL, not {scheme}://")
    try:
        from agentguard.store.postgres import PostgresStore  # An optional package.
    except ModuleNotFoundError as error:
        raise StoreError(f"a PostgreSQL store needs the `postgres` extra: {error}") from error
    return PostgresStore(os.fspath(location))
