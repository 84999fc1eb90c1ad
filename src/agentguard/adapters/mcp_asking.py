"""Putting an ask to the user of an MCP client, on either generation of the protocol.

The older one lets a server send a request of its own in the middle of a call. The newer one
returns the question as the call's result, and the client repeats the call with the answer.
"""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.mcpserver.resolve import _uses_input_required

from agentguard.adapters.bridge import (
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    question,
    wording,
)
from agentguard.approval import Answer, Approver, Request
from agentguard.core.errors import ApprovalPending

_KEY = "agentguard"
_STATE = "agentguard.1:"
_FORM: dict[str, Any] = {"type": "object", "properties": {}}
_ORIGINAL = "_agentguard_handler"
_BRIDGE = "_agentguard"


@dataclass
class _Round:
    """One `tools/call` request."""

    context: ServerRequestContext[Any, Any]
    call_id: str
    approved: bool | None
    question: dict[str, Any] | None = None


_round: ContextVar[_Round | None] = ContextVar("agentguard_mcp_round", default=None)


async def through(
    bridge: Bridge,
    tool: FrameworkTool,
    arguments: Any,
    context: Any,
    body: Callable[[Arguments], Awaitable[Any]],
) -> Any:
    """`Bridge.acall` for the request in hand."""
    now = _round.get()

    async def alone(checked: Arguments) -> Any:
        # A tool that calls another cannot pause for it, nor lend it its own approval.
        token = _round.set(None)
        try:
            return await body(checked)
        finally:
            _round.reset(token)

    call = FrameworkCall(tool, arguments, now.call_id if now else None, context)
    if now is None or not bridge.pauses or not _can_elicit(now.context):
        return await bridge.inline().acall(call, alone)
    if not _uses_input_required(now.context.protocol_version):
        return await bridge.acall(replace(call, approver=_eliciting(now.context)), alone)
    try:
        return await bridge.acall(replace(call, approved=now.approved), alone)
    except ApprovalPending as pending:
        now.question = bridge.question(pending.id)
        raise


def carry_questions(
    bridge: Bridge, server: Server[Any], wrap: Callable[[Any], Any] = lambda it: it
) -> None:
    """Let `through` ask. `wrap` is applied to the server's own handler of `tools/call`."""
    if (entry := server.get_request_handler("tools/call")) is None:
        raise TypeError("this server has no handler for tools/call: add it before guarding")
    original = getattr(entry.handler, _ORIGINAL, entry.handler)
    inner = wrap(original)

    async def handler(context: ServerRequestContext[Any, Any], params: Any) -> Any:
        now, params = _resumed(context, params)
        token = _round.set(now)
        try:
            result = await inner(now.context, params)
        finally:
            _round.reset(token)
        return result if now.question is None else _paused(now.call_id, now.question, params)

    vars(handler).update({_ORIGINAL: original, _BRIDGE: bridge})
    server.add_request_handler("tools/call", entry.params_type, handler)


def installed(server: Server[Any]) -> Bridge | None:
    entry = server.get_request_handler("tools/call")
    return getattr(entry.handler, _BRIDGE, None) if entry else None


def _paused(call_id: str, question: dict[str, Any], params: Any) -> types.InputRequiredResult:
    # The tool's own questions share this one channel, so what they have gathered rides along.
    theirs = params.model_dump(
        mode="json", by_alias=True, include={"request_state", "input_responses"}, exclude_none=True
    )
    form = types.ElicitRequestFormParams(message=wording(question), requested_schema=_FORM)
    return types.InputRequiredResult(
        input_requests={_KEY: types.ElicitRequest(params=form)},
        request_state=_STATE + json.dumps([call_id, theirs]),
    )


def _resumed(context: ServerRequestContext[Any, Any], params: Any) -> tuple[_Round, Any]:
    state = params.request_state or ""
    if not state.startswith(_STATE):
        return _Round(context, os.urandom(16).hex(), None), params
    call_id, theirs = json.loads(state.removeprefix(_STATE))
    answer = (params.input_responses or {}).get(_KEY)
    approved = None if answer is None else getattr(answer, "action", None) == "accept"
    carried = {key: theirs.get(key) for key in ("requestState", "inputResponses")}
    restored = {**(context.params or {}), **carried}
    now = _Round(replace(context, params=restored), str(call_id), approved)
    return now, type(params).model_validate(restored)


def _can_elicit(context: ServerRequestContext[Any, Any]) -> bool:
    capabilities = context.session.client_capabilities
    able = capabilities.elicitation if capabilities else None
    reachable = _uses_input_required(context.protocol_version) or context.session.can_send_request
    return reachable and able is not None and (able.form is not None or able.url is None)


def _eliciting(context: ServerRequestContext[Any, Any]) -> Approver:
    async def approver(request: Request) -> Answer:
        text = wording(question(request))
        result = await context.session.elicit_form(text, _FORM, context.request_id)
        return Answer.ONCE if result.action == "accept" else Answer.DENY

    return approver
