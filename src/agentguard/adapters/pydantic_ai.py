"""Pydantic AI: capabilities, added to each run, that put all of its tools behind the gate."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack, get_args

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    RunContext,
    Tool,
    ToolDefinition,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, HandleDeferredToolCalls
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    FunctionToolset,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.usage import RunUsage

from agentguard.adapters.bridge import (
    HOSTED,
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    GuardOptions,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.user_messages import Speaker, of_user
from agentguard.approval.stored import had_other_pause, note_other_pause
from agentguard.core.calls import ToolSpec
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.core.values import fingerprint
from agentguard.gate import Gate

__all__ = ["acheck", "check", "guard"]

A = TypeVar("A", bound=Agent[Any, Any])

# These only show the model more tools, each of which is judged when it is called.
_DISCOVERY = ("tool-search", "capability-load")
# In the metadata of each tool that our toolsets serve: its name before any capability renamed it.
_NAME = "agentguard_toolset"
_BRIDGE = "_agentguard"


def guard(agent: A, gate: Gate, **options: Unpack[GuardOptions]) -> A:
    """Guard a Pydantic AI agent in place, with the tools that it is given later or for one run.

    With `pause=True`, the agent's output types must include `DeferredToolRequests`. A `session=`
    function is given the `RunContext`.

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
        raise TypeError(f"guard() takes a pydantic_ai.Agent, not a {type(agent).__name__}")
    bridge = Bridge(
        gate,
        options,
        run_of=lambda ctx: ctx.conversation_id or ctx.run_id,
        user_messages=_user_messages,
    )
    bridge.cannot_guard(_hosted(agent.root_capability.get_native_tools()))
    context = _context()
    bridge.verify(
        _described(toolset.tool_for_tool_def(tool.tool_def, ctx=context, original_name=name), tool)
        for toolset in agent.toolsets
        if isinstance(toolset, FunctionToolset)
        for name, tool in toolset.tools.items()
        if tool.prepare is None
    )
    if _BRIDGE not in vars(agent):
        # Every way to run an agent starts in one of these. Unlike the agent's own capabilities,
        # those of a run outlast `override(capabilities=...)`.
        for method in ("iter", "realtime"):
            setattr(agent, method, _with_guard(agent, getattr(agent, method)))
        agent.toolset(per_run_step=False, id="agentguard")(_require_guard)
    setattr(agent, _BRIDGE, bridge)
    return agent


def check(agent: Agent[Any, Any], gate: Gate, *, deps: Any = None) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    It connects to the agent's MCP servers.

    Args:
        agent: The `Agent`, after `guard`.
        gate: The gate whose policy to compare the tools with.
        deps: The dependencies of a run, for toolsets that need them to list their tools.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return asyncio.run(acheck(agent, gate, deps=deps))


async def acheck(agent: Agent[Any, Any], gate: Gate, *, deps: Any = None) -> list[str]:
    """Do what `check` does, inside a running event loop.

    Args:
        agent: The `Agent`, after `guard`.
        gate: The gate whose policy to compare the tools with.
        deps: The dependencies of a run, for toolsets that need them to list their tools.

    Returns:
        A sentence for each problem. The list is empty if all is well.
    """
    context = _context(deps)
    async with await CombinedToolset(agent.toolsets).for_run(context) as entered:
        toolset = await entered.for_run_step(context)
        tools = (await toolset.get_tools(context)).values()
    unguardable = _hosted(agent.root_capability.get_native_tools())
    unguardable |= _external(tool.tool_def for tool in tools)
    described = (
        _described(tool, _source(toolset, tool, context))
        for tool in tools
        if tool.tool_def.name not in unguardable
    )
    bridge = vars(agent).get(_BRIDGE)
    found = policy_warnings(gate, [bridge], described, unguardable)
    handles = _has(agent.root_capability, HandleDeferredToolCalls)
    if bridge and bridge.pauses and not (handles or _includes_requests(agent.output_type)):
        found.append("pause=True needs `DeferredToolRequests` among the agent's output types.")
    return found


