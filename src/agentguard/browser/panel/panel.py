"""The panel's life: its server, and the threads that watch the store and the log."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from agentguard.approval.answers import Answer
from agentguard.approval.approvals import Outcome
from agentguard.approval.terminal import account_name
from agentguard.audit.joining import JoinedLog
from agentguard.browser.panel.commands import PanelCommand
from agentguard.browser.panel.feed import KEPT, Feed
from agentguard.browser.panel.notify import Announcer, desktop_notifier
from agentguard.browser.panel.outcomes import of_outcome
from agentguard.browser.panel.parts import Part
from agentguard.browser.panel.search import AuditSearch, LogFile
from agentguard.browser.panel.server import HOST, PanelServer
from agentguard.browser.panel.state import PanelState
from agentguard.browser.scoped_store import ScopedStore
from agentguard.core.text import printable
from agentguard.gate import Gate
from agentguard.store.tenants import tenant_of, tenants_of

_POLL_SECONDS = 0.1
_NOTIFY_SECONDS = 0.5
_HOLD_SECONDS = 20
"""How long a page's request waits for a change. Timers in a background tab would be throttled."""


class Panel:
    """A web page on which a person answers requests, reads the audit and can stop the agents.

    It is served on loopback for the length of a `with` block.

    Limits: whoever has `url` answers as `who`, so show it to that person only.

    Args:
        gate: The agents' gate, or one that shares their store. Unless it is a tenant's, the panel
            covers every tenant.
        audit_log: A JSONL log to follow and search, or a `Feed` that is one of the gate's sinks.
        port: The loopback port. By default, a free one is used.
        notify: Whether to raise the desktop's notifications. You can also give a function, which is
            called with a title and a text.
        who: The name under which answers are given. By default, it is that of this account.
        roles: The roles of that person, for rules that have `approvers`.
        show_policy: Whether to show the host lists of the gate's policy. Turn it off if `gate` does
            not have the agents' policy.

    Raises:
        OSError: The port cannot be used when the block is entered.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        audit_log: str | os.PathLike[str] | Feed | None = None,
        port: int = 0,
        notify: bool | Callable[[str, str], object] = True,
        who: str | None = None,
        roles: Iterable[str] = (),
        show_policy: bool = True,
    ) -> None:
        self._gate, self._port = gate, port
        approval = Answer("once", who=who or account_name(), roles=roles)
        self._state = PanelState(gate, approval, knows_policy=show_policy)
        self._joined = audit_log if isinstance(audit_log, JoinedLog) else None
        self._audit = LogFile(audit_log) if isinstance(audit_log, str | os.PathLike) else audit_log
        # A tenant is shown only its own events. A workbench's operator is the whole log's.
        tenant = None if isinstance(gate.store, ScopedStore) else tenant_of(gate.store)
        self._own_events = {"tenant": tenant} if tenant else {}
        if callable(notify):
            self._announcer = Announcer(notify)
        else:
            self._announcer = Announcer(desktop_notifier(gate.paths.root) if notify else None)
        self._server: PanelServer | None = None

    @property
    def port(self) -> int:
        """The port on which the running panel listens."""
        return self._running().port

    @property
    def url(self) -> str:
        """The page's address. The token is its fragment, which a browser sends to no server."""
        return f"http://{HOST}:{self.port}/#{self._running().token}"

    def __enter__(self) -> Self:
        if self._server:
            raise RuntimeError("The panel is running already.")
        queries = {"poll": self._poll, "audit": self._search, "outcomes": self._outcomes}
        server = PanelServer(self._port, queries, self._execute)
        self._server, self._closing = server, threading.Event()
        self._refresh()
        # Apart, so that a slow desktop delays no request.
        _start(lambda: server.serve_forever(_POLL_SECONDS))
        self._watcher = self._repeat(self._refresh, _POLL_SECONDS)
        self._repeat(lambda: self._announcer.announce(self._state.waiting), _NOTIFY_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        server, self._server = self._running(), None
        self._closing.set()
        server.shutdown()
        server.server_close()
        self._watcher.join()

    def _running(self) -> PanelServer:
        if self._server is None:
            raise RuntimeError("The panel is not running. Use it inside `with`.")
        return self._server

    def _repeat(self, step: Callable[[], None], seconds: float) -> threading.Thread:
        closing = self._closing

        def run() -> None:
            took = 0.0
            while not closing.wait(max(seconds, took)):  # A large store is not read without rest.
                started = time.thread_time()
                step()
                took = time.thread_time() - started

        return _start(run)

    def _refresh(self) -> None:
        kept = KEPT if isinstance(self._audit, Feed) else None
        audit = {"given": self._audit is not None, "kept": kept}
        approval = self._state.approval
        who = printable(", ".join([str(approval.who), *approval.roles]))
        self._state.refresh(audit=audit, who=who, notifies=self._announcer.works)

    def _execute(self, command: PanelCommand) -> None:
        command.execute(self._state)
        self._refresh()

    def _poll(self, given: Mapping[str, str]) -> dict[str, Any]:
        """Waits until something differs from what the page says that it has."""
        give_up = time.monotonic() + _HOLD_SECONDS
        while True:
            version, state = self._state.current
            now = {
                "version": str(version),
                "log": self._audit.version() if self._audit else "",
                "stalled": "yes" if self._state.stalled else "",
                # Not in the state, which cannot be renewed while the store hangs.
                "failed_stop": self._state.failed_stop[:500],
                "unaudited": printable(self._joined.backlog()[:500]) if self._joined else "",
            }
            changed = any(given.get(key, "") != value for key, value in now.items())
            if changed or time.monotonic() > give_up or self._closing.wait(_POLL_SECONDS):
                break
        is_new = given.get("version") != now["version"]
        return {"seen": now, "state": state if is_new else None, "now": time.time()}

    def _search(self, given: Mapping[str, str]) -> dict[str, Any]:
        return AuditSearch.model_validate(given).run(self._audit or Feed(), self._own_events)

    def _outcomes(self, given: Mapping[str, str]) -> dict[str, Any]:
        found, tenants = {}, {"", *tenants_of(self._gate.store)}
        for key in given.get("keys", "").splitlines():
            id, _, tenant = key.partition("@")
            known = Part(self._gate, tenant).approvals.outcome(id) if tenant in tenants else None
            found[key] = of_outcome(known or Outcome("unknown"))
        return found


def _start(function: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=function, name="agentguard-panel", daemon=True)
    thread.start()
    return thread
