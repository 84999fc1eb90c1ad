"""A function's parameters, as the policy sees them."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Any

from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion

# What frameworks pass to a tool beside the model's arguments. It stays out of policy and audit.
_CONTEXT_TYPES = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|Context|"
    r"FunctionInvocationContext|CancellationToken|CallbackManagerForToolRun|Injected\w+)\b"
)
_FRAMEWORKS = {
    "agent_framework",
    "agents",
    "autogen_core",
    "crewai",
    "fastmcp",
    "google",
    "langchain",
    "langchain_core",
    "langgraph",
    "llama_index",
    "mcp",
    "pydantic_ai",
    "smolagents",
    "strands",
    "workflows",
}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_DATA = frozenset({str, int, float, bool, list, dict, type(None)})


class Signature:
    """Turns a Python call into named arguments, and the checked ones back into a call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        self.names = [p.name for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
        self.takes_any = len(self.names) < len(parameters)
        self._positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        self._simple = not any(
            p.kind in (*_VARIADIC, Parameter.POSITIONAL_ONLY) for p in parameters
        )
        self._all_defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._known = frozenset(self.names)
        self._receiver = next(
            (name for name in self._positional[:1] if name in ("self", "cls")), None
        )
        self.injected = {p.name for p in parameters if _CONTEXT_TYPES.search(str(p.annotation))}
        self.required = tuple(
            p.name
            for p in parameters
            if p.default is p.empty
            and p.kind not in _VARIADIC
            and p.name not in (self._receiver, *self.injected)
        )
        self.defaults = {
            name: default
            for name, default in self._all_defaults.items()
            if name not in self.injected and type(default).__name__ != "FieldInfo"
        }

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], Callable[..., Any]]:
        """The model's arguments, and a function that makes the call from their checked values."""
        given = dict(zip(self._positional, args, strict=False), **kwargs)
        whole = len(given) == len(args) + len(kwargs)
        values = self._all_defaults | given if self._all_defaults else given
        if not (self._simple and whole and values.keys() == self._known):
            return self._bind_in_full(args, kwargs)

        def body(**checked: Any) -> Any:
            # A default stays left out unless checking changed it: a decorator below may fill it.
            final = given | {k: v for k, v in checked.items() if v is not values[k]}
            return self._function(
                *[final.pop(name) for name in self._positional[: len(args)]], **final
            )

        return self._without_context(values), body

    def _bind_in_full(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], Callable[..., Any]]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = dict(bound.arguments)
        extra = values.pop(next(reversed(values))) if self.takes_any else {}
        if clash := extra.keys() & values.keys():
            raise TypeError(f"got multiple values for argument {clash.pop()!r}")

        def body(**checked: Any) -> Any:
            for name, value in checked.items():
                (extra if name in extra else bound.arguments)[name] = value
            return self._function(*bound.args, **bound.kwargs)

        return self._without_context(values | extra), body

    def _without_context(self, values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in values.items()
            if name != self._receiver and (type(value) in _DATA or not _is_placed(value))
        }

    def verify(self, tool: str, spec: ToolSpec) -> None:
        """Refuse a spec that names an argument, or a field of one, that does not exist."""
        hints: dict[str, Any] = {}
        for key in ARGUMENT_KEYS:
            for declared in spec.names(key):
                name, *fields = declared.removesuffix("?").split(".")
                problem = f"{key}={declared!r}: {quoted(tool)} has no such argument."
                if name not in self._known and not self.takes_any:
                    raise PolicyError(f"{problem} {suggestion(name, self.names)}")
                if fields:
                    with suppress(Exception):  # An annotation may name what is not yet defined.
                        hints = typing.get_type_hints(self._function)
                    _verify_fields(hints.get(name), fields, problem)

    def with_optional(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """A spec's keys, in which an argument that defaults to None may be None."""
        spec, keys = ToolSpec(**keys), dict(keys)
        for key in ARGUMENT_KEYS:
            names = [
                f"{name}?"
                if self._all_defaults.get(name.split(".")[0], 0) is None and name[-1] != "?"
                else name
                for name in spec.names(key)
            ]
            if names:
                keys[key] = names[0] if isinstance(keys[key], str) else names
        return keys


def _is_placed(value: object) -> bool:
    """A framework's context, or pydantic's stand-in for a default: neither is the model's."""
    return type(value).__name__ == "FieldInfo" or any(
        kind.__module__.partition(".")[0] in _FRAMEWORKS and _CONTEXT_TYPES.match(kind.__name__)
        for kind in type(value).__mro__
    )


def _verify_fields(annotation: object, fields: list[str], problem: str) -> None:
    for name in fields:
        known = getattr(annotation, "__pydantic_fields__", None) or getattr(
            annotation, "__dataclass_fields__", None
        )
        if known is None:
            return
        if name not in known:
            raise PolicyError(f"{problem} {suggestion(name, known)}")
        annotation = getattr(known[name], "annotation", None) or getattr(known[name], "type", None)