def _user_messages(ctx: RunContext[Any]) -> Iterator[str]:
    def said(part: object) -> tuple[Speaker, object]:
        if isinstance(part, UserPromptPart):
            return "user", part.content
        return ("tool" if getattr(part, "tool_name", None) else "other"), None

    history = (said(part) for message in ctx.messages for part in message.parts)
    return of_user([("user", ctx.prompt), *history])


def _with_guard(agent: Agent[Any, Any], start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def guarded(*args: Any, capabilities: Sequence[Any] | None = None, **kwargs: Any) -> Any:
        run = _Run(getattr(agent, _BRIDGE))
        ours = _OuterCapability(run), _InnerCapability(run)
        return start(*args, capabilities=[*(capabilities or ()), *ours], **kwargs)

    return guarded


async def _require_guard(ctx: RunContext[Any]) -> None:
    if ctx.root_capability is not None and not _has(ctx.root_capability, _OuterCapability):
        raise PolicyError(
            "This run would pass the gate by. Start it on the agent that guard() returned, with "
            "`run`, `iter`, `realtime` or the like."
        )


@dataclass
class _Run:
    bridge: Bridge
    judged: dict[str | None, str | None] = field(default_factory=dict)
    """By the id of each call in progress: what was allowed, until it has reached its tool."""

    async def call(
        self,
        tool: FrameworkTool,
        definition: ToolDefinition,
        arguments: Arguments,
        ctx: RunContext[Any],
        body: Callable[[Arguments], Awaitable[Any]],
    ) -> Any:
        id, approved = ctx.tool_call_id, ctx.tool_call_approved or None
        # A call that has begun cannot pause, since its approval would be spent by the resume.
        bridge = self.bridge.inline() if id in self.judged else self.bridge
        own = bool(approved and bridge.pauses) and (
            definition.kind == "unapproved" or had_other_pause(bridge.gate.store, id)
        )
        call = FrameworkCall(tool, arguments, id, ctx, approved, has_own_approval=own)
        try:
            return await bridge.acall(call, body)
        except Blocked as blocked:
            if bridge.pauses and isinstance(blocked, ApprovalPending):
                raise ApprovalRequired(metadata=bridge.question(blocked.id)) from None
            raise ToolFailed(str(blocked)) from None


@dataclass
class _OuterCapability(AbstractCapability[Any]):
    run: _Run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost", wraps=[AbstractCapability])

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _OuterToolset(toolset, self.run)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> None:
        bridge = self.run.bridge
        for call in requests.approvals if bridge.pauses else ():
            if not bridge.waiting(call.tool_call_id, ctx):
                note_other_pause(bridge.gate.store, call.tool_call_id)


@dataclass
class _InnerCapability(AbstractCapability[Any]):
    run: _Run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _InnerToolset(toolset, self.run)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Arguments,
        handler: Callable[[Arguments], Awaitable[Any]],
    ) -> Any:
        if _NAME in (tool_def.metadata or {}):
            return await handler(args)
        # The framework has added this tool outside every capability's toolset.
        tool = FrameworkTool(tool_def.name, tool_def.parameters_json_schema, spec=_spec(tool_def))
        return await self.run.call(tool, tool_def, args, ctx, handler)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        bridge, parameters = self.run.bridge, request_context.model_request_parameters
        bridge.cannot_guard(_hosted(parameters.native_tools) | _external(parameters.function_tools))
        # The framework answers a refused call itself, with no hook.
        for part in request_context.messages[-1].parts if bridge.pauses else ():
            if not isinstance(part, ToolReturnPart) or part.outcome != "denied":
                continue
            if blocked := bridge.rejected(part.tool_call_id, ctx):
                part.content = f"{part.content} {blocked}"
        return request_context


