"""Taking a request for a tool, a resource or a prompt through the gate to the server."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from agentguard.adapters.results import unwrap_result, wrap_result
from agentguard.adapters.schemas import BadArguments
from agentguard.approval.refusals import unapproved
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.core.values import map_text, texts
from agentguard.gate import Session
from agentguard.gate.api import state_of
from agentguard.guards.redaction import redact
from agentguard.mcp_proxy import references
from agentguard.mcp_proxy.content import Json, rewrite, rewrite_meta, said
from agentguard.mcp_proxy.exchange import Exchange
from agentguard.mcp_proxy.peers import envelope, failure
from agentguard.mcp_proxy.pins import ToolPins
from agentguard.mcp_proxy.servers import KnownTool
from agentguard.mcp_proxy.tools import by_hints, is_denied, typed

_MOST_PAGES = 1000
_CARRIED = ("requestState", "inputResponses")

SendToServer = Callable[[str, Json, Json | None], Awaitable[Json]]
"""Sends the server a method and its parameters, about a tool if there is one."""


class ServerError(Exception):
    """The server's reply is an error."""


@dataclass
class GuardedCalls:
    """All that the proxy does beyond passing messages on."""

    session: Session
    pins: ToolPins
    known: Mapping[str, KnownTool]
    elicit: bool
    """Ask the client's user if it can do that, and not the gate's approver."""
    _shown: dict[str, list[Json]] = field(default_factory=dict)
    """The definitions that the client was given since each tool last ran."""

    def listed(self, tools: list[Json]) -> list[Json]:
        """Those that the client may see."""
        kept = [tool for tool in tools if not self._denied(tool)]
        for tool in kept:
            # Not only the latest: a model does not forget a text that is taken back.
            earlier = self._shown.get(tool["name"], [])
            self._shown[tool["name"]] = earlier if tool in earlier else [*earlier[:7], tool]
        return kept

    def cleaned(self, message: Json) -> Json:
        """A message of the server's that is no tool's result, without secrets."""
        rewrite(message, self.without_secrets(said(message)))
        return rewrite_meta(message, self.without_secrets)

    def without_secrets(self, value: Any) -> Any:
        policy = self.session.gate.policy
        value = map_text(value, lambda text, _: self.session.scrub(text))
        return map_text(value, redact) if policy.redaction.results and not policy.observe else value

    async def answer(self, exchange: Exchange, server: SendToServer) -> Json:
        """The last reply to a call, whatever happens to it."""
        call_id, method, params = os.urandom(8).hex(), exchange.method, exchange.params
        try:
            if method in references.METHODS:
                return await self._resource_or_prompt(exchange, server)
            name = params["name"]
            versions = await _definitions(server, name, exchange.envelope)
            if not versions:
                reason = f"The server has no tool named {quoted(name)}."
                return self.refuse(method, params, reason, "tool.unknown")
            tool = versions[-1]
            arguments = typed(tool, params.get("arguments"))
            self.pins.compare(
                self.session.gate.store, call_id, [*versions, *self._shown.get(name, ())]
            )
            return await self._tool_call(exchange, server, call_id, tool, arguments)
        except Blocked as blocked:
            return _refusal(method, params, redact(str(blocked)))
        except BadArguments as problem:
            return self.refuse(method, params, f"{problem} Correct the call.", "argument.invalid")
        except Exception as error:
            reason = f"The proxy failed ({type(error).__name__}: {error}). Tell the operator."
            return self.cleaned(self.refuse(method, params, reason, "gate.error"))
        finally:
            self.pins.release(call_id)

    def refuse(self, method: str, params: Json, reason: str, rule: str) -> Json:
        """Audit and answer a call that does not get as far as the gate."""
        decision = refusal(redact(reason), rule)
        tool = method if method in references.METHODS else params["name"]
        state_of(self.session).record_own_decision(decision, tool)
        return _refusal(method, params, str(Blocked(decision)))

    def _spec(self, tool: Json) -> ToolSpec | None:
        if known := self.known.get(tool["name"]):
            return known.spec
        return by_hints(tool) if self.session.gate.policy.mcp.trust_hints else None

    def _denied(self, tool: Json) -> bool:
        return is_denied(self.session, tool["name"], self._spec(tool), self.known.get(tool["name"]))

    async def _tool_call(
        self, exchange: Exchange, server: SendToServer, call_id: str, tool: Json, arguments: Json
    ) -> Json:
        gate, name = self.session.gate, tool["name"]
        known, spec = self.known.get(name), self._spec(tool)
        html = gate.spec(name).returns == "html"
        if known:
            arguments, spec = await asyncio.to_thread(known.judged, arguments, gate.paths)
        reply: Json = {}

        async def body(**checked: Any) -> Any:
            if not gate.policy.observe:
                self.pins.keep(gate.store, call_id, tool)
                self._shown.pop(name, None)
            if known:
                checked = await asyncio.to_thread(known.sent, checked, gate.paths)
            # A task's result comes by another request, where it would miss the sanitizer.
            dropped = (*_CARRIED, "task") if html else _CARRIED
            reply.update(await self._rounds(exchange, server, tool, dropped, arguments=checked))
            if "error" in reply or (reply["result"].get("isError") and not html):
                raise ServerError(" ".join(texts(_complaint(reply))))
            return wrap_result(said(reply), html=html)

        return await self._through_gate(
            exchange, reply, name, arguments, body, spec=spec, call_id=call_id
        )

    async def _resource_or_prompt(self, exchange: Exchange, server: SendToServer) -> Json:
        """Judged as a tool that has the method's name, if it names a file or a URL."""
        method, workspace = exchange.method, str(self.session.gate.paths.root)
        call = await asyncio.to_thread(references.as_call, method, exchange.params, workspace)
        if call is None:
            return self.cleaned(await self._rounds(exchange, server, None, _CARRIED))
        reply: Json = {}

        async def body(**_: Any) -> Any:
            reply.update(await self._rounds(exchange, server, None, _CARRIED))
            if "error" in reply:
                raise ServerError(reply["error"]["message"])
            if "cacheScope" in reply["result"]:
                reply["result"]["cacheScope"] = "private"
            return said(reply)

        return await self._through_gate(exchange, reply, method, call[0], body, spec=call[1])

    async def _through_gate(self, exchange: Exchange, reply: Json, *call: Any, **keys: Any) -> Json:
        """Run `gate.acall`, whose body fills `reply`, and give that reply as it is filtered."""
        approver = exchange.elicit if self.elicit and exchange.can_elicit else None
        session = self.session
        try:
            parts = await session.gate.acall(*call, session=session, approver=approver, **keys)
        except Exception as error:
            if isinstance(error, Blocked) or not reply:
                raise
            return self.cleaned(reply)
        return rewrite_meta(rewrite(reply, unwrap_result(parts)), self.without_secrets)

    async def _rounds(
        self,
        exchange: Exchange,
        server: SendToServer,
        tool: Json | None,
        dropped: tuple[str, ...],
        **replaced: Json,
    ) -> Json:
        """Call the server, and again with the client's answers for as long as it has questions."""
        carried: Json = {}
        while True:
            params = {key: value for key, value in exchange.params.items() if key not in dropped}
            reply = await server(exchange.method, params | carried | replaced, tool)
            if reply.get("result", {}).get("resultType") != "input_required":
                return reply
            result = self.cleaned(reply)["result"]
            try:
                async with asyncio.timeout(self.session.gate.policy.approval.pause_timeout):
                    responses = await exchange.pause(result)
            except TimeoutError:
                raise unapproved("timeout") from None
            both = zip(_CARRIED, (result.get("requestState"), responses or None), strict=True)
            carried = {key: value for key, value in both if value is not None}


async def _definitions(server: SendToServer, name: str, meta: Json) -> list[Json]:
    """What the server now lists under a name. It need not have said that this has changed."""
    found: list[Json] = []
    params: Json = {"_meta": meta} if meta else {}
    for _ in range(_MOST_PAGES):
        reply = await server("tools/list", params, None)
        if "error" in reply:
            raise ServerError(f"it cannot list its tools: {reply['error']['message']}")
        found += (tool for tool in reply["result"]["tools"] if tool["name"] == name)
        if not (cursor := reply["result"].get("nextCursor")):
            return found
        params = {**params, "cursor": cursor}
    raise ServerError(f"its list of tools has over {_MOST_PAGES} pages")


def _complaint(reply: Json) -> list[Any]:
    if "error" in reply:
        return [reply["error"]["message"]]
    return [block.get("text") for block in reply["result"].get("content", ())]


def _refusal(method: str, params: Json, text: str) -> Json:
    if method in references.METHODS:  # Only a tool's result has a place for an error.
        return failure(types.INVALID_PARAMS, text)
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return {"result": {**result, "resultType": "complete"} if envelope(params) else result}
