"""Records as JSON, changed atomically."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from agentguard.core.errors import StoreError
from agentguard.store.protocol import DeletesInBulk, Store

Record: TypeAlias = dict[str, Any]

_SWEEP_SECONDS = 600
_PRUNED_AT_ONCE = 1000  # Other writers get their turn in between.
_next_sweep: dict[tuple[int, str], float] = {}


def read(store: Store, kind: str, key: str) -> Record | None:
    text = store.get(kind, key)
    return None if text is None else _parse(kind, text)


def read_all(store: Store, kind: str) -> dict[str, Record]:
    return {key: _parse(kind, text) for key, text in store.items(kind).items()}


def update(
    store: Store, kind: str, key: str, change: Callable[[Record | None], Record | None]
) -> Record | None:
    """Apply `change`, again if another writer came between. Returns the record that it replaced."""
    while True:
        text = store.get(kind, key)
        old = None if text is None else _parse(kind, text)
        new = change(old)
        if new == old or store.swap(kind, key, text, None if new is None else json.dumps(new)):
            return old


def sweep_is_due(store: Store, kind: str) -> bool:
    """True at most once in ten minutes for a store and kind, since pruning reads every record."""
    key, now = (id(store), kind), time.monotonic()
    if due := now >= _next_sweep.get(key, now):
        _next_sweep[key] = now + _SWEEP_SECONDS
    return due


def prune(store: Store, kind: str, stale: Callable[[Record], bool]) -> None:
    found = store.items(kind).items()
    discard(store, kind, {key: text for key, text in found if stale(_parse(kind, text))})


def discard(store: Store, kind: str, stale: Mapping[str, str]) -> None:
    """Delete each of these records that still has the given text."""
    old = list(stale.items())
    if isinstance(store, DeletesInBulk):
        for start in range(0, len(old), _PRUNED_AT_ONCE):
            store.discard(kind, dict(old[start : start + _PRUNED_AT_ONCE]))
    else:
        for key, text in old:
            store.swap(kind, key, text, None)


def _parse(kind: str, text: str) -> Record:
    try:
        record: Record = json.loads(text)
    except ValueError as error:
        raise StoreError(f"a {kind} record in the store is damaged: {error}") from error
    return record
