"""The panel's life: its server, and the threads that watch the store and the log."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from agentguard.browser.panel.commands import PanelCommand
from agentguard.browser.panel.feed import KEPT, Feed, LogFollower
from agentguard.browser.panel.notify import Announcer, desktop_notifier
from agentguard.browser.panel.server import HOST, PanelServer
from agentguard.browser.panel.state import PanelState
from agentguard.gate import Gate

_POLL_SECONDS = 0.1
_NOTIFY_SECONDS = 0.5
_HOLD_SECONDS = 20
"""How long a page's request waits for a change. Timers in a background tab would be throttled."""


class Panel:
    """Serves a gate's requests, audit, host lists and stop switch on loopback, inside `with`.

    `audit_log` is a JSONL log to follow, or a `Feed` that is one of the gate's sinks. `notify`
    may be a function of a title and a text, in place of the desktop's notifications.

    Limits: whoever has `url` can approve anything, so show it to the person only.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        audit_log: str | os.PathLike[str] | Feed | None = None,
        port: int = 0,
        notify: bool | Callable[[str, str], object] = True,
    ) -> None:
        self._gate, self._port = gate, port
        self._state = PanelState(gate)
        self._has_audit = audit_log is not None
        self._feed = audit_log if isinstance(audit_log, Feed) else Feed()
        self._follower = None
        if audit_log is not None and not isinstance(audit_log, Feed):
            self._follower = LogFollower(os.path.abspath(os.path.expanduser(audit_log)), self._feed)
        if callable(notify):
            self._announcer = Announcer(notify)
        else:
            self._announcer = Announcer(desktop_notifier(gate.paths.root) if notify else None)
        self._server: PanelServer | None = None

    @property
    def port(self) -> int:
        return self._running().port

    @property
    def url(self) -> str:
        """The page's address. The token is its fragment, which a browser sends to no server."""
        return f"http://{HOST}:{self.port}/#{self._running().token}"

    def __enter__(self) -> Self:
        if self._server:
            raise RuntimeError("The panel is running already.")
        server = PanelServer(self._port, self._poll, self._execute)
        self._server, self._closing = server, threading.Event()
        closing = self._closing
        self._refresh()
        # Apart, so that neither a busy log nor a slow desktop delays a request.
        _start(lambda: server.serve_forever(_POLL_SECONDS))
        self._watchers = [self._repeat(self._refresh, _POLL_SECONDS)]
        if follower := self._follower:
            self._watchers.append(self._repeat(lambda: follower.catch_up(closing), _POLL_SECONDS))
        self._repeat(lambda: self._announcer.announce(self._state.waiting), _NOTIFY_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        server, self._server = self._running(), None
        self._closing.set()
        server.shutdown()
        server.server_close()
        for thread in self._watchers:
            thread.join()

    def _running(self) -> PanelServer:
        if self._server is None:
            raise RuntimeError("The panel is not running. Use it inside `with`.")
        return self._server

    def _repeat(self, step: Callable[[], None], seconds: float) -> threading.Thread:
        closing = self._closing

        def run() -> None:
            while not closing.wait(seconds):
                step()

        return _start(run)

    def _refresh(self) -> None:
        problem = self._follower and self._follower.problem
        audit = {"given": self._has_audit, "kept": KEPT, "problem": problem}
        self._state.refresh(audit=audit, notifies=self._announcer.works)

    def _execute(self, command: PanelCommand) -> None:
        command.execute(self._gate)
        self._refresh()

    def _poll(self, version: int, event: int) -> dict[str, Any]:
        give_up = time.monotonic() + _HOLD_SECONDS
        while True:
            (latest, state), events = self._state.current, self._feed.rows_after(event)
            if latest != version or events or time.monotonic() > give_up:
                break
            if self._closing.wait(_POLL_SECONDS):
                break
        changed = None if latest == version else state
        return {"version": latest, "state": changed, "events": events, "now": time.time()}


def _start(function: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=function, name="agentguard-panel", daemon=True)
    thread.start()
    return thread
