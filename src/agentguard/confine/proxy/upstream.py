"""Connections to sites: resolved once, vetted, dialled, and kept for the next request."""

from __future__ import annotations

import asyncio
import inspect
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeAlias

import h11

from agentguard.confine.proxy.wire import CHUNK, Target, Wire
from agentguard.core.decision import Decision
from agentguard.core.errors import Blocked

Resolver: TypeAlias = Callable[[str, int], Sequence[str] | Awaitable[Sequence[str]]]
"""From a host name and port to IP addresses. Raises `OSError` for an unknown name."""
AddressCheck: TypeAlias = Callable[[str, str, int], Decision]

DIAL_SECONDS = 10
IDLE_SECONDS = 30
MAX_IDLE = 64


class Upstream(NamedTuple):
    wire: Wire
    host: str
    port: int
    address: str


async def system_resolver(host: str, port: int) -> list[str]:
    if host == "localhost" or host.endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class Dialler:
    def __init__(self, check_address: AddressCheck, resolver: Resolver | None) -> None:
        self._check = check_address
        self._resolver: Resolver = resolver or system_resolver
        self._idle: dict[Upstream, asyncio.TimerHandle] = {}

    async def dial(self, target: Target) -> Upstream:
        """A new connection to the first address that passes the check and answers."""
        refused: Decision | None = None
        failure: OSError | None = None
        for address in await self._addresses(target):
            if not (decision := self._check(target.host, address, target.port)).allowed:
                refused = decision if refused is None else refused
                continue
            try:
                async with asyncio.timeout(DIAL_SECONDS):
                    streams = await asyncio.open_connection(
                        address, target.port, flags=socket.AI_NUMERICHOST, limit=CHUNK
                    )
            except OSError as error:
                failure = error
            else:
                return Upstream(Wire(h11.CLIENT, *streams), target.host, target.port, address)
        if failure is None and refused is not None:
            raise Blocked(refused)
        raise failure or OSError("the name has no address")

    def reuse(self, target: Target) -> Upstream | None:
        """An idle connection to the same site, if its address would still be allowed."""
        for kept in reversed(list(self._idle)):
            if (kept.host, kept.port) != (target.host, target.port):
                continue
            closed = kept.wire.reader.at_eof() or kept.wire.writer.is_closing()
            if not closed and self._check(kept.host, kept.address, kept.port).allowed:
                self._idle.pop(kept).cancel()
                return kept
            self._forget(kept)
        return None

    def keep(self, upstream: Upstream) -> bool:
        """Hold a connection for later, if it is fit for that."""
        if not upstream.wire.reusable() or upstream.wire.http.trailing_data[0]:
            return False
        if len(self._idle) >= MAX_IDLE:
            self._forget(next(iter(self._idle)))
        loop = asyncio.get_running_loop()
        self._idle[upstream] = loop.call_later(IDLE_SECONDS, self._forget, upstream)
        return True

    def clear(self) -> None:
        for upstream in list(self._idle):
            self._forget(upstream)

    def _forget(self, upstream: Upstream) -> None:
        self._idle.pop(upstream).cancel()
        upstream.wire.abort()

    async def _addresses(self, target: Target) -> Sequence[str]:
        try:
            return [str(ipaddress.ip_address(target.host.strip("[]")))]
        except ValueError:
            found = self._resolver(target.host, target.port)
        return await found if inspect.isawaitable(found) else found
