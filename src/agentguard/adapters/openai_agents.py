"""OpenAI Agents SDK: every tool of an agent, and of the agents that it hands work to."""

from __future__ import annotations

import asyncio
import copy
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar, Unpack

from agents import Agent, FunctionTool, RunContextWrapper, ToolSearchTool, function_tool
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR, _FailureHandlingFunctionToolInvoker
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from agentguard.adapters import openai_local as local
from agentguard.adapters.bridge import (
    DELEGATES,
    HOSTED,
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    GuardOptions,
    relies_on,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.approval.answers import PLAN_TOOL
from agentguard.core.errors import Blocked
from agentguard.gate import Gate
from agentguard.gate.signatures import Signature

__all__ = ["acheck", "check", "guard"]

A = TypeVar("A", bound=Agent[Any])


def guard(agent: A, gate: Gate, **options: Unpack[GuardOptions]) -> A:
    """Guard the agent in place, with its MCP servers, handoffs, agents as tools and clones.

    With `pause=True` an ask is one of the result's `interruptions`. A `session=` function is
    given the `RunContextWrapper`.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"guard() takes an agents.Agent, not a {type(agent).__name__}")
    _verify_sdk()
    bridge, team = Bridge(gate, options), _team(agent)
    for member in team:
        bridge.cannot_guard(_beyond(member, member.tools))
        bridge.verify(_tool(tool) for tool in member.tools if isinstance(tool, FunctionTool))
    for member in team:
        _install(member, bridge if member is agent else bridge.inherited())
    return agent


def check(agent: Agent[Any], gate: Gate) -> list[str]:
    """What does not fit between the agents' tools and the policy."""
    return asyncio.run(acheck(agent, gate))


async def acheck(agent: Agent[Any], gate: Gate, *, context: Any = None) -> list[str]:
    """`check`, inside the event loop in which the agents' MCP servers are connected."""
    tools: list[FrameworkTool] = []
    beyond: dict[str, str] = {}
    team = _team(agent)
    for member in team:
        own = [*member.tools, *await member.get_mcp_tools(RunContextWrapper(context))]
        tools += [_tool(tool) for tool in own if isinstance(tool, FunctionTool)]
        tools += filter(None, map(local.described, own))
        beyond |= _beyond(member, own)
    guards = (vars(type(member)).get("_agentguard", [None])[0] for member in team)
    return policy_warnings(gate, guards, tools, beyond)


def _verify_sdk() -> None:
    sdk, tool = "the OpenAI Agents SDK", function_tool(lambda: None, name_override="sample")
    invoker: Any = tool.on_invoke_tool
    relies_on(sdk, Agent, "get_all_tools")
    relies_on(sdk, tool, "_agent_instance", "__wrapped__")
    relies_on(sdk, invoker, "_invoke_tool_impl")
    relies_on(sdk, invoker._invoke_tool_impl, "__agents_prepare_arguments__")
    context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments="{}")
    relies_on(sdk, context, "_function_tool_arguments")


def _install(agent: Agent[Any], bridge: Bridge) -> None:
    """Through a subclass, which `clone` keeps."""
    kind: Any = type(agent)
    earlier, base = vars(kind).get("_agentguard", (None, kind))
    if bridge.over(earlier) is earlier:
        return
    # The SDK refuses to resume if a shell or patch tool has become another object.
    copies: dict[int, tuple[object, object]] = {}

    def guarded(tool: Any) -> Any:
        if isinstance(tool, FunctionTool):
            return _guarded(bridge, tool)
        if local.described(tool) is None:
            return tool
        return copies.setdefault(id(tool), (tool, local.guarded(bridge, tool)))[1]

    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Any]:
        tools = await base.get_all_tools(self, run_context)
        bridge.cannot_guard(_beyond(self, tools))
        for member in _reached(self):
            if "_agentguard" not in vars(type(member)):
                _install(member, bridge.inherited())
        for request in bridge.gate.approvals.pending() if bridge.pauses else ():
            if run_context.is_tool_approved(request.call.tool, request.call.id) is False:
                bridge.rejected(request.call.id, run_context)
        return [guarded(tool) for tool in tools]

    members = {"get_all_tools": get_all_tools, "_agentguard": (bridge, base)}
    agent.__class__ = type(base.__name__, (base,), {**members, "__module__": base.__module__})


