"""One isolated browser for an agent, with its tools and its MCP endpoint."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any, Self

from playwright.async_api import async_playwright

from agentguard.approval.answers import PLAN_TOOL
from agentguard.browser import connection as connection_file
from agentguard.browser import tools
from agentguard.browser.endpoint import Endpoint
from agentguard.browser.enforcement import Enforcer
from agentguard.browser.errors import BrowserError
from agentguard.browser.guarded_browser import GuardedBrowser
from agentguard.browser.tool_context import ToolContext
from agentguard.browser.tool_definition import WorkbenchTool
from agentguard.confine.proxy import Resolver
from agentguard.core.calls import ToolCall, ToolSpec
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate, Session
from agentguard.gate.signatures import guarded_tool

_WATCH_SECONDS = 0.1


class Workbench:
    """A guarded Chromium that an agent drives through MCP tools.

    It is set up by the `[browser]` table of the gate's policy, and runs for the length of an `async
    with` block. It serves MCP at `url` to whoever has `token`.

    Args:
        gate: The gate that decides each tool call and each request.
        connection: A file to write the URL and the token to, which only its owner can read.
        port: The loopback port. By default, a free one is used.
        session: The session that the calls belong to. By default, a new one is started for the
            agent that `browser.name` names.
        resolver: A function from a host name and a port to IP addresses, to use in place of the
            system's DNS.

    Raises:
        ValueError: The session belongs to another gate.
        BrowserError: Chromium cannot be started when the block is entered.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        connection: str | os.PathLike[str] | None = None,
        port: int = 0,
        session: Session | None = None,
        resolver: Resolver | None = None,
    ) -> None:
        if session is not None and session.gate is not gate:
            raise ValueError("that session belongs to another gate")
        self.session = session or gate.session(agent=gate.policy.browser.name)
        self._enforcer = Enforcer(self.session)
        self._file = None if connection is None else Path(connection).expanduser().absolute()
        self._port, self._resolver = port, resolver
        self._reserved: set[int] = set()
        self._token = connection_file.new_token()
        self._endpoint: Endpoint | None = None
        self._tools: dict[str, WorkbenchTool] = {}
        self._host_specs: dict[str, ToolSpec | None] = {}
        for function, spec in tools.BUILT_IN.items():
            scope = tools.RENAMED.get(function.__name__, function.__name__)
            self._add(
                WorkbenchTool.of(function, f"browser_{scope}", skip=2),
                scope,
                scope not in tools.OPT_IN,
            )
            gate.register(f"browser_{scope}", spec)  # For judging a plan before any call.
        self._tools[PLAN_TOOL] = WorkbenchTool.of(gate.plan_tool(asynchronous=True), PLAN_TOOL)

    @property
    def url(self) -> str:
        """The address of the MCP endpoint, while the workbench runs."""
        return self._running().url

    @property
    def token(self) -> str:
        """The bearer token that an MCP client must send."""
        self._take_up_token()
        return self._token

    def regenerate_token(self) -> str:
        """Replace the token. Clients with the old one are cut off, even in the middle of a call.

        Returns:
            The new token, which is also written to the connection file.
        """
        token = connection_file.new_token()
        try:
            if self._file and self._endpoint:
                connection_file.write(self._file, self.url, token)
        finally:
            self._replace_token(token)
        return token

    def reserve_port(self, port: int) -> None:
        """Keep every tab away from a port of this machine.

        Args:
            port: The port, such as that of a panel.
        """
        self._reserved.add(port)

    def add_action(
        self,
        function: Callable[..., Any],
        *,
        scope: str,
        name: str | None = None,
        spec: ToolSpec | None = None,
    ) -> None:
        """Serve a function of your application as one more tool, through the same gate.

        Args:
            function: The function to serve.
            scope: The key that switches it on. The tool is off until the policy sets that key to
                true under `[browser.scopes]`.
            name: The tool's name. By default, it is the function's name.
            spec: What the tool does. By default, that is what its `@guarded` says.

        Raises:
            ValueError: The name is taken, or is not a valid name for a tool.
        """
        name = name or function.__name__
        if name in self._tools or not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
            raise ValueError(f"{name!r} is taken, or is not a tool's name: pass another as name=")
        self._add(WorkbenchTool.of(function, name), scope, False)
        declared = guarded_tool(function)
        self._host_specs[name] = spec = spec or (declared.spec if declared else None)
        if spec:
            self.session.gate.register(name, spec, defaults=self._tools[name].defaults)

    async def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """Call one of the tools, as an MCP client would.

        Args:
            tool: The name of the tool.
            arguments: Its arguments, by name.

        Returns:
            The tool's result.

        Raises:
            Blocked: The gate refused the call.
            BrowserError: The workbench is not running, there is no such tool, or the browser could
                not do it.
        """
        self._running()
        if (found := self._tools.get(tool)) is None or not self._in_mode(tool):
            hint = suggestion(tool, (each.name for each in self._offered()))
            raise BrowserError(f"There is no tool {quoted(tool)}. {hint}")
        call = ToolCall(tool, found.bind(arguments or {}), os.urandom(8).hex())
        self._enforcer.recheck(call)
        if tool == PLAN_TOOL:
            with self.session:
                return await found.function(**call.arguments)
        if tool in self._host_specs:
            return await self._call_host(found.function, call)
        return await found.function(self._context, call, **call.arguments)

    async def __aenter__(self) -> Self:
        if self._endpoint:
            raise BrowserError("The workbench is running already.")
        self._check_policy()
        async with AsyncExitStack() as stack:
            endpoint = Endpoint(self._port, lambda: self.token, self._offered, self.call)
            stack.callback(endpoint.listener.close)
            self.reserve_port(endpoint.port)
            if self._file:
                connection_file.check_vacant(self._file)
                self.session.gate.hide(self._file)
            browser = GuardedBrowser(self._enforcer, self._reserved, self._resolver, driven=True)
            await browser.start(stack, await stack.enter_async_context(async_playwright()))
            self._context, self._loop = ToolContext(browser), asyncio.get_running_loop()
            if self._file:
                connection_file.write(self._file, endpoint.url, self._token)
                stack.callback(self._remove_file, self._file, endpoint.url)
                stack.callback(asyncio.create_task(self._watch_file()).cancel)
            self._endpoint = endpoint
            await stack.enter_async_context(endpoint.serving())
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._endpoint = None
        await self._stack.aclose()

    def _running(self) -> Endpoint:
        if self._endpoint is None:
            raise BrowserError("The workbench is not running. Use it inside `async with`.")
        return self._endpoint

    def _add(self, tool: WorkbenchTool, scope: str, default: bool) -> None:
        self._tools[tool.name] = tool
        self._enforcer.scopes[tool.name] = (scope, default)

    def _offered(self) -> list[WorkbenchTool]:
        names = filter(self._in_mode, filter(self._enforcer.in_scope, self._tools))
        return [self._tools[name] for name in names]

    def _in_mode(self, tool: str) -> bool:
        return tool != PLAN_TOOL or self.session.gate.policy.mode == "plan"

    def _check_policy(self) -> None:
        """A misspelled scope would leave the real one on."""
        gate, known = self.session.gate, {scope for scope, _ in self._enforcer.scopes.values()}
        for scope in gate.policy.browser.scopes.keys() - known:
            hint = suggestion(scope, known)
            raise PolicyError(f"browser.scopes: no tool has the scope {quoted(scope)}. {hint}")
        for name, site in gate.policy.browser.sites.items():
            if (decision := gate.hosts.check(site.url)).verdict is Verdict.DENY:
                raise PolicyError(f"browser.sites.{name}: {decision.reason}")

    async def _call_host(self, function: Callable[..., Any], call: ToolCall) -> Any:
        async def body(**arguments: Any) -> Any:
            self._enforcer.recheck(call)
            if iscoroutinefunction(function):
                result = await function(**arguments)
            else:
                result = await asyncio.to_thread(function, **arguments)
            self._enforcer.recheck(call)
            return result

        spec = self._host_specs[call.tool]
        arguments = self._tools[call.tool].defaults | dict(call.arguments)  # All are checked.
        return await self.session.gate.acall(
            call.tool, arguments, body, call_id=call.id, session=self.session, spec=spec
        )

    def _replace_token(self, token: str) -> None:
        if token != self._token and self._endpoint:
            self._loop.call_soon_threadsafe(self._endpoint.cut_off, self._token)
            self._token = token
            self.session.gate.record("channel", session=self.session, outcome="revoked")
        self._token = token

    def _take_up_token(self) -> None:
        """`agentguard workbench --regenerate-token` writes a new one to the file."""
        if self._file and self._endpoint:
            with suppress(BrowserError):
                url, token = connection_file.read(self._file)
                if url == self._endpoint.url:
                    self._replace_token(token)

    async def _watch_file(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._take_up_token()

    @staticmethod
    def _remove_file(file: Path, url: str) -> None:
        with suppress(BrowserError, OSError):
            if connection_file.read(file)[0] == url:
                file.unlink()
