"""Putting an ask to the user of an MCP client, on either generation of the protocol.

The older one lets a server send a request of its own in the middle of a call. The newer one
returns the question as the call's result, and the client repeats the call with the answer.
"""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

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
from agentguard.core.values import with_fields

_KEY = "agentguard"
_STATE = "agentguard.1:"
_CARRIED = ("requestState", "inputResponses")
_FORM: dict[str, Any] = {"type": "object", "properties": {}}
_ORIGINAL = "_agentguard_handler"
_BRIDGE = "_agentguard"


@dataclass
class _CallRequest:
    """One `tools/call` request."""

    context: ServerRequestContext[Any, Any]
    call_id: str
    approved: bool | None
    question: dict[str, Any] | None = None


_current_request: ContextVar[_CallRequest | None] = ContextVar("agentguard_mcp_round", default=None)


def with_text(result: Any, note: str) -> Any:
    """One more block of content, which leaves a structured result true to its schema."""
    block = types.TextContent(type="text", text=note)
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        return result | {"content": [*result["content"], block.model_dump(exclude_none=True)]}
    if isinstance(getattr(result, "content", None), list):
        return with_fields(result, {"content": [*result.content, block]})
    return result


async def run_guarded(
    bridge: Bridge,
    tool: FrameworkTool,
    arguments: Any,
    context: Any,
    body: Callable[[Arguments], Awaitable[Any]],
    with_note: Callable[[Any, str], Any] = with_text,
) -> Any:
    """`Bridge.acall` for the request in hand."""
    current = _current_request.get()

    async def nested(checked: Arguments) -> Any:
        # A tool that calls another cannot pause for it, nor lend it its own approval.
        token = _current_request.set(None)
        try:
            return await body(checked)
        finally:
            _current_request.reset(token)

    call = FrameworkCall(
        tool, arguments, current.call_id if current else None, context, with_note=with_note
    )
    if current is None or not bridge.pauses:
        return await bridge.inline().acall(call, nested)
    if current.approved is None:  # An answer counts, whatever the client says that it can do now.
        if not _can_elicit(current.context) or await bridge.needs_role(call):
            return await bridge.inline().acall(call, nested)
        if current.context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return await bridge.acall(replace(call, approver=_eliciting(current.context)), nested)
    try:
        return await bridge.acall(replace(call, approved=current.approved), nested)
    except ApprovalPending as pending:
        current.question = bridge.question(pending.id)
        raise


def enable_questions(
    bridge: Bridge, server: Server[Any], wrap: Callable[[Any], Any] = lambda it: it
) -> None:
    """Let `run_guarded` ask. `wrap` is applied to the server's own handler of `tools/call`."""
    if (entry := server.get_request_handler("tools/call")) is None:
        raise TypeError("this server has no handler for tools/call: add it before guarding")
    original = getattr(entry.handler, _ORIGINAL, entry.handler)
    inner = wrap(original)

    async def handler(context: ServerRequestContext[Any, Any], params: Any) -> Any:
        with _request(context) as current:
            if current.context is not context:
                params = type(params).model_validate(current.context.params)
            result = await inner(current.context, params)
        return result if current.question is None else _paused(current, current.question)

    vars(handler).update({_ORIGINAL: original, _BRIDGE: bridge})
    server.add_request_handler("tools/call", entry.params_type, handler)


def bridge_of(server: Server[Any]) -> Bridge | None:
    entry = server.get_request_handler("tools/call")
    return getattr(entry.handler, _BRIDGE, None) if entry else None


@dataclass
class QuestionMiddleware:
    """`enable_questions` for an `MCPServer`, whose handlers are private."""

    bridge: Bridge

    async def __call__(self, ctx: ServerRequestContext[Any, Any], call_next: Any) -> Any:
        if ctx.method != "tools/call":
            return await call_next(ctx)
        with _request(ctx) as current:
            result = await call_next(current.context)
        if current.question is None:
            return result
        # The SDK has put the server's name on the result that this one replaces.
        meta = result.get("_meta") if isinstance(result, dict) else None
        return _paused(current, current.question).model_copy(update={"meta": meta})


@contextmanager
def _request(context: ServerRequestContext[Any, Any]) -> Iterator[_CallRequest]:
    current = _resumed(context)
    token = _current_request.set(current)
    try:
        yield current
    finally:
        _current_request.reset(token)


def _paused(current: _CallRequest, question: dict[str, Any]) -> types.InputRequiredResult:
    # The tool's own questions share this one channel, so what they have gathered rides along.
    theirs = {
        key: value for key, value in (current.context.params or {}).items() if key in _CARRIED
    }
    form = types.ElicitRequestFormParams(message=wording(question), requested_schema=_FORM)
    return types.InputRequiredResult(
        input_requests={_KEY: types.ElicitRequest(params=form)},
        request_state=_STATE + json.dumps([current.call_id, theirs]),
    )


def _resumed(context: ServerRequestContext[Any, Any]) -> _CallRequest:
    """Take our answer out of a repeated call, and put back what the tool had gathered."""
    params = context.params or {}
    state = params.get("requestState")
    if not (isinstance(state, str) and state.startswith(_STATE)):
        return _CallRequest(context, os.urandom(16).hex(), None)
    call_id, theirs = json.loads(state.removeprefix(_STATE))
    answer = (types.CallToolRequestParams.model_validate(params).input_responses or {}).get(_KEY)
    approved = None if answer is None else getattr(answer, "action", None) == "accept"
    restored = {**params, **{key: theirs.get(key) for key in _CARRIED}}
    return _CallRequest(replace(context, params=restored), str(call_id), approved)


def _can_elicit(context: ServerRequestContext[Any, Any]) -> bool:
    capabilities = context.session.client_capabilities
    able = capabilities.elicitation if capabilities else None
    modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    reachable = modern or context.session.can_send_request
    return reachable and able is not None and (able.form is not None or able.url is None)


def _eliciting(context: ServerRequestContext[Any, Any]) -> Approver:
    async def approver(request: Request) -> Answer:
        text = wording(question(request))
        result = await context.session.elicit_form(text, _FORM, context.request_id)
        return Answer.ONCE if result.action == "accept" else Answer.DENY

    return approver
