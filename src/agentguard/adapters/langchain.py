"""LangChain and LangGraph: the gate stands between a tool's validation and its body."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, TypeVar, Unpack, get_args, get_origin, get_type_hints

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode, ToolRuntime
from langgraph.pregel import Pregel
from langgraph.runtime import get_runtime
from langgraph.types import Interrupt, interrupt

from agentguard.adapters.bridge import (
    HOSTED,
    Arguments,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    GuardOptions,
    question,
)
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.private_api import PrivateApi
from agentguard.adapters.user_messages import Speaker, of_user
from agentguard.approval import Request
from agentguard.approval.refusals import unapproved
from agentguard.approval.stored import refuse
from agentguard.core.decision import refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.gate import Gate

__all__ = ["check", "guard"]

T = TypeVar("T", bound=Pregel[Any, Any, Any, Any] | ToolNode)

_calls_in_step = ContextVar("agentguard_calls_in_step", default=1)


def guard(graph: T, gate: Gate, **options: Unpack[GuardOptions]) -> T:
    """Guard a LangChain agent or a LangGraph graph in place, with its subgraphs.

    With `pause=True`, a request for consent is an interrupt, which you resume with `True` or
    `False`. A `session=` function is given the `ToolRuntime`.

    Args:
        graph: The agent, compiled graph or `ToolNode`.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same graph.

    Raises:
        PolicyError: A tool cannot be intercepted, a spec does not fit its tool, or this version of
            the framework cannot be guarded.
    """
    bridge = Bridge(gate, options, run_of=_run_of, user_messages=_user_messages)
    bridge.cannot_guard(_hosted(graph))
    nodes = _nodes(graph)
    for node, _ in nodes:
        _verify_private_names(node)
        bridge.cannot_guard(_self_run(node.tools_by_name.values()))
        bridge.verify(map(_tool, node.tools_by_name.values()))
    for node, nested in nodes:
        _install(node, bridge.inherited() if nested else bridge)
    return graph


def check(graph: Pregel[Any, Any, Any, Any] | ToolNode, gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    Args:
        graph: The agent, compiled graph or `ToolNode`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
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


def _run_of(runtime: ToolRuntime[Any, Any]) -> object:
    """A thread's runs share their messages, and so their session."""
    if (thread := runtime.config.get("configurable", {}).get("thread_id")) is not None:
        return str(thread)
    try:
        return get_runtime().control
    except (RuntimeError, AttributeError):  # A `ToolNode` that is invoked outside a graph.
        return None


def _user_messages(runtime: ToolRuntime[Any, Any]) -> Iterator[str]:
    def said(message: object) -> tuple[Speaker, object]:
        if not isinstance(message, HumanMessage):
            in_call = isinstance(message, ToolMessage) or getattr(message, "tool_calls", None)
            return ("tool" if in_call else "other"), None
        # Other agents' reports carry a name, and a summary carries its source.
        is_own = not message.name and "lc_source" not in message.additional_kwargs
        return "user", message.content if is_own else None

    state, info = runtime.state, runtime.execution_info
    if info is not None and "|" in info.checkpoint_ns:
        return iter(())  # A subgraph's messages may be a task that a model wrote for it.
    messages = (
        state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    )
    return of_user(map(said, messages if isinstance(messages, list) else ()))


def _execute(
    bridge: Bridge, request: ToolCallRequest, run: Callable[[ToolCallRequest], Any]
) -> Any:
    saver, where = _checkpoint(bridge, request)
    saved = saver.get_tuple(where) if saver else None
    try:
        return run(_guarded(bridge, request, saved))
    except _Refused as refused:
        return _message(bridge, request, refused.blocked)


async def _aexecute(
    bridge: Bridge, request: ToolCallRequest, run: Callable[[ToolCallRequest], Awaitable[Any]]
) -> Any:
    saver, where = _checkpoint(bridge, request)
    saved = await saver.aget_tuple(where) if saver else None
    try:
        return await run(_guarded(bridge, request, saved))
    except _Refused as refused:
        return _message(bridge, request, refused.blocked)


