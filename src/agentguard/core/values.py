"""Walking the values that tools take and return, whatever holds them."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

SEQUENCES = (list, tuple, set, frozenset)
_SCALARS = (bool, int, float, type(None))
_CARD_SIZED = 10**12
_NAME_KEYS = (
    *("name", "Name", "NAME", "key", "Key", "ParameterKey", "ParameterName", "OptionName"),
    *("OutputKey", "Variable_name", "variable", "header", "setting", "field", "label"),
)
_VALUE_KEYS = frozenset(
    {"value", "Value", "VALUE", "values", "val", "default", "ParameterValue", "OutputValue"}
)


def _is_model(value: object) -> bool:
    """By pydantic's public methods, since this layer imports only the standard library."""
    return hasattr(type(value), "model_copy") and hasattr(type(value), "model_extra")


def fields_of(value: object) -> Mapping[Any, Any] | None:
    """The named parts of a mapping, dataclass, named tuple or pydantic model; else None."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if _is_model(value):
        return {**vars(value), **(getattr(value, "model_extra", None) or {})}
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True))
    return None


def names_of(fields: Mapping[Any, Any], outer: object) -> Iterable[object]:
    """What each field is called. A `value` goes by the `name` beside it, or by the `outer` one."""
    if _VALUE_KEYS.isdisjoint(fields):
        return fields
    labels = [fields[key] for key in _NAME_KEYS if key in fields and isinstance(fields[key], str)]
    labels = [label for label in labels if label.count(" ") < 3]  # A title is no name.
    marks = (fields[key] for key in ("Type", "type") if key in fields)
    if any(isinstance(mark, str) and mark == "SecureString" for mark in marks):
        labels = ["password"]
    label = labels[0] if labels else outer
    return [label or key if key in _VALUE_KEYS else key for key in fields]


def with_fields(value: Any, changes: Mapping[Any, Any]) -> Any:
    """A copy of `value` with some named parts replaced. The original is left alone."""
    if isinstance(value, Mapping):
        return {**value, **changes}
    if _is_model(value):
        return value.model_copy(update=changes)
    if isinstance(value, tuple):
        return value._replace(**changes)  # type: ignore[attr-defined]
    value = copy.copy(value)
    for name, part in changes.items():
        object.__setattr__(value, name, part)
    return value


def with_items(value: Any, items: list[Any]) -> Any:
    """`items` in the same kind of sequence as `value`."""
    return next(kind for kind in SEQUENCES if isinstance(value, kind))(items)


def map_text(value: Any, change: Callable[[str, object], str], name: object = None) -> Any:
    """`value` with `change(text, name of its field)` applied to each string in it.

    What does not change is not copied, so a clean result is handed back as the same object.
    """
    if isinstance(value, str):
        changed = change(value, name)
        return value if changed == value else changed
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, bytes):
        text = value.decode("latin-1")
        return value if (changed := change(text, name)) == text else changed.encode("latin-1")
    if (fields := fields_of(value)) is not None:
        named = zip(fields.items(), names_of(fields, name), strict=True)
        parts = ((key, old, map_text(old, change, label)) for (key, old), label in named)
        changes = {key: new for key, old, new in parts if new is not old}
        value = with_fields(value, changes) if changes else value
        if isinstance(value, Mapping):
            keys = [change(key, None) if isinstance(key, str) else key for key in value]
            if keys != list(value):
                return with_keys(value, keys)
        return value
    if isinstance(value, SEQUENCES):
        items = [map_text(item, change, name) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return with_items(value, items)
    return value


def with_keys(mapping: Mapping[Any, Any], keys: list[Any]) -> dict[Any, Any]:
    """Keys that have become alike are numbered, so that no entry is lost."""
    renamed: dict[Any, Any] = {}
    for number, (key, part) in enumerate(zip(keys, mapping.values(), strict=True), 1):
        renamed[f"{key}#{number}" if key in renamed else key] = part
    return renamed


def texts(value: object) -> Iterator[str]:
    """Every string in `value`, the keys of mappings too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode("latin-1")
    elif value is None or isinstance(value, int | float):
        return
    elif (fields := fields_of(value)) is not None:
        for part in (*fields, *fields.values()):
            yield from (part,) if type(part) is str else texts(part)
    elif isinstance(value, SEQUENCES):
        for item in value:
            yield from texts(item)


def leaves(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Each single value, named as a rule names it: `lines.price` for that field of any item."""
    if isinstance(value, (str, *_SCALARS)):
        yield name, value
    elif (fields := fields_of(value)) is not None:
        for key, part in fields.items():
            yield from leaves(part, f"{name}.{key}" if name else str(key))
    elif isinstance(value, SEQUENCES):
        for item in value:
            yield from leaves(item, name)
    else:
        yield name, value


def plain(value: object, change: Callable[[str, object], str], name: object = None) -> Any:
    """`value` as JSON data, with `change(text, name of its field)` applied to each string."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return change(value, name)
    if type(value) is int and value >= _CARD_SIZED:
        return value if (changed := change(text := str(value), name)) == text else changed
    if isinstance(value, _SCALARS):
        # JSON has no NaN and no infinity.
        return str(value) if isinstance(value, float) and value - value else value
    if (fields := fields_of(value)) is not None:
        named = zip(fields.items(), names_of(fields, name), strict=True)
        return {change(str(key), None): plain(part, change, label) for (key, part), label in named}
    if isinstance(value, SEQUENCES):
        items = [plain(item, change, name) for item in value]
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
    return change(str(os.fspath(value) if isinstance(value, os.PathLike) else value), name)


def fingerprint(*values: object) -> str:
    """A name for exactly these values that is the same in every process."""
    import hashlib  # Slow to load, and a guard that is used alone does without it.
    import json

    text = json.dumps(plain(values, lambda text, _: text), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
