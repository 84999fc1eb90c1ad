"""LangChain and LangGraph: the gate stands between a tool's validation and its body."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, TypeVar, Unpack

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools.base import _get_runnable_config_param
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.pregel import Pregel
from langgraph.types import interrupt

from agentguard.adapters.bridge import (
    HOSTED,
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    GuardOptions,
    question,
    relies_on,
    unsupported,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.approval import Request
from agentguard.approval.refusals import unapproved
from agentguard.core.decision import refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.gate import Gate

__all__ = ["check", "guard"]

T = TypeVar("T", bound=Pregel[Any, Any, Any, Any] | ToolNode)

_calls_in_step = ContextVar("agentguard_calls_in_step", default=1)


def guard(graph: T, gate: Gate, **options: Unpack[GuardOptions]) -> T:
    """Guard an agent, a compiled graph with its subgraphs, or one `ToolNode`, in place.

    With `pause=True` an ask is an interrupt: resume it with `True` or `False`. A `session=`
    function is given the `ToolRuntime`.
    """
    bridge = Bridge(gate, options)
    bridge.cannot_guard(_hosted(graph))
    nodes = _nodes(graph)
    for node, _ in nodes:
        relies_on("LangGraph", node, "_parse_input", "_execute_tool_sync", "_execute_tool_async")
        bridge.cannot_guard(_self_run(node.tools_by_name.values()))
        bridge.verify(map(_tool, node.tools_by_name.values()))
    for node, nested in nodes:
        _install(node, bridge.inherited() if nested else bridge)
    return graph


def check(graph: Pregel[Any, Any, Any, Any] | ToolNode, gate: Gate) -> list[str]:
    """What does not fit between the graph's tools and the policy."""
    nodes = [node for node, _ in _nodes(graph)]
    tools = [tool for node in nodes for tool in node.tools_by_name.values()]
    guards = [vars(node).get("_agentguard") for node in nodes]
    found = policy_warnings(gate, guards, map(_in_full, tools), _hosted(graph) | _self_run(tools))
    pauses = any(guard and guard.pauses for guard in guards)
    if pauses and isinstance(graph, Pregel) and not graph.checkpointer:
        found.append("pause=True needs a checkpointer, on this graph or on the one that runs it.")
    return found


class _Refused(GraphBubbleUp):
    """Carries a refusal past the node's own error handling, which would reword it."""

    def __init__(self, blocked: Blocked) -> None:
        super().__init__(str(blocked))
        self.blocked = blocked


def _install(node: ToolNode, bridge: Bridge) -> None:
    # These run inside all middleware, so a reviewer's edit is what gets judged.
    kind, state = type(node), vars(node)
    bridge = state["_agentguard"] = bridge.over(state.get("_agentguard"))

    def parse(input: Any) -> Any:
        parsed = kind._parse_input(node, input)
        _calls_in_step.set(len(parsed[0]))
        return parsed

    def execute(request: ToolCallRequest, *rest: Any) -> Any:
        try:
            return kind._execute_tool_sync(node, _guarded(bridge, request), *rest)
        except _Refused as refused:
            return _message(bridge, request, refused.blocked)

    async def aexecute(request: ToolCallRequest, *rest: Any) -> Any:
        try:
            return await kind._execute_tool_async(node, _guarded(bridge, request), *rest)
        except _Refused as refused:
            return _message(bridge, request, refused.blocked)

    state.update(_parse_input=parse, _execute_tool_sync=execute, _execute_tool_async=aexecute)


def _guarded(bridge: Bridge, request: ToolCallRequest) -> ToolCallRequest:
    """The request, with a copy of its tool whose body is behind the gate."""
    if (tool := request.tool) is None:
        return request
    bridge.cannot_guard(_self_run([tool]))
    call = FrameworkCall(_tool(tool), {}, request.tool_call["id"], request.runtime)
    if bridge.pauses and _calls_in_step.get() > 1:
        call = replace(call, approver=_alone)
    elif bridge.pauses:
        call = _resumed(bridge, call)

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        arguments, body = _bound(tool, tool._run, args, kwargs)
        try:
            return bridge.call(replace(call, arguments=arguments), body)
        except Blocked as blocked:
            raise _Refused(blocked) from None

    # LangChain reads what to inject from `_run`, unless the class has an `_arun` of its own.
    signed = tool._run if type(tool)._arun is BaseTool._arun else tool._arun

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        arguments, body = _bound(tool, signed, args, kwargs, tool._arun)
        try:
            return await bridge.acall(replace(call, arguments=arguments), body)
        except Blocked as blocked:
            raise _Refused(blocked) from None

    copy = tool.model_copy()
    vars(copy).update(_run=run, _arun=arun)
    return request.override(tool=copy)


