"""An MCP server whose file tools stay inside one folder, and ask the client's user to write."""

# needs: mcp

import asyncio
import tempfile

from mcp import Client, types
from mcp.server.mcpserver import MCPServer

from agentguard import Gate, Policy, ToolSpec
from agentguard.adapters.mcp import guard


def notes_server(folder: str) -> MCPServer:
    gate, server = Gate(Policy(workspace=folder)), MCPServer("notes")

    @server.tool()
    def read_note(path: str) -> str:
        with gate.paths.open(path) as file:
            return file.read()

    @server.tool()
    def write_note(path: str, text: str) -> str:
        with gate.paths.open(path, "w") as file:
            file.write(text)
        return "Saved."

    specs = {"read_note": ToolSpec(reads="path"), "write_note": ToolSpec(writes="path")}
    return guard(server, gate, specs=specs, pause=True)


async def agree(context, question):
    print(question.message)
    return types.ElicitResult(action="accept")


async def main(folder: str) -> None:
    async with Client(notes_server(folder), elicitation_callback=agree) as client:
        for tool, arguments, refused in [
            ("write_note", {"path": "todo.txt", "text": "Buy milk"}, False),
            ("read_note", {"path": "todo.txt"}, False),
            ("read_note", {"path": "../elsewhere.txt"}, True),
        ]:
            result = await client.call_tool(tool, arguments)
            print(result.content[0].text)
            assert result.is_error == refused


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder))
