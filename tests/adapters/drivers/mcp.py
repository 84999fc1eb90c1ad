import asyncio
import json

from mcp import Client, MCPError, types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from agentguard.adapters import mcp
from tests.adapters.world import Driver


async def never(context, params):
    raise AssertionError("the driver answers by hand")


class Servers(Driver):
    """A real client stands in the model's place."""

    adapter, error = mcp, ToolError

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.elicits = options.get("pause")

    def build(self, tools, guard):
        server = guard(MCPServer("shop", log_level="CRITICAL"))
        for tool in tools:
            server.add_tool(tool)
        return server

    def served(self):
        return self.target

    def send(self, calls):
        async def session():
            async with Client(
                self.served(), elicitation_callback=never if self.elicits else None
            ) as client:
                self.script.schemas = (await client.list_tools()).tools
                return await asyncio.gather(
                    *(
                        client.session.call_tool(name, given, allow_input_required=True, **rest)
                        for name, given, rest in calls
                    ),
                    return_exceptions=True,
                )

        results = asyncio.run(session())
        if not any(isinstance(each, types.InputRequiredResult | Exception) for each in results):
            self.script.finish([each.model_dump() for each in results])
        return results

    def start(self):
        calls = self.script.numbered
        results = self.send([(name, given, {}) for _, name, given in calls])
        self.waiting = {
            id: (name, given, result)
            for (id, name, given), result in zip(calls, results, strict=True)
            if isinstance(result, types.InputRequiredResult)
        }
        self.paused = list(self.waiting)

    def answer(self, answers, amount):
        calls = []
        for id, (name, given, asked) in self.waiting.items():
            answer = types.ElicitResult(action="accept" if answers[id] else "decline")
            responses = dict.fromkeys(asked.input_requests, answer)
            rest = {"request_state": asked.request_state, "input_responses": responses}
            calls.append((name, {"amount": amount} if amount else given, rest))
        for result in self.send(calls):
            # The SDK may notice the edit itself.
            assert not isinstance(result, Exception) or (amount and isinstance(result, MCPError))


class LowLevel(Servers):
    def build(self, tools, guard):
        listed, by_name = MCPServer(log_level="CRITICAL"), {tool.__name__: tool for tool in tools}
        for tool in tools:
            listed.add_tool(tool, structured_output=False)

        async def list_tools(context, params):
            # A tool to a page, so that the adapter must follow the cursor.
            at, found = int(getattr(params, "cursor", None) or 0), await listed.list_tools()
            cursor = str(at + 1) if at + 1 < len(found) else None
            return types.ListToolsResult(tools=[found[at]], next_cursor=cursor)

        async def call_tool(context, params):
            result = await by_name[params.name](**params.arguments or {})
            return types.CallToolResult(
                content=[types.TextContent(type="text", text=json.dumps(result))]
            )

        async def reporting(context, call_next):
            try:
                return await call_next(context)
            except ToolError as error:
                raise MCPError(code=-32000, message=str(error)) from None

        server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)
        server.middleware.append(reporting)
        return guard(server)

    def send(self, calls):
        results = super().send(calls)
        if isinstance(results[0], MCPError):
            self.script.finish([results[0].message])
        return results
