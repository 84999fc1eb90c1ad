"""FastMCP: middleware that covers a server's own, mounted and proxied tools."""

from __future__ import annotations

import asyncio
from typing import Any, TypeVar, Unpack

from fastmcp import FastMCP
from fastmcp.exceptions import NotFoundError, ToolError
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools import Tool, ToolResult
from fastmcp.utilities.versions import VersionSpec
from mcp.server import Server
from mcp.types import CallToolRequestParams

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkTool, GuardOptions
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.mcp_asking import enable_questions, run_guarded
from agentguard.adapters.private_api import PrivateApi
from agentguard.core.errors import Blocked
from agentguard.gate import Gate

__all__ = ["acheck", "check", "guard"]

S = TypeVar("S", bound=FastMCP[Any])


def guard(server: S, gate: Gate, **options: Unpack[GuardOptions]) -> S:
    """Guard a FastMCP server in place, with the tools that are added or mounted later.

    With `pause=True`, the client's user is asked by elicitation, if the client supports that. A
    `session=` function is given the `Context`.

    Args:
        server: The `FastMCP` server.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same server.

    Raises:
        PolicyError: This version of FastMCP cannot be guarded.
        TypeError: `server` is of another type.
    """
    if not isinstance(server, FastMCP):
        raise TypeError(f"guard() takes a FastMCP server, not a {type(server).__name__}")
    bridge, private = Bridge(gate, options), _Private(server)
    others = [each for each in server.middleware if not isinstance(each, _Guard)]
    server.middleware = _GuardLast([*others, _Guard(bridge, server, private)])
    enable_questions(bridge, private.low_level)
    return server


def check(server: FastMCP[Any], gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    Args:
        server: The `FastMCP` server, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return asyncio.run(acheck(server, gate))


async def acheck(server: FastMCP[Any], gate: Gate) -> list[str]:
    """Do what `check` does, inside a running event loop.

    Args:
        server: The `FastMCP` server, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem. The list is empty if all is well.
    """
    tools = await server.list_tools(run_middleware=False)
    ours = next((each.bridge for each in server.middleware if isinstance(each, _Guard)), None)
    private = _Private(server)
    return policy_warnings(gate, [ours], [await _describe(private, tool) for tool in tools])


class _Private:
    """PRIVATE API, all that this module uses."""

    API = PrivateApi("fastmcp", ">=4.2.10,<4.3")

    def __init__(self, server: FastMCP[Any]) -> None:
        api, providers = self.API, "fastmcp.server.providers"
        api.require(server, "_mcp_server", "get_tool_by_hash", "middleware")
        # Middleware cannot give a tool back its own answers once the gate has asked in between.
        self.low_level: Server[Any] = server._mcp_server  # noqa: SLF001
        self.parse_hashed_name = api.load(f"{providers}.addressing", "parse_hashed_backend_name")
        self._mounted = api.load(f"{providers}.fastmcp_provider", "FastMCPProviderTool")
        sample = self._mounted.wrap(server, Tool(name="sample", parameters={}))
        api.require(sample, "_server", "_original_name")

    async def function(self, tool: Any) -> object:
        """A tool's function, which may have `@guarded`, also behind mounted servers."""
        while isinstance(tool, self._mounted):
            version = VersionSpec(eq=tool.version) if tool.version else None
            tool = await tool._server.get_tool(tool._original_name, version=version)  # noqa: SLF001
        return getattr(tool, "fn", None)


class _GuardLast(list[Middleware]):
    """Keeps the guard last, so that no middleware can change the arguments once they are judged."""

    def append(self, middleware: Middleware) -> None:
        super().append(middleware)
        self.sort(key=lambda each: isinstance(each, _Guard))


class _Guard(Middleware):
    def __init__(self, bridge: Bridge, server: FastMCP[Any], private: _Private) -> None:
        self.bridge = bridge
        self._server = server
        self._private = private

    async def on_call_tool(
        self,
        context: MiddlewareContext[CallToolRequestParams],
        call_next: CallNext[CallToolRequestParams, ToolResult],
    ) -> ToolResult:
        message = context.message
        if self._server.middleware[-1] is not self:
            raise ToolError(
                "Blocked: middleware after the gate could change this call. Tell the operator to "
                "add it with add_middleware(), or before guard()."
            )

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

        tool, arguments = await self._find_tool(message), message.arguments or {}
        try:
            result: ToolResult = await run_guarded(
                self.bridge, tool, arguments, context.fastmcp_context, body
            )
        except Blocked as blocked:
            return ToolResult(str(blocked), is_error=True)
        return result

    async def _find_tool(self, message: CallToolRequestParams) -> FrameworkTool:
        version = _requested_version(message)
        tool = await self._server.get_tool(message.name, version=version)
        # An app's tool has a second name, and the policy knows it by the first.
        if tool is None and (hashed := self._private.parse_hashed_name(message.name)):
            tool = await self._server.get_tool_by_hash(hashed[0], hashed[1], version=version)
        if tool is None:
            # Passed on, a name that only FastMCP can resolve would escape the tool's rules.
            raise NotFoundError(f"Unknown tool: {message.name!r}")
        return await _describe(self._private, tool)


def _requested_version(message: CallToolRequestParams) -> VersionSpec | None:
    """From `_meta.fastmcp.version`, where FastMCP's clients and its `call_tool` put it."""
    meta: Any = message.meta or {}
    version = meta.get("fastmcp", {}).get("version")
    if version is None:
        return None
    return VersionSpec(eq=version) if isinstance(version, str) else VersionSpec(**version)


async def _describe(private: _Private, tool: Tool) -> FrameworkTool:
    return FrameworkTool(tool.name, tool.parameters, await private.function(tool), raw=True)
