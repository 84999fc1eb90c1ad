"""Finding the arguments that a `ToolSpec` names, and putting checked values in their place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agentguard.core.values import SEQUENCES, fields_of, with_fields, with_items

MISSING: Any = object()


class BadArgument(Exception):
    """A declared argument is absent, or is not the sort of value that it was declared to be."""


def values_at(value: object, fields: Sequence[str]) -> Iterator[Any]:
    """What a dotted name leads to, through any lists on the way. `MISSING` where it ends early."""
    if not fields:
        yield value
    elif isinstance(value, SEQUENCES) and fields_of(value) is None:
        for item in value:
            yield from values_at(item, fields)
    else:
        yield from values_at(_part(value, fields[0]), fields[1:])


class Argument:
    """One declared name, such as `path`, `request.url` or `folder?`."""

    def __init__(self, declared: str) -> None:
        self.optional = declared.endswith("?")
        self.name = declared.removesuffix("?")
        self.fields = self.name.split(".")

    def values(self, arguments: Mapping[str, Any]) -> list[Any]:
        found = list(values_at(arguments, self.fields))
        return [value for value in found if not self._absent(value)]

    def replace(self, arguments: dict[str, Any], check: Callable[[Any], Any]) -> None:
        """Put `check(value)` in place of each value. The caller's containers are not changed."""
        first, *rest = self.fields
        value = arguments.get(first, MISSING)
        if not self._absent(value):
            arguments[first] = self._replaced(value, rest, check)

    def _replaced(self, value: Any, fields: list[str], check: Callable[[Any], Any]) -> Any:
        if isinstance(value, SEQUENCES) and fields_of(value) is None:
            return with_items(value, [self._replaced(item, fields, check) for item in value])
        if not fields:
            return check(value)
        part = _part(value, fields[0])
        if self._absent(part):
            return value
        return with_fields(value, {fields[0]: self._replaced(part, fields[1:], check)})

    def _absent(self, value: object) -> bool:
        if value is not MISSING and value is not None:
            return False
        if not self.optional:
            raise BadArgument(f"The argument `{self.name}` is missing.")
        return True


def _part(value: object, name: str) -> Any:
    if value is MISSING or value is None:
        return MISSING
    if isinstance(value, Mapping):
        return value.get(name, MISSING)
    if isinstance(value, str | bytes | int | float):
        # Perhaps JSON that the tool would parse for itself, so it cannot count as absent.
        raise BadArgument(
            f"Expected an object with the field `{name}`, not {type(value).__name__}."
        )
    return getattr(value, name, MISSING)