def _resumed(bridge: Bridge, call: FrameworkCall) -> FrameworkCall:
    """The call with its answer, if it has paused before."""
    # An agent inside this tool may have paused on a call with the same id.
    name = bridge.known(call.tool).name
    waiting = [each for each in bridge.waiting(call.id, call.context) if each.call.tool == name]
    if not waiting:
        return call
    if isinstance(answer := interrupt(question(waiting[0])), bool):
        return replace(call, approved=answer)

    def unanswered(request: Request) -> NoReturn:
        given = type(answer).__name__
        raise unapproved("failed", f"The resume value must be True or False, not a {given}.")

    bridge.gate.approvals._withdraw(waiting[0].id)
    return replace(call, approver=unanswered)


def _bound(
    tool: BaseTool,
    signed: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Arguments,
    function: Callable[..., Any] | None = None,
) -> tuple[Arguments, Callable[[Arguments], Any]]:
    """The model's arguments without what is injected, and the call with their checked values."""
    declared, config = tool.args, _get_runnable_config_param(signed)
    positional = dict(zip(declared, args, strict=False))
    others = tool._filter_injected_args(kwargs)
    named = {k: v for k, v in kwargs.items() if k != config and (k in declared or k in others)}

    def body(checked: Arguments) -> Any:
        first = [checked.pop(name, value) for name, value in positional.items()]
        return (function or signed)(*first, **(kwargs | checked))

    return positional | named, body


def _message(bridge: Bridge, request: ToolCallRequest, blocked: Blocked) -> ToolMessage:
    call = request.tool_call
    if bridge.pauses and isinstance(blocked, ApprovalPending):
        interrupt(bridge.question(blocked.id))
        # It did not pause, so it held an answer from before this question was put.
        bridge.rejected(blocked.call_id, request.runtime)
        blocked = unapproved("changed")
    return ToolMessage(str(blocked), tool_call_id=call["id"], name=call["name"], status="error")


def _alone(request: Request) -> NoReturn:
    """On resume, a `ToolNode` runs all of a step's calls again, and answers go to any of them."""
    reason = f"{request.decision.reason} It needs approval, so make it alone, with no other call."
    raise Blocked(refusal(f"The call did not run. {reason}", "approval.alone"))


def _tool(tool: BaseTool) -> FrameworkTool:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if isinstance(tool.args_schema, dict):
        return FrameworkTool(tool.name, tool.args_schema, function, raw=True)
    return FrameworkTool(tool.name, {"properties": tool.args}, function)


def _in_full(tool: BaseTool) -> FrameworkTool:
    """With the fields of nested models, which `args` only links to."""
    shown = convert_to_openai_tool(tool).get("function", {}).get("parameters", {})
    full = {name: shown.get("properties", {}).get(name, part) for name, part in tool.args.items()}
    known = _tool(tool)
    return known if known.raw else replace(known, schema={"properties": full})


def _self_run(tools: Iterable[BaseTool]) -> dict[str, str]:
    return {
        tool.name: f"its class has a `{method}` of its own, which may never reach `_run`"
        for tool in tools
        for method in ("invoke", "ainvoke", "run", "arun")
        if not getattr(type(tool), method).__module__.startswith("langchain_core.")
    }


def _graphs(graph: object) -> list[Any]:
    if not isinstance(graph, Pregel):
        return []
    return [graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))]


def _nodes(graph: object) -> list[tuple[ToolNode, bool]]:
    """Each `ToolNode`, and whether it is in a subgraph."""
    if isinstance(graph, ToolNode):
        return [(graph, False)]
    if not isinstance(graph, Pregel):
        raise TypeError(
            f"guard() takes an agent, a compiled graph or a ToolNode, not a {type(graph).__name__}"
            ". Compile a graph first, and guard it before you wrap it, as with `with_retry`."
        )
    found = [
        (node, each is not graph)
        for each in _graphs(graph)
        for step in getattr(each, "nodes", {}).values()
        for node in _within(step.bound)
    ]
    if not found:
        raise PolicyError(
            "This graph has no ToolNode, so the gate would see none of its calls. Guard the "
            "functions that its own nodes call, with agentguard.adapters.functions."
        )
    return found


def _within(runnable: object) -> Iterator[ToolNode]:
    if isinstance(runnable, ToolNode):
        yield runnable
    # As `with_fallbacks`, `with_retry` and `|` wrap it.
    parts = [getattr(runnable, name, None) for name in ("bound", "runnable")]
    for name in ("steps", "fallbacks"):
        parts += getattr(runnable, name, None) or ()
    for part in filter(None, parts):
        yield from _within(part)


def _hosted(graph: object) -> dict[str, str]:
    """`create_agent` keeps a provider's tools only in the closure of its model node."""
    found = {}
    for each in _graphs(graph):
        step = getattr(each, "nodes", {}).get("model")
        if inspect.isfunction(function := getattr(step and step.bound, "func", None)):
            kept = inspect.getclosurevars(function).nonlocals
            if function.__module__.startswith("langchain.") and "default_tools" not in kept:
                raise unsupported("LangChain", "default_tools")
            for tool in kept.get("default_tools", ()):
                if isinstance(tool, dict):
                    found[str(tool.get("name") or tool.get("type") or next(iter(tool)))] = HOSTED
    return found
