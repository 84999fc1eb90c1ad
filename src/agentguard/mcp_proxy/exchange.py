"""One guarded request as the client sees it, which may take several requests.

The older protocol lets a server put a question in the middle of a request. The newer one returns
the question as the result, and the client sends the call again with the answer. Here the call
stays where it is meanwhile, so it is decided, charged and audited once on either.
"""

from __future__ import annotations

import asyncio
import os
from typing import Any

from mcp import types

from agentguard.adapters.bridge import question, wording
from agentguard.approval import Answer, Request
from agentguard.approval.refusals import unapproved
from agentguard.core.values import fingerprint
from agentguard.mcp_proxy.content import Json
from agentguard.mcp_proxy.peers import Peer, envelope

_KEY = "agentguard"
_REMEMBER = {"no": Answer.ONCE, "session": Answer.SESSION, "always": Answer.ALWAYS}


class Exchange:
    def __init__(
        self, client: Peer, request: Json, capabilities: Json, paused: dict[str, Exchange]
    ) -> None:
        self._client = client
        self._paused = paused
        self._resent: asyncio.Future[None] | None = None
        self.id: Any = request["id"]
        """The request that waits for a reply. None while the client has the turn."""
        self.method: str = request["method"]
        self.params: Json = request["params"]
        self.envelope = envelope(self.params)
        self._capabilities = self.envelope.get(types.CLIENT_CAPABILITIES_META_KEY, capabilities)

    @property
    def can_elicit(self) -> bool:
        modes = self._capabilities.get("elicitation")
        return isinstance(modes, dict) and ("form" in modes or "url" not in modes)

    async def reply(self, message: Json) -> None:
        id, self.id = self.id, None
        if id is not None:
            await self._client.send({**message, "id": id})

    async def pause(self, result: Json) -> Json:
        """Hand the client a result that needs input, and return what it answers."""
        token = os.urandom(16).hex()
        self._paused[token] = self
        resent = self._resent = asyncio.get_running_loop().create_future()
        try:
            await self.reply({"result": {**result, "requestState": token}})
            await resent
        finally:
            self._paused.pop(token, None)
        responses: Json = self.params.get("inputResponses") or {}
        return responses

    def resume(self, request: Json) -> bool:
        """Take up the request that brings the answers. False if the call no longer waits."""
        if self._resent is None or self._resent.done():
            return False
        same = request["method"] == self.method and _call(request["params"]) == _call(self.params)
        self.id, self.params = request["id"], request["params"]
        if same:
            self._resent.set_result(None)
        else:
            self._resent.set_exception(unapproved("changed"))
        return True

    async def elicit(self, request: Request) -> Answer:
        """An approver that asks the client's user."""
        offered = {word: each for word, each in _REMEMBER.items() if each in request.options}
        params = {"message": wording(question(request)), "requestedSchema": _form(request, offered)}
        asking = {"method": "elicitation/create", "params": params}
        if self.envelope:
            result = {"resultType": "input_required", "inputRequests": {_KEY: asking}}
            response = (await self.pause(result)).get(_KEY)
        else:
            response = (await self._client.request(asking)).get("result")
        if not isinstance(response, dict):
            raise unapproved("failed", "The client gave no answer.")
        if response.get("action") != "accept":
            return Answer.DENY
        return offered.get(str((response.get("content") or {}).get("remember")), Answer.ONCE)


def _call(params: Json) -> str:
    return fingerprint(params.get("name"), params.get("uri"), params.get("arguments") or {})


def _form(request: Request, offered: dict[str, Answer]) -> Json:
    remember = {
        "type": "string",
        "title": "Remember this answer",
        "description": f"That allows {', '.join(request.would_allow)} without asking.",
        "enum": list(offered),
        "default": "no",
    }
    return {"type": "object", "properties": {"remember": remember} if len(offered) > 1 else {}}
