"""The gate's view of the store, read again only when the store has changed."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple, TypeAlias

from agentguard.policy.grants import Grants
from agentguard.store import grants, stops
from agentguard.store.protocol import Store

Remembered: TypeAlias = tuple[str, str, float | None]
"""A rule, its verdict, and the time at which it expires."""


class View(NamedTuple):
    revision: int
    stops: dict[str, str | None]
    grants: dict[str | None, list[Remembered]]
    stored: dict[str, str]
    """The grants as text, so that a change to other records does not cost reading them anew."""


class Shared:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._view: View | None = None
        self.news: deque[tuple[str, str, str | None]] = deque(maxlen=100)
        """Stops and resumes made elsewhere that the audit lacks: kind, target and reason."""

    def view(self, *, fresh: bool) -> View:
        revision, view = self._store.revision(), self._view
        if fresh or view is None or view.revision != revision:
            stored = self._store.items(grants.KIND)
            by_user = view.grants if view and view.stored == stored else self._grants()
            now, before = stops.in_force(self._store), view.stops if view else None
            if before is not None:
                self.news += (("stop", key, now[key]) for key in now.keys() - before.keys())
                self.news += (("resume", key, None) for key in before.keys() - now.keys())
            view = self._view = View(revision, now, by_user, stored)
        return view

    def _grants(self) -> dict[str | None, list[Remembered]]:
        by_user: dict[str | None, list[Remembered]] = {}
        for grant in Grants(self._store).list():
            expires = grant.expires.timestamp() if grant.expires else None
            by_user.setdefault(grant.user, []).append((grant.rule, grant.verdict, expires))
        return by_user
