"""Your own MCP server, on the official SDK. For someone else's, see `agentguard mcp`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar, Unpack

from mcp import Client, types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool, ToolManager

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkTool, GuardOptions
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.mcp_asking import (
    QuestionMiddleware,
    bridge_of,
    enable_questions,
    run_guarded,
    with_text,
)
from agentguard.adapters.private_api import PrivateApi
from agentguard.core.errors import Blocked
from agentguard.gate import Gate

__all__ = ["acheck", "check", "guard"]

S = TypeVar("S", bound=MCPServer[Any] | Server[Any])

_API = PrivateApi("mcp", ">=2.3,<2.5")


def guard(server: S, gate: Gate, **options: Unpack[GuardOptions]) -> S:
    """Guard an MCP server in place, with the tools that are added later.

    With `pause=True`, the client's user is asked by elicitation, if the client supports that. A
    `session=` function is given the `Context`, or a low-level server's `ServerRequestContext`.

    Args:
        server: The `MCPServer` or low-level `Server`.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same server.

    Raises:
        PolicyError: A spec does not fit its tool.
        TypeError: `server` is of another type.
    """
    bridge = Bridge(gate, options)
    if isinstance(server, MCPServer):
        _guard_functions(bridge, server)
    elif isinstance(server, Server):
        _guard_handler(bridge, server)
    else:
        raise TypeError(f"guard() takes an MCPServer or a Server, not a {type(server).__name__}")
    return server


def check(server: MCPServer[Any] | Server[Any], gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    Args:
        server: The `MCPServer` or low-level `Server`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return asyncio.run(acheck(server, gate))


async def acheck(server: MCPServer[Any] | Server[Any], gate: Gate) -> list[str]:
    """Do what `check` does, inside a running event loop.

    Args:
        server: The `MCPServer` or low-level `Server`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem. The list is empty if all is well.
    """
    if isinstance(server, MCPServer):
        ours = (each.bridge for each in server.middleware if isinstance(each, QuestionMiddleware))
        return policy_warnings(gate, [next(ours, None)], _functions(server))
    async with Client(server) as client:
        tools = await _all_pages(lambda cursor: client.list_tools(cursor=cursor))
    return policy_warnings(gate, [bridge_of(server)], tools)


def _tool_manager(server: MCPServer[Any]) -> ToolManager:
    """PRIVATE API, all that this module uses.

    The public hooks, middleware and extensions, see the arguments before JSON in strings is parsed
    and validators run. Only the manager leads to a tool's function.
    """
    _API.require(server, "_tool_manager", "middleware")
    manager = server._tool_manager  # noqa: SLF001
    _API.require(manager, "call_tool", "get_tool", "list_tools")
    for name in ("fn", "is_async", "fn_metadata", "context_kwarg", "resolved_params"):
        if name not in Tool.model_fields:
            raise _API.missing(name)
    _API.require(Tool.model_fields["fn_metadata"].annotation, "call_fn")
    return manager


def _functions(server: MCPServer[Any]) -> list[FrameworkTool]:
    return [FrameworkTool(t.name, t.parameters, t.fn) for t in _tool_manager(server).list_tools()]


def _guard_functions(bridge: Bridge, server: MCPServer[Any]) -> None:
    manager = _tool_manager(server)
    bridge.verify(_functions(server))

    async def call_tool(name: str, arguments: Arguments, context: Any, **rest: Any) -> Any:
        if (tool := manager.get_tool(name)) is None:
            raise ToolError(f"Unknown tool: {name}")

        async def function(**values: Any) -> Any:
            own = (tool.context_kwarg, *tool.resolved_params)
            injected = {key: values.pop(key) for key in own if key in values}

            def body(checked: Arguments) -> Awaitable[Any]:
                return tool.fn_metadata.call_fn(tool.fn, tool.is_async, values | checked, injected)

            known = FrameworkTool(tool.name, tool.parameters, tool.fn)
            ran = run_guarded(bridge, known, values, context, body, keep_note)
            return await _refusal_as_result(ran)

        # The note goes in once the SDK has held the function's value to its schema.
        notes: list[str] = []

        def keep_note(value: Any, note: str) -> Any:
            notes.append(note)
            return value

        guarded = tool.model_copy(update={"fn": function, "is_async": True})
        result = await guarded.run(arguments, context, **rest)
        return with_text(result, notes[0]) if notes else result

    vars(manager)["call_tool"] = call_tool
    others = [each for each in server.middleware if not isinstance(each, QuestionMiddleware)]
    server.middleware[:] = [*others, QuestionMiddleware(bridge)]


def _guard_handler(bridge: Bridge, server: Server[Any]) -> None:
    async def described(context: Any, name: str) -> FrameworkTool:
        if entry := server.get_request_handler("tools/list"):
            for tool in await _all_pages(
                lambda cursor: entry.handler(context, types.PaginatedRequestParams(cursor=cursor))
            ):
                if tool.name == name:
                    return tool
        return FrameworkTool(name)

    def wrap(inner: Any) -> Any:
        async def handler(context: Any, params: types.CallToolRequestParams) -> Any:
            def body(checked: Arguments) -> Any:
                return inner(context, params.model_copy(update={"arguments": checked}))

            tool = await described(context, params.name)
            return await _refusal_as_result(
                run_guarded(bridge, tool, params.arguments or {}, context, body)
            )

        return handler

    enable_questions(bridge, server, wrap)


async def _all_pages(page_at: Any) -> list[FrameworkTool]:
    tools: list[FrameworkTool] = []
    cursor = None
    while True:
        page = types.ListToolsResult.model_validate(await page_at(cursor))
        tools += [FrameworkTool(tool.name, tool.input_schema, raw=True) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return tools


async def _refusal_as_result(call: Awaitable[Any]) -> Any:
    try:
        return await call
    except Blocked as blocked:
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=str(blocked))]
        return types.CallToolResult(content=content, is_error=True)
