import asyncio
from typing import Annotated

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, interrupt

from agentguard import PolicyError, ToolSpec
from agentguard.adapters.langchain import check, guard
from tests.adapters.drivers.langchain import THREAD, Agents, Scripted
from tests.adapters.world import KEY, SPECS, Script, assert_mcp_tools_are_guarded

GO = {"messages": [("user", "go")]}


def test_mcp_tools(world, shop):
    pytest.importorskip("fastmcp")
    from langchain.mcp import MCPAdapter

    tools = asyncio.run(MCPAdapter(shop).list_tools())
    assert_mcp_tools_are_guarded(
        world, lambda gate, *calls: Agents(tools, gate, "async", specs=SPECS).run(*calls)
    )


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_every_kind_of_tool(world, mode):
    class Classy(BaseTool):
        name: str = "classy"
        description: str = "Read."

        def _run(self, path: str, settings: RunnableConfig, run_manager: CallbackManagerForToolRun):
            return f"classy {path} {bool(settings and run_manager)}"

    @tool
    def injected(
        path: str,
        runtime: ToolRuntime,
        state: Annotated[dict, InjectedState],
        id: Annotated[str, InjectedToolCallId],
    ):
        """Read."""
        return Command(
            update={"messages": [ToolMessage(f"injected {path} {KEY}", tool_call_id=id)]}
        )

    @tool(response_format="content_and_artifact")
    def pair(path: str):
        """Read."""
        return f"pair {path} {KEY}", {"size": 1}

    tools = [Classy(), injected, pair, Tool("single", lambda text: f"single {text}", "Read.")]
    specs = {each.name: ToolSpec(reads=next(iter(each.args))) for each in tools}
    calls = [(each.name, {"__arg1" if each.name == "single" else "path": "a"}) for each in tools]
    script = Agents(tools, world.open(), mode, specs=specs).run(*calls)
    for each in tools:
        assert f"{each.name} {world.folder / 'a'}" in script.seen
    assert KEY not in script.seen and "True" in script.seen
    assert [len(event["arguments"]) for event in world.events.of("decision")] == [1] * 4


def test_a_reviewers_edit_is_judged_and_a_refusal_is_not_retried(world):
    script = Script([("read", {"paths": ["a"]})])
    middleware = [ToolRetryMiddleware(), HumanInTheLoopMiddleware({"read": True})]
    agent = create_agent(
        Scripted(script=script), world.tools(), middleware=middleware, checkpointer=InMemorySaver()
    )
    guard(agent, world.open(), specs=SPECS).invoke(GO, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "read", "args": {"paths": [".env"]}}}
    agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert world.ran == [] and "path.protected" in script.seen and len(world.events) == 1


@pytest.mark.parametrize(
    ("answer", "runs"), [(True, 1), (False, 0), ("no", 0), ({"approved": False}, 0)]
)
def test_only_true_approves(world, answer, runs):
    driver = Agents(world.tools(), world.open(), "sync", pause=True)
    driver.run(("pay", {"amount": 1}))
    driver.target.invoke(Command(resume=answer), THREAD)
    assert len(world.ran) == runs and driver.script.finished
    assert ("must be True or False" in driver.script.seen) == (not isinstance(answer, bool))
    assert ("A person refused" in driver.script.seen) == (answer is False)
    assert world.gate.approvals.pending() == []


def graph_of(node):
    return StateGraph(MessagesState).add_node("inner", node).set_entry_point("inner").compile()


def test_subgraphs_streams_and_wrapped_nodes(world):
    script, gate = Script([("wipe", {})]), world.open()
    outer = guard(graph_of(create_agent(Scripted(script=script), world.tools())), gate, specs=SPECS)
    list(outer.stream(GO))
    wrapped = guard(graph_of(ToolNode(world.tools()).with_fallbacks([ToolNode([])])), gate)
    wrapped.invoke({"messages": [Scripted(script=script).invoke("go")]})
    assert world.ran == [] and [event["outcome"] for event in world.events] == ["blocked"] * 2


def test_tools_out_of_reach_are_reported(world):
    class Shortcut(BaseTool):
        def _run(self): ...

        def invoke(self, *args): ...

    gate, model = world.open(), Scripted(script=Script())
    for target, text in [
        (create_agent(model, [{"type": "web_search"}, *world.tools()]), "`web_search`"),
        (create_agent(model, [{"type": "web_search"}]), "`web_search`"),
        (ToolNode([Shortcut(name="shortcut", description="")]), "`shortcut`"),
        (graph_of(lambda state: {}), "no ToolNode"),
    ]:
        with pytest.raises(PolicyError, match=text):
            guard(target, gate)


def test_an_inner_agents_call_with_the_same_id_is_asked_about_once(world):
    gate = world.open(allow=["delegate"])
    inner = create_agent(Scripted(script=Script([("pay", {"amount": 1})])), world.tools())
    guard(inner, gate, pause=True)

    def delegate():
        """Hand it on."""
        return inner.invoke(GO)["messages"][-1].content

    driver = Agents([delegate], gate, "sync", pause=True)
    driver.run(("delegate", {}))
    assert "__interrupt__" not in driver.target.invoke(Command(resume=True), THREAD)
    assert world.ran == [("pay", 1)]


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_refusal_holds_after_a_restart_in_a_subgraph_or_at_a_named_checkpoint(
    world, mode, nested
):
    script, saver = Script([("add", {"amount": 1})]), InMemorySaver()

    def go(gate, input, config):
        graph = create_agent(
            Scripted(script=script), world.tools(), checkpointer=None if nested else saver
        )
        guard(graph, gate, specs=SPECS, pause=True)
        if nested:
            outer = StateGraph(MessagesState).add_node("inner", graph).set_entry_point("inner")
            graph = outer.compile(checkpointer=saver)
        graph.invoke(input, config) if mode == "sync" else asyncio.run(graph.ainvoke(input, config))
        return graph.get_state(THREAD).config

    paused = go(world.open(ask=["add"]), GO, THREAD)
    go(world.open(), Command(resume=False), paused)
    assert world.ran == [] and "A person refused" in script.seen


def test_a_tools_own_interrupt_gets_its_answer(world):
    def add(amount: int):
        """Add."""
        world.ran.append(interrupt({"id": "mine"}))

    driver = Agents([add], world.open(), "sync", specs=SPECS, pause=True)
    driver.script.calls = [("add", {"amount": 1})]
    driver.target.invoke(GO, THREAD)
    driver.target.invoke(Command(resume=False), THREAD)
    assert world.ran == [False]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_each_run_without_a_thread_has_one_session_of_its_own(world, mode):
    gate, script = world.open(), Script([("add", {"amount": 1})] * 2)
    agent = create_agent(Scripted(script=script), world.tools())
    guard(agent, gate, specs=SPECS, session=lambda _: gate.session(user="u"))
    for _ in range(2):
        agent.invoke(GO) if mode == "sync" else asyncio.run(agent.ainvoke(GO))
    first, second, third, fourth = (event["session"] for event in world.events.of("decision"))
    assert first == second != third == fourth


def test_mistakes_at_set_up_are_named(world):
    gate, agent = world.open(), create_agent(Scripted(script=Script()), world.tools())
    [warning] = check(guard(agent, gate, specs=SPECS, pause=True), gate)
    assert "checkpointer" in warning
    with pytest.raises(TypeError, match="before you wrap it"):
        guard(agent.with_retry(), gate)
