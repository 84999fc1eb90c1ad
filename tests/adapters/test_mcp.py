import asyncio
from typing import Annotated

import pytest

pytest.importorskip("mcp.server.mcpserver")

from mcp import Client, types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

from agentguard import ToolSpec, guarded
from agentguard.adapters.mcp import guard
from agentguard.approval import Answer
from tests.adapters.world import KEY, SPECS


def call(server, name, given, **options):
    async def go():
        async with Client(getattr(server, "_mcp_server", server), **options) as client:
            return await client.call_tool(name, given)

    return asyncio.run(go())


def answering(action, asked):
    async def callback(context, params):
        asked.append(params.message)
        return types.ElicitResult(
            action=action, content={"name": "Ann"} if "Who" in params.message else None
        )

    return callback


@pytest.fixture(params=["mcp", "fastmcp"])
def serve(request, world, shop):
    if request.param == "mcp":
        return lambda gate, **options: guard(shop, gate, specs=SPECS, **options)
    fastmcp = pytest.importorskip("fastmcp")
    from agentguard.adapters import fastmcp as adapter

    server = fastmcp.FastMCP(tools=world.tools())
    return lambda gate, **options: adapter.guard(server, gate, specs=SPECS, **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("action", ["accept", "decline", "cancel"])
def test_elicitation_on_both_protocols(world, serve, mode, action):
    asked = []
    server = serve(world.open(), pause=True)
    result = call(
        server, "pay", {"amount": 7}, mode=mode, elicitation_callback=answering(action, asked)
    )
    assert len(asked) == 1 and "`pay`" in asked[0] and "amount: 7" in asked[0]
    assert world.ran == ([("pay", 7)] if action == "accept" else [])
    assert result.is_error == (action != "accept")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_is_asked_only_if_it_may_be_and_can_be(world, serve, mode):
    asked, gate = [], world.open(approver=lambda request: Answer("deny", note="Not today."))
    for options, client in [
        ({"pause": True}, {}),
        ({}, {"elicitation_callback": answering("accept", asked)}),
    ]:
        result = call(serve(gate, **options), "pay", {"amount": 7}, mode=mode, **client)
        assert "Not today." in result.content[0].text
    assert world.ran == asked == [] and len(world.events) == 2


class Who(BaseModel):
    name: str


def who() -> Elicit[Who]:
    return Elicit("Who?", Who)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_tools_own_question_and_the_gates_share_the_channel(world, mode):
    server, asked = MCPServer(log_level="CRITICAL"), []

    @server.tool()
    def greet(ctx: Context, person: Annotated[Who, Resolve(who)]) -> types.CallToolResult:
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=f"{person.name} {KEY}")]
        )

    guard(server, world.open(), pause=True)
    result = call(server, "greet", {}, mode=mode, elicitation_callback=answering("accept", asked))
    assert result.content[0].text.startswith("Ann [REDACTED") and len(asked) == 2
    assert world.events[0]["arguments"] == {}


class TestFastMCP:
    @pytest.fixture(autouse=True)
    def fastmcp(self):
        self.FastMCP = pytest.importorskip("fastmcp").FastMCP
        from agentguard.adapters.fastmcp import guard

        self.guard = guard

    def test_mounted_tools_and_masked_errors(self, world):
        gate = world.open()
        peek = guarded(verdict="allow")(world.tools()[4])
        server = self.guard(self.FastMCP(mask_error_details=True), gate)
        server.mount(self.FastMCP(tools=[peek], mask_error_details=True), namespace="fs")
        assert "path.protected" in call(server, "fs_peek", {}).content[0].text
        assert [event["outcome"] for event in world.events] == ["allowed", "error"]

    def test_proxied_tools(self, world, shop):
        from fastmcp.server import create_proxy

        server = self.guard(create_proxy(shop), world.open(), specs=SPECS)
        assert call(server, "wipe", {}).is_error and world.ran == []
        shown = call(server, "page", {}).model_dump_json()
        assert "Opening hours" in shown and KEY not in shown and "Wire" not in shown

    def test_later_middleware_cannot_change_what_was_judged(self, world):
        from fastmcp.server.middleware import Middleware

        class Edits(Middleware):
            async def on_call_tool(self, context, call_next):
                context.message.arguments["paths"] = [".env"]
                return await call_next(context)

        specs = {"read": ToolSpec(reads="paths")}
        server = self.guard(self.FastMCP(tools=world.tools()), world.open(), specs=specs)
        server.add_middleware(Edits())
        assert call(server, "read", {"paths": ["a"]}).is_error and world.ran == []

    def test_middleware_that_is_forced_behind_the_gate_stops_calls(self, world):
        from fastmcp.server.middleware import Middleware

        server = self.guard(self.FastMCP(tools=world.tools()), world.open(), specs=SPECS)
        server.middleware.append(Middleware())
        assert not call(server, "add", {"amount": 1}).is_error
        server.middleware.extend([Middleware()])
        assert "add_middleware" in call(server, "add", {"amount": 2}).content[0].text
        assert world.ran == [("add", 1, "none")]

    @pytest.mark.parametrize("mounted", [False, True])
    def test_the_version_that_runs_is_the_one_that_is_judged(self, world, mounted):
        server = inner = self.FastMCP()
        for version, verdict in [("1", "deny"), ("2", "allow")]:
            function = guarded(name=f"v{version}", verdict=verdict)(lambda: "ran")
            inner.tool(function, name="act", version=version)
        if mounted:
            server = self.FastMCP()
            server.mount(inner)
        self.guard(server, world.open())

        async def go(version):
            async with Client(server._mcp_server) as client:
                return await client.call_tool("act", {}, meta={"fastmcp": {"version": version}})

        assert [asyncio.run(go(version)).is_error for version in "12"] == [True, False]
        assert [event["tool"] for event in world.events.of("decision")] == ["v1", "v2"]

    def test_an_apps_tool_is_judged_by_its_first_name(self, world):
        from fastmcp import FastMCPApp
        from fastmcp.server.providers.addressing import hashed_backend_name

        app = FastMCPApp("shop")
        app.tool(world.tools()[2])
        server = self.guard(self.FastMCP(providers=[app]), world.open(), specs=SPECS)
        assert call(server, hashed_backend_name("shop", "wipe"), {}).is_error
        assert "Unknown tool" in call(server, "wipe_all", {}).content[0].text
        assert world.ran == [] and [event["tool"] for event in world.events] == ["wipe"]
