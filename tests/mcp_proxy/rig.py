"""A server that the tests control, and the proxy in front of it, all in this process."""

import asyncio
import sys
from contextlib import asynccontextmanager

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client._memory import InMemoryTransport
from mcp.server import Server
from mcp.shared.memory import create_client_server_memory_streams

from agentguard.mcp_proxy.calls import GuardedCalls
from agentguard.mcp_proxy.peers import Peer
from agentguard.mcp_proxy.pins import ToolPins
from agentguard.mcp_proxy.relay import Relay
from tests.support import make_gate

SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "paths": {"type": "array", "items": {"type": "string"}},
        "count": {"type": "integer"},
    },
}
ENVELOPE = {
    types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
    types.CLIENT_CAPABILITIES_META_KEY: {"elicitation": {}},
}


class Backend:
    """Lists `tools`, one to a page. Keeps its `calls`, and gives each the `result`."""

    def __init__(self, *names):
        self.tools = {name: {"name": name, "inputSchema": SCHEMA} for name in names}
        self.calls, self.result = [], {"content": [{"type": "text", "text": "done"}]}
        self.server = Server("backend", on_list_tools=self._list, on_call_tool=self._call)

    async def _list(self, context, params):
        at, tools = int(params.cursor or 0), list(self.tools.values())
        cursor = str(at + 1) if at + 1 < len(tools) else None
        return types.ListToolsResult(tools=tools[at : at + 1], next_cursor=cursor)

    async def _call(self, context, params):
        self.calls.append(params.arguments)
        result = await self.result() if callable(self.result) else self.result
        if isinstance(result, MCPError):
            raise result
        return types.CallToolResult.model_validate(result)


class Proxy:
    def __init__(self, server, workspace, *, known=None, name="backend", **keys):
        self.server, pins = server, ToolPins(name)
        self.gate = make_gate(workspace, guards=[pins], **keys)
        self.calls = GuardedCalls(self.gate.session(), pins, known or {}, elicit=True)

    @asynccontextmanager
    async def transport(self):
        is_transport = hasattr(self.server, "__aenter__")
        async with (
            self.server if is_transport else InMemoryTransport(self.server) as theirs,
            create_client_server_memory_streams() as (client, ours),
        ):
            relay = asyncio.create_task(Relay(Peer(ours), Peer(theirs), self.calls).run())
            try:
                yield client
            finally:
                await client[1].aclose()
                await relay

    def client(self, mode, **options):
        return Client(self.transport(), mode=mode, cache=None, **options)

    @asynccontextmanager
    async def raw(self):
        """A client on the newer protocol that sends whatever it is told to."""
        async with self.transport() as streams:
            peer = Peer(streams)

            async def drain():
                async for _ in peer.messages():
                    pass

            async def call(name, arguments, **more):
                params = {"name": name, "arguments": arguments, "_meta": ENVELOPE, **more}
                return (await peer.request({"method": "tools/call", "params": params}))["result"]

            task, call.peer = asyncio.create_task(drain()), peer
            yield call
            task.cancel()

    def outcomes(self):
        return [event["outcome"] for event in self.gate.events]


class User:
    """Answers each elicitation alike, and keeps the questions."""

    def __init__(self, action="accept", **content):
        self.action, self.content, self.asked = action, content, []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        return types.ElicitResult(action=self.action, content=self.content)


def text(result):
    return "".join(block.text for block in result.content)


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def proxied(folder, policy, *words, **environment):
    """The real command, with a policy file of this text."""
    (folder / "policy.toml").write_text(policy)
    words = ["-m", "agentguard", "mcp", "--policy", folder / "policy.toml", *words]
    return StdioServerParameters(command=sys.executable, args=[*map(str, words)], env=environment)
