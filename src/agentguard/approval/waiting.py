"""Waiting for an approver, sync or async, until it answers, time runs out or a stop comes."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from functools import partial

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.approval.refusals import unapproved
from agentguard.approval.stored import StoreApprover
from agentguard.core.errors import Blocked
from agentguard.core.text import printable
from agentguard.guards.redaction import redact

_ANNOUNCE_SECONDS = 5


class Wait:
    """One request on its way to an approver. Whatever settles it first is final."""

    def __init__(
        self,
        approver: Approver,
        request: Request,
        on_pending: Callable[[Request], object] | None = None,
    ) -> None:
        self._on_pending = on_pending
        self._approver = approver
        self._request = request
        self._outcome: Future[Answer | Blocked] = Future()

    def settle(self, outcome: Answer | Blocked) -> None:
        with suppress(InvalidStateError):
            self._outcome.set_result(outcome)

    def block(self) -> Answer | Blocked:
        self._start(None)
        try:
            # In a loop, because the terminal moves the deadline of a call that is in its queue.
            while left := self._request.seconds_left:
                with suppress(TimeoutError):
                    return self._outcome.result(left)
            return unapproved("timeout")
        finally:
            self._close()

    async def suspend(self) -> Answer | Blocked:
        self._start(asyncio.get_running_loop())
        try:
            outcome = asyncio.wrap_future(self._outcome)
            while left := self._request.seconds_left:
                if (await asyncio.wait([outcome], timeout=left))[0]:
                    return outcome.result()
            return unapproved("timeout")
        finally:
            self._close()

    def _close(self) -> None:
        self._outcome.cancel()
        self._request.withdrawn.set()

    def _start(self, loop: asyncio.AbstractEventLoop | None) -> None:
        # A daemon thread of its own: an approver that never returns must hold up neither the
        # deadline, nor a shared pool, nor the program's exit.
        if not self._outcome.done():
            run = contextvars.copy_context().run
            threading.Thread(target=run, args=(self._ask, loop), daemon=True).start()

    def _ask(self, loop: asyncio.AbstractEventLoop | None) -> None:
        try:
            answer: object = self._approver(self._announced(loop))
            if inspect.isawaitable(answer):
                waiting = self._await(answer)
                if loop is None:
                    answer = asyncio.run(waiting)
                else:
                    answer = asyncio.run_coroutine_threadsafe(waiting, loop).result()
            if not isinstance(answer, Answer):
                raise TypeError(f"the approver returned {type(answer).__name__}, not an Answer")
            self.settle(answer if self._request.seconds_left else unapproved("timeout"))
        except Blocked as blocked:
            self.settle(blocked)
        except BaseException as error:
            self.settle(unapproved("failed", f"({type(error).__name__}: {error})"))

    def _announced(self, loop: asyncio.AbstractEventLoop | None) -> Request:
        """A request for the store is announced only once it is there, and so can be answered."""
        request, ask = self._request, self._request._ask_in_store  # noqa: SLF001
        if self._on_pending is None or ask is None:
            return request
        patience = min(_ANNOUNCE_SECONDS, request.seconds_left / 2)
        announce = partial(_announce, self._on_pending, loop, patience)
        if isinstance(self._approver, StoreApprover):
            return replace(request, _ask_in_store=partial(ask, announce=announce))
        announce(request)
        return request

    async def _await(self, answer: Awaitable[object]) -> object:
        task, loop = asyncio.ensure_future(answer), asyncio.get_running_loop()

        def cancel(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed, and the task with it.
                loop.call_soon_threadsafe(task.cancel)

        self._outcome.add_done_callback(cancel)
        return await task


def _announce(
    on_pending: Callable[[Request], object],
    loop: asyncio.AbstractEventLoop | None,
    patience: float,
    request: Request,
) -> None:
    """Waits a little, as a process may exit once its call has paused, but never to the deadline."""

    async def finish(started: Awaitable[object]) -> None:
        await started

    def run() -> None:
        try:
            if inspect.isawaitable(started := on_pending(request)):
                if loop is None:
                    asyncio.run(finish(started))
                else:
                    asyncio.run_coroutine_threadsafe(finish(started), loop).result()
        except BaseException as error:
            cause = printable(redact(f"{type(error).__name__}: {error}"))
            message = "on_pending failed, and the request %s still waits: %s"
            logging.getLogger("agentguard").error(message, request.id, cause)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    thread.join(patience)
