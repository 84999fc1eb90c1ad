"""Taking a `tools/call` through the gate to the server."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentguard.adapters.results import unwrap_result, wrap_result
from agentguard.adapters.schemas import BadArguments
from agentguard.approval.refusals import unapproved
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.core.values import map_text, texts
from agentguard.gate import Session
from agentguard.gate.redaction import redact
from agentguard.mcp_proxy.content import Json, rewrite, said
from agentguard.mcp_proxy.exchange import Exchange
from agentguard.mcp_proxy.peers import envelope
from agentguard.mcp_proxy.pins import Pins
from agentguard.mcp_proxy.servers import KnownTool
from agentguard.mcp_proxy.tools import by_hints, is_denied, typed

_MOST_PAGES = 1000
_CARRIED = ("requestState", "inputResponses")

Request = Callable[[str, Json, Json | None], Awaitable[Json]]
"""Sends the server a method and its parameters, about a tool if there is one."""


class ServerError(Exception):
    """The server's reply is an error."""


@dataclass
class Calls:
    """All that the proxy does about tools."""

    session: Session
    pins: Pins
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
        policy, parts = self.session.gate.policy, said(message)
        if scrubber := self.session._scrubber():
            parts = map_text(parts, lambda text, _: scrubber.text(text))
        if policy.redaction.results and not policy.observe:
            parts = map_text(parts, redact)
        return rewrite(message, parts)

    async def answer(self, exchange: Exchange, server: Request) -> Json:
        """The last reply to a call, whatever happens to it."""
        call_id, name = os.urandom(8).hex(), exchange.params["name"]
        try:
            versions = await _definitions(server, name, exchange.envelope)
            if not versions:
                reason = f"The server has no tool named {quoted(name)}."
                return self.refuse(exchange.params, reason, "tool.unknown")
            tool = versions[-1]
            arguments = typed(tool, exchange.params.get("arguments"))
            self.pins.compare(
                self.session.gate.store, call_id, [*versions, *self._shown.get(name, ())]
            )
            return await self._guarded(exchange, server, call_id, tool, arguments)
        except Blocked as blocked:
            return _tool_error(exchange.params, redact(str(blocked)))
        except BadArguments as problem:
            return self.refuse(exchange.params, f"{problem} Correct the call.", "argument.invalid")
        except Exception as error:
            reason = f"The proxy failed ({type(error).__name__}: {error}). Tell the operator."
            return self.cleaned(self.refuse(exchange.params, reason, "gate.error"))
        finally:
            self.pins.release(call_id)

    def refuse(self, params: Json, reason: str, rule: str) -> Json:
        """Audit and answer a call that does not get as far as the gate."""
        decision = refusal(redact(reason), rule)
        self.session.gate.record(
            "decision",
            session=self.session,
            tool=params["name"],
            verdict="deny",
            outcome="blocked",
            rule=rule,
            reason=decision.reason,
        )
        return _tool_error(params, str(Blocked(decision)))

    def _spec(self, tool: Json) -> ToolSpec | None:
        if known := self.known.get(tool["name"]):
            return known.spec
        return by_hints(tool) if self.session.gate.policy.mcp.trust_hints else None

    def _denied(self, tool: Json) -> bool:
        return is_denied(self.session, tool["name"], self._spec(tool), self.known.get(tool["name"]))

    async def _guarded(
        self, exchange: Exchange, server: Request, call_id: str, tool: Json, arguments: Json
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
            reply.update(await self._rounds(exchange, server, tool, checked, dropped))
            if "error" in reply or (reply["result"].get("isError") and not html):
                raise ServerError(" ".join(texts(_complaint(reply))))
            return wrap_result(said(reply), html=html)

        approver = exchange.elicit if self.elicit and exchange.can_elicit else None
        where: dict[str, Any] = {"call_id": call_id, "session": self.session, "spec": spec}
        try:
            parts = await gate.acall(name, arguments, body, approver=approver, **where)
        except Exception as error:
            if isinstance(error, Blocked) or not reply:
                raise
            return self.cleaned(reply)
        return rewrite(reply, unwrap_result(parts))

    async def _rounds(
        self,
        exchange: Exchange,
        server: Request,
        tool: Json,
        checked: Json,
        dropped: tuple[str, ...],
    ) -> Json:
        """Call the server, and again with the client's answers for as long as it has questions."""
        carried: Json = {}
        while True:
            params = {key: value for key, value in exchange.params.items() if key not in dropped}
            reply = await server("tools/call", {**params, **carried, "arguments": checked}, tool)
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


async def _definitions(server: Request, name: str, meta: Json) -> list[Json]:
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


def _tool_error(params: Json, text: str) -> Json:
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return {"result": {**result, "resultType": "complete"} if envelope(params) else result}
