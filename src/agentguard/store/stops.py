"""Stops that reach every process which shares a store."""

from __future__ import annotations

import time

from agentguard.core.calls import SessionInfo
from agentguard.store import records
from agentguard.store.protocol import Store

KIND = "stop"
EVERYONE = "all"


def targets(session: SessionInfo) -> frozenset[str]:
    """The keys under which a stop applies to this session."""
    names = {"session": session.id, "agent": session.agent, "user": session.user}
    return frozenset({EVERYONE, *(f"{kind}:{name}" for kind, name in names.items() if name)})


def crosses_tenants(target: str) -> bool:
    """Whether a stop that names no tenant holds for all. Users and sessions are one tenant's."""
    return target == EVERYONE or target.startswith("agent:")


def stop(store: Store, target: str = EVERYONE, reason: str | None = None) -> None:
    records.update(store, KIND, target, lambda _: {"reason": reason, "time": time.time()})


def resume(store: Store, target: str = EVERYONE) -> bool:
    """Lift a stop. False if there was none."""
    return records.update(store, KIND, target, lambda _: None) is not None


def in_force(store: Store) -> dict[str, str | None]:
    """The reason for each stop, by target."""
    return {target: stop["reason"] for target, stop in records.read_all(store, KIND).items()}
