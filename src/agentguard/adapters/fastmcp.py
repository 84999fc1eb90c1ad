"""FastMCP: middleware that covers a server's own, mounted and proxied tools."""

from __future__ import annotations

import asyncio
from typing import Any, TypeVar, Unpack

from fastmcp import FastMCP
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.providers.addressing import parse_hashed_backend_name
from fastmcp.server.server import _message_version
from fastmcp.tools import ToolResult
from mcp.types import CallToolRequestParams

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkTool, GuardOptions
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.mcp_asking import carry_questions, through
from agentguard.core.errors import Blocked
from agentguard.gate import Gate

__all__ = ["acheck", "check", "guard"]

S = TypeVar("S", bound=FastMCP[Any])


def guard(server: S, gate: Gate, **options: Unpack[GuardOptions]) -> S:
    """Guard the server in place, with the tools that are added or mounted later.

    With `pause=True` an ask goes to the client's user by elicitation, if the client has that. A
    `session=` function is given the `Context`.
    """
    if not isinstance(server, FastMCP):
        raise TypeError(f"guard() takes a FastMCP server, not a {type(server).__name__}")
    ours = _Guard(Bridge(gate, options), server)

    def go_last() -> None:
        """So that no middleware can change the arguments once they are judged."""
        server.middleware[:] = [*(m for m in server.middleware if not isinstance(m, _Guard)), ours]

    def add_middleware(middleware: Middleware) -> None:
        type(server).add_middleware(server, middleware)
        go_last()

    go_last()
    vars(server)["add_middleware"] = add_middleware
    carry_questions(ours.bridge, server._mcp_server)
    return server


def check(server: FastMCP[Any], gate: Gate) -> list[str]:
    """What does not fit between the server's tools and the policy."""
    return asyncio.run(acheck(server, gate))


async def acheck(server: FastMCP[Any], gate: Gate) -> list[str]:
    """`check`, inside an event loop."""
    tools = await server.list_tools(run_middleware=False)
    ours = next((each.bridge for each in server.middleware if isinstance(each, _Guard)), None)
    return policy_warnings(gate, [ours], [await _tool(tool) for tool in tools])


class _Guard(Middleware):
    def __init__(self, bridge: Bridge, server: FastMCP[Any]) -> None:
        self.bridge = bridge
        self._server = server

    async def on_call_tool(
        self,
        context: MiddlewareContext[CallToolRequestParams],
        call_next: CallNext[CallToolRequestParams, ToolResult],
    ) -> ToolResult:
        message = context.message

        async def body(checked: Arguments) -> ToolResult:
            try:
                changed = message.model_copy(update={"arguments": checked})
                return await call_next(context.copy(message=changed))
            except Exception as error:
                # FastMCP has wrapped what the body raised, and may have masked its text.
                cause: BaseException | None = error
                while cause and not isinstance(cause, Blocked):
                    cause = cause.__cause__
                if cause:
                    raise cause from None
                raise

        tool, arguments = await self._described(message), message.arguments or {}
        try:
            result: ToolResult = await through(
                self.bridge, tool, arguments, context.fastmcp_context, body
            )
        except Blocked as blocked:
            return ToolResult(str(blocked), is_error=True)
        return result

    async def _described(self, message: CallToolRequestParams) -> FrameworkTool:
        version = _message_version(message.meta, None)
        tool = await self._server.get_tool(message.name, version=version)
        # An app's tool has a second name, and the policy knows it by the first.
        if tool is None and (hashed := parse_hashed_backend_name(message.name)):
            tool = await self._server.get_tool_by_hash(*hashed, version=version)
        return await _tool(tool) if tool else FrameworkTool(message.name)


async def _tool(tool: Any) -> FrameworkTool:
    source = tool
    while isinstance(mounted := getattr(source, "_server", None), FastMCP):
        source = await mounted.get_tool(source._original_name)
    return FrameworkTool(tool.name, tool.parameters, getattr(source, "fn", None), raw=True)
