"""Finding the arguments that a `ToolSpec` names, and putting checked values in their place."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, TypeAlias, cast, get_args

from agentguard.core.actions import Dialect, Read, Write
from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.core.values import SEQUENCES, fields_of, with_fields, with_items

MISSING: Any = object()

NamesAt: TypeAlias = Callable[[list[str]], Collection[str] | None]
"""A tool's real arguments or, given the way to one, its fields. None if any name may be."""

# What a framework may make from the model's text, by module and name.
_URL_CLASSES = (
    "httpx.URL",
    "httpx2.URL",
    "pydantic.AnyUrl",
    "pydantic_core.Url",
    "pydantic_core.MultiHostUrl",
    "starlette.datastructures.URL",
    "yarl.URL",
)
_TEXT_CLASSES = (
    *_URL_CLASSES,
    "email.headerregistry.Address",
    "ipaddress.IPv4Address",
    "ipaddress.IPv6Address",
    "pathlib.PurePath",
    "uuid.UUID",
)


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
        first, rest = self.fields[0], self.fields[1:]
        value = arguments.get(first, MISSING)
        if type(value) is str and not rest:  # By far the most common, so before the slower tests.
            arguments[first] = check(value)
        elif not self._absent(value):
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


class DeclaredArguments:
    """The arguments that a spec names, parsed once."""

    def __init__(self, spec: ToolSpec, in_code: ToolSpec | None) -> None:
        def named(key: str) -> list[Argument]:
            return [Argument(name) for name in spec.names(key)]

        self.spec = spec
        self.categories = list(
            filter(None, dict.fromkeys((spec.category, in_code.category if in_code else None)))
        )
        self.paths = [(a, Read) for a in named("reads")] + [(a, Write) for a in named("writes")]
        self.runs, self.cwd = named("runs"), named("cwd")
        self.fetches, self.method, self.body = named("fetches"), named("method"), named("body")
        self.no_secrets, self.sql = named("no_secrets"), named("sql")
        self.searches = named("searches")
        self.shell = cast(Dialect, spec.dialect if spec.dialect in get_args(Dialect) else "bash")
        self.database = None if spec.dialect == self.shell else spec.dialect


def misspelled(declared: str, names_at: NamesAt) -> tuple[int, str] | None:
    """For a name that a tool does not have: how deep its first wrong part is, and a hint."""
    parts = Argument(declared).fields
    for depth, part in enumerate(parts):
        if (real := names_at(parts[:depth])) is not None and part not in real:
            return depth, suggestion(part, real)
    return None


def verify_spec(tool: str, spec: ToolSpec, names_at: NamesAt) -> None:
    """Refuse a spec that names an argument, or a field of one, that does not exist."""
    if spec.sql and not find_spec("sqlglot"):
        raise PolicyError(f"{quoted(tool)} takes SQL, so install agentguard with its `sql` extra.")
    for key in (*ARGUMENT_KEYS, "targets"):
        for declared in spec.names(key):
            if wrong := misspelled(declared, names_at):
                problem = f"{key}={declared!r}: {quoted(tool)} has no such argument."
                raise PolicyError(f"{problem} {wrong[1]}".rstrip())


def is_url(value: object) -> bool:
    kind: type = type(value)
    return _is_one_of(kind, _URL_CLASSES)


def stands_for_text(value: object) -> bool:
    kind: type = type(value)
    return _is_one_of(kind, _TEXT_CLASSES)


@lru_cache(maxsize=256)
def _is_one_of(kind: type, classes: tuple[str, ...]) -> bool:
    """A class whose module is not loaded has no instances, so nothing need be imported."""
    places = (name.rpartition(".") for name in classes)
    return any(
        issubclass(kind, getattr(sys.modules.get(home), name, ())) for home, _, name in places
    )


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
