"""`@guarded`: a function that goes through the gate whoever calls it."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Coroutine,
    Generator,
    Iterator,
    Mapping,
)
from dataclasses import fields
from typing import Any, Literal, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, cast, overload

from agentguard.approval.terminal import TerminalApprover
from agentguard.core.actions import Dialect, SqlDialect
from agentguard.core.calls import Names, Returns, ToolSpec
from agentguard.core.decision import Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.core.values import fingerprint
from agentguard.gate import context, pipeline, streams
from agentguard.gate.api import Gate, ImplicitGate, state_of
from agentguard.gate.context import CallState
from agentguard.gate.signatures import MARK, GuardedTool, Signature, normalized
from agentguard.gate.state import GateState
from agentguard.policy import Policy
from agentguard.policy.engine.arguments import verify_spec

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")


class _SpecKeys(TypedDict, total=False):
    reads: Names
    writes: Names
    runs: Names
    fetches: Names
    sql: Names
    no_secrets: Names
    searches: Names
    cwd: str
    method: str
    body: str
    dialect: Dialect | SqlDialect
    confined: bool
    recursive: bool
    category: str
    verdict: Verdict | Literal["allow", "ask", "deny"]
    returns: Returns
    untrusted: bool
    private: bool
    targets: Mapping[str, str]
    vouches: Mapping[str, str]
    destructive: bool
    sends: bool


class _Options(_SpecKeys, total=False):
    gate: Gate | None
    name: str | None


class _AddsText(Protocol):
    """A decorator after which a function may give a refusal's text in place of a result or item."""

    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, R | str]]: ...
    @overload
    def __call__(
        self, function: Callable[P, AsyncIterator[R]], /
    ) -> Callable[P, AsyncIterator[R | str]]: ...
    @overload
    def __call__(self, function: Callable[P, Iterator[R]], /) -> Callable[P, Iterator[R | str]]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R | str]: ...


@overload
def guarded(
    function: F, /, *, on_blocked: Literal["raise"] = "raise", **options: Unpack[_Options]
) -> F: ...
@overload
def guarded(
    *, on_blocked: Literal["raise"] = "raise", **options: Unpack[_Options]
) -> Callable[[F], F]: ...
@overload
def guarded(
    *, on_blocked: Literal["raise", "return"], **options: Unpack[_Options]
) -> _AddsText: ...
@overload
def guarded(
    function: Callable[P, Coroutine[Any, Any, R]],
    /,
    *,
    on_blocked: Literal["raise", "return"],
    **options: Unpack[_Options],
) -> Callable[P, Coroutine[Any, Any, R | str]]: ...
@overload
def guarded(
    function: Callable[P, R],
    /,
    *,
    on_blocked: Literal["raise", "return"],
    **options: Unpack[_Options],
) -> Callable[P, R | str]: ...
def guarded(
    function: Callable[..., Any] | None = None,
    /,
    *,
    gate: Gate | None = None,
    name: str | None = None,
    on_blocked: Literal["raise", "return"] = "raise",
    **spec: Unpack[_SpecKeys],
) -> Any:
    """Make each call of a function go through a gate, whoever calls it.

    It works on functions, methods, coroutines and generators, and keeps their name, signature and
    docstring. Put it directly above `def`, below any framework's decorator.

    Args:
        function: The function to guard, when the decorator is used without parentheses.
        gate: The gate to use. By default, it is that of the active session.
        name: The tool's name in rules, prompts and the audit. By default, it is the function's
            name.
        on_blocked: With `"raise"`, a refused call raises `Blocked`. With `"return"`, it returns the
            reason as text, which suits a model.
        **spec: What the tool does, in the keys of `ToolSpec`, such as `reads="path"`.

    Returns:
        The guarded function or, if only keywords were given, a decorator that makes it.

    Raises:
        PolicyError: A key has a value that cannot be used, or names an argument that the function
            does not have.
        TypeError: A keyword is unknown, `gate` is not a `Gate`, or what is decorated is not a
            function.
    """
    if on_blocked not in ("raise", "return"):
        raise PolicyError(f'on_blocked is "raise" or "return", not {on_blocked!r}')
    if gate is not None and not isinstance(gate, Gate):
        raise TypeError(f"gate= takes a Gate, such as Gate(policy), not a {type(gate).__name__}")
    valid = [field.name for field in fields(ToolSpec)]
    for key in spec.keys() - set(valid):
        raise TypeError(f"@guarded has no option {quoted(key)}. {suggestion(key, valid)}")

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not (inspect.isroutine(function) or isinstance(function, functools.partial)):
            raise TypeError(
                f"@guarded takes a function, not a {type(function).__name__}: put it directly "
                "above `def`, below any framework's decorator, and give options by keyword"
            )
        return _Guarded(function, gate, name, spec, on_blocked == "return").wrapper()

    return decorate if function is None else decorate(function)


