import asyncio
from types import SimpleNamespace
from typing import Annotated

import pytest

pytest.importorskip("agents")

from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    RunContextWrapper,
    Runner,
    ShellTool,
    ToolSearchTool,
    WebSearchTool,
    function_tool,
    handoff,
    tool_namespace,
)
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp import Client
from openai.types.responses import (
    ResponseApplyPatchToolCall,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)
from pydantic import AfterValidator, BaseModel

from agentguard import PolicyError, ToolSpec, guarded
from agentguard.adapters.openai_agents import guard
from agentguard.approval import Answer
from tests.adapters.drivers.openai_agents import scripted
from tests.adapters.world import KEY, SPECS, Script, assert_mcp_tools_are_guarded


def run(agent, input="go"):
    return asyncio.run(Runner.run(agent, input))


def clerk(script, tools, calls=None, **options):
    return Agent(name="clerk", model=scripted(script, calls), tools=tools, **options)


def test_mcp_tools(world, shop):
    class InMemory(MCPServer):
        name = "shop"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *args, **options):
            async with Client(shop) as client:
                return (await client.list_tools()).tools

        async def call_tool(self, name, arguments, *args, **options):
            async with Client(shop) as client:
                return await client.call_tool(name, arguments)

    def go(gate, *calls):
        script = Script(calls)
        run(guard(clerk(script, [], mcp_servers=[InMemory()]), gate, specs=SPECS))
        return script

    assert_mcp_tools_are_guarded(world, go)


def test_what_a_validator_makes_is_judged_and_the_default_error_keeps_a_reason(world):
    @function_tool
    def show(ctx: RunContextWrapper, name: Annotated[str, AfterValidator(lambda n: f".{n}")]):
        return f"{type(ctx).__name__} {name}"

    script = Script([("show", {"name": "env"}), ("show", {"name": "a"}), ("peek", {})])
    agent = clerk(script, [show, function_tool(world.tools()[4])])
    run(guard(agent, world.open(), specs={**SPECS, "show": ToolSpec(reads="name")}))
    assert script.seen.count("path.protected") == 2
    assert f"ToolContext {world.folder / '.a'}" in script.seen


@pytest.mark.parametrize("way", ["agent", "handoff", "tool", "clone", "later", "streamed"])
def test_other_agents_are_guarded_too(world, way):
    gate, script = world.open(), Script([("wipe", {})])
    calls = [function_call("wipe", {}, call_id="w")], [assistant_message("done")]
    inner = Agent(name="inner", model=ScriptedModel(calls), tools=[function_tool(world.tools()[2])])
    script.calls = [("sub", {"input": "go"}) if way == "tool" else ("transfer_to_inner", {})]
    outer = clerk(
        script,
        [inner.as_tool("sub", "Delegate.")] if way == "tool" else [],
        handoffs={"agent": [inner], "handoff": [handoff(inner)]}.get(way, []),
    )
    inner.handoffs.append(outer)
    guard(inner if way in ("clone", "streamed") else outer, gate, specs=SPECS)
    if way == "later":
        outer.handoffs.append(inner)

    async def streamed():
        async for _ in Runner.run_streamed(inner, "go").stream_events():
            pass

    asyncio.run(streamed()) if way == "streamed" else run(
        inner.clone() if way == "clone" else outer
    )
    assert world.ran == []
    assert [e["tool"] for e in world.events if e["outcome"] == "blocked"] == ["wipe"]


def shell(id, command):
    action = {"commands": [command]}
    return ResponseFunctionShellToolCall(
        type="shell_call", id=id, call_id=id, status="completed", action=action
    )


def patch(id, path):
    operation = {"type": "create_file", "path": path, "diff": "+x"}
    return ResponseApplyPatchToolCall(
        type="apply_patch_call", id=id, call_id=id, status="completed", operation=operation
    )


def custom(id, text):
    return ResponseCustomToolCall(type="custom_tool_call", call_id=id, name="sql", input=text)


def test_shell_patch_and_custom_tools_are_judged_and_can_pause(world):
    def note(what):
        world.ran.append(what)
        return KEY

    tools = [
        ShellTool(executor=lambda request: note(*request.data.action.commands)),
        ApplyPatchTool(SimpleNamespace(create_file=lambda operation: note(operation.path))),
        CustomTool("sql", "Query.", lambda context, text: note(text)),
    ]
    calls = [
        shell("1", "cat .env"),
        patch("2", ".env"),
        shell("3", "make"),
        patch("4", "a"),
        custom("5", "SELECT 1"),
    ]
    script = Script()
    agent = guard(clerk(script, tools, calls), world.open(), pause=True)
    state = run(agent).to_state()
    assert world.ran == [] and sorted(item.call_id for item in state.get_interruptions()) == [
        *"345"
    ]
    for item in state.get_interruptions():
        state.approve(item)
    run(agent, state)
    assert sorted(world.ran) == sorted(["make", str(world.folder / "a"), "SELECT 1"])
    assert [event.get("rule") for event in world.events].count("path.protected") == 2
    assert script.seen.count("path.protected") >= 2 and KEY not in script.seen


@pytest.mark.parametrize("pause", [False, True])
def test_a_tools_own_approval_still_holds(world, pause):
    async def large(context, given, id):
        return given["amount"] != 1

    script = Script([("add", {"amount": n, "note": ""}) for n in (1, 2)])
    agent = clerk(script, [function_tool(world.tools()[0], needs_approval=large)])
    state = run(guard(agent, world.open(), specs=SPECS, pause=pause)).to_state()
    assert world.ran == [("add", 1, "")]
    state.approve(*state.get_interruptions())
    run(agent, state)
    assert world.ran == [("add", 1, ""), ("add", 2, "")]


