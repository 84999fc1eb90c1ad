"""The gate's copy of the store, read again only when the store has changed."""

from __future__ import annotations

from typing import NamedTuple

from agentguard.audit.recorder import Recorder
from agentguard.policy.grants import Grants, Remembered
from agentguard.store import grants, stops
from agentguard.store.protocol import Store


class StoreSnapshot(NamedTuple):
    revision: int
    stops: dict[str, str | None]
    grants: dict[str | None, list[Remembered]]
    stored: dict[str, str]
    """The grants as text, so that a change to other records does not cost reading them anew."""


class StoreCache:
    def __init__(self, store: Store, recorder: Recorder) -> None:
        self._store = store
        self._unaudited = recorder.unaudited_stops
        self._last: StoreSnapshot | None = None

    def snapshot(self, *, fresh: bool) -> StoreSnapshot:
        revision, last = self._store.revision(), self._last
        if fresh or last is None or last.revision != revision:
            stored = self._store.items(grants.KIND)
            by_user = last.grants if last and last.stored == stored else self._grants()
            now, before = stops.in_force(self._store), last.stops if last else None
            if before is not None:
                self._unaudited += (("stop", key, now[key]) for key in now.keys() - before.keys())
                self._unaudited += (("resume", key, None) for key in before.keys() - now.keys())
            last = self._last = StoreSnapshot(revision, now, by_user, stored)
        return last

    def _grants(self) -> dict[str | None, list[Remembered]]:
        by_user: dict[str | None, list[Remembered]] = {}
        for grant in Grants(self._store).list():
            expires = grant.expires.timestamp() if grant.expires else None
            by_user.setdefault(grant.user, []).append((grant.rule, grant.verdict, expires))
        return by_user
