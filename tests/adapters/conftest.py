import pytest

from tests.adapters.world import World


@pytest.fixture
def world(tmp_path):
    (tmp_path / ".env").write_text("PLAIN=text")
    return World(tmp_path)


@pytest.fixture
def shop(world):
    """An unguarded MCP server with the world's tools."""
    server = pytest.importorskip("mcp.server.mcpserver").MCPServer("shop", log_level="CRITICAL")
    for tool in world.tools():
        server.add_tool(tool)
    return server
