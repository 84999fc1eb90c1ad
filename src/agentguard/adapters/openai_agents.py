"""OpenAI Agents SDK: every tool of an agent, and of the agents that it hands work to."""

from __future__ import annotations

import asyncio
import copy
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, Unpack

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolSearchTool,
    function_tool,
    handoff,
)
from agents.tool_context import ToolContext

from agentguard.adapters import openai_local as local
from agentguard.adapters.bridge import (
    DELEGATES,
    HOSTED,
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    GuardOptions,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.openai_resume import report_rejections, with_answer
from agentguard.adapters.private_api import PrivateApi
from agentguard.adapters.user_messages import Speaker, of_user
from agentguard.approval.answers import PLAN_TOOL
from agentguard.core.errors import Blocked
from agentguard.gate import Gate
from agentguard.gate.signatures import Signature

__all__ = ["acheck", "check", "guard"]

A = TypeVar("A", bound=Agent[Any])
Invoke: TypeAlias = Callable[[ToolContext[Any], str], Awaitable[Any]]


def guard(agent: A, gate: Gate, **options: Unpack[GuardOptions]) -> A:
    """Guard an OpenAI agent in place, with its MCP servers, handoffs, agents as tools and clones.

    With `pause=True`, a request for consent is one of the result's `interruptions`. A `session=`
    function is given the `RunContextWrapper`.

    Args:
        agent: The `Agent`.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same agent.

    Raises:
        PolicyError: A tool cannot be intercepted, or a spec does not fit its tool.
        TypeError: `agent` is of another type.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"guard() takes an agents.Agent, not a {type(agent).__name__}")
    _Private.verify()
    # Every context of a run, and of the agents that it uses as tools, shares one `usage`.
    bridge = Bridge(
        gate, options, run_of=lambda context: context.usage, user_messages=_user_messages
    )
    agents = _all_agents(agent)
    for member in agents:
        bridge.cannot_guard(_unguardable(member, member.tools))
        bridge.verify(_describe(tool) for tool in member.tools if isinstance(tool, FunctionTool))
    for member in agents:
        _install(member, bridge if member is agent else bridge.inherited())
    return agent


def check(agent: Agent[Any], gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    The agents' MCP servers must be connected in the event loop that runs `acheck`.

    Args:
        agent: The `Agent`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return asyncio.run(acheck(agent, gate))


async def acheck(agent: Agent[Any], gate: Gate, *, context: Any = None) -> list[str]:
    """Do what `check` does, inside a running event loop.

    Args:
        agent: The `Agent`, after `guard`.
        gate: The gate whose policy to compare the tools with.
        context: The context of a run, for MCP servers whose tools depend on it.

    Returns:
        A sentence for each problem. The list is empty if all is well.
    """
    _Private.verify()
    tools: list[FrameworkTool] = []
    unguardable: dict[str, str] = {}
    agents = _all_agents(agent)
    for member in agents:
        own = [*member.tools, *await member.get_mcp_tools(RunContextWrapper(context))]
        tools += [_describe(tool) for tool in own if isinstance(tool, FunctionTool)]
        tools += filter(None, map(local.describe, own))
        unguardable |= _unguardable(member, own)
    guards = (vars(type(member)).get("_agentguard", [None])[0] for member in agents)
    return policy_warnings(gate, guards, tools, unguardable)


class _Private:
    """PRIVATE API, all that this module uses.

    The public hooks, guardrails and `needs_approval`, get a call's raw JSON and cannot change it.
    No public name leads from a handoff, or from an agent as a tool, to its agent.
    """

    @classmethod
    def verify(cls) -> None:
        api, agent = PrivateApi("openai-agents", ">=0.28,<0.31"), Agent[Any](name="sample")
        api.require(agent, "get_all_tools")
        api.require(handoff(agent), "_agent_ref")
        tool = function_tool(lambda: None, name_override="sample")
        api.require(tool, "_agent_instance")
        if (inner := cls.inner_invoke(tool)) is tool.on_invoke_tool:
            raise api.missing("_invoke_tool_impl")
        api.require(tool, "__wrapped__")
        api.require(inner, "__agents_prepare_arguments__")
        api.require(cls.prepared(tool, "{}"), "owner", "args", "kwargs", "unchanged")
        context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments="{}")
        api.require(context, "_function_tool_arguments", "get_rejection_message")

    @staticmethod
    def agent_of(link: object) -> Agent[Any] | None:
        """The agent that a handoff or a tool leads to, if that is fixed."""
        if isinstance(link, Handoff):
            link = link._agent_ref and link._agent_ref()  # noqa: SLF001
        elif isinstance(link, FunctionTool):
            link = link._agent_instance  # noqa: SLF001
        return link if isinstance(link, Agent) else None

    @staticmethod
    def inner_invoke(tool: FunctionTool) -> Invoke:
        """`on_invoke_tool` without the SDK's error handling, which a tool made by hand lacks."""
        return getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)

    @classmethod
    def with_inner_invoke(cls, original: FunctionTool, invoke: Invoke) -> FunctionTool:
        tool = copy.copy(original)
        if cls.inner_invoke(tool) is tool.on_invoke_tool:
            tool.on_invoke_tool = invoke
        else:
            tool.on_invoke_tool = copy.copy(tool.on_invoke_tool)
            vars(tool.on_invoke_tool)["_invoke_tool_impl"] = invoke
        return tool

    @classmethod
    def prepared(cls, tool: FunctionTool, text: str) -> Any:
        """The SDK's first look at a Python function's arguments, which runs no validator.

        Its `owner` is the real validation. None for any other kind of tool.
        """
        prepare = getattr(cls.inner_invoke(tool), "__agents_prepare_arguments__", None)
        return prepare and prepare(text, tool.name)

    @staticmethod
    def hand_over(context: ToolContext[Any], prepared: Any) -> None:
        """Have the function called with these arguments, and not with the JSON parsed again."""
        context._function_tool_arguments = prepared  # noqa: SLF001


