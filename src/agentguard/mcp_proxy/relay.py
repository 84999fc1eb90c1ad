"""Passing messages between the client and the server."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from mcp import types
from mcp.shared import inbound
from mcp.shared.dispatcher import coerce_request_id

from agentguard.mcp_proxy import references
from agentguard.mcp_proxy.calls import GuardedCalls
from agentguard.mcp_proxy.content import Json
from agentguard.mcp_proxy.exchange import Exchange
from agentguard.mcp_proxy.peers import CANCELLED, Peer, envelope, failure

_STALE = "No call waits for this answer: it has been used, or came too late. Make a new call."

_log = logging.getLogger("agentguard")


class Relay:
    def __init__(self, client: Peer, server: Peer, calls: GuardedCalls) -> None:
        self._client, self._server, self._calls = client, server, calls
        self._version: str | None = None
        self._capabilities: Json = {}
        self._forwarded: dict[Any, Json] = {}
        """The client's requests that the server has yet to answer, by id."""
        self._running: dict[asyncio.Task[None], Exchange] = {}
        self._paused: dict[str, Exchange] = {}

    async def run(self) -> bool:
        """Relay until one side leaves. True if that was the client."""
        client = asyncio.create_task(self._from_client())
        server = asyncio.create_task(self._from_server())
        try:
            done, _ = await asyncio.wait((client, server), return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            return client in done
        finally:
            tasks = (client, server, *self._running)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _from_client(self) -> None:
        async for message in self._client.messages():
            if isinstance(message, Exception):
                problem = failure(types.PARSE_ERROR, "That is not one JSON-RPC message.")
                await self._client.send({**problem, "id": None})
            elif message.get("method") in ("tools/call", *references.METHODS):
                # Without an id it is no request, and yet a lax server might run it.
                if "id" in message:
                    await self._call(message)
            elif message.get("method") != CANCELLED or not self._cancel(message):
                await self._forward(message)

    async def _forward(self, message: Json) -> None:
        if "method" in message and "id" in message:
            id = coerce_request_id(message["id"])
            if id in self._forwarded:
                problem = failure(types.INVALID_REQUEST, "A request with that id is under way.")
                await self._client.send({**problem, "id": message["id"]})
                return
            self._forwarded[id] = message
            if message["method"] == "initialize":
                self._version = None
                self._capabilities = (message.get("params") or {}).get("capabilities") or {}
        await self._server.send(message, self._headers(message))

    async def _from_server(self) -> None:
        async for message in self._server.messages():
            if isinstance(message, Exception):
                continue  # The transport has logged it.
            # An answer to nothing is dropped: it could pass for the result of a guarded call.
            id: Any = message.get("id")
            request = None
            if "method" not in message:
                if (request := self._forwarded.pop(coerce_request_id(id), None)) is None:
                    continue
                message["id"] = request["id"]
            try:
                message = self._calls.cleaned(self._noted(message, request))
            except Exception as error:
                _log.error("A message from the server is withheld: %r", type(error).__name__)
                if request is None:
                    continue
                problem = failure(types.INTERNAL_ERROR, "The server's reply cannot be checked.")
                message = {**problem, "id": request["id"]}
            await self._client.send(message)

    def _noted(self, message: Json, request: Json | None) -> Json:
        if request and (result := message.get("result")):
            if request["method"] == "initialize":
                self._version = result.get("protocolVersion")
            elif request["method"] == "tools/list":
                result["tools"] = self._calls.listed(result["tools"])
                if "cacheScope" in result:
                    result["cacheScope"] = "private"
        return message

    async def _call(self, message: Json) -> None:
        params = message.get("params") or {}
        key = "uri" if message["method"] == "resources/read" else "name"
        if not isinstance(params.get(key), str):
            reply = failure(types.INVALID_PARAMS, f"The request needs a `{key}`.")
        elif params.get("requestState") is None:
            exchange = Exchange(self._client, message, self._capabilities, self._paused)
            task = asyncio.create_task(self._answer(exchange))
            self._running[task] = exchange
            task.add_done_callback(self._running.pop)
            return
        else:
            waiting = self._paused.pop(str(params["requestState"]), None)
            if waiting and waiting.resume(message):
                return
            reply = self._calls.refuse(message["method"], params, _STALE, "approval.spent")
        await self._client.send({**reply, "id": message["id"]})

    async def _answer(self, exchange: Exchange) -> None:
        await exchange.reply(await self._calls.answer(exchange, self._request))

    def _cancel(self, message: Json) -> bool:
        """Whether a cancellation is about a guarded request, which then tells the server itself."""
        id = (message.get("params") or {}).get("requestId")
        if not isinstance(id, str | int):
            return False
        self._forwarded.pop(coerce_request_id(id), None)
        tasks = [task for task, exchange in self._running.items() if exchange.id == id]
        for task in tasks:
            task.cancel()
        return bool(tasks)

    async def _request(self, method: str, params: Json, tool: Json | None) -> Json:
        message = {"method": method, "params": params}
        headers = self._headers(message)
        if tool and envelope(params):
            mirrored = inbound.x_mcp_header_map(tool.get("inputSchema"))
            headers |= inbound.mcp_param_headers(mirrored, params["arguments"])
        return await self._server.request(message, headers)

    def _headers(self, message: Json) -> dict[str, str]:
        """What a server on HTTP must be told beside a message. Other transports ignore it."""
        params = message.get("params") or {}
        if not (meta := envelope(params)):
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: self._version} if self._version else {}
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: str(meta[types.PROTOCOL_VERSION_META_KEY]),
            inbound.MCP_METHOD_HEADER: message["method"],
        }
        key = (
            "taskId" if "taskId" in params else inbound.NAME_BEARING_METHODS.get(message["method"])
        )
        if key and isinstance(name := params.get(key), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        return headers
