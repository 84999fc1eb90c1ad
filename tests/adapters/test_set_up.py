"""What `guard` and `check` notice, in each framework that takes typed functions."""

from importlib import import_module

import pytest
from pydantic import BaseModel

from agentguard import PolicyError, ToolSpec
from tests.adapters.frameworks import FRAMEWORKS

TYPED = (
    "Pydantic AI",
    "LangChain",
    "OpenAI Agents",
    "MCP `MCPServer`",
    "Google ADK",
    "OpenAI loop",
)


class Line(BaseModel):
    price: int


class Order(BaseModel):
    total: int
    lines: list[Line]


def refund(order: Order) -> str:
    """Refund an order."""
    return f"refunded {order.total}"


def driver_of(title):
    return next(each for each in FRAMEWORKS if each.title == title).load()


def denying(*names):
    return [{"verdict": "deny", "tool": "refund", "when": {name: {"gt": 9}}} for name in names]


@pytest.mark.parametrize("title", TYPED)
def test_check_looks_up_nested_fields(world, title):
    rules = denying("order.total", "order.totl", "order.lines.price", "order.lines.prize")
    gate = world.open(rules=rules)
    driver = driver_of(title)([refund], gate, "sync", specs={"refund": ToolSpec(verdict="allow")})
    first, second = driver.adapter.check(driver.target, gate)
    assert first.endswith("`order.totl`. Did you mean `total`?")
    assert second.endswith("`order.lines.prize`. Did you mean `price`?")


@pytest.mark.parametrize("title", [*TYPED[:-1], "smolagents `CodeAgent`", "LlamaIndex"])
def test_a_wrong_spec_fails_at_set_up(world, title):
    driver, specs = driver_of(title)(world.tools(), None, "sync"), {"read": ToolSpec(reads="file")}
    with pytest.raises(PolicyError, match="`read` has no such argument"):
        driver.adapter.guard(driver.target, world.open(), specs=specs)


@pytest.mark.parametrize(
    ("title", "module", "owner", "name"),
    [
        ("LangChain", "langgraph.prebuilt", "ToolNode", "_execute_tool_async"),
        ("MCP `MCPServer`", "mcp.server.mcpserver.tools", "ToolManager", "call_tool"),
    ],
)
def test_a_method_that_is_gone_fails_at_set_up(world, monkeypatch, title, module, owner, name):
    driver = driver_of(title)
    monkeypatch.delattr(getattr(import_module(module), owner), name)
    with pytest.raises(PolicyError, match=f"cannot be guarded: it has no `{name}`"):
        driver(world.tools(), world.open(), "sync")


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        ("agents.tool", "_FailureHandlingFunctionToolInvoker", "_invoke_tool_impl"),
        ("agents.tool_context", "ToolContext", "_function_tool_arguments"),
    ],
)
def test_an_attribute_that_is_gone_fails_at_set_up(world, monkeypatch, module, owner, name):
    driver = driver_of("OpenAI Agents")
    unreadable = property(fset=lambda self, value: None)
    monkeypatch.setattr(getattr(import_module(module), owner), name, unreadable, raising=False)
    if name == "_invoke_tool_impl":
        kind = getattr(import_module(module), owner)
        monkeypatch.setattr(kind, "__agents_bind_function_tool__", lambda self, tool: self)
    with pytest.raises(PolicyError, match="cannot be guarded"):
        driver([], world.open(), "sync")
