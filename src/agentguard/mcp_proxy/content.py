"""Telling what a message says from the fields that make the protocol work.

Only the first is filtered: a cursor, a progress token or an image must come through as it is.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

_SAID = (
    "completion",
    "content",
    "contents",
    "data",
    "message",
    "messages",
    "statusMessage",
    "structuredContent",
    "toolResult",
)
_HOLDERS = ("error", "params", "result", "task")
_LISTS = ("prompts", "resources", "resourceTemplates", "tasks", "tools")
_PROTOCOL_META = ("progressToken", "traceparent", "io.modelcontextprotocol/")


class _Binary:
    """Base64 that no filter looks into."""

    def __init__(self, encoded: str) -> None:
        self.encoded = encoded


@dataclass
class _Text:
    """Base64 of text, which is filtered as text."""

    text: str


def said(message: Json) -> list[Any]:
    """The parts of a message that a model or a person will read."""
    return [_unpacked(holder[key]) for holder, key in _places(message)]


def rewrite(message: Json, parts: list[Any]) -> Json:
    """Put what `said` gave back into the message, once it is filtered."""
    for (holder, key), part in zip(_places(message), parts, strict=True):
        holder[key] = _packed(part)
    return message


def rewrite_meta(message: Json, change: Callable[[Any], Any]) -> Json:
    """Filter the server's own keys of each `_meta`. It is no page, so `said` leaves it out."""
    for holder in _holders(message):
        if isinstance(meta := holder.get("_meta"), dict):
            kept = {key: value for key, value in meta.items() if key.startswith(_PROTOCOL_META)}
            holder["_meta"] = kept | change({key: meta[key] for key in meta if key not in kept})
    return message


def _places(message: Json) -> list[tuple[Json, str]]:
    return [(holder, key) for holder in _holders(message) for key in _SAID if key in holder]


def _holders(value: object) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        inner = [*map(value.get, _HOLDERS), *(value.get("inputRequests") or {}).values()]
        inner += (item for key in _LISTS if isinstance(value.get(key), list) for item in value[key])
        for each in inner:
            yield from _holders(each)


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpacked(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _unpacked(part) for key, part in value.items()}
    key = "data" if value.get("type") in ("image", "audio") else "blob" if "uri" in value else None
    if key and isinstance(value.get(key), str):
        value[key] = _decoded(value[key])
    return value


def _decoded(encoded: str) -> _Text | _Binary | str:
    try:
        return _Text(base64.b64decode(encoded, validate=True).decode())
    except UnicodeDecodeError:
        return _Binary(encoded)
    except ValueError:
        return encoded


def _packed(value: Any) -> Any:
    match value:
        case _Binary():
            return value.encoded
        case _Text():
            return base64.b64encode(value.text.encode()).decode()
        case list():
            return [_packed(item) for item in value]
        case dict():
            return {key: _packed(part) for key, part in value.items()}
    return value
