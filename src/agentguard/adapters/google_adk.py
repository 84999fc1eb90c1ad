"""Google ADK: every tool of an agent, its sub-agents and its agents as tools."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar, Unpack
from weakref import WeakKeyDictionary

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.example_tool import ExampleTool
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.preload_memory_tool import PreloadMemoryTool
from google.adk.tools.retrieval import VertexAiRagRetrieval
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.tool_context import ToolContext
from google.adk.tools.transfer_to_agent_tool import TransferToAgentTool, transfer_to_agent
from google.genai import types

from agentguard.adapters.bridge import (
    DELEGATES,
    HOSTED,
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    GuardOptions,
    question,
    wording,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.private_api import PrivateApi
from agentguard.approval.stored import had_other_pause, note_other_pause
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.gate import Gate
from agentguard.gate.signatures import Signature

__all__ = ["acheck", "check", "guard"]

A = TypeVar("A", bound=BaseAgent)

_API = PrivateApi("google-adk", ">=2.17,<2.18")
_MARK = "_agentguard"
# ADK's own tools that only steer the run, and those that only add to the prompt.
_STEERING = (exit_loop, transfer_to_agent, TransferToAgentTool, SetModelResponseTool)
_PROMPTING = (ExampleTool, PreloadMemoryTool)
_RUN_HERE = ("function_declarations", "computer_use")

_to_judge: WeakKeyDictionary[ToolContext, tuple[Bridge, BaseTool]] = WeakKeyDictionary()
"""By call and not by tool, since an agent without this guard may share the tool."""
_outer_conversation: ContextVar[object] = ContextVar("agentguard_adk_conversation", default=None)


def guard(agent: A, gate: Gate, **options: Unpack[GuardOptions]) -> A:
    """Guard a tree of Google ADK agents in place, with their toolsets and MCP servers.

    With `pause=True`, a request for consent is an `adk_request_confirmation` call. A `session=`
    function is given the `ToolContext`.

    Args:
        agent: The agent at the top of the tree.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same agent.

    Raises:
        PolicyError: The tree holds no `LlmAgent`, a tool cannot be intercepted, or a spec does not
            fit its tool.
    """
    _verify_api()
    bridge = Bridge(gate, options, run_of=_conversation, user_messages=_user_messages)
    agents = _llm_agents(agent)
    if not agents:
        raise PolicyError(
            "This agent holds no LlmAgent, so the gate would see none of its calls. List the "
            "agents that it runs under `sub_agents`, or guard each of them."
        )
    for member in agents:
        bridge.cannot_guard(_unguardable(member))
        own = (FunctionTool(tool) if inspect.isroutine(tool) else tool for tool in member.tools)
        bridge.verify(_describe(tool) for tool in own if isinstance(tool, FunctionTool))
    for member in agents:
        _install(member, bridge if member is agent else bridge.inherited())
    return agent


def check(agent: BaseAgent, gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    It connects to the agents' MCP servers.

    Args:
        agent: The agent at the top of the tree, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return asyncio.run(acheck(agent, gate))


async def acheck(agent: BaseAgent, gate: Gate) -> list[str]:
    """Do what `check` does, inside a running event loop.

    Args:
        agent: The agent at the top of the tree, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem. The list is empty if all is well.
    """
    agents = _llm_agents(agent)
    tools = [tool for member in agents for tool in await member.canonical_tools()]
    unguardable = {name: why for member in agents for name, why in _unguardable(member).items()}
    declared = (_describe(tool) for tool in tools if _declaration(tool))
    return policy_warnings(gate, map(_bridge_of, agents), declared, unguardable)


def _verify_api() -> None:
    """No private name is used, but `_BeforeTool` replaces a tool's public `run_async`."""
    _API.require(BaseTool, "run_async", "check_require_confirmation")
    _API.require(ToolContext, "get_invocation_context")


