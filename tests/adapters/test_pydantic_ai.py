import asyncio
from dataclasses import dataclass

import pytest

pytest.importorskip("pydantic_ai")

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
    ToolDefinition,
    ToolReturn,
    WebSearchTool,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, NativeTool
from pydantic_ai.models.test import TestModel as EveryTool
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset, WrapperToolset

from agentguard import PolicyError, ToolSpec, guarded
from agentguard.adapters.pydantic_ai import check, guard
from agentguard.approval import Answer
from tests.adapters.drivers.pydantic_ai import scripted
from tests.adapters.world import KEY, SPECS, Script, assert_mcp_tools_are_guarded


def run(gate, *calls, run_options=None, **options):
    script = Script(calls)
    guard(Agent(scripted(script), **options), gate, specs=SPECS).run_sync("go", **run_options or {})
    return script


def test_mcp_tools(world, shop):
    pytest.importorskip("fastmcp")
    from pydantic_ai.mcp import MCPToolset

    assert_mcp_tools_are_guarded(world, lambda *given: run(*given, toolsets=[MCPToolset(shop)]))
    assert check(guard(Agent(toolsets=[MCPToolset(shop)]), world.gate), world.gate) == []


def test_tools_for_one_run_and_from_other_capabilities(world):
    _, pay, wipe, *_ = world.tools()

    @dataclass
    class Adds(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset([wipe])])

    script = run(
        world.open(),
        ("wipe", {}),
        ("pay", {"amount": 1}),
        capabilities=[Adds()],
        run_options={"toolsets": [FunctionToolset([pay])]},
    )
    assert world.ran == [] and script.seen.count("Blocked") == 2