def _guarded(bridge: Bridge, original: FunctionTool) -> FunctionTool:
    tool, invoker = copy.copy(original), original.on_invoke_tool
    handles_errors = isinstance(invoker, _FailureHandlingFunctionToolInvoker)
    inner = getattr(invoker, "_invoke_tool_impl", invoker)

    # The SDK can pause only before a tool runs, and a plan is put up from inside its tool.
    if bridge.known(_tool(original)).name == PLAN_TOOL:
        bridge = bridge.inline()

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        call, body = _bound(original, inner, context, text, context.tool_call_id)
        try:
            # The SDK invokes a call that it has paused only once it is approved.
            return await bridge.acall(replace(call, approved=True), body)
        except Blocked as blocked:
            # So that the text is not held to the tool's output schema.
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
            return str(blocked)

    async def needs_approval(context: RunContextWrapper[Any], given: Arguments, id: str) -> bool:
        text = json.dumps(given)
        try:
            call, _ = _bound(original, inner, context, text, id)
        except Exception:
            call = None  # Invoking it tells the model what is wrong with the arguments.
        held = bool(call and bridge.pauses and await bridge.must_pause(call))
        own = await evaluate_function_tool_approval(original, context, text, id)
        return held or own.outcome != "invoke"

    if handles_errors:
        # Inside its error handling, which would turn a refusal in the body into a general message.
        tool.on_invoke_tool = copy.copy(invoker)
        vars(tool.on_invoke_tool)["_invoke_tool_impl"] = invoke
    else:
        tool.on_invoke_tool = invoke
    if bridge.pauses or callable(original.needs_approval):
        tool.needs_approval = needs_approval
    return tool


def _bound(
    original: FunctionTool, inner: Callable[..., Awaitable[Any]], context: Any, text: str, id: str
) -> tuple[FrameworkCall, Callable[[Arguments], Awaitable[Any]]]:
    """The call as the body will get it, and the way to run it with the checked values."""
    tool = _tool(original)
    prepare = getattr(inner, "__agents_prepare_arguments__", None)
    if prepare is None or not callable(tool.function):
        call = FrameworkCall(replace(tool, raw=True), text, id, context)
        return call, lambda checked: inner(context, json.dumps(checked))

    def split(*args: Any, **kwargs: Any) -> tuple[list[Any], Arguments]:
        return list(args), kwargs

    declared = original.params_json_schema.get("properties", {})
    parameters = inspect.signature(tool.function).parameters.values()
    vars(split)["__signature__"] = inspect.Signature([p for p in parameters if p.name in declared])
    # `prepare` itself skips validators and hides failures. Its owner is the real validation.
    prepared = prepare(text, original.name).owner(text, original.name)
    arguments, rebuild = Signature(split).bind(tuple(prepared.args), prepared.kwargs)

    def body(checked: Arguments) -> Awaitable[Any]:
        args, kwargs = rebuild(**checked)
        context._function_tool_arguments = replace(prepared, args=args, kwargs=kwargs)
        return inner(context, text)

    return FrameworkCall(tool, arguments, id, context), body


def _tool(tool: FunctionTool) -> FrameworkTool:
    if isinstance(tool._agent_instance, Agent):
        return FrameworkTool(tool.qualified_name, tool.params_json_schema, spec=DELEGATES)
    return FrameworkTool(
        tool.qualified_name, tool.params_json_schema, getattr(tool, "__wrapped__", None)
    )


def _beyond(agent: Agent[Any], tools: list[Any]) -> dict[str, str]:
    found = {
        tool.name: "the gate has no hook into it" if local.runs_here(tool) else HOSTED
        for tool in tools
        if not isinstance(tool, FunctionTool | ToolSearchTool) and local.described(tool) is None
    }
    for handoff in agent.handoffs:
        if not isinstance(handoff, Agent) and _target(handoff) is None:
            found[handoff.tool_name] = "its agent is chosen as it runs: guard that one yourself"
    return found


def _target(handoff: Any) -> object:
    if isinstance(handoff, Agent):
        return handoff
    return handoff._agent_ref() if handoff._agent_ref else None


def _reached(agent: Agent[Any]) -> Iterator[Agent[Any]]:
    as_tools = (getattr(tool, "_agent_instance", None) for tool in agent.tools)
    return (each for each in (*map(_target, agent.handoffs), *as_tools) if isinstance(each, Agent))


def _team(agent: Agent[Any]) -> list[Agent[Any]]:
    team = [agent]
    for member in team:
        for reached in _reached(member):
            if not any(reached is known for known in team):
                team.append(reached)
    return team
