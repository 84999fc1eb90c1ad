"""The records of remembered answers."""

from __future__ import annotations

import time

from agentguard.core.values import fingerprint
from agentguard.store import records
from agentguard.store.protocol import Store

KIND = "grant"


def put(
    store: Store, rule: str, verdict: str, user: str | None, seconds: float | None, by: str | None
) -> str:
    """Store a rule that is known to be valid, and return its id."""
    id, now = fingerprint(user, rule, verdict)[:12], time.time()
    expires = None if seconds is None else now + seconds
    record = {"rule": rule, "verdict": verdict, "user": user, "by": by, "time": now}
    records.update(store, KIND, id, lambda _: {**record, "expires": expires})
    if records.sweep_is_due(store, KIND):
        records.prune(store, KIND, lambda old: old["expires"] is not None and old["expires"] < now)
    return id
