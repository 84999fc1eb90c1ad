"""A list of what "this session" has allowed, by which an operator sees it and takes it back.

The grants themselves are in their session's memory, which may be in another process. Each holds
only while it is listed here.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import NamedTuple

from agentguard.core.calls import SessionInfo
from agentguard.core.values import fingerprint
from agentguard.store import records
from agentguard.store.protocol import Store
from agentguard.store.records import Record

KIND = "session_grant"
_KEEP_SECONDS = 30 * 24 * 3600


class SessionGrant(NamedTuple):
    id: str
    session: SessionInfo
    rule: str
    by: str | None
    expires: float | None
    time: float


def put(
    store: Store, session: SessionInfo, rule: str, expires: float | None, by: str | None
) -> str:
    """List a grant, and return its id. One that is listed already keeps the id that it has."""
    key, now, id = _key(session), time.time(), ""

    def change(old: Record | None) -> Record:
        nonlocal id
        listed = old["grants"] if old else {}
        same = (
            k for k, each in listed.items() if (each["rule"], each["expires"]) == (rule, expires)
        )
        id = next(same, f"{key}-{os.urandom(8).hex()}")
        grant = {"rule": rule, "by": by, "expires": expires, "time": now}
        whose = {"version": 1, "session": asdict(session), "time": now}
        return whose | {"grants": listed | {id: grant}}

    records.update(store, KIND, key, change)
    if records.sweep_is_due(store, KIND):
        records.prune(store, KIND, lambda old: old["time"] < now - _KEEP_SECONDS)
    return id


def ids_of(store: Store, sessions: Iterable[SessionInfo]) -> set[str]:
    found = (records.read(store, KIND, _key(session)) for session in sessions)
    return {id for record in found if record for id in record["grants"]}


def listed(store: Store) -> list[SessionGrant]:
    """All that have not expired."""
    return [
        SessionGrant(id, SessionInfo(**record["session"]), **grant)
        for record in records.read_all(store, KIND).values()
        for id, grant in record["grants"].items()
        if grant["expires"] is None or grant["expires"] > time.time()
    ]


def revoke(store: Store, id: str) -> bool:
    """False if there is no grant with that id."""

    def change(old: Record | None) -> Record | None:
        left = {key: grant for key, grant in old["grants"].items() if key != id} if old else {}
        return old | {"grants": left} if old and left else None

    old = records.update(store, KIND, id.partition("-")[0], change)
    return old is not None and id in old["grants"]


def _key(session: SessionInfo) -> str:
    return fingerprint(session.id, session.user)
