"""What a session has seen, spent and been granted. Its sub-sessions share it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentguard.core.attributes import checked_attrs
from agentguard.core.calls import SessionInfo
from agentguard.core.values import fingerprint
from agentguard.gate import trust
from agentguard.policy.engine.inputs import MARKS, Evaluation
from agentguard.store import records, session_grants
from agentguard.store.locks import fork_safe_lock
from agentguard.store.protocol import Store
from agentguard.store.records import Record

_KIND = "session"
_KEEP_SECONDS = 30 * 24 * 3600
_MOST_PORTS = 256
_EMPTY: Record = {
    "untrusted": None,
    "private": None,
    "files": None,
    "public": None,
    "ports": [],
    "awaited_ports": [],
    "trust": {},
    "target_grants": [],
    "spent": {},
    "grants": [],
    "listed": {},
    "plan": [],
    "dropped": [],
    "stops": {},
    "attrs": {},
}


class SessionMemory:
    """In the store if it has a key, so that a run which resumes elsewhere forgets nothing."""

    def __init__(self, store: Store, key: str | None) -> None:
        self._store = store
        self._key = key
        self._state = _EMPTY
        self._lock = fork_safe_lock()
        self.changes = 0
        self.ancestors: dict[str, set[str]] = {}
        """For each session that has asked, its id and those above it."""
        self.secrets: dict[str, str] = {}
        """Values by name, for filling in and scrubbing. Never stored."""
        self.trust = trust.TrustTables(None if key is None else store, self.change)

    def read(self) -> Record:
        if self._key is None:
            return self._state
        return _EMPTY | (records.read(self._store, _KIND, self._key) or {})

    def change(self, change: Callable[[Record], Record]) -> None:
        if self._key is None:
            with self._lock:
                self._state = change(self._state)
                self.changes += 1
            return
        now = time.time()
        old = records.update(
            self._store, _KIND, self._key, lambda old: change(_EMPTY | (old or {})) | {"time": now}
        )
        # One new session in sixteen may sweep up, since a hook is a new process each time.
        if old is None and self._key.startswith("0") and records.sweep_is_due(self._store, _KIND):
            records.prune(self._store, _KIND, self._expires)

    def _expires(self, state: Record) -> bool:
        if expired := bool(state["time"] < time.time() - _KEEP_SECONDS):
            trust.discard(self._store, state.get("trust", {}))
        return expired

    def learn(self, source: str, forms: Mapping[str, Iterable[str]]) -> None:
        """Add to the tables of where values came from."""
        self.trust.add(lambda: self.read()["trust"], source, forms)

    def keep_attrs(self, attrs: Mapping[str, Any]) -> None:
        """For whoever resumes the session without giving any."""
        if self._key is not None and checked_attrs(self.read()["attrs"]) != attrs:
            self.change(lambda state: state | {"attrs": dict(attrs)})

    def await_ports(self, call: str, ports: Iterable[int]) -> None:
        """Note the local ports of a call that a host asks about by itself."""
        if new := [[call, port] for port in ports]:
            self.change(lambda s: s | {"awaited_ports": [*s["awaited_ports"], *new][-_MOST_PORTS:]})

    def has_run(self, call: str) -> None:
        """The host reports a call's result, so the ports that it waited for are used now."""
        if ports := [port for id, port in self.read()["awaited_ports"] if id == call]:
            self.change(lambda s: s | {"ports": _newest(s["ports"], ports)})

    def grant(
        self, table: str, session: SessionInfo, grant: list[Any], shown: str, by: str | None
    ) -> None:
        """Add to `grants` or `target_grants`, and list it. A grant's last item is its expiry."""
        entry = [session.id, *grant]
        listed = {
            fingerprint(entry): session_grants.put(self._store, session, shown, grant[-1], by)
        }
        self.change(
            lambda old: old | {table: [*old[table], entry], "listed": old["listed"] | listed}
        )

    def grants(self, record: Record, table: str, sessions: list[SessionInfo]) -> list[list[Any]]:
        """These sessions' grants in a table, less those that an operator has removed."""
        ids = {session.id for session in sessions}
        entries = [entry for entry in record[table] if entry[0] in ids]
        holding = {None, *session_grants.ids_of(self._store, sessions if entries else ())}
        return [e[1:] for e in entries if record["listed"].get(fingerprint(e)) in holding]

    def charge(self, evaluation: Evaluation, step: Record | None, call: str) -> bool:
        """Record a call that is about to run. False if another took its step first."""
        charged = False

        def change(state: Record) -> Record:
            nonlocal charged
            plan, charged = list(state["plan"]), True
            if step is not None and (charged := step in plan):
                plan[plan.index(step)] = step | {"times": step["times"] - 1}
            if not charged:
                return state
            marks = {mark: state[mark] or call for mark in MARKS if mark in evaluation.marks}
            ports = _newest(state["ports"], evaluation.ports)
            return state | marks | {"plan": plan, "ports": ports}

        self.change(change)
        return charged


def _newest(old: Iterable[int], new: Iterable[int]) -> list[int]:
    return [*dict.fromkeys((*old, *new))][-_MOST_PORTS:]
