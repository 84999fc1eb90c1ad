"""One command's way out: a proxy that puts each connection to the session's gate."""

from __future__ import annotations

import asyncio
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from agentguard.confine.proxy import Proxy, Resolver
from agentguard.core.actions import Fetch
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.guards.domains import DomainMatcher
from agentguard.guards.domains.addresses import reach_of
from agentguard.guards.domains.hostlist import HostList

if TYPE_CHECKING:
    from agentguard.gate import Session

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MAX_NOTES = 5


async def _ready(listener: socket.socket) -> socket.socket:
    return listener


class SessionProxy:
    """Serves until `stack` is closed: on `loop`, where an async approver lives, or on its own."""

    def __init__(
        self,
        session: Session,
        listed: tuple[str, ...],
        resolver: Resolver | None,
        loop: asyncio.AbstractEventLoop | None,
        stack: ExitStack,
    ) -> None:
        self._session, self._call = session, session.current_call
        self._hosts: DomainMatcher = session.gate.hosts
        self._listed = HostList(listed, allowing=True)
        # Whatever the port, a client must bring these to the proxy, or it reaches only itself.
        wanted = HostList(listed, allowing=False)
        self._direct = ",".join(host for host in _LOOPBACK if not wanted.match(host))
        self._own_name = ""
        self._resolver, self._loop, self._stack = resolver, loop, stack
        self._proxy: Proxy | None = None
        self._deciding: dict[object, asyncio.Lock] = {}
        self._audited: WeakSet[Blocked] = WeakSet()
        self.notes: list[str] = []

    def open(self, listener: socket.socket) -> dict[str, str]:
        """Serve on the machine's own loopback, where others must be kept from using it."""
        password = secrets.token_urlsafe(18)
        address = f"agentguard:{password}@127.0.0.1:{listener.getsockname()[1]}"
        self._start(partial(_ready, listener), ("agentguard", password))
        return self._variables(address, "")

    def open_inside(self, listener: socket.socket) -> dict[str, str]:
        """Serve on a socket of the sandbox's own loopback."""
        return self._serve_inside(partial(_ready, listener), listener.getsockname()[1])

    def open_later(self, channel: socket.socket, port: int) -> dict[str, str]:
        """Serve on the socket that will come over `channel` from inside the sandbox."""

        async def received() -> socket.socket:
            loop, ready = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(channel, ready.set)
            try:
                await ready.wait()
            finally:
                loop.remove_reader(channel)
            if not (descriptors := socket.recv_fds(channel, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]):
                raise ConnectionError("the sandbox did not start")
            listener = socket.socket(fileno=descriptors[0])
            listener.set_inheritable(False)
            return listener

        return self._serve_inside(received, port)

    def _serve_inside(
        self, listener: Callable[[], Awaitable[socket.socket]], port: int
    ) -> dict[str, str]:
        self._own_name = self._direct.partition(",")[0]
        self._start(listener, None)
        return self._variables(f"127.0.0.1:{port}", self._direct)

    @staticmethod
    def _variables(address: str, direct: str) -> dict[str, str]:
        url = f"http://{address}"
        lower = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
        return lower | {k.upper(): v for k, v in lower.items()} | {"NODE_USE_ENV_PROXY": "1"}

    def _start(
        self, listener: Callable[[], Awaitable[socket.socket]], credentials: tuple[str, str] | None
    ) -> None:
        loop = self._loop or self._own_loop()
        closing = asyncio.Event()

        async def begin() -> None:
            self._proxy = Proxy(
                self._authorize,
                check_address=self._hosts.check_address,
                resolver=self._resolver,
                listener=await listener(),
                credentials=credentials,
                on_refused=self._note,
            )
            await self._proxy.start()

        async def serve() -> None:
            beginning = asyncio.create_task(begin())
            try:
                await closing.wait()
            finally:
                beginning.cancel()
                await asyncio.gather(beginning, return_exceptions=True)
                if self._proxy:
                    await self._proxy.close()

        serving = asyncio.run_coroutine_threadsafe(serve(), loop)

        @self._stack.callback
        def stop() -> None:
            with suppress(Exception):  # The caller's loop may have been cancelled or closed.
                loop.call_soon_threadsafe(closing.set)
                serving.result(10)

    def _own_loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        self._stack.callback(loop.close)
        thread = threading.Thread(target=loop.run_forever, name="agentguard-proxy", daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(loop.call_soon_threadsafe, loop.stop)
        return loop

    async def _authorize(self, url: str, method: str) -> None:
        located = self._hosts.locate(url)
        host, port = located.host, located.port
        if host and reach_of(host) == "loopback" and not self._listed.covering(host, port):
            reason = (
                f"`{host}:{port}` is the machine outside the sandbox."
                " Only the operator can allow it, by listing it under `network.allow`."
            )
            if self._own_name:
                reason += f" For a server that the command has started, use `{self._own_name}`."
            raise Blocked(refusal(reason, "host.loopback"))
        # A tunnel hides its method, so it is judged as a read of the site.
        action = Fetch(url, "GET" if method == "CONNECT" else method)
        # Clients open several at once. One answer that is remembered then serves them all.
        async with self._deciding.setdefault((host, port), asyncio.Lock()):
            try:
                await self._session.arequire(action, call=self._call)
            except Blocked as blocked:
                self._audited.add(blocked)
                raise

    def _note(self, url: str, blocked: Blocked) -> None:
        if blocked not in self._audited:  # The proxy's own refusals, such as of an address.
            self._session.record_refusal(Fetch(url, "CONNECT"), blocked.decision, call=self._call)
        site = self._hosts.locate(url).host or "a malformed address"
        note = f"A connection to {quoted(site)} was refused: {blocked.decision.reason}"
        if note not in self.notes and len(self.notes) < _MAX_NOTES:
            self.notes.append(note)
