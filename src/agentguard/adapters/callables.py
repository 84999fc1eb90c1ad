"""Plain functions as tools: their arguments in the declared types, and their way through."""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkCall, FrameworkTool
from agentguard.adapters.schemas import BadArguments, explained
from agentguard.core.text import quoted
from agentguard.gate.signatures import Signature, annotations_of

Functions: TypeAlias = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]

ORIGINAL = "__agentguard_wraps__"


class Function:
    """Some frameworks check no types, so this does: the policy and the body get the same values."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.bridge: Bridge | None = None
        """Its guard, if it came with one."""
        wrapper, original, bridge = getattr(function, ORIGINAL, (None, function, None))
        if wrapper is function:
            function, self.bridge = original, bridge
        self.function = function
        bound = inspect.unwrap(function, stop=lambda each: isinstance(each, partial))
        self._fixed = bound.keywords if isinstance(bound, partial) else {}
        inner = function.func if isinstance(function, partial) else function
        if not inspect.isroutine(inner):
            raise TypeError(
                f"guard() takes plain functions here, not a {type(function).__name__}: guard "
                "them first, then apply the framework's decorator or class to what comes back"
            )
        self.is_async = inspect.iscoroutinefunction(function)
        self._signature = signature = Signature(function)
        self._types = _types(inner)
        defaults = {name: p.default for name, p in inspect.signature(function).parameters.items()}
        self._fields = {name: v for name, v in defaults.items() if isinstance(v, FieldInfo)}
        names = [each for each in signature.names if each not in signature.injected]
        schema = {
            "properties": {name: _schema(name, self._types.get(name)) for name in names},
            "additionalProperties": signature.takes_any,
        }
        self.tool = FrameworkTool(
            name or inner.__name__, schema, function, defaults=signature.defaults
        )

    def call(
        self, bridge: Bridge, args: tuple[Any, ...], kwargs: Arguments, id: str | None = None
    ) -> Any:
        return bridge.call(*self._prepared(bridge, args, kwargs, id))

    async def acall(
        self, bridge: Bridge, args: tuple[Any, ...], kwargs: Arguments, id: str | None = None
    ) -> Any:
        call, body = self._prepared(bridge, args, kwargs, id)

        async def run(checked: Arguments) -> Any:
            if self.is_async or inspect.isasyncgenfunction(self.function):
                result = body(checked)
            else:
                result = await asyncio.to_thread(body, checked)
            return await result if inspect.isawaitable(result) else result

        return await bridge.acall(call, run)

    def _prepared(
        self, bridge: Bridge, args: tuple[Any, ...], kwargs: Arguments, id: str | None
    ) -> tuple[FrameworkCall, Callable[[Arguments], Any]]:
        try:
            given, body = self._signature.bind(args, kwargs)
            if _is_strands_agent(given.get("agent")):
                del given["agent"]
            given = self._fields | given
            arguments = {name: self._typed(name, value) for name, value in given.items()}
        except (TypeError, BadArguments) as error:
            problem = error if isinstance(error, BadArguments) else f"Invalid arguments: {error}."
            raise bridge.invalid(FrameworkCall(self.tool, {}, id), BadArguments(problem)) from None
        return FrameworkCall(self.tool, arguments, id), lambda checked: body(
            **(arguments | checked)
        )

    def _typed(self, name: str, value: Any) -> Any:
        if name in self._fixed:
            # Python would let the model override it, and this is how a user or tenant is bound.
            if value is not self._fixed[name] and value != self._fixed[name]:
                raise BadArguments(f"The argument {quoted(name)} is fixed: leave it out.")
            return self._fixed[name]
        if isinstance(value, FieldInfo):
            if value.is_required():
                raise BadArguments(f"The argument {quoted(name)} is missing.")
            return value.get_default(call_default_factory=True)
        if value is None or name not in self._types or value is self.tool.defaults.get(name):
            return value
        try:
            return _validated(self._types[name], value)
        except ValidationError as error:
            raise explained(error, name) from None


def described(functions: Functions) -> list[Function]:
    if callable(functions):
        raise TypeError("guard() takes a list of functions: put this one in brackets")
    if isinstance(functions, Mapping):
        return [Function(function, name) for name, function in functions.items()]
    return [Function(function) for function in functions]


def _is_strands_agent(value: object) -> bool:
    """Strands passes its agent to a parameter named `agent`, whatever the annotation."""
    # Not imported here: a program that has such an agent has imported it already.
    base = getattr(sys.modules.get("strands"), "LocalAgent", None)
    return base in type(value).__mro__  # `isinstance` does not take this protocol.


def _schema(name: str, adapter: TypeAdapter[Any] | None) -> object:
    """Only for `check`, which looks up the fields that rules name."""
    if adapter is not None:
        with suppress(Exception):  # Not every type has one.
            links = f"#/properties/{name}/$defs/{{model}}"
            return adapter.json_schema(by_alias=False, ref_template=links)
    return True


def _validated(adapter: TypeAdapter[Any], value: Any) -> Any:
    try:
        typed = adapter.validate_python(value)
    except ValidationError:
        if not (isinstance(value, str) and value.lstrip()[:1] in ("[", "{")):
            raise
        typed = adapter.validate_json(value)
    # Pydantic makes an iterator of an `Iterable[...]`, and the policy would use that up.
    return list(typed) if isinstance(typed, Iterator) and typed is not value else typed


def _types(function: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    types = {}
    for name, annotation in annotations_of(function):
        with suppress(Exception):  # A class that pydantic does not know is passed as it is.
            if (adapter := TypeAdapter(annotation)).pydantic_complete:
                types[name] = adapter
    return types
