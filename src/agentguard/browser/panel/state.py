"""What the page shows, read again only when something has changed."""

from __future__ import annotations

import math
import os
import threading
import time
from typing import Any

from agentguard.approval.answers import Answer
from agentguard.browser.panel import views
from agentguard.browser.panel.parts import parts_of
from agentguard.core.text import printable
from agentguard.gate import Gate
from agentguard.policy import Policy
from agentguard.store import session_grants, stops

_MAX_REQUESTS = 100
_MAX_SESSION_GRANTS = 500
_STALLED_SECONDS = 2


class PanelState:
    def __init__(self, gate: Gate, approval: Answer, *, knows_policy: bool) -> None:
        self.gate = gate
        self.approval = approval
        """A yes from the person at this panel, with their name and roles."""
        self.knows_policy = knows_policy
        self.failed_stop = ""
        """Why the last stop reached no other program. It stays until the person deals with it."""
        self._reading_since: float | None = None
        self._file: tuple[int, int] | None = None
        self._replaced_at: float | None = None
        self._lock = threading.Lock()
        self._revision: int | None = None
        self._policy: Policy | None = None
        self._stale_at = 0.0
        self.waiting: dict[str, tuple[str | None, str]] = {}
        """The agent and the tool of each pending request, by key."""
        self.current: tuple[int, dict[str, Any]] = (0, {})
        """A number that grows with each change, and the state."""

    @property
    def stalled(self) -> bool:
        """Whether a read of the store hangs, so that `current` may be out of date."""
        since = self._reading_since
        return since is not None and time.monotonic() - since > _STALLED_SECONDS

    def refresh(self, **extra: object) -> None:
        with self._lock:
            version, old = self.current
            self._reading_since = time.monotonic()
            try:
                state = {**old, **self._changes(), **extra, "replaced": self._replaced()}
            except Exception as error:  # The page must say so, and not look like an empty queue.
                problem = printable(f"The store cannot be read: {error}")
                state = {**old, **extra, "problem": problem}
                self._stale_at = 0
            if state != old:
                self.current = (version + 1, state)
            self._reading_since = None

    def _replaced(self) -> float | None:
        """When another file last took the store's name, as in a restore."""
        if path := getattr(self.gate.store, "path", None):
            found = os.stat(path)
            if self._file not in (None, file := (found.st_dev, found.st_ino)):
                self._replaced_at = time.time()
            self._file = file
        return self._replaced_at

    def _changes(self) -> dict[str, Any]:
        gate = self.gate
        revision, policy = gate.store.revision(), gate.policy
        if revision == self._revision and policy is self._policy and time.time() < self._stale_at:
            return {}
        self._revision, self._policy, self._stale_at = revision, policy, math.inf
        parts = parts_of(gate).values()
        pending = [(part.tenant, each) for part in parts for each in part.approvals.pending()]
        pending.sort(key=lambda pair: pair[1].deadline)
        temporary = [(p.tenant, each) for p in parts for each in session_grants.listed(p.store)]
        temporary.sort(key=lambda pair: pair[1].time, reverse=True)
        grants = [view for p in parts for view in views.of_grants(p.tenant, p.grants.list())]
        # Running out of time changes no record.
        ends: list[float | None] = [each.deadline.timestamp() for _, each in pending[:1]]
        ends += [*(each["expires"] for each in grants), *(each.expires for _, each in temporary)]
        self._stale_at = min(filter(None, ends), default=math.inf)
        self.waiting = {
            views.key_of(tenant, each): (each.session.agent, each.call.tool)
            for tenant, each in pending
        }
        shared = stops.in_force(gate.store)
        return {
            "requests": [views.of_request(*p, self.approval) for p in pending[:_MAX_REQUESTS]],
            "waiting": list(self.waiting),
            "tenants": [part.tenant for part in parts],
            "grants": grants,
            "session_grants": [views.of_session_grant(*p) for p in temporary[:_MAX_SESSION_GRANTS]],
            "older_session_grants": max(0, len(temporary) - _MAX_SESSION_GRANTS),
            "stops": [
                views.of_stop(part.tenant, target, reason)
                for part in parts
                for target, reason in stops.in_force(part.store).items()
                # A tenant also sees the stops that are for everyone.
                if not (part.tenant and target in shared and stops.crosses_tenants(target))
            ],
            "policy": views.of_policy(policy) if self.knows_policy else None,
            "problem": None,
        }
