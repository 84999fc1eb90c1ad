"""One agent run is one session, even where a `session=` function makes a new one each time."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from agentguard.gate import Gate, Session
from agentguard.gate.api import state_of

RunOf: TypeAlias = Callable[[Any], object]
"""From a framework's context to its run: an id, an object that lasts as long, or None."""

# Frameworks do not say when a run has ended, so the longest unused make room.
MAX_KEPT = 10_000


class RunSessions:
    """Calls a `session=` function, and keeps the first session that it gives for each run."""

    def __init__(self, gate: Gate, function: Callable[[Any], Session], run_of: RunOf) -> None:
        self._gate, self._function, self._run_of = gate, function, run_of
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, Session] = OrderedDict()

    def get(self, context: Any, resumed_call: str | None = None) -> Session:
        """The session of this run. A call that resumes brings back the one that it paused in."""
        fresh = self._made(context)
        key = ("run", _key(self._run_of(context)), _owner(fresh))
        with self._lock:
            paused = self._kept.get(("call", resumed_call, _owner(fresh)))
            kept = self._keep(key, paused or self._kept.get(key) or fresh)
        # A function that gives the same session twice has chosen it, and knows best.
        return fresh if fresh.id == kept.id or fresh.id == self._made(context).id else kept

    def note_pause(self, call_id: str, session: Session) -> None:
        """Some frameworks count the resume as a new run."""
        with self._lock:
            self._keep(("call", call_id, _owner(session)), session)

    def _made(self, context: Any) -> Session:
        session = self._function(context)
        if not isinstance(session, Session):
            raise TypeError(f"the session= function must return a Session, not {session!r}")
        if session.gate is not self._gate:
            raise ValueError("the session= function returned a session of another gate")
        return session

    def _keep(self, key: Hashable, session: Session) -> Session:
        self._kept[key] = session
        self._kept.move_to_end(key)
        if len(self._kept) > MAX_KEPT:
            self._kept.popitem(last=False)
        return session


def _owner(session: Session) -> Hashable:
    return state_of(session).opened_with


class _Identity:
    """Equal to another only while both stand for the same live object, which need not hash."""

    def __init__(self, run: object) -> None:
        self.run, self._hash = weakref.ref(run), id(run)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.run() is self.run() is not None


def _key(run: object) -> object:
    try:
        return _Identity(run)
    except TypeError:  # An id, None or the like, which is its own key.
        return run
