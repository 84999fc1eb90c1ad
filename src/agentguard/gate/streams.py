"""Passing on the items of a generator, and whatever its reader sends or throws back."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from agentguard.core.errors import Blocked

Step: TypeAlias = Callable[[Callable[[], Any]], Any]
"""Given the way to get the next item or the `End`, it returns what to pass on."""


class End(NamedTuple):
    """The generator has returned."""

    value: Any


def forward(
    source: Generator[Any, Any, Any], step: Step, close: Callable[[], None]
) -> Generator[Any, Any, Any]:
    def advance(resume: Callable[[Any], Any], given: object) -> Any:
        try:
            return resume(given)
        except StopIteration as end:
            return End(end.value)

    try:
        resume = partial(advance, source.send, None)
        while not isinstance(item := step(resume), End):
            try:
                resume = partial(advance, source.send, (yield item))
            except Exception as thrown:
                resume = partial(advance, source.throw, thrown)
        return item.value
    finally:
        close()


def aforward(
    source: AsyncGenerator[Any, Any], step: Step, on_close: Callable[[], None]
) -> AsyncGenerator[Any, Any]:
    async def start() -> AsyncGenerator[Any, Any]:
        return source

    return forwarding(start, step, on_close=on_close)()


def forwarding(
    start: Callable[..., Awaitable[AsyncGenerator[Any, Any]]],
    step: Step = lambda resume: resume(),
    *,
    on_close: Callable[[], None] = lambda: None,
    on_blocked: Callable[[Blocked], Any] | None = None,
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """The `yield from` that async generators lack, over the one that `start` gives."""

    async def advance(resume: Callable[[Any], Awaitable[Any]], given: object) -> Any:
        try:
            return await resume(given)
        except StopAsyncIteration:
            return End(None)

    async def generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        source = None
        try:
            source = await start(*args, **kwargs)
            resume = partial(advance, source.asend, None)
            while not isinstance(item := await step(resume), End):
                try:
                    resume = partial(advance, source.asend, (yield item))
                except Exception as thrown:
                    resume = partial(advance, source.athrow, thrown)
        except Blocked as blocked:
            if on_blocked is None:
                raise
            yield on_blocked(blocked)
        finally:
            on_close()
            if source is not None:
                await source.aclose()

    return generator
