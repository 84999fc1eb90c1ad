"""A hand-written tool-call loop: a model's calls in, the messages that answer them out."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic_core import to_json

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkCall, FrameworkTool, GuardOptions
from agentguard.adapters.callables import Function, Functions, described
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.schemas import BadArguments, parsed
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate


class ModelCall(NamedTuple):
    """One call, as the model made it."""

    id: str
    name: str
    arguments: object
    kind: str


class CallResult(NamedTuple):
    call: ModelCall
    text: str
    failed: bool


class Loop(ABC):
    def __init__(self, functions: Functions, gate: Gate, options: GuardOptions) -> None:
        self._bridge = Bridge(gate, options, can_pause=False)
        self._functions: dict[str, Function] = {}
        for function in described(functions):
            if self._functions.setdefault(function.tool.name, function) is not function:
                raise ValueError(f"two tools are named {quoted(function.tool.name)}")
        self._bridge.verify(function.tool for function in self._functions.values())

    def run(self, reply: Any) -> list[dict[str, Any]]:
        """Run the tool calls of a model's reply through the gate, one after another.

        Args:
            reply: The model's reply.

        Returns:
            The messages to send back, in which a refused call has the reason as its result. There
            are none if the reply has no calls.

        Raises:
            TypeError: One of the tools is a coroutine function. Use `arun` for it.
        """
        calls = list(self._calls(reply))
        for call in calls:
            if (function := self._functions.get(call.name)) and function.is_async:
                raise TypeError(f"{call.name} is a coroutine function: use `await tools.arun(...)`")
        return self._messages([self._one(call) for call in calls])

    async def arun(self, reply: Any) -> list[dict[str, Any]]:
        """Do what `run` does, with the calls side by side. A sync function runs on a thread.

        Args:
            reply: The model's reply.

        Returns:
            The messages to send back. There are none if the reply has no calls.
        """
        return self._messages(await asyncio.gather(*map(self._aone, self._calls(reply))))

    def _warnings(self, gate: Gate) -> list[str]:
        return policy_warnings(gate, [self._bridge], (f.tool for f in self._functions.values()))

    @classmethod
    def check(cls, tools: Loop, gate: Gate) -> list[str]:
        """Do what the module's `check` does.

        Args:
            tools: What `guard` returned.
            gate: The gate whose policy to compare them with.

        Returns:
            A sentence for each problem.

        Raises:
            TypeError: `tools` did not come from `guard`.
        """
        if not isinstance(tools, Loop):
            raise TypeError(f"check() takes what guard() returned, not a {type(tools).__name__}")
        return cls._warnings(tools, gate)

    @abstractmethod
    def _calls(self, reply: Any) -> Iterator[ModelCall]: ...

    @abstractmethod
    def _messages(self, answers: list[CallResult]) -> list[dict[str, Any]]: ...

    def _one(self, call: ModelCall) -> CallResult:
        try:
            function, arguments = self._found(call)
            return _result(call, function.call(self._bridge, (), arguments, call.id))
        except Exception as error:
            return _failure(call, error)

    async def _aone(self, call: ModelCall) -> CallResult:
        try:
            function, arguments = self._found(call)
            return _result(call, await function.acall(self._bridge, (), arguments, call.id))
        except Exception as error:
            return _failure(call, error)

    def _found(self, call: ModelCall) -> tuple[Function, Arguments]:
        try:
            if call.name not in self._functions:
                hint = suggestion(call.name, self._functions)
                raise BadArguments(f"There is no tool {quoted(call.name)}. {hint}")
            return self._functions[call.name], parsed(call.arguments)
        except BadArguments as problem:
            raise self._bridge.invalid(
                FrameworkCall(FrameworkTool(call.name), {}, call.id), problem
            ) from None


def part(value: Any, name: str) -> Any:
    """A field of an SDK's object, or of the JSON that it stands for."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _result(call: ModelCall, result: Any) -> CallResult:
    text = result if isinstance(result, str) else to_json(result, fallback=str).decode()
    return CallResult(call, text, failed=False)


def _failure(call: ModelCall, error: Exception) -> CallResult:
    text = str(error) if isinstance(error, Blocked) else f"{type(error).__name__}: {error}"
    return CallResult(call, text, failed=True)