class _Guarded:
    def __init__(
        self,
        function: Callable[..., Any],
        gate: Gate | None,
        name: str | None,
        keys: Mapping[str, Any],
        returns_refusals: bool,
    ) -> None:
        self._function = function
        self._gate = state_of(gate) if gate else None
        self._returns_refusals = returns_refusals
        self._signature = signature = Signature(function)
        name = name or getattr(function, "func", function).__name__
        spec = normalized(ToolSpec(**signature.with_optional(keys)))
        verify_spec(name, spec, signature.names_at)
        self._tool = GuardedTool(name, spec, signature.defaults, signature.required, function)
        if self._gate is not None:
            self._gate.policies.spec(name, spec)  # Raises if the two disagree.
            self._gate.tools[name] = self._tool

    def wrapper(self) -> Callable[..., Any]:
        function, call, acall, refused = self._function, self._call, self._acall, self._refused

        def plain(*args: Any, **kwargs: Any) -> Any:
            try:
                return call(args, kwargs)
            except Blocked as blocked:
                return refused(blocked)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            try:
                return await acall(args, kwargs)
            except Blocked as blocked:
                return refused(blocked)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            try:
                return (yield from call(args, kwargs))
            except Blocked as blocked:
                yield refused(blocked)

        async def start(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            return cast(AsyncGenerator[Any, Any], await acall(args, kwargs))

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = streams.forwarding(start, on_blocked=refused)
        functools.update_wrapper(wrapper, function)
        setattr(wrapper, MARK, self._tool)
        return wrapper

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments, body = self._signature.bind(args, kwargs)
        call = self._bind(arguments)
        return pipeline.run(call, body) if call else body()

    async def _acall(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments, body = self._signature.bind(args, kwargs)

        async def run(**checked: Any) -> Any:
            started = body(**checked)
            return await started if inspect.isawaitable(started) else started

        call = self._bind(arguments)
        return await (pipeline.arun(call, run) if call else run())

    def _bind(self, arguments: dict[str, Any]) -> CallState | None:
        """None for a call that is in the pipeline already."""
        gate = self._gate or _ambient_gate()
        if context.active.get() and self._already_admitted(gate, arguments):
            return None
        call = pipeline.bind(gate, self._tool, arguments)
        call.claimed = True
        return call

    def _already_admitted(self, gate: GateState, arguments: dict[str, Any]) -> bool:
        """Whether an adapter has just put this very call through the gate. True only once."""
        frame = context.innermost(gate)
        call = frame.call if frame else None
        if not call or call.claimed or call.input.spec is not self._tool.spec:
            return False
        defaults = self._signature.defaults
        admitted = {**defaults, **call.arguments}
        # What a framework injects, such as its state, was never among the model's arguments.
        ours = {
            k: v for k, v in arguments.items() if k in admitted or k not in self._signature.injected
        }
        call.claimed = fingerprint(admitted) == fingerprint(ours)
        return call.claimed

    def _refused(self, blocked: Blocked) -> str:
        # A pause is the host's to handle, not the model's.
        if self._returns_refusals and not isinstance(blocked, ApprovalPending):
            return str(blocked)
        raise blocked


def _ambient_gate() -> GateState:
    if frame := context.active.get():
        return frame.session.gate
    if GateState.any_built:
        reason = (
            "This tool has no gate=, and no session is active here, although the program has "
            "built a Gate. Pass gate= to @guarded, or call it inside `with gate.session():`."
        )
        raise Blocked(refusal(reason, "gate.missing"))
    return _default_gate(os.getcwd())


@functools.cache
def _default_gate(folder: str) -> GateState:
    return state_of(ImplicitGate(Policy(workspace=folder), approver=TerminalApprover()))
