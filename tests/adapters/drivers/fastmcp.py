from fastmcp import FastMCP

from agentguard.adapters import fastmcp
from tests.adapters.drivers import mcp


class Servers(mcp.Servers):
    adapter, error = fastmcp, RuntimeError

    def build(self, tools, guard):
        server = guard(FastMCP("shop"))
        for tool in tools:
            server.tool(tool)
        return server

    def served(self):
        return self.target._mcp_server