def _user_messages(context: RunContextWrapper[Any]) -> Iterator[str]:
    def said(item: Any) -> tuple[Speaker, object]:
        if item.get("role") == "user":
            return "user", item.get("content")
        return ("tool" if "call_id" in item else "other"), None

    return of_user(map(said, context.turn_input))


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
            return _guarded_tool(bridge, tool)
        if local.describe(tool) is None:
            return tool
        return copies.setdefault(id(tool), (tool, local.guarded_tool(bridge, tool)))[1]

    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Any]:
        tools = await base.get_all_tools(self, run_context)
        bridge.cannot_guard(_unguardable(self, tools))
        for member in _delegates(self):
            if "_agentguard" not in vars(type(member)):
                _install(member, bridge.inherited())
        if bridge.pauses or any(getattr(tool, "needs_approval", False) for tool in tools):
            report_rejections(bridge, run_context)
        return [guarded(tool) for tool in tools]

    members = {"get_all_tools": get_all_tools, "_agentguard": (bridge, base)}
    agent.__class__ = type(base.__name__, (base,), {**members, "__module__": base.__module__})


class _Refusal(str):
    """The text that the model gets in place of a result."""


def _pass_refusal(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """What a guardrail rejects is not held to the tool's output schema."""
    if isinstance(data.output, _Refusal):
        return ToolGuardrailFunctionOutput.reject_content(str(data.output))
    return ToolGuardrailFunctionOutput.allow()


def _guarded_tool(bridge: Bridge, original: FunctionTool) -> FunctionTool:
    # The SDK can pause only before a tool runs, and a plan is put up from inside its tool.
    if bridge.known(_describe(original)).name == PLAN_TOOL:
        bridge = bridge.inline()

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        call, body = _validated_call(original, context, text, context.tool_call_id)
        # The SDK pauses by itself for arguments that are not JSON, as an empty text is.
        own = bool(original.needs_approval) or not text.strip()
        try:
            return await bridge.acall(with_answer(call, has_own_approval=own), body)
        except Blocked as blocked:
            return _Refusal(blocked)

    async def needs_approval(context: RunContextWrapper[Any], given: Arguments, id: str) -> bool:
        text = json.dumps(given)
        try:
            call = _validated_call(original, context, text, id)[0] if bridge.pauses else None
        except Exception:
            call = None  # Invoking it tells the model what is wrong with the arguments.
        held = bool(call and await bridge.must_pause(call))
        # As in the SDK: a tool's own function is not trusted with values that validation changes.
        prepared = callable(original.needs_approval) and _Private.prepared(original, text)
        changed = prepared and not prepared.unchanged
        if changed or await local.needs_own_approval(original, context, given, id):
            bridge.keep_session(id, context)
            return True
        return held

    # Inside the SDK's error handling, which would turn a refusal into a general message.
    tool = _Private.with_inner_invoke(original, invoke)
    if bridge.pauses or original.needs_approval:
        tool.needs_approval = needs_approval
    if tool.output_json_schema is not None:
        ours = ToolOutputGuardrail[Any](_pass_refusal, name="agentguard")
        tool.tool_output_guardrails = [ours, *(tool.tool_output_guardrails or ())]
    return tool


def _validated_call(
    original: FunctionTool, context: Any, text: str, id: str
) -> tuple[FrameworkCall, Callable[[Arguments], Awaitable[Any]]]:
    """The call as the body will get it, and the way to run it with the checked values."""
    tool, inner = _describe(original), _Private.inner_invoke(original)
    if (first_look := _Private.prepared(original, text)) is None or not callable(tool.function):
        call = FrameworkCall(replace(tool, raw=True), text, id, context)
        return call, lambda checked: inner(context, json.dumps(checked))

    def split(*args: Any, **kwargs: Any) -> tuple[list[Any], Arguments]:
        return list(args), kwargs

    declared = original.params_json_schema.get("properties", {})
    parameters = inspect.signature(tool.function).parameters.values()
    vars(split)["__signature__"] = inspect.Signature([p for p in parameters if p.name in declared])
    prepared = first_look.owner(text, original.name)
    arguments, rebuild = Signature(split).bind(tuple(prepared.args), prepared.kwargs)

    def body(checked: Arguments) -> Awaitable[Any]:
        args, kwargs = rebuild(**checked)
        _Private.hand_over(context, replace(prepared, args=args, kwargs=kwargs))
        return inner(context, text)

    return FrameworkCall(tool, arguments, id, context), body


def _describe(tool: FunctionTool) -> FrameworkTool:
    if _Private.agent_of(tool):
        return FrameworkTool(tool.qualified_name, tool.params_json_schema, spec=DELEGATES)
    return FrameworkTool(
        tool.qualified_name, tool.params_json_schema, getattr(tool, "__wrapped__", None)
    )


def _unguardable(agent: Agent[Any], tools: list[Any]) -> dict[str, str]:
    found = {
        tool.name: "the gate has no hook into it" if local.runs_here(tool) else HOSTED
        for tool in tools
        if not isinstance(tool, FunctionTool | ToolSearchTool) and local.describe(tool) is None
    }
    for link in agent.handoffs:
        if isinstance(link, Handoff) and _Private.agent_of(link) is None:
            found[link.tool_name] = "its agent is chosen as it runs: guard that one yourself"
    return found


def _delegates(agent: Agent[Any]) -> Iterator[Agent[Any]]:
    return filter(None, map(_Private.agent_of, (*agent.handoffs, *agent.tools)))


def _all_agents(agent: Agent[Any]) -> list[Agent[Any]]:
    agents = [agent]
    for member in agents:
        for reached in _delegates(member):
            if not any(reached is known for known in agents):
                agents.append(reached)
    return agents