def _conversation(context: ToolContext) -> object:
    """The ADK session. An agent as a tool is given a new one, but works for its caller's."""
    session = context.session
    return _outer_conversation.get() or (session.app_name, session.user_id, session.id)


def _user_messages(context: ToolContext) -> list[str]:
    """By their author, since ADK gives tools' results and other agents' words the user's role."""
    said = (event.content for event in context.session.events if event.author == "user")
    return [part.text for content in said if content for part in content.parts or () if part.text]


def _bridge_of(agent: LlmAgent) -> Bridge | None:
    callbacks = agent.canonical_before_tool_callbacks
    return next((each.bridge for each in callbacks if isinstance(each, _BeforeTool)), None)


def _install(agent: LlmAgent, bridge: Bridge) -> None:
    def others(callbacks: list[Any]) -> list[Any]:
        return [each for each in callbacks if not isinstance(each, _BeforeTool | _BeforeModel)]

    bridge = bridge.over(_bridge_of(agent))
    agent.before_tool_callback = [
        _BeforeTool(bridge),
        *others(agent.canonical_before_tool_callbacks),
    ]
    agent.before_model_callback = [
        *others(agent.canonical_before_model_callbacks),
        _BeforeModel(bridge),
    ]


class _BeforeModel:
    """Before each request to the model, looks for tools and agents that have come since."""

    __name__ = "agentguard"

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge

    async def __call__(self, callback_context: Any, llm_request: LlmRequest) -> None:
        agent = callback_context.get_invocation_context().agent
        named = _unguardable(agent)
        self.bridge.cannot_guard(named)
        # A toolset or a callback may add a provider's tool, which then shows only in the request.
        accepted = LlmRequest(model=llm_request.model)
        for tool in agent.tools:
            if isinstance(tool, BaseTool) and tool.name in named:
                await tool.process_llm_request(tool_context=callback_context, llm_request=accepted)
        kinds = _hosted_kinds(llm_request) - _hosted_kinds(accepted)
        if agent.code_executor is not None:
            kinds.discard("code_execution")
        self.bridge.cannot_guard(dict.fromkeys(sorted(kinds), HOSTED))
        for member in _llm_agents(agent):
            if _bridge_of(member) is None:
                _install(member, self.bridge.inherited())


class _BeforeTool:
    """Puts the gate around the tool's `run_async`, for this call.

    A callback cannot do the judging itself: a later one may change the arguments, and a pair of
    them would not hold the body inside the call.
    """

    __name__ = "agentguard"

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge

    async def __call__(self, tool: BaseTool, args: Arguments, tool_context: ToolContext) -> Any:
        if not hasattr(tool.run_async, _MARK):
            vars(tool)["run_async"] = _intercepted(tool.run_async)
        _to_judge[tool_context] = self.bridge, tool
        if self.bridge.pauses and await tool.check_require_confirmation(args, tool_context):
            return await self._share_confirmation(tool, args, tool_context)
        return None

    async def _share_confirmation(
        self, tool: BaseTool, args: Arguments, context: ToolContext
    ) -> Any:
        """ADK confirms a call only once, and before `run_async`: so that once must be ours."""
        bridge, id = self.bridge, context.function_call_id or ""
        if context.tool_confirmation is not None:
            if not context.tool_confirmation.confirmed and (no := bridge.rejected(id, context)):
                return {"error": str(no)}
        elif await bridge.must_pause(FrameworkCall(_describe(tool), args, id, context)):
            for request in bridge.waiting(id, context):
                _pause(context, question(request))
                return {"error": "The call has not run: it waits for approval."}
        return None


