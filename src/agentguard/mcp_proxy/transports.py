"""Serving the proxy on standard input and output, in front of a command or a URL."""

from __future__ import annotations

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeAlias

import httpx2
from mcp import StdioServerParameters, stdio_client, stdio_server
from mcp.client.streamable_http import streamable_http_client

from agentguard.mcp_proxy.calls import Calls
from agentguard.mcp_proxy.peers import Peer
from agentguard.mcp_proxy.relay import Relay
from agentguard.policy import Policy

Transport: TypeAlias = AbstractAsyncContextManager[tuple[Any, Any]]

_MAX_EVENT_BYTES = 64 * 2**20


def by_command(command: Sequence[str], policy: Policy) -> Transport:
    """The server gets the environment that the client set for it, less what is the gate's."""
    secrets = {secret.source.removeprefix("env:") for secret in policy.secrets.values()}
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in secrets and not name.startswith("AGENTGUARD_")
    }
    return stdio_client(
        StdioServerParameters(command=command[0], args=list(command[1:]), env=environment)
    )


@asynccontextmanager
async def by_url(url: str, headers: Mapping[str, str]) -> AsyncIterator[tuple[Any, Any]]:
    # How long a call may take is for the client to say, by cancelling it.
    timeout = httpx2.Timeout(30, read=None)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES) as both,
    ):
        yield both


async def serve(server: Transport, calls: Calls) -> bool:
    """Serve until one side leaves. True if that was the client."""
    lines: Any = _Lines()
    with suppress(NotImplementedError):  # Windows has no such signal to catch.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lines.close)
    async with server as theirs, stdio_server(lines) as ours, ours[0], ours[1]:
        try:
            return await Relay(Peer(ours), Peer(theirs), calls).run()
        finally:
            lines.close()
            with suppress(Exception):
                async for _ in ours[0]:
                    pass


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
