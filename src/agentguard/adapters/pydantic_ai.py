"""Pydantic AI: a capability that puts all of an agent's tools behind the gate."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, Unpack

from pydantic_ai import Agent, ApprovalRequired, RunContext, ToolDefinition
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    CombinedCapability,
    HandleDeferredToolCalls,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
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
    unsupported,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.core.calls import ToolSpec
from agentguard.core.errors import ApprovalPending, Blocked
from agentguard.gate import Gate

__all__ = ["acheck", "check", "guard"]

A = TypeVar("A", bound=Agent[Any, Any])

# These only show the model more tools, each of which is judged when it is called.
_DISCOVERY = ("tool-search", "capability-load")
# A mark on each tool that our toolset serves. Names would not do: others may reuse or change them.
_SERVED = "agentguard_toolset"


def guard(agent: A, gate: Gate, **options: Unpack[GuardOptions]) -> A:
    """Guard the agent in place, with the tools that it is given later or for one run.

    With `pause=True`, its output types must include `DeferredToolRequests`. A `session=`
    function is given the `RunContext`.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"guard() takes a pydantic_ai.Agent, not a {type(agent).__name__}")
    bridge = Bridge(gate, options)
    bridge.cannot_guard(_hosted(agent._cap_native_tools))
    bridge.verify(
        FrameworkTool(
            name,
            _as_validated(tool.function_schema.json_schema, tool.function_schema),
            tool.function,
        )
        for toolset in agent.toolsets
        if isinstance(toolset, FunctionToolset)
        for name, tool in toolset.tools.items()
        if tool.prepare is None
    )
    others = [each for each in agent.root_capability.capabilities if not isinstance(each, _Guard)]
    agent._root_capability = CombinedCapability([*others, _Guard(bridge)])
    if _installed(agent) is not bridge:
        raise unsupported("Pydantic AI", "_root_capability")
    return agent


def check(agent: Agent[Any, Any], gate: Gate, *, deps: Any = None) -> list[str]:
    """What does not fit between the agent's tools and the policy. Connects to its MCP servers."""
    return asyncio.run(acheck(agent, gate, deps=deps))


async def acheck(agent: Agent[Any, Any], gate: Gate, *, deps: Any = None) -> list[str]:
    """`check`, inside an event loop."""
    context = RunContext(deps=deps, model=TestModel(), usage=RunUsage())
    async with await CombinedToolset(agent.toolsets).for_run(context) as toolset:
        tools = await (await toolset.for_run_step(context)).get_tools(context)
    beyond = _hosted(agent._cap_native_tools) | _external(t.tool_def for t in tools.values())
    bridge = _installed(agent)
    found = policy_warnings(
        gate, [bridge], (_tool(t) for n, t in tools.items() if n not in beyond), beyond
    )
    if bridge and bridge.pauses and not _can_pause(agent):
        found.append("pause=True needs `DeferredToolRequests` among the agent's output types.")
    return found


def _installed(agent: Agent[Any, Any]) -> Bridge | None:
    ours = (each for each in agent.root_capability.capabilities if isinstance(each, _Guard))
    return next((each.bridge for each in ours), None)


def _can_pause(agent: Agent[Any, Any]) -> bool:
    return agent._output_schema.allows_deferred_tools or any(
        isinstance(each, HandleDeferredToolCalls) for each in agent.root_capability.capabilities
    )


@dataclass
class _Guard(AbstractCapability[Any]):
    bridge: Bridge

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # A toolset comes after every hook, so none can change the arguments once they are judged.
        return _Toolset(toolset, self.bridge)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Arguments,
        handler: Callable[[Arguments], Awaitable[Any]],
    ) -> Any:
        if (tool_def.metadata or {}).get(_SERVED):
            return await handler(args)
        # Another capability has added this tool outside our toolset.
        tool = FrameworkTool(
            tool_def.name, tool_def.parameters_json_schema, spec=_own_spec(tool_def)
        )
        return await _through(self.bridge, tool, tool_def, args, ctx, handler)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        self.bridge.cannot_guard(
            _hosted(parameters.native_tools) | _external(parameters.function_tools)
        )
        for part in request_context.messages[-1].parts if self.bridge.pauses else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                self.bridge.rejected(part.tool_call_id, ctx)
        return request_context


@dataclass
class _Toolset(WrapperToolset[Any]):
    bridge: Bridge

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {name: _marked(tool) for name, tool in (await super().get_tools(ctx)).items()}

    async def call_tool(
        self, name: str, tool_args: Arguments, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        def body(checked: Arguments) -> Awaitable[Any]:
            return self.wrapped.call_tool(name, checked, ctx, tool)

        return await _through(self.bridge, _tool(tool), tool.tool_def, tool_args, ctx, body)


def _marked(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    metadata = {**(tool.tool_def.metadata or {}), _SERVED: True}
    return replace(tool, tool_def=replace(tool.tool_def, metadata=metadata))


async def _through(
    bridge: Bridge,
    tool: FrameworkTool,
    definition: ToolDefinition,
    arguments: Arguments,
    ctx: RunContext[Any],
    body: Callable[[Arguments], Awaitable[Any]],
) -> Any:
    approved = ctx.tool_call_approved or None
    try:
        # A tool with `requires_approval` pauses before we see it: that answer was not to us.
        if approved and definition.kind == "unapproved":
            approved = bool(bridge.waiting(ctx.tool_call_id, ctx)) or None
        return await bridge.acall(
            FrameworkCall(tool, arguments, ctx.tool_call_id, ctx, approved), body
        )
    except Blocked as blocked:
        if bridge.pauses and isinstance(blocked, ApprovalPending):
            raise ApprovalRequired(metadata=bridge.question(blocked.id)) from None
        raise ToolFailed(str(blocked)) from None


def _tool(tool: ToolsetTool[Any]) -> FrameworkTool:
    definition, source = tool.tool_def, tool
    while hasattr(source, "source_tool"):
        source = source.source_tool
    schema = getattr(getattr(source, "call_func", None), "__self__", None)
    # Only for a plain function has the framework turned the arguments into its types.
    raw = schema is None or schema.validator.title == "any"
    function = getattr(schema, "function", None)
    declared = _as_validated(definition.parameters_json_schema, schema)
    return FrameworkTool(definition.name, declared, function, raw, _own_spec(definition))


def _as_validated(shown: dict[str, Any], function_schema: object) -> dict[str, Any]:
    """The model is shown the fields of a lone model argument, and the body gets it whole."""
    if (name := getattr(function_schema, "single_arg_name", None)) is None:
        return shown
    return {"properties": {name: shown}, "$defs": shown.get("$defs", {})}


def _own_spec(definition: ToolDefinition) -> ToolSpec | None:
    return ToolSpec(category="search") if definition.tool_kind in _DISCOVERY else None


def _hosted(tools: Iterable[Any]) -> dict[str, str]:
    kinds = (getattr(tool, "kind", None) for tool in tools)
    return {k: HOSTED for k in kinds if k not in (None, "tool_search")}


def _external(tools: Iterable[ToolDefinition]) -> dict[str, str]:
    return {tool.name: "it runs outside the agent" for tool in tools if tool.kind == "external"}
