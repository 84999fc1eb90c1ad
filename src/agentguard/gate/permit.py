"""The way of a call from the moment that it may run: run, filter the result, audit."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import isawaitable, iscoroutinefunction
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Finding, refusal
from agentguard.core.errors import Blocked
from agentguard.gate import streams
from agentguard.gate.frames import Frame, active
from agentguard.gate.recording import clean
from agentguard.gate.results import filtered, filtered_error
from agentguard.policy.deciding import Assessment, Question

if TYPE_CHECKING:
    from agentguard.approval import Approver
    from agentguard.gate.session import Session


@dataclass(frozen=True, slots=True)
class RunningCall(ToolCall):
    """A call that can lead back to its permit from a thread that has no context."""

    _permit: Permit | None = field(default=None, repr=False, compare=False)


class Permit:
    """Leave to run one call, from `Gate.authorize`, for hosts that run the tool themselves.

    Give the tool `arguments`, then pass what it returned to `finish`, or what it raised to `fail`.
    """

    __slots__ = (
        "_approver",
        "_claimed",
        "_ended",
        "_found",
        "_question",
        "_session",
        "_started",
        "arguments",
    )

    def __init__(
        self,
        session: Session,
        question: Question,
        found: Assessment,
        arguments: Mapping[str, Any],
        approver: Approver | None,
    ) -> None:
        self.arguments = dict(arguments)
        """The values that were checked, with secrets filled in."""
        for name in question.defaulted:
            if arguments[name] is question.defaults[name]:
                del self.arguments[name]
        self._session = session
        self._question = question
        self._found = found
        self._approver = approver
        self._claimed = self._ended = False
        self._started = time.perf_counter()

    @property
    def decision(self) -> Decision:
        """What the policy said. If that is `ask`, a person has agreed."""
        return self._found.decision

    @property
    def call(self) -> ToolCall:
        return RunningCall(self._question.tool, self._found.arguments, self._question.id, self)

    def finish(self, result: Any) -> Any:
        """The result as the model may see it. Raises `Blocked` if it is withheld."""
        result = self._release(result)
        self._end("ok")
        return result

    def fail(self, error: BaseException) -> BaseException:
        """The error as the model may see it."""
        if isinstance(error, Exception):
            policy = self._session.gate._regime.policy
            error = filtered_error(error, self._found, policy, self._session._scrubber())
            self._end("error", f"{type(error).__name__}: {error}")
        else:
            self._end("cancelled")
        return error

    def _run(self, function: Callable[..., Any]) -> Any:
        try:
            result = self._inside(function, **self.arguments)
        except BaseException as error:
            if (shown := self.fail(error)) is error:
                raise
            raise shown from None
        if type(result) is CoroutineType:
            return self._arun(result)
        return self._stream(result) or self.finish(result)

    async def _arun(self, body: Callable[..., Any] | Awaitable[Any]) -> Any:
        if closed := self._session._closed():
            if isinstance(body, CoroutineType):
                body.close()
            self._end("cancelled")
            raise Blocked(refusal(f"The call did not run. {closed.reason}", closed.rule))
        try:
            result = await self._stoppable(self._await(body) if callable(body) else body)
        except BaseException as error:
            if (shown := self.fail(error)) is error:
                raise
            raise shown from None
        return self._stream(result) or self.finish(result)

    def _stream(self, result: object) -> Generator[Any, Any, Any] | AsyncGenerator[Any, Any] | None:
        if type(result) is GeneratorType:
            return streams.relay(self, result)
        if type(result) is AsyncGeneratorType:
            return streams.arelay(self, result)
        return None

    def _inside(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call as this call's body."""
        token = active.set(Frame(self._session, self, active.get()))
        try:
            with self._session.gate._tracing.span("dispatch"):
                return function(*args, **kwargs)
        finally:
            active.reset(token)

    async def _await(self, function: Callable[..., Any]) -> Any:
        import asyncio

        if iscoroutinefunction(function):
            return await function(**self.arguments)
        result = await asyncio.to_thread(function, **self.arguments)
        return await result if isawaitable(result) else result

    async def _stoppable(self, body: Awaitable[Any]) -> Any:
        """Await as this call's body, which a stop cancels."""
        import asyncio

        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        running, stops = True, list[Finding]()

        def cancel(finding: Finding) -> None:
            if running:
                stops.append(finding)
                task.cancel()

        def from_any_thread(finding: Finding) -> None:
            with suppress(RuntimeError):  # The loop has closed, and the task with it.
                loop.call_soon_threadsafe(cancel, finding)

        unwatch = self._session._watch(from_any_thread)
        token = active.set(Frame(self._session, self, active.get()))
        try:
            with self._session.gate._tracing.span("dispatch"):
                return await body
        finally:
            running = False
            unwatch()
            active.reset(token)
            # Unless someone else has cancelled the task too, the stop is ours to report.
            if stops and not task.uncancel():
                self._end("cancelled")
                reason = f"The call was cut short. {stops[0].reason}"
                raise Blocked(refusal(reason, stops[0].rule)) from None

    def _release(self, result: Any) -> Any:
        gate = self._session.gate
        self._check_stop()
        try:
            with gate._tracing.span("result_filtering"):
                return filtered(result, self._found, gate._regime.policy, self._session._scrubber())
        except Exception as error:
            raise self._withheld(
                f"It could not be filtered ({error}).", "result.withheld"
            ) from None

    def _check_stop(self) -> None:
        if closed := self._session._closed():
            raise self._withheld(closed.reason, closed.rule)

    def _withheld(self, why: str, rule: str) -> Blocked:
        self._end("withheld", why)
        return Blocked(refusal(f"The call ran, and its result is withheld. {why}", rule))

    def _end(self, outcome: str, error: str | None = None) -> None:
        recorder = self._session.gate._recorder
        if recorder.sinks and not self._ended:
            fields = {
                "call_id": self._question.id,
                "tool": self._question.tool,
                "outcome": outcome,
                "duration_ms": round((time.perf_counter() - self._started) * 1000, 3),
            }
            if error is not None:
                fields["error"] = clean(error)
            self._session.gate._record_news()
            recorder.note("result", self._session, fields)
        self._ended = True
