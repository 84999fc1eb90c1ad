"""The gate's view of the store, read again only when the store has changed."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from agentguard.policy.grants import Grants
from agentguard.store import stops
from agentguard.store.protocol import Store

Remembered: TypeAlias = tuple[str, str, float | None]
"""A rule, its verdict, and the time at which it expires."""


class View(NamedTuple):
    revision: int
    stops: dict[str, str | None]
    grants: dict[str | None, list[Remembered]]


class Shared:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._view: View | None = None

    def view(self, *, fresh: bool) -> View:
        revision, view = self._store.revision(), self._view
        if fresh or view is None or view.revision != revision:
            view = View(revision, stops.in_force(self._store), {})
            for grant in Grants(self._store).list():
                expires = grant.expires.timestamp() if grant.expires else None
                view.grants.setdefault(grant.user, []).append((grant.rule, grant.verdict, expires))
            self._view = view
        return view
