"""A framework that has lost a name which its adapter needs is refused at set-up."""

import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from agentguard import PolicyError
from tests.adapters.frameworks import FRAMEWORKS

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
TITLES = {
    "openai-agents": "OpenAI Agents",
    "mcp": "MCP `MCPServer`",
    "fastmcp": "FastMCP",
    "google-adk": "Google ADK",
    "smolagents": "smolagents `CodeAgent`",
}
MOUNTED = "fastmcp.server.providers.fastmcp_provider:FastMCPProviderTool"


def gone(self):
    raise AttributeError


@pytest.mark.parametrize(
    ("extra", "owner", "name"),
    [
        ("openai-agents", "agents:Handoff", "_agent_ref"),
        ("openai-agents", "agents:FunctionTool", "_agent_instance"),
        ("openai-agents", "agents:FunctionTool", "__wrapped__"),
        ("openai-agents", "agents.tool_context:ToolContext", "_function_tool_arguments"),
        ("openai-agents", "agents._function_tool_arguments:PreparedFunctionArguments", "unchanged"),
        ("mcp", "mcp.server.mcpserver:MCPServer", "_tool_manager"),
        ("mcp", "mcp.server.mcpserver.tools:ToolManager", "call_tool"),
        ("fastmcp", "fastmcp:FastMCP", "_mcp_server"),
        ("fastmcp", MOUNTED, "_server"),
        ("fastmcp", MOUNTED, "_original_name"),
        ("google-adk", "google.adk.tools:ToolContext", "get_invocation_context"),
        ("smolagents", "smolagents:LocalPythonExecutor", "send_tools"),
    ],
)
def test_the_message_names_the_versions_that_the_extra_allows(
    world, monkeypatch, extra, owner, name
):
    driver = next(each for each in FRAMEWORKS if each.title == TITLES[extra]).load()
    driver = driver([], None, "sync")
    module, _, kind = owner.partition(":")
    kind = getattr(import_module(module), kind)
    if hasattr(kind, "__private_attributes__"):
        monkeypatch.delitem(kind.__private_attributes__, name)
        monkeypatch.setattr(kind, name, property(gone, lambda *_: None), raising=False)
    elif callable(vars(kind).get(name)):
        monkeypatch.delattr(kind, name)
        for base in kind.__mro__[1:-1]:
            monkeypatch.delattr(base, name, raising=False)
    else:
        monkeypatch.setattr(kind, name, property(gone, lambda *_: None), raising=False)
    [allowed] = PROJECT["project"]["optional-dependencies"][extra]
    with pytest.raises(PolicyError, match=f'no `{name}`.*"{re.escape(allowed)}"'):
        driver.adapter.guard(driver.target, world.open())
