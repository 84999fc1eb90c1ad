"""smolagents: it has no hook, so each tool is put inside one that goes through the gate."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar, Unpack

import smolagents

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkCall, FrameworkTool, GuardOptions
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.private_api import PrivateApi
from agentguard.adapters.schemas import BadArguments
from agentguard.core.errors import Blocked, PolicyError
from agentguard.gate import Gate
from agentguard.gate.edits import with_note

__all__ = ["check", "guard"]

A = TypeVar("A")

_API = PrivateApi("smolagents", ">=1.26,<1.27")
_TASK = "_agentguard_task"


def guard(agent: A, gate: Gate, **options: Unpack[GuardOptions]) -> A:
    """Guard a smolagents agent in place, with the agents that it manages.

    This adapter cannot pause, so the gate's approver is asked while the call waits.

    Args:
        agent: The `ToolCallingAgent` or `CodeAgent`.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same agent.

    Raises:
        PolicyError: A tool cannot be intercepted, or a spec does not fit its tool.
    """
    agents = list(_all_agents(agent))
    # The task is the memory's first step, and stays so until a run resets the memory.
    memory = agents[0].memory
    bridge = Bridge(
        gate,
        options,
        can_pause=False,
        run_of=lambda _: next(iter(memory.steps), None),
        user_messages=lambda _: vars(agents[0]).get(_TASK, ()),
    )
    for member in agents:
        _verify_api(member)
        bridge.cannot_guard(_unguardable(member))
        bridge.verify(map(_describe, _own_tools(member).values()))
    for member in agents:
        _install(member, bridge if member is agent else bridge.inherited())
    return agent


def check(agent: Any, gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    Args:
        agent: The `ToolCallingAgent` or `CodeAgent`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    agents = list(_all_agents(agent))
    tools = [_describe(tool) for member in agents for tool in _own_tools(member).values()]
    guards = (vars(member).get("_agentguard") for member in agents)
    return policy_warnings(
        gate, guards, tools, {k: v for m in agents for k, v in _unguardable(m).items()}
    )


class _GuardedTool(smolagents.Tool):  # type: ignore[misc]
    def __init__(self, bridge: Bridge, original: Any) -> None:
        super().__init__()
        for name in ("name", "description", "inputs", "output_type", "output_schema"):
            setattr(self, name, getattr(original, name, None))
        self.bridge, self.original, self.described = bridge, original, _describe(original)

    def validate_arguments(self) -> None:
        """The original has passed this check of its attributes and its `forward`."""

    def __call__(self, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
        try:
            return super().__call__(
                *args, sanitize_inputs_outputs=sanitize_inputs_outputs, **kwargs
            )
        except Blocked as blocked:
            if not sanitize_inputs_outputs:
                raise  # Generated code must stop, not go on with the text as a value.
            # Raised, it would lose the results of the step's other calls.
            return str(blocked)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(self.inputs, args, strict=False), **kwargs)
        # Generated code goes on with the result, so that must keep its type.
        call = FrameworkCall(self.described, arguments, with_note=with_note)
        if len(arguments) < len(args) + len(kwargs):
            problem = BadArguments(f"It takes {', '.join(self.inputs) or 'nothing'}, once each.")
            raise self.bridge.invalid(call, problem)
        return self.bridge.call(call, lambda checked: self.original(**checked))

    def to_dict(self) -> NoReturn:
        raise PolicyError(f"The tool {self.name} cannot be exported: its code would run unguarded.")


def _verify_api(agent: Any) -> None:
    """No private name is used, but `_install` replaces these public ones."""
    _API.require(agent, "run", "tools")
    if isinstance(agent, smolagents.CodeAgent):
        _API.require(agent, "python_executor")
        if isinstance(agent.python_executor, smolagents.LocalPythonExecutor):
            _API.require(agent.python_executor, "send_tools", "timeout_seconds")


def _install(agent: Any, bridge: Bridge) -> None:
    earlier, is_managed = vars(agent).get("_agentguard"), bridge.is_inherited
    bridge = vars(agent)["_agentguard"] = bridge.over(earlier)
    executor = getattr(agent, "python_executor", None)
    is_local = isinstance(executor, smolagents.LocalPythonExecutor)

    def refresh() -> None:
        bridge.cannot_guard(_unguardable(agent))
        # A remote executor is sent the tools' source, and it has been accepted that they go bare.
        if executor is None or is_local:
            agent.tools.update({n: _GuardedTool(bridge, t) for n, t in _own_tools(agent).items()})

    def run(task: Any, *args: Any, **kwargs: Any) -> Any:
        refresh()
        # A managed agent's task is a model's. `agent.task` has `additional_args` pasted into it.
        vars(agent)[_TASK] = [] if is_managed or not isinstance(task, str) else [task]
        return type(agent).run(agent, task, *args, **kwargs)

    refresh()
    agent.run = run
    if is_local and earlier is None:
        _keep_context(executor, bridge.gate.policy.approval.timeout)


def _keep_context(executor: Any, approval_timeout: float) -> None:
    """The executor's thread has no context variables, and so would lose the active session."""
    send = executor.send_tools

    def within(context: contextvars.Context, tool: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: context.copy().run(tool, *args, **kwargs)

    def send_tools(tools: dict[str, Any]) -> None:
        context = contextvars.copy_context()
        send({n: t if n == "final_answer" else within(context, t) for n, t in tools.items()})

    executor.send_tools = send_tools
    # Else the step is reported as timed out while a person thinks, and the tool runs after all.
    if executor.timeout_seconds is not None:
        executor.timeout_seconds += approval_timeout


def _own_tools(agent: Any) -> dict[str, Any]:
    return {
        name: tool.original if isinstance(tool, _GuardedTool) else tool
        for name, tool in agent.tools.items()
        if type(tool) is not smolagents.FinalAnswerTool
    }


def _describe(tool: Any) -> FrameworkTool:
    # Here an "object" is any Python object, such as a data frame.
    inputs: Arguments = {k: {} if v["type"] == "object" else v for k, v in tool.inputs.items()}
    forward = getattr(tool, "forward", tool)
    parameters = inspect.signature(forward).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return FrameworkTool(tool.name, {"properties": inputs}, forward, raw=True, defaults=defaults)


def _unguardable(agent: Any) -> dict[str, str]:
    executor = getattr(agent, "python_executor", None)
    if executor is None:
        return {}
    if isinstance(executor, smolagents.LocalPythonExecutor):
        return dict.fromkeys(executor.additional_functions, "it is a function, not a tool")
    return dict.fromkeys(_own_tools(agent), "it is exported to a remote executor")


def _all_agents(agent: object) -> Iterator[Any]:
    if not isinstance(agent, smolagents.MultiStepAgent):
        raise TypeError(f"guard() takes a smolagents agent, not a {type(agent).__name__}")
    yield agent
    for member in agent.managed_agents.values():
        yield from _all_agents(member)
