"""A store that an agent has yet to create."""

from __future__ import annotations

import os
from collections.abc import Mapping

from agentguard.core.errors import StoreError
from agentguard.store import SqliteStore


class AwaitedStore:
    """A SQLite `Store` that fails until its file exists.

    Creating the file would make a mistyped path look like a gate with nothing to ask.
    """

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self._store: SqliteStore | None = None

    def get(self, kind: str, key: str) -> str | None:
        return self._opened().get(kind, key)

    def items(self, kind: str) -> dict[str, str]:
        return self._opened().items(kind)

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        return self._opened().swap(kind, key, old, new)

    def discard(self, kind: str, records: Mapping[str, str]) -> None:
        self._opened().discard(kind, records)

    def revision(self) -> int:
        return self._opened().revision()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _opened(self) -> SqliteStore:
        if self._store is None:
            if not os.path.exists(self.path):
                raise StoreError(
                    f"there is no store at {self.path} yet. It is used as soon as an agent has "
                    "created it. If one is running, check the path"
                )
            self._store = SqliteStore(self.path)
        return self._store
