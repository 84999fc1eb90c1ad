"""Serving the proxy on standard input and output, in front of a command or a URL."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeAlias

from mcp import StdioServerParameters, stdio_client, stdio_server
from mcp.client.streamable_http import streamable_http_client

from agentguard.mcp_proxy.calls import GuardedCalls
from agentguard.mcp_proxy.connection import ServerConnection
from agentguard.mcp_proxy.peers import Peer
from agentguard.mcp_proxy.relay import Relay
from agentguard.mcp_proxy.server_log import filtered_stderr

Transport: TypeAlias = AbstractAsyncContextManager[Peer]

_MAX_EVENT_BYTES = 64 * 2**20


@asynccontextmanager
async def by_command(command: Sequence[str], calls: GuardedCalls) -> AsyncIterator[Peer]:
    """The server gets the environment that the client set for it, less what is the gate's."""
    secrets = {
        each.source.removeprefix("env:") for each in calls.session.gate.policy.secrets.values()
    }
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in secrets and not name.startswith("AGENTGUARD_")
    }
    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=environment)
    with filtered_stderr(calls.without_secrets) as log:
        async with stdio_client(server, errlog=log) as streams:
            yield Peer(streams)


@asynccontextmanager
async def by_url(url: str, headers: Mapping[str, str]) -> AsyncIterator[Peer]:
    async with (
        ServerConnection(headers) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES) as both,
    ):
        http.peer = Peer(both)
        yield http.peer


async def serve(server: Transport, calls: GuardedCalls) -> bool:
    """Serve until one side leaves. True if that was the client."""
    lines: Any = _Lines()
    log = logging.StreamHandler()
    log.addFilter(_without_traceback)
    logging.getLogger("mcp").addHandler(log)
    with suppress(NotImplementedError):  # Windows has no such signal to catch.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lines.close)
    async with server as theirs, stdio_server(lines) as ours, ours[0], ours[1]:
        try:
            return await Relay(Peer(ours), theirs, calls).run()
        finally:
            lines.close()
            with suppress(Exception):
                async for _ in ours[0]:
                    pass


def _without_traceback(record: logging.LogRecord) -> bool:
    """The SDK's quotes a server's bad output, and cuts it so that no secret in it is recognised."""
    record.exc_info = None
    return True


class _Lines:
    """Standard input. The SDK's own reader cannot be ended, so it would outlive the server."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[bytes] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while line := await self._queue.get():
            if line.strip():
                yield line

    def close(self) -> None:
        self._queue.put_nowait(b"")

    def _read(self) -> None:
        with suppress(RuntimeError), open(0, "rb", closefd=False) as file:  # The loop may close.
            for line in file:
                self._loop.call_soon_threadsafe(self._queue.put_nowait, line)
            self._loop.call_soon_threadsafe(self.close)