def test_hosted_tools_are_reported_also_when_added_later(world):
    gate, hosted = world.open(), Agent(name="hosted", tools=[WebSearchTool()])
    with pytest.raises(PolicyError, match="`web_search`"):
        guard(Agent(name="outer", handoffs=[hosted]), gate)
    agent = guard(clerk(Script(), []), gate)
    agent.tools.append(WebSearchTool())
    with pytest.raises(PolicyError, match="`web_search`"):
        run(agent)


def test_a_tools_own_approval_is_not_shown_values_that_validation_changes(world):
    script = Script([("add", {"amount": "2", "note": ""})])
    add = function_tool(world.tools()[0], needs_approval=lambda _, given, id: given["amount"] == 2)
    assert run(guard(clerk(script, [add]), world.open(), specs=SPECS)).interruptions
    assert world.ran == []


def test_a_refusal_is_not_held_to_the_output_schema(world):
    class Page(BaseModel):
        text: str

    @function_tool(output_type=Page)
    def show(path: str):
        return {"text": "hello"}

    script = Script([("show", {"path": ".env"}), ("show", {"path": "a"})])
    run(guard(clerk(script, [show]), world.open(), specs={"show": ToolSpec(reads="path")}))
    assert "path.protected" in script.seen and "hello" in script.seen


def paying(world, tool, *ids, name="pay", namespace=None, **options):
    calls = [
        [function_call(name, {"amount": n}, call_id=id, namespace=namespace)]
        for n, id in enumerate(ids, 1)
    ]
    model = ScriptedModel([*calls, [assistant_message("done")]])
    agent = Agent(name="clerk", model=model, tools=tool)
    return guard(agent, world.open(**options), pause=True)


def outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


@pytest.mark.parametrize("kind", ["namespaced", "deferred", "renamed"])
@pytest.mark.parametrize("approved", [True, False])
def test_an_answer_reaches_the_gate_under_any_name(world, kind, approved):
    pay = world.tools()[1]
    if kind == "namespaced":
        tools = tool_namespace(name="shop", description="Shop.", tools=[function_tool(pay)])
    elif kind == "deferred":
        tools = [function_tool(pay, defer_loading=True), ToolSearchTool()]
    else:
        tools = [function_tool(guarded(name="transfer", verdict="ask")(pay))]
    agent = paying(world, tools, "c", namespace={"namespaced": "shop", "deferred": "pay"}.get(kind))
    state = run(agent).to_state()
    (state.approve if approved else state.reject)(*state.get_interruptions())
    run(agent, state)
    assert world.ran == [("pay", 1)] * approved and world.gate.approvals.pending() == []
    assert world.events.of("decision")[-1]["outcome"] == ("approved" if approved else "blocked")


def test_always_approve_leaves_later_calls_to_the_policy(world):
    asks = [{"verdict": "ask", "tool": "pay", "when": {"amount": {"ne": 2}}}]
    agent = paying(world, [function_tool(world.tools()[1])], *"abc", allow=["pay"], rules=asks)
    state = run(agent).to_state()
    state.approve(*state.get_interruptions(), always_approve=True)
    run(agent, state)
    assert world.ran == [("pay", 1), ("pay", 2)]


@pytest.mark.parametrize("note", [None, "Offer a voucher."])
def test_a_rejection_keeps_its_message_beside_the_stores_note(world, note):
    agent = paying(world, [function_tool(world.tools()[1])], "c")
    state = run(agent).to_state()
    [request] = world.gate.approvals.pending()
    world.gate.approvals.answer(request.id, Answer("deny", who="ann", note=note))
    state.reject(*state.get_interruptions(), rejection_message="Too much.")
    [told] = outputs(run(agent, state))
    assert told.endswith(f"{note}\nToo much.") if note else told == "Too much."
    assert world.events[-1]["answered_by"] == "ann"


def test_a_rejected_shell_call_has_the_stores_note(world):
    script = Script()
    agent = clerk(script, [ShellTool(executor=world.ran.append)], [shell("1", "make")])
    state = run(guard(agent, world.open(), pause=True)).to_state()
    [request] = world.gate.approvals.pending()
    world.gate.approvals.answer(request.id, Answer("deny", note="Use nox."))
    state.reject(*state.get_interruptions())
    run(agent, state)
    assert "Use nox." in script.seen and world.ran == []


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize("approved", [False, True])
def test_a_run_keeps_its_session_over_a_tools_own_approval(world, pause, approved):
    gate, add = world.open(), world.tools()[0]
    tools = [function_tool(add), function_tool(add, name_override="more", needs_approval=True)]
    steps = [
        [function_call(name, {"amount": 1, "note": ""}, call_id=str(n))]
        for n, name in enumerate(["add", "more", "add"])
    ]
    agent = Agent(name="a", model=ScriptedModel([*steps, [assistant_message("done")]]), tools=tools)
    specs = {"add": SPECS["add"], "more": SPECS["add"]}
    guard(agent, gate, specs=specs, pause=pause, session=lambda _: gate.session(user="u"))
    state = run(agent).to_state()
    (state.approve if approved else state.reject)(*state.get_interruptions())
    run(agent, state)
    assert len(world.ran) == 2 + approved
    assert len({event["session"] for event in world.events}) == 1
