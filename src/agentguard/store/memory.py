"""The default store, which lasts as long as the process."""

from __future__ import annotations

from agentguard.store.locks import fork_safe_lock


class MemoryStore:
    """A store that keeps its records in memory, for one process. It has the methods of `Store`."""

    def __init__(self) -> None:
        self._records: dict[str, dict[str, str]] = {}
        self._revision = 0
        self._lock = fork_safe_lock()

    def get(self, kind: str, key: str) -> str | None:
        return self._records.get(kind, {}).get(key)

    def items(self, kind: str) -> dict[str, str]:
        with self._lock:
            return dict(self._records.get(kind, {}))

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        with self._lock:
            records = self._records.setdefault(kind, {})
            if records.get(key) != old:
                return False
            if new is None:
                records.pop(key, None)
            else:
                records[key] = new
            self._revision += 1
            return True

    def revision(self) -> int:
        return self._revision

    def close(self) -> None:
        pass
