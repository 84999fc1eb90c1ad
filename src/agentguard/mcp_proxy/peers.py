"""The two ends of the proxy, as sources and sinks of JSON-RPC messages."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import anyio
from mcp import types
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from agentguard.mcp_proxy.content import Json

CANCELLED = "notifications/cancelled"


class Peer:
    """A client or a server, on the streams of one of the SDK's transports."""

    def __init__(self, streams: tuple[Any, Any]) -> None:
        self._incoming, self._outgoing = streams
        self._own = f"agentguard-{os.urandom(16).hex()}-"
        self._numbers = count()
        self._waiting: dict[str, asyncio.Future[Json]] = {}

    async def messages(self) -> AsyncIterator[Json | Exception]:
        """All that it sends, but for the answers to `request`. An exception is a bad message."""
        with suppress(anyio.ClosedResourceError):
            async for item in self._incoming:
                if isinstance(item, Exception):
                    yield item
                    continue
                message = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
                id = str(message.get("id"))
                if "method" in message or not id.startswith(self._own):
                    yield message
                elif (waiting := self._waiting.pop(id, None)) and not waiting.done():
                    del message["id"]
                    waiting.set_result(message)

    async def send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        parsed = types.jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **message})
        metadata = ClientMessageMetadata(headers=dict(headers)) if headers else None
        # A peer that has gone ends `messages`, and the proxy with it.
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await self._outgoing.send(SessionMessage(parsed, metadata))

    async def request(self, message: Json, headers: Mapping[str, str] | None = None) -> Json:
        """Send a request of the proxy's own, under an id that the other peer cannot guess."""
        id = f"{self._own}{next(self._numbers)}"
        answer = self._waiting[id] = asyncio.Future[Json]()
        try:
            await self.send({**message, "id": id}, headers)
            return await answer
        except asyncio.CancelledError:
            with anyio.move_on_after(1):
                await self.send({"method": CANCELLED, "params": {"requestId": id}})
            raise
        finally:
            self._waiting.pop(id, None)


def envelope(params: Json) -> Json:
    """What every request carries on the newer protocol. Empty on the older one."""
    meta = params.get("_meta")
    if not isinstance(meta, dict) or types.PROTOCOL_VERSION_META_KEY not in meta:
        return {}
    keys = (
        types.PROTOCOL_VERSION_META_KEY,
        types.CLIENT_INFO_META_KEY,
        types.CLIENT_CAPABILITIES_META_KEY,
    )
    return {key: meta[key] for key in keys if key in meta}


def failure(code: int, text: str) -> Json:
    return {"error": {"code": code, "message": text}}
