"""Any framework that takes plain functions: Strands, LlamaIndex, AutoGen, CrewAI and others."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar, Unpack, cast

from agentguard.adapters.bridge import Bridge, GuardOptions
from agentguard.adapters.callables import ORIGINAL, Function, described
from agentguard.adapters.checks import policy_warnings
from agentguard.core.errors import Blocked
from agentguard.gate import Gate

__all__ = ["check", "guard"]

F = TypeVar("F", bound=Callable[..., Any])


def guard(functions: Iterable[F], gate: Gate, **options: Unpack[GuardOptions]) -> list[F]:
    """Put plain functions behind the gate, for a framework that has no adapter of its own.

    A refusal is returned as text, since a raised one ends some frameworks' runs, and in others
    loses its reason or is tried again. This adapter cannot pause.

    Args:
        functions: The functions.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The guarded functions, in the same order and with the same names, signatures and docstrings.

    Raises:
        PolicyError: A spec does not fit its tool.
    """
    bridge, found = Bridge(gate, options, can_pause=False), described(functions)
    bridge.verify(function.tool for function in found)
    return [cast(F, _wrapper(bridge, function)) for function in found]


def check(functions: Iterable[Callable[..., Any]], gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    Args:
        functions: The functions, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    found = described(functions)
    return policy_warnings(gate, (each.bridge for each in found), (each.tool for each in found))


def _wrapper(bridge: Bridge, function: Function) -> Callable[..., Any]:
    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            return function.call(bridge, args, kwargs)
        except Blocked as blocked:
            return str(blocked)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function.acall(bridge, args, kwargs)
        except Blocked as blocked:
            return str(blocked)

    def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        try:
            yield from function.call(bridge, args, kwargs)
        except Blocked as blocked:
            yield str(blocked)

    async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        try:
            async for item in await function.acall(bridge, args, kwargs):
                yield item
        except Blocked as blocked:
            yield str(blocked)

    wrapper: Callable[..., Any] = coroutine if function.is_async else plain
    if inspect.isgeneratorfunction(function.function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function.function):
        wrapper = stream
    functools.update_wrapper(wrapper, function.function)
    wrapper.__name__ = function.tool.name
    setattr(wrapper, ORIGINAL, (wrapper, function.function, bridge))
    return wrapper
