"""Passing on the items of a generator, and whatever its reader sends or throws back."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from agentguard.core.errors import Blocked

Step: TypeAlias = Callable[[Callable[[], Any]], Any]
"""Given the way to get the next item or the `End`, it returns the items to pass on.

There may be none, or several, since an item waits while it may hold the first part of a secret.
"""


class End(NamedTuple):
    """The generator has returned, or raised."""

    value: Any
    error: Exception | None = None

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def failed(error: Exception) -> End:
    """An error waits for the items before it to go on. A refusal, such as a stop, does not."""
    if isinstance(error, Blocked):
        raise error
    return End(None, error)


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
        while True:
            items, resume = step(resume), partial(advance, source.send, None)
            for item in items:
                if isinstance(item, End):
                    return item.result()
                try:
                    if (sent := (yield item)) is not None:
                        resume = partial(advance, source.send, sent)
                except Exception as thrown:
                    resume = partial(advance, source.throw, thrown)
                    break
    finally:
        close()


def aforward(
    source: AsyncGenerator[Any, Any], step: Step, on_close: Callable[[], None]
) -> AsyncGenerator[Any, Any]:
    async def start() -> AsyncGenerator[Any, Any]:
        return source

    return forwarding(start, step, on_close=on_close)()


async def _alone(resume: Callable[[], Awaitable[Any]]) -> list[Any]:
    return [await resume()]


def forwarding(
    start: Callable[..., Awaitable[AsyncGenerator[Any, Any]]],
    step: Step = _alone,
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
            while True:
                items, resume = await step(resume), partial(advance, source.asend, None)
                for item in items:
                    if isinstance(item, End):
                        item.result()
                        return
                    try:
                        if (sent := (yield item)) is not None:
                            resume = partial(advance, source.asend, sent)
                    except Exception as thrown:
                        resume = partial(advance, source.athrow, thrown)
                        break
        except Blocked as blocked:
            if on_blocked is None:
                raise
            yield on_blocked(blocked)
        finally:
            on_close()
            if source is not None:
                await source.aclose()

    return generator
