"""What the SDK's HTTP transport leaves to its caller: lost sessions, and statuses by name."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Mapping
from typing import Any

import httpx2
from mcp import types

from agentguard.mcp_proxy.content import Json
from agentguard.mcp_proxy.peers import Peer, failure

_SESSION = "mcp-session-id"
_INITIALIZED = "notifications/initialized"
_RENEWAL_SECONDS = 30
_CREDENTIALS = "Tell the user, who can give the proxy --header 'Authorization: Bearer ${TOKEN}'."
_ADVICE = {
    401: f"It wants credentials, or those that it got have expired. {_CREDENTIALS}",
    403: f"It does not accept the credentials for this request. {_CREDENTIALS}",
    404: "Tell the user to check its URL.",
}

_log = logging.getLogger("agentguard")


class ServerConnection(httpx2.AsyncClient):
    """Starts a new session when the server answers 404 to the old one, as after a restart.

    The protocol asks that of a client. Ours is on standard input, and never sees the status.
    """

    peer: Peer
    """The server, on the transport that sends through this connection."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        # How long a call may take is for the client to say, by cancelling it.
        super().__init__(headers=headers, timeout=httpx2.Timeout(30, read=None))
        self._session: str | None = None
        self._was_reached = False
        self._setup: dict[object, Json] = {}
        """The requests that made the session what it is, the handshake first."""
        self._renewing = asyncio.Lock()
        self._initialized = asyncio.Event()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        message = json.loads(await request.aread())
        is_request = "method" in message and "id" in message
        if message.get("method") == "initialize":
            request.headers.pop(_SESSION, None)
        try:
            response = await super().send(request, **options)
            lost = response.status_code == 404 and request.headers.get(_SESSION)
            if lost and is_request and await self._renew(lost):
                await response.aclose()
                request.headers[_SESSION] = self._session or ""
                response = await super().send(request, **options)
        except httpx2.TransportError as error:
            if not self._was_reached:  # A wrong address ends the proxy; an outage does not.
                raise
            return _error(request, f"The server cannot be reached ({type(error).__name__}).")
        self._was_reached = True
        if response.is_success:
            self._remember(message, response)
        elif response.is_error and await _needs_explaining(response):
            await response.aclose()
            status = (
                f"{response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"
            )
            advice = _ADVICE.get(response.status_code, "")
            return _error(request, f"The server answered {status}. {advice}".strip())
        return response

    def _remember(self, message: Json, response: httpx2.Response) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method == "initialize":
            self._session = response.headers.get(_SESSION)
        if method in ("initialize", "logging/setLevel", "resources/subscribe"):
            self._setup[method, str(params.get("uri"))] = {"method": method, "params": params}
        elif method == "resources/unsubscribe":
            self._setup.pop(("resources/subscribe", str(params.get("uri"))), None)
        elif method == _INITIALIZED:
            self._initialized.set()

    async def _renew(self, lost: str) -> bool:
        """Whether a new session is ready. Several requests may find the old one lost at once."""
        try:
            async with asyncio.timeout(_RENEWAL_SECONDS), self._renewing:
                if self._session == lost:
                    handshake, *settings = self._setup.values()
                    if "error" in await self.peer.request(handshake):
                        return False
                    self._initialized.clear()
                    await self.peer.send({"method": _INITIALIZED})
                    await self._initialized.wait()
                    for setting in settings:
                        await self.peer.request(setting)
        except TimeoutError:
            return False
        return True


async def _needs_explaining(response: httpx2.Response) -> bool:
    """The SDK passes on an error of the protocol's own, and reduces any other to one sentence."""
    if response.status_code in (401, 403):
        return True
    try:
        types.JSONRPCError.model_validate_json(await response.aread())
    except ValueError:
        return True
    return False


def _error(request: httpx2.Request, text: str) -> httpx2.Response:
    _log.warning("%s", text)
    body = {"jsonrpc": "2.0", "id": None, **failure(types.INTERNAL_ERROR, text)}
    return httpx2.Response(502, json=body, request=request)