@dataclass
class _NamingToolset(WrapperToolset[Any]):
    run: _Run

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        def named(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
            metadata = {_NAME: tool.tool_def.name, **(tool.tool_def.metadata or {})}
            return replace(tool, tool_def=replace(tool.tool_def, metadata=metadata))

        return {name: named(tool) for name, tool in (await super().get_tools(ctx)).items()}


class _OuterToolset(_NamingToolset):
    """Judges each call after every hook, and before any other toolset can answer it."""

    async def call_tool(
        self, name: str, tool_args: Arguments, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        described = _described(tool, _source(self.wrapped, tool, ctx))
        described = replace(described, name=(tool.tool_def.metadata or {}).get(_NAME, name))

        async def body(checked: Arguments) -> Any:
            self.run.judged[ctx.tool_call_id] = fingerprint(described.name, checked)
            try:
                return await self.wrapped.call_tool(name, checked, ctx, tool)
            finally:
                self.run.judged.pop(ctx.tool_call_id, None)

        return await self.run.call(described, tool.tool_def, tool_args, ctx, body)


class _InnerToolset(_NamingToolset):
    """Judges a call that a toolset in between has changed, repeated or made by itself."""

    async def call_tool(
        self, name: str, tool_args: Arguments, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        def body(checked: Arguments) -> Awaitable[Any]:
            return self.wrapped.call_tool(name, checked, ctx, tool)

        if self.run.judged.get(ctx.tool_call_id) == fingerprint(name, tool_args):
            self.run.judged[ctx.tool_call_id] = None
            return await body(tool_args)
        described = _described(tool, _source(self.wrapped, tool, ctx))
        return await self.run.call(described, tool.tool_def, tool_args, ctx, body)


def _source(
    toolset: AbstractToolset[Any], tool: ToolsetTool[Any], ctx: RunContext[Any]
) -> Tool[Any] | None:
    """The function tool behind a served one. Wrappers change its name, but keep its validator."""
    leaves: list[AbstractToolset[Any]] = []
    toolset.apply(leaves.append)
    for leaf in leaves:
        if isinstance(leaf, FunctionToolset):
            for name, each in leaf.tools.items():
                served = leaf.tool_for_tool_def(tool.tool_def, ctx=ctx, original_name=name)
                if served.args_validator is tool.args_validator:
                    return each
    return None


def _described(tool: ToolsetTool[Any], source: Tool[Any] | None) -> FrameworkTool:
    definition, function = tool.tool_def, source.function if source else None
    schema = definition.parameters_json_schema
    if source is None or _validates_nothing(tool):
        return FrameworkTool(definition.name, schema, function, raw=True, spec=_spec(definition))
    match list(inspect.signature(source.function).parameters.values())[source.takes_ctx :]:
        # The model is shown the fields of a lone model argument, and the body gets it whole.
        case [lone] if lone.kind is not lone.VAR_KEYWORD:
            if list(schema.get("properties", ())) != [lone.name]:
                schema = {"properties": {lone.name: schema}, "$defs": schema.get("$defs", {})}
    return FrameworkTool(definition.name, schema, function, spec=_spec(definition))


def _validates_nothing(tool: ToolsetTool[Any]) -> bool:
    """As with `Tool.from_schema`, whose function gets the arguments as the model sent them."""
    anything = object()
    try:
        return tool.args_validator.validate_python(anything) is anything
    except Exception:  # A model's own validator may raise any error.
        return False


def _spec(definition: ToolDefinition) -> ToolSpec | None:
    return ToolSpec(category="search") if definition.tool_kind in _DISCOVERY else None


def _context(deps: Any = None) -> RunContext[Any]:
    """For listing tools outside a run."""
    return RunContext(deps=deps, model=TestModel(), usage=RunUsage())


def _has(root: AbstractCapability[Any], kind: type) -> bool:
    found: list[AbstractCapability[Any]] = []
    root.apply(found.append)
    return any(isinstance(each, kind) for each in found)


def _includes_requests(output: object) -> bool:
    members = output if isinstance(output, list | tuple) else get_args(output)
    return output is DeferredToolRequests or any(map(_includes_requests, members))


def _hosted(tools: Iterable[Any]) -> dict[str, str]:
    kinds = (getattr(tool, "kind", None) for tool in tools)
    return {k: HOSTED for k in kinds if k not in (None, "tool_search")}


def _external(tools: Iterable[ToolDefinition]) -> dict[str, str]:
    return {tool.name: "it runs outside the agent" for tool in tools if tool.kind == "external"}
