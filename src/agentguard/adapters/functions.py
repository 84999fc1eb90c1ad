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
    """The same functions behind the gate, with their names, signatures and docstrings.

    A refusal is returned as text, since a raised one ends some frameworks' runs, and in others
    loses its reason or is tried again.
    """
    bridge, found = Bridge(gate, options, can_pause=False), described(functions)
    bridge.verify(function.tool for function in found)
    return [cast(F, _wrapper(bridge, function)) for function in found]


def check(functions: Iterable[Callable[..., Any]], gate: Gate) -> list[str]:
    """What does not fit between the functions and the policy."""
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
