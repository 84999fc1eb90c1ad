"""What the gate knows about a tool from the program's code: its spec and its parameters."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from inspect import Parameter
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.framework_contexts import CONTEXT_CLASSES, is_context
from agentguard.policy.schema.categories import category_name

MARK = "__agentguard__"

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_DATA = frozenset({str, int, float, bool, list, dict, type(None)})


@dataclasses.dataclass(frozen=True, slots=True)
class GuardedTool:
    name: str
    spec: ToolSpec | None
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    required: tuple[str, ...] = ()
    function: Callable[..., Any] | None = None
    """An approver's edit must suit its annotations or else, if that is given, `conformed`."""
    conformed: Callable[[dict[str, Any]], dict[str, Any]] | None = None


def guarded_tool(function: object) -> GuardedTool | None:
    """The name and spec that `@guarded` gave a function, if it did."""
    tool = getattr(function, MARK, None)
    return tool if isinstance(tool, GuardedTool) else None


def normalized(spec: ToolSpec) -> ToolSpec:
    """Refuses a misspelled category, which would otherwise lose a built-in one's protection."""
    if spec.category is None or (name := category_name(spec.category)) == spec.category:
        return spec
    return dataclasses.replace(spec, category=name)


class Signature:
    """Turns a Python call into named arguments, and the checked ones back into a call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        self._check_shape = lru_cache(maxsize=64)(self._try_shape)
        parameters = self._signature.parameters.values()
        self.names = [p.name for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
        self.takes_any = len(self.names) < len(parameters)
        self._positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        self._only_positional = [p.name for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]
        self._rest = [p.name for p in parameters if p.kind is Parameter.VAR_POSITIONAL]
        self._never_by_name = (*self._only_positional, *self._rest)
        # A decorator may show another function's signature, and look for an argument by position.
        is_bare = inspect.isfunction(function) and not vars(function)
        self._takes_all_by_name = is_bare and not self._never_by_name
        self._all_defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._receiver = next((n for n in self._positional[:1] if n in ("self", "cls")), None)
        self.injected = {p.name for p in parameters if CONTEXT_CLASSES.search(str(p.annotation))}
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
            if name not in self.injected and not isinstance(default, FieldInfo)
        }

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], Callable[..., Any]]:
        """The model's arguments, and a function that makes the call from their checked values."""
        self._check_shape(len(args), *kwargs)
        given = dict(zip(self._positional, args), **kwargs)  # noqa: B905
        for name in self._never_by_name:
            if name in kwargs:
                raise TypeError(f"got multiple values for argument {name!r}")
            given.setdefault(name, self._all_defaults.get(name, args[len(self._positional) :]))
        values = self._all_defaults | given
        arguments = values.copy()
        for name, value in values.items():
            if name == self._receiver or (type(value) not in _DATA and _is_supplied(value)):
                del arguments[name]

        def body(**checked: Any) -> Any:
            final = given.copy()
            for name, value in checked.items():
                # A default stays left out unless checking changed it: a decorator may fill it.
                if value is not values.get(name):
                    final[name] = value
            if self._takes_all_by_name:
                return self._function(**final)
            by_position = self._positional[: len(args)]
            if len(args) < len(self._only_positional):
                by_position = self._only_positional
            first = list(map(final.pop, by_position))
            if self._rest:
                first += final.pop(self._rest[0])
            return self._function(*first, **final)

        return arguments, body

    def _try_shape(self, count: int, /, *names: str) -> None:
        """Raises as the call itself would."""
        self._signature.bind(*range(count), **dict.fromkeys(names))

    def names_at(self, path: list[str]) -> Collection[str] | None:
        """Its parameters or, given the way to one, that one's fields. None if any name may be."""
        if not path:
            return None if self.takes_any else self.names
        try:
            fields: Mapping[str, object] | None = typing.get_type_hints(self._function)
        except Exception:  # An annotation may name what is not yet defined.
            return None
        for name in path:
            fields = _field_types(fields.get(name)) if fields else None
        return fields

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


def annotations_of(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """One by one, so that a name which exists only for type checkers spoils no other."""
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    for name, parameter in inspect.signature(function).parameters.items():
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.annotation is not parameter.empty and not variadic:
            holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
            with suppress(Exception):
                yield name, typing.get_type_hints(holder, scope, scope, include_extras=True)[name]


def _is_supplied(value: object) -> bool:
    """A framework's context, or pydantic's stand-in for a default: neither is the model's."""
    return isinstance(value, FieldInfo) or is_context(value)


def _field_types(kind: object) -> dict[str, object] | None:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    if dataclasses.is_dataclass(kind):
        return {field.name: field.type for field in dataclasses.fields(kind)}
    return None
