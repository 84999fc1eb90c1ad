"""Turning what a model sent into the values that a tool's JSON Schema promises its body.

A server that reads `"5"` as 5, or a list out of a string, must not do so after the policy has
looked. So the conversion is made first, and the tool is handed the converted values.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

from agentguard.core.text import quoted

Schema: TypeAlias = Mapping[str, Any]

_PYTHON: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list | tuple,
    "object": dict,
    "null": type(None),
}
_LAX: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
    "boolean": TypeAdapter(bool),
}


class BadArguments(ValueError):
    """The arguments cannot be what the tool takes."""


def parsed(arguments: object) -> dict[str, Any]:
    """A call's arguments, from JSON text or a mapping."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments) if arguments.strip() else None
        except (ValueError, RecursionError) as error:
            raise BadArguments(f"The arguments are not valid JSON ({error}).") from None
    if not isinstance(arguments, Mapping | None):
        raise BadArguments("The arguments must be a JSON object.")
    return dict(arguments or {})


def explained(error: ValidationError, argument: str) -> BadArguments:
    """Pydantic's first complaint about an argument, without the value."""
    first = error.errors()[0]
    where = ".".join(map(str, (argument, *first["loc"])))
    return BadArguments(f"The argument {quoted(where)} is not valid: {first['msg']}.")


def defaults_of(schema: Schema) -> dict[str, Any]:
    properties = schema.get("properties", {}).items()
    return {k: v["default"] for k, v in properties if isinstance(v, Mapping) and "default" in v}


def conformed(schema: Schema, arguments: object) -> dict[str, Any]:
    """The arguments in the types that the schema names. Other constraints are the tool's own."""
    try:
        return _object(parsed(arguments), schema, schema, "")
    except RecursionError:
        raise BadArguments("The arguments are nested too deeply.") from None


def fields_at(schema: Schema, path: list[str]) -> set[str] | None:
    """The names in the object that a path leads to, through any lists. None if any name may be."""
    objects: list[Schema] | None = [schema]
    for name in path:
        parts = [each.get("properties", {}).get(name, False) for each in objects or ()]
        objects = _objects([part for part in parts if part is not False], schema)
    if not objects or any(map(is_open, objects)):
        return None
    return {name for each in objects for name in each["properties"]}


def is_open(schema: Schema) -> bool:
    return "properties" not in schema or bool(schema.get("additionalProperties"))


def _objects(schemas: list[object], root: Schema) -> list[Schema] | None:
    """The objects that these may be or hold. None if that is not known."""
    found = []
    followed: set[str] = set()
    for schema in schemas:
        for kind, choice in _choices(schema, root, followed):
            if kind == "array":
                schemas.append(choice.get("items"))
            elif kind == "object":
                found.append(choice)
            elif not kind:
                return None
    return found


def _object(value: dict[str, Any], schema: Schema, root: Schema, where: str) -> dict[str, Any]:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    # The gate fills in the outermost defaults, and passes on only those that it has changed.
    value = {**defaults_of(schema), **value} if where else value
    return {
        name: _value(part, properties.get(name, others), root, f"{where}.{name}".lstrip("."))
        for name, part in value.items()
    }


def _value(value: Any, schema: object, root: Schema, where: str) -> Any:
    choices = list(_choices(schema, root, set()))
    # Models send null for what they mean to leave out, and no tool reads more into it.
    if value is None or not choices or any(kind not in _PYTHON for kind, _ in choices):
        return value
    problem = None
    for converted, choice in _readings(value, choices):
        try:
            if isinstance(converted, dict):
                return _object(converted, choice, root, where)
            if isinstance(converted, list | tuple):
                fixed, rest = choice.get("prefixItems", ()), choice.get("items")
                return [
                    _value(item, fixed[at] if at < len(fixed) else rest, root, where)
                    for at, item in enumerate(converted)
                ]
            return converted
        except BadArguments as error:
            problem = problem or error
    wanted = " or ".join(dict.fromkeys(kind for kind, _ in choices))
    raise problem or BadArguments(f"The argument {quoted(where)} must be of type {wanted}.")


def _readings(value: Any, choices: list[tuple[str, Schema]]) -> Iterator[tuple[Any, Schema]]:
    """What the value may be taken for, the likeliest first."""
    forms = [value]
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        # Even where a string would do too: that is how MCP servers in Python read it.
        with suppress(ValueError):
            forms.insert(0, json.loads(value))
    for form in forms:
        fitting = [choice for kind, choice in choices if _is(form, kind)]
        if isinstance(form, dict):
            fitting.sort(key=lambda choice: not _describes(choice, form))
        yield from ((form, choice) for choice in fitting)
    for kind, choice in choices:
        if kind in _LAX:
            try:
                converted = _LAX[kind].validate_python(value)
            except ValidationError:
                continue
            yield converted, choice


def _is(value: object, kind: str) -> bool:
    return isinstance(value, _PYTHON[kind]) and isinstance(value, bool) == (kind == "boolean")


def _describes(schema: Schema, value: dict[str, Any]) -> bool:
    """Whether an object is this member of a union, going by its names and its tag."""
    properties = schema.get("properties", {})
    return set(schema.get("required", ())) <= value.keys() <= properties.keys() and all(
        properties[name].get("const", part) == part
        for name, part in value.items()
        if isinstance(properties[name], Mapping)
    )


def _choices(schema: object, root: Schema, followed: set[str]) -> Iterator[tuple[str, Schema]]:
    """Each type that a value may have, with its schema. An empty name stands for any type."""
    if not isinstance(schema, Mapping):
        yield "", {}
    elif isinstance(link := schema.get("$ref"), str):
        if link in followed:
            return
        followed.add(link)
        target: Any = root
        for name in link.split("/")[1:]:
            target = target.get(name) if isinstance(target, Mapping) else None
        yield from _choices(target if link.startswith("#") else None, root, followed)
    elif kinds := schema.get("type"):
        for kind in kinds if isinstance(kinds, list) else [kinds]:
            yield str(kind).lower(), schema
    elif members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf", ())[:1]:
        for member in members:
            yield from _choices(member, root, followed)
    else:
        yield "object" if "properties" in schema else "", schema