def _intercepted(run_async: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def run(*, args: Arguments, tool_context: ToolContext) -> Any:
        def body(checked: Arguments) -> Awaitable[Any]:
            return run_async(args=checked, tool_context=tool_context)

        if (found := _to_judge.pop(tool_context, None)) is None:
            return await body(args)
        try:
            return await _run_guarded(found[0], found[1], args, tool_context, body)
        finally:
            # A callback may run the tool again, as to retry it, and that is a call too.
            _to_judge[tool_context] = found

    setattr(run, _MARK, True)
    return run


async def _run_guarded(
    bridge: Bridge,
    tool: BaseTool,
    args: Arguments,
    context: ToolContext,
    body: Callable[[Arguments], Awaitable[Any]],
) -> Any:
    id, store = context.function_call_id or "", bridge.gate.store
    call = FrameworkCall(_describe(tool), args, id, context)
    confirmation = context.tool_confirmation if bridge.pauses else None
    # The answer to a question that the body put is the body's to read.
    if confirmation and (not had_other_pause(store, id) or bridge.waiting(id, context)):
        own = await tool.check_require_confirmation(args, context)
        call = replace(call, approved=confirmation.confirmed, has_own_approval=own)

    async def run(checked: Arguments) -> Any:
        token = _outer_conversation.set(_conversation(context))
        try:
            return await body(checked)
        finally:
            _outer_conversation.reset(token)
            if bridge.pauses and id in context.actions.requested_tool_confirmations:
                note_other_pause(store, id)

    try:
        return await bridge.acall(call, run)
    except Blocked as blocked:
        if bridge.pauses and isinstance(blocked, ApprovalPending):
            _pause(context, bridge.question(blocked.id))
        return {"error": str(blocked)}


def _pause(context: ToolContext, asked: dict[str, Any]) -> None:
    context.request_confirmation(hint=wording(asked), payload=asked)
    context.actions.skip_summarization = True


def _describe(tool: BaseTool) -> FrameworkTool:
    declaration, function = _declaration(tool), getattr(tool, "func", None)
    schema = declaration.parameters_json_schema if declaration else None
    if schema is None and declaration and declaration.parameters:
        schema = declaration.parameters.model_dump(mode="json", by_alias=True, exclude_none=True)
    declared = (schema or {}).get("properties", {})
    defaults = Signature(function).defaults if callable(function) else {}
    # A remote agent's own calls are never seen, so handing work to one is not harmless.
    delegates = isinstance(tool, AgentTool) and bool(_llm_agents(tool.agent))
    steers = delegates or type(tool) in _STEERING or function in _STEERING
    return FrameworkTool(
        tool.name,
        schema,
        function,
        raw=True,
        spec=DELEGATES if steers else None,
        defaults={name: value for name, value in defaults.items() if name in declared},
    )


def _declaration(tool: BaseTool) -> types.FunctionDeclaration | None:
    """What the model is shown of a tool."""
    request = LlmRequest()
    request.append_tools([tool])
    for entry in request.config.tools or ():
        if isinstance(entry, types.Tool) and entry.function_declarations:
            return entry.function_declarations[0]
    return None


def _hosted_kinds(request: LlmRequest) -> set[str]:
    return {
        kind
        for tool in request.config.tools or ()
        for kind, value in getattr(tool, "__dict__", {}).items()
        if value is not None and kind not in _RUN_HERE
    }


def _unguardable(agent: LlmAgent) -> dict[str, str]:
    found = {
        tool.name: HOSTED
        for tool in agent.tools
        if isinstance(tool, BaseTool)
        and type(tool) not in _PROMPTING
        and (type(tool).run_async is BaseTool.run_async or isinstance(tool, VertexAiRagRetrieval))
    }
    if agent.code_executor is not None:
        found["code_executor"] = "it runs the model's code without a tool call"
    return found


def _llm_agents(agent: BaseAgent) -> list[LlmAgent]:
    if not isinstance(agent, BaseAgent):
        raise TypeError(f"guard() takes an ADK agent, not a {type(agent).__name__}")
    agents = [agent]
    for member in agents:
        as_tools = [getattr(tool, "agent", tool) for tool in getattr(member, "tools", ())]
        for reached in (*member.sub_agents, *as_tools):
            if isinstance(reached, BaseAgent) and not any(reached is known for known in agents):
                agents.append(reached)
    return [member for member in agents if isinstance(member, LlmAgent)]