def _checkpoint(
    bridge: Bridge, request: ToolCallRequest
) -> tuple[BaseCheckpointSaver[Any] | None, RunnableConfig]:
    """Where this step is saved, if the call can have paused."""
    info = request.runtime.execution_info
    if not bridge.pauses or info is None or info.thread_id is None:
        return None, {}
    # The task's namespace is its graph's, with one more part.
    graph = info.checkpoint_ns.rpartition("|")[0]
    where = {"checkpoint_ns": graph, "checkpoint_id": info.checkpoint_id}
    config = request.runtime.config
    return _checkpointer(config), {"configurable": config["configurable"] | where}


def _guarded(
    bridge: Bridge, request: ToolCallRequest, saved: CheckpointTuple | None
) -> ToolCallRequest:
    """The request, with a copy of its tool whose body is behind the gate."""
    if (tool := request.tool) is None:
        return request
    bridge.cannot_guard(_self_run([tool]))
    call = FrameworkCall(_tool(tool), {}, request.tool_call["id"], request.runtime)
    if bridge.pauses and _calls_in_step.get() > 1:
        call = replace(call, approver=_alone)
    elif bridge.pauses:
        call = _resumed(bridge, call, saved)

    def run(body: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Any:
        arguments, checked_body = _bound(tool, body, args, kwargs)
        try:
            return bridge.call(replace(call, arguments=arguments), checked_body)
        except Blocked as blocked:
            raise _Refused(blocked) from None

    async def arun(body: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Any:
        arguments, checked_body = _bound(tool, body, args, kwargs)
        try:
            return await bridge.acall(replace(call, arguments=arguments), checked_body)
        except Blocked as blocked:
            raise _Refused(blocked) from None

    return request.override(tool=_with_bodies(tool, run, arun))


def _resumed(bridge: Bridge, call: FrameworkCall, saved: CheckpointTuple | None) -> FrameworkCall:
    """The call with its answer, if it has paused before.

    The checkpoint knows that even where the gate does not: in another session, or after a restart.
    """
    # An agent inside this tool may have paused on a call with the same id.
    ours = {"call_id": call.id, "tool": bridge.known(call.tool).name}
    questions = [*_interrupts(saved), *map(question, bridge.waiting(call.id, call.context))]
    asked = next((each for each in questions if ours.items() <= each.items()), None)
    if asked is None:
        return call
    # LangGraph replays each earlier answer in turn, and only the last one counts.
    answers = [interrupt(asked) for _ in range(asked.get("round", 1))]
    # A bare yes has no role, so the run pauses again until someone answers in the store.
    while answers[-1] is True and any(r.approvers for r in bridge.waiting(call.id, call.context)):
        answers.append(interrupt(asked | {"round": len(answers) + 1}))
    if isinstance(answer := answers[-1], bool):
        return replace(call, approved=answer)
    refuse(bridge.gate.store, asked["id"], close=True)
    detail = f"The resume value must be True or False, not a {type(answer).__name__}."
    raise _Refused(bridge.refused(call, unapproved("failed", detail)))


def _interrupts(saved: CheckpointTuple | None) -> Iterator[dict[str, Any]]:
    for _, _, written in (saved and saved.pending_writes) or ():
        for each in written if isinstance(written, list | tuple) else [written]:
            if isinstance(each, Interrupt) and isinstance(each.value, dict) and "id" in each.value:
                yield each.value


def _bound(
    tool: BaseTool, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments
) -> tuple[Arguments, Callable[[Arguments], Any]]:
    """The model's arguments without what is injected, and the call with their checked values."""
    positional = dict(zip(tool.args, args, strict=False))
    sources = (*_bodies(tool), _tool(tool).function, tool.args_schema)
    injected = {"run_manager", "callbacks", *_annotated(_is_injected, *sources)}
    injected = (injected - tool.args.keys()) | set(_annotated(_is_config, *_bodies(tool)))

    def body(checked: Arguments) -> Any:
        first = [checked.pop(name, value) for name, value in positional.items()]
        return function(*first, **(kwargs | checked))

    return positional | {k: v for k, v in kwargs.items() if k not in injected}, body


def _annotated(test: Callable[[Any], bool], *sources: Any) -> Iterator[str]:
    """The parameters or fields with such a type. An injected one that is missed is judged too."""
    for each in filter(callable, sources):
        with suppress(NameError, TypeError):
            hints = get_type_hints(each, include_extras=True)
            yield from (name for name, hint in hints.items() if test(hint))


def _is_config(hint: Any) -> bool:
    return hint is RunnableConfig


def _is_injected(hint: Any) -> bool:
    marks = (mark if isinstance(mark, type) else type(mark) for mark in get_args(hint)[1:])
    return ToolRuntime in (hint, get_origin(hint)) or any(
        issubclass(mark, InjectedToolArg) for mark in marks
    )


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
        tool.name: f"its class has a `{method}` of its own, which may never reach its body"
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


# Every private name that this adapter uses is below. LangChain's public hook, middleware, must be
# there when an agent is built, sees arguments before their validation, and can be wrapped around
# other middleware that edits them.
_LANGCHAIN = PrivateApi("langchain", ">=1.7,<1.8")
_LANGCHAIN_CORE = PrivateApi("langchain-core", ">=1.9,<1.10")
_LANGGRAPH = PrivateApi("langgraph", ">=1.3,<1.4")
_PREBUILT = PrivateApi("langgraph-prebuilt", ">=1.2,<1.3")


def _verify_private_names(node: ToolNode) -> None:
    _PREBUILT.require(node, "_parse_input", "_execute_tool_sync", "_execute_tool_async")
    _LANGCHAIN_CORE.require(BaseTool, "_run", "_arun")
    _checkpointer({})


def _checkpointer(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    """That of the graph which runs, which need not be the one that was guarded."""
    key = _LANGGRAPH.load("langgraph.constants", "CONFIG_KEY_CHECKPOINTER")
    saver = config.get("configurable", {}).get(key)
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def _install(node: ToolNode, bridge: Bridge) -> None:
    # These run inside all middleware, so a reviewer's edit is what gets judged.
    kind, state = type(node), vars(node)
    bridge = state["_agentguard"] = bridge.over(state.get("_agentguard"))
    parse_input = kind._parse_input  # noqa: SLF001
    run, arun = kind._execute_tool_sync, kind._execute_tool_async  # noqa: SLF001

    def parse(input: Any) -> Any:
        parsed = parse_input(node, input)
        _calls_in_step.set(len(parsed[0]))
        return parsed

    def execute(request: ToolCallRequest, *rest: Any) -> Any:
        return _execute(bridge, request, lambda guarded: run(node, guarded, *rest))

    async def aexecute(request: ToolCallRequest, *rest: Any) -> Any:
        return await _aexecute(bridge, request, lambda guarded: arun(node, guarded, *rest))

    state.update(_parse_input=parse, _execute_tool_sync=execute, _execute_tool_async=aexecute)


def _bodies(tool: BaseTool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The two methods that a tool's class overrides, as LangChain documents."""
    return tool._run, tool._arun  # noqa: SLF001


def _with_bodies(
    tool: BaseTool, run: Callable[..., Any], arun: Callable[..., Awaitable[Any]]
) -> BaseTool:
    """A copy that hands its body and validated arguments to one of these."""
    body, abody = _bodies(tool)

    # LangChain reads from their signatures what to inject.
    @functools.wraps(body)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        return run(body, args, kwargs)

    @functools.wraps(abody)
    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        return await arun(abody, args, kwargs)

    copy = tool.model_copy()
    vars(copy).update(_run=guarded, _arun=aguarded)
    return copy


def _hosted(graph: object) -> dict[str, str]:
    """`create_agent` keeps a provider's tools only in the closure of its model node."""
    found = {}
    for each in _graphs(graph):
        step = getattr(each, "nodes", {}).get("model")
        if inspect.isfunction(function := getattr(step and step.bound, "func", None)):
            kept = inspect.getclosurevars(function).nonlocals
            if function.__module__.startswith("langchain.") and "default_tools" not in kept:
                raise _LANGCHAIN.missing("default_tools")
            for tool in kept.get("default_tools", ()):
                if isinstance(tool, dict):
                    found[str(tool.get("name") or tool.get("type") or next(iter(tool)))] = HOSTED
    return found
