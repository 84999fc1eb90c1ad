"""What the page shows, read again only when something has changed."""

from __future__ import annotations

import math
import threading
import time
from typing import Any

from agentguard.browser.panel import views
from agentguard.core.text import printable
from agentguard.gate import Gate
from agentguard.policy import Policy
from agentguard.store import stops

_MAX_REQUESTS = 100
_RETRY_SECONDS = 1


class PanelState:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._lock = threading.Lock()
        self._revision: int | None = None
        self._policy: Policy | None = None
        self._stale_at = 0.0
        self.waiting: dict[str, tuple[str | None, str]] = {}
        """The agent and the tool of each pending request, by id."""
        self.current: tuple[int, dict[str, Any]] = (0, {})
        """A number that grows with each change, and the state."""

    def refresh(self, **extra: object) -> None:
        with self._lock:
            version, old = self.current
            try:
                state = {**old, **self._changes(), **extra}
            except Exception as error:  # The page must say so, and not look like an empty queue.
                problem = printable(f"The store cannot be read: {error}")
                state = {**old, **extra, "problem": problem}
                self._stale_at = min(self._stale_at, time.time() + _RETRY_SECONDS)
            if state != old:
                self.current = (version + 1, state)

    def _changes(self) -> dict[str, Any]:
        gate = self._gate
        revision, policy = gate.store.revision(), gate.policy
        if revision == self._revision and policy is self._policy and time.time() < self._stale_at:
            return {}
        self._revision, self._policy, self._stale_at = revision, policy, math.inf
        pending, grants = gate.approvals.pending(), gate.grants.list()
        # Running out of time changes no record.
        ends = [*(each.deadline for each in pending), *(each.expires for each in grants)]
        self._stale_at = min((end.timestamp() for end in ends if end), default=math.inf)
        self.waiting = {each.id: (each.session.agent, each.call.tool) for each in pending}
        return {
            "requests": [views.of_request(each) for each in pending[:_MAX_REQUESTS]],
            "waiting": len(pending),
            "grants": [views.of_grant(each) for each in grants],
            "stops": [views.of_stop(*each) for each in stops.in_force(gate.store).items()],
            "policy": views.of_policy(policy),
            "problem": None,
        }
