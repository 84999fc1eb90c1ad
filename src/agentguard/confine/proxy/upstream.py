"""Connections to sites: dialled, and kept for the next request."""

from __future__ import annotations

import asyncio
import socket
from typing import NamedTuple

import h11

from agentguard.confine.proxy.dialling import DIAL_SECONDS, AddressCheck, Resolver, dial_checked
from agentguard.confine.proxy.wire import CHUNK, HttpStream, Target

IDLE_SECONDS = 30
MAX_IDLE = 64


class Upstream(NamedTuple):
    wire: HttpStream
    host: str
    port: int
    address: str


class Dialler:
    def __init__(self, check_address: AddressCheck, resolver: Resolver | None) -> None:
        self._check, self._resolver = check_address, resolver
        self._idle: dict[Upstream, asyncio.TimerHandle] = {}

    async def dial(self, target: Target) -> Upstream:
        async def connect(address: str) -> Upstream:
            async with asyncio.timeout(DIAL_SECONDS):
                streams = await asyncio.open_connection(
                    address, target.port, flags=socket.AI_NUMERICHOST, limit=CHUNK
                )
            return Upstream(HttpStream(h11.CLIENT, *streams), target.host, target.port, address)

        return await dial_checked(target.host, target.port, self._check, self._resolver, connect)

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
