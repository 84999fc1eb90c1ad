import sys

import pytest

pytest.importorskip("google.adk")

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.tools import FunctionTool, ToolContext, google_search, preload_memory, url_context
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset

from agentguard import PolicyError, ToolSpec
from agentguard.adapters.google_adk import guard
from tests.adapters.drivers.google_adk import Agents
from tests.adapters.world import SPECS

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer(log_level="CRITICAL")

@server.tool()
def read(paths: list[str], also: str = "notes.txt") -> str:
    return f"got {paths[0]} and {also}"

server.run()
"""


def test_mcp_tools(world):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    server = StdioServerParameters(command=sys.executable, args=["-c", SERVER])
    toolset = McpToolset(
        connection_params=StdioConnectionParams(server_params=server, timeout=120),
        tool_name_prefix="fs",
    )
    driver = Agents([toolset], world.open(), "sync", specs={"fs_read": SPECS["read"]})
    script = driver.run(("fs_read", {"paths": '["a", ".env"]'}), ("fs_read", {"paths": ["a"]}))
    assert "path.protected" in script.seen
    assert f"got {world.folder / 'a'} and {world.folder / 'notes.txt'}" in script.seen


def test_a_later_callbacks_edit_is_judged_and_the_context_stays_out(world):
    def show(path: str, tool_context: ToolContext):
        """Read."""
        return path

    def edit(tool, args, tool_context):
        args["path"] = args["path"].replace("a", ".env")

    driver = Agents([show], world.open(), "async", specs={"show": ToolSpec(reads="path")})
    driver.target.before_tool_callback.append(edit)
    script = driver.run(("show", {"path": "a"}), ("show", {"path": "b"}))
    assert "path.protected" in script.seen and str(world.folder / "b") in script.seen
    assert [[*event["arguments"]] for event in world.events.of("decision")] == [["path"]] * 2


def test_agents_as_tools_are_guarded_and_a_shared_tool_only_where_asked(world):
    wipe = FunctionTool(world.tools()[2])
    inner = Agents([wipe], None, "async")
    inner.script.calls, inner.target.name = [("wipe", {})], "inner"
    Agents([AgentTool(inner.target)], world.open(), "async", specs=SPECS).run(
        ("inner", {"request": "go"})
    )
    assert world.ran == [] and "Blocked" in inner.script.seen
    Agents([wipe], None, "async").run(("wipe", {}))
    assert world.ran == [("wipe",)]


def test_a_transfer_needs_no_approval(world):
    outer = Agents([], None, "async")
    inner = Agents(world.tools(), None, "async")
    inner.script.calls, inner.target.name = [("wipe", {})], "inner"
    outer.target = outer.target.clone({"sub_agents": [inner.target]})
    guard(outer.target, world.open(), specs=SPECS)
    outer.run(("transfer_to_agent", {"agent_name": "inner"}))
    assert [(e["tool"], e["outcome"]) for e in world.events.of("decision")] == [
        ("transfer_to_agent", "allowed"),
        ("wipe", "blocked"),
    ]


def test_the_frameworks_own_confirmation_is_shared_with_the_gate(world):
    pay = FunctionTool(world.tools()[1], require_confirmation=True)
    driver = Agents([pay], world.open(), "async", specs=SPECS, pause=True)
    driver.run(("pay", {"amount": 1}))
    assert "amount: 1" in str(driver.saved)
    assert world.ran == [] and driver.paused == ["c0"]
    driver.resume({"c0": True})
    driver.resume({"c0": True})
    assert world.ran == [("pay", 1)]


def test_tools_out_of_reach_are_reported(world):
    agent = LlmAgent(
        name="a", tools=[google_search, preload_memory], code_executor=BuiltInCodeExecutor()
    )
    with pytest.raises(PolicyError, match=r"unguarded=\['google_search', 'code_executor'\]"):
        guard(agent, world.open())


@pytest.mark.parametrize("in_toolset", [False, True])
def test_a_providers_tool_is_reported_when_it_comes_later(world, in_toolset):
    class Searches(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [google_search]

    driver = Agents([], world.open(), "async")
    driver.target.model.model = "gemini-2.5-flash"
    driver.target.tools.append(Searches() if in_toolset else google_search)
    with pytest.raises(PolicyError, match="`google_search`"):
        driver.run()


def test_an_agent_that_comes_later_is_guarded(world):
    outer, inner = Agents([], world.open(), "async"), Agents(world.tools(), None, "async")
    inner.script.calls, inner.target.name = [("wipe", {})], "inner"
    outer.target.tools.append(AgentTool(inner.target))
    outer.run(("inner", {"request": "go"}))
    assert world.ran == [] and "Blocked" in inner.script.seen


def test_a_callbacks_retry_is_judged(world):
    async def retry(tool, args, tool_context, tool_response):
        return await tool.run_async(args=args, tool_context=tool_context)

    driver = Agents(world.tools(), world.open(), "async", specs=SPECS)
    driver.target.after_tool_callback = retry
    assert "Blocked" in driver.run(("wipe", {})).seen and world.ran == []


def test_an_agent_whose_calls_cannot_be_seen_is_not_passed(world):
    with pytest.raises(PolicyError, match="no LlmAgent"):
        guard(BaseAgent(name="remote"), world.open())
    driver = Agents([AgentTool(BaseAgent(name="remote"))], world.open(), "async")
    assert "approval.no_approver" in driver.run(("remote", {"request": "go"})).seen


def test_accepting_one_providers_tool_accepts_no_other(world):
    class Browses(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [url_context]

    driver = Agents([google_search], world.open(), "async", unguarded=["google_search"])
    driver.target.model.model = "gemini-2.5-flash"
    driver.run()
    driver.target.tools.append(Browses())
    with pytest.raises(PolicyError, match=r"unguarded=\['url_context'\]"):
        driver.run()


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_body_reads_the_answer_to_its_own_question(world, confirmed):
    def book(tool_context: ToolContext):
        """Book."""
        if tool_context.tool_confirmation is None:
            tool_context.request_confirmation(hint="Sure?")
            tool_context.actions.skip_summarization = True
            return "waiting"
        return f"answered {tool_context.tool_confirmation.confirmed}"

    driver = Agents([book], world.open(allow=["book"]), "async", pause=True)
    driver.run(("book", {}))
    driver.resume({"c0": confirmed})
    assert f"answered {confirmed}" in driver.script.seen


def test_an_agent_as_a_tool_works_under_its_callers_session(world):
    gate, inner = world.open(), Agents(world.tools(), None, "async")
    inner.script.calls, inner.target.name = [("wipe", {})], "inner"
    options = {"specs": SPECS, "session": lambda context: gate.session(user=context.user_id)}
    Agents([AgentTool(inner.target)], gate, "async", **options).run(("inner", {"request": "go"}))
    first, second = world.events.of("decision")
    assert second["root"] == first["session"]
