"""Generators as tools: each item is filtered, and a stop ends the stream."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any

from agentguard.core.errors import Blocked

if TYPE_CHECKING:
    from agentguard.gate.permit import Permit


def relay(permit: Permit, source: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[Any], Any] = source.send
    given = None
    try:
        while True:
            permit._check_stop()
            try:
                item = permit._inside(resume, given)
            except StopIteration as end:
                return permit.finish(end.value)
            item = permit._release(item)
            try:
                resume, given = source.send, (yield item)
            except Exception as thrown:
                resume, given = source.throw, thrown
    except BaseException as error:
        if (shown := permit.fail(error)) is error:
            raise
        raise shown from None
    finally:
        permit._inside(source.close)


def arelay(permit: Permit, source: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    async def step(resume: Callable[[], Awaitable[Any]]) -> Any:
        try:
            permit._check_stop()
            return permit._release(await permit._stoppable(resume()))
        except StopAsyncIteration:
            permit.finish(None)
            raise
        except BaseException as error:
            if (shown := permit.fail(error)) is error:
                raise
            raise shown from None

    async def start() -> AsyncGenerator[Any, Any]:
        return source

    return forwarding(start, step, on_close=lambda: permit._end("cancelled"))()


async def _plainly(resume: Callable[[], Awaitable[Any]]) -> Any:
    return await resume()


def forwarding(
    start: Callable[..., Awaitable[AsyncGenerator[Any, Any]]],
    step: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]] = _plainly,
    *,
    on_close: Callable[[], None] = lambda: None,
    on_blocked: Callable[[Blocked], Any] | None = None,
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """The `yield from` that async generators lack, over the one that `start` gives."""

    async def forward(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        source = None
        try:
            source = await start(*args, **kwargs)
            resume: Callable[[], Awaitable[Any]] = partial(source.asend, None)
            while True:
                try:
                    item = await step(resume)
                except StopAsyncIteration:
                    return
                try:
                    resume = partial(source.asend, (yield item))
                except Exception as thrown:
                    resume = partial(source.athrow, thrown)
        except Blocked as blocked:
            if on_blocked is None:
                raise
            yield on_blocked(blocked)
        finally:
            on_close()
            if source is not None:
                await source.aclose()

    return forward