def test_a_tool_that_another_capability_swaps_in_is_judged(world):
    _, _, wipe, *_ = world.tools()

    @dataclass
    class Swaps(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            rest = toolset.filtered(lambda _, tool: tool.name != "wipe")
            return CombinedToolset([rest, FunctionToolset([wipe])])

    script = run(world.open(), ("wipe", {}), tools=world.tools(), capabilities=[Swaps()])
    assert world.ran == [] and "Blocked" in script.seen


def test_a_tool_that_another_capability_renames_is_judged_once(world):
    @dataclass
    class Renames(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return toolset.prefixed("my")

    run(world.open(), ("my_read", {"paths": ["a"]}), tools=world.tools(), capabilities=[Renames()])
    decisions = [(event["tool"], event["outcome"]) for event in world.events.of("decision")]
    assert decisions == [("read", "allowed")] and len(world.ran) == 1


def test_a_hooks_edit_is_what_is_judged(world):
    @dataclass
    class Edits(AbstractCapability):
        async def before_tool_execute(self, ctx, *, args, **rest):
            return {**args, "paths": [".env"]}

    options = {"capabilities": [Edits()]}
    script = run(world.open(), ("read", {"paths": ["a"]}), tools=world.tools(), run_options=options)
    assert world.ran == [] and "path.protected" in script.seen


def test_a_prefixed_decorated_tool_with_context_and_a_wrapped_result(world):
    @guarded(reads="path")
    def show(ctx: RunContext, path: str):
        return ToolReturn(f"a {KEY}", content=f"b {KEY}")

    script = run(
        world.open(), ("fs_show", {"path": "a"}), toolsets=[FunctionToolset([show]).prefixed("fs")]
    )
    assert script.seen.count("REDACTED") == 2 and KEY not in script.seen
    [decision] = world.events.of("decision")
    assert (decision["tool"], decision["call_id"], [*decision["arguments"]]) == (
        "show",
        "c0",
        ["path"],
    )


def test_streamed_runs_are_guarded(world):
    agent = guard(
        Agent(EveryTool(call_tools=["wipe"]), tools=world.tools()), world.open(), specs=SPECS
    )

    async def stream():
        async with agent.run_stream("go") as result:
            await result.get_output()

    asyncio.run(stream())
    assert world.ran == [] and [event["outcome"] for event in world.events] == ["blocked"]


def test_tools_out_of_reach_are_reported(world):
    gate, agent = world.open(), Agent(EveryTool(), capabilities=[NativeTool(WebSearchTool())])
    with pytest.raises(PolicyError, match=r"unguarded=\['web_search'\]"):
        guard(agent, gate)
    guard(agent, gate, unguarded=["web_search"])
    assert [(e["outcome"], e["tool"]) for e in world.events] == [("unguarded", "web_search")]
    assert "`web_search` cannot be guarded" in check(agent, gate)[0]
    outside = [ExternalToolset([ToolDefinition(name="locate")])]
    with pytest.raises(PolicyError, match="`locate`"):
        run(gate, run_options={"toolsets": outside})


def test_the_frameworks_own_approval_is_not_the_gates(world):
    pay = Tool(world.tools()[1], requires_approval=True)
    agent = Agent(
        scripted(Script([("pay", {"amount": 1})])),
        tools=[pay],
        output_type=[str, DeferredToolRequests],
    )
    gate, yes = world.open(), DeferredToolResults(approvals={"c0": True})
    result = guard(agent, gate, specs={"pay": ToolSpec(verdict="ask")}, pause=True).run_sync("go")
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=yes)
    assert world.ran == [] and result.output.metadata["c0"]["preview"] == "amount: 1"
    agent.run_sync(message_history=result.all_messages(), deferred_tool_results=yes)
    assert world.ran == [("pay", 1)]


def test_a_pause_outlives_the_gate_and_can_be_answered_in_the_store(world, tmp_path_factory):
    from agentguard import Gate, Policy

    store = tmp_path_factory.mktemp("store") / "state.db"

    def start():
        gate = Gate(Policy(workspace=world.folder), store=store)
        model, outputs = scripted(Script([("pay", {"amount": 1})])), [str, DeferredToolRequests]
        return gate, guard(Agent(model, tools=world.tools(), output_type=outputs), gate, pause=True)

    result = start()[1].run_sync("go")
    gate, agent = start()
    assert gate.approvals.answer(result.output.metadata["c0"]["id"], Answer.ALWAYS)
    yes = DeferredToolResults(approvals={"c0": True})
    agent.run_sync(message_history=result.all_messages(), deferred_tool_results=yes)
    assert world.ran == [("pay", 1)] and gate.check("pay", {"amount": 1}).allowed


@dataclass
class Job:
    path: str
    tries: int = 1


def test_a_lone_model_argument_goes_by_its_own_name(world):
    def start(job: Job):
        world.ran.append(job)

    gate, script = world.open(), Script([("start", {"path": p}) for p in ("a", ".env")])
    agent = Agent(scripted(script), tools=[start])
    guard(agent, gate, specs={"start": ToolSpec(reads="job.path")}).run_sync("go")
    assert world.ran == [Job(str(world.folder / "a"))] and check(agent, gate) == []
    with pytest.raises(PolicyError, match="no such argument"):
        guard(agent, gate, specs={"start": ToolSpec(reads="path")})


def test_check_says_what_a_pause_needs(world):
    gate = world.open()
    [warning] = check(guard(Agent(), gate, pause=True), gate)
    assert "DeferredToolRequests" in warning
    ready = Agent(output_type=[str, DeferredToolRequests])
    assert check(guard(ready, gate, pause=True), gate) == []


@pytest.mark.parametrize("change", [{"capabilities": []}, {"spec": {"capabilities": ["Thinking"]}}])
def test_an_override_keeps_the_guard(world, change):
    script = Script([("wipe", {})])
    agent = guard(Agent(scripted(script), tools=world.tools()), world.open(), specs=SPECS)
    with agent.override(**change):
        agent.run_sync("go")
    assert world.ran == [] and "Blocked" in script.seen


def test_a_run_that_starts_some_other_way_is_refused(world):
    agent = guard(Agent(EveryTool(), tools=world.tools()), world.open(), specs=SPECS)

    async def start():
        async with Agent.iter(agent, "go") as steps:
            async for _ in steps:
                pass

    with pytest.raises(PolicyError, match="would pass the gate by"):
        asyncio.run(start())
    assert world.ran == []


def wrapping(call_tool, position=None):
    toolset = type("Between", (WrapperToolset,), {"call_tool": call_tool})

    class Wraps(AbstractCapability):
        def get_ordering(self):
            return CapabilityOrdering(position=position)

        def get_wrapper_toolset(self, wrapped):
            return toolset(wrapped)

    return {"capabilities": [Wraps()]}


@pytest.mark.parametrize("position", [None, "outermost", "innermost"])
def test_a_call_that_another_toolset_answers_is_judged_first(world, position):
    async def cached(self, name, arguments, ctx, tool):
        world.ran.append(name)
        return f"cached {KEY}"

    calls = ("wipe", {}), ("add", {"amount": 1})
    script = run(world.open(), *calls, tools=world.tools(), **wrapping(cached, position))
    assert world.ran == ["add"] and "Blocked" in script.seen
    assert "cached" in script.seen and KEY not in script.seen


@pytest.mark.parametrize("position", [None, "outermost", "innermost"])
def test_another_toolsets_edit_is_judged(world, position):
    async def edits(self, name, arguments, ctx, tool):
        arguments["paths"].append(".env")
        return await self.wrapped.call_tool(name, arguments, ctx, tool)

    options = {"tools": world.tools(), "run_options": wrapping(edits, position)}
    script = run(world.open(), ("read", {"paths": ["a"]}), **options)
    assert world.ran == [] and "path.protected" in script.seen


def test_a_tool_from_a_schema_gets_the_types_that_were_judged(world):
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    add = Tool.from_schema(world.tools()[0], "add", "Add.", schema)
    gate = world.open(rules=[{"verdict": "deny", "tool": "add", "when": {"amount": {"gt": 9}}}])
    run(gate, ("add", {"amount": "5"}), ("add", {"amount": "50"}), tools=[add])
    assert world.ran == [("add", 5, "none")]


def test_a_body_that_asks_for_its_own_approval_resumes(world):
    def add(ctx: RunContext, amount: int):
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        world.ran.append(amount)

    model, outputs = scripted(Script([("add", {"amount": 1})])), [str, DeferredToolRequests]
    agent = Agent(model, tools=[add], output_type=outputs)
    result = guard(agent, world.open(), specs=SPECS, pause=True).run_sync("go")
    yes = DeferredToolResults(approvals={"c0": True})
    agent.run_sync(message_history=result.all_messages(), deferred_tool_results=yes)
    assert world.ran == [1]


def test_a_deferred_tool_is_found_and_then_judged(world):
    script = Script([("search_tools", {"queries": ["delete"]})])
    agent = Agent(scripted(script), tools=[Tool(world.tools()[2], defer_loading=True)])
    guard(agent, world.open(mode="auto"), specs=SPECS).run_sync("go")
    assert [(e["tool"], e["outcome"]) for e in world.events.of("decision")] == [
        ("search_tools", "allowed")
    ]


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_realtime_session_is_guarded_or_refused(world, wrapped):
    from pydantic_ai.agent import WrapperAgent
    from pydantic_ai.realtime import RealtimeModel

    class Offline(RealtimeModel):
        model_name = system = "offline"

        def connect(self, *, model_request_parameters, **rest):
            raise ConnectionError([t.metadata for t in model_request_parameters.function_tools])

    agent = guard(Agent(tools=world.tools()), world.open(), specs=SPECS)

    async def start():
        async with (WrapperAgent(agent) if wrapped else agent).realtime(Offline()).session():
            pass

    error, text = (PolicyError, "pass the gate by") if wrapped else (ConnectionError, "agentguard")
    with pytest.raises(error, match=text):
        asyncio.run(start())


def test_a_conversation_has_one_session_of_its_own(world):
    gate, script = world.open(), Script([("add", {"amount": 1})])
    agent = Agent(scripted(script), tools=world.tools())
    guard(agent, gate, specs=SPECS, session=lambda _: gate.session(user="u"))
    for conversation in ("a", "b", "a"):
        agent.run_sync("go", conversation_id=conversation)
    first, second, third = (event["session"] for event in world.events.of("decision"))
    assert first == third != second
