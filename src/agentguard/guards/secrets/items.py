"""The items of lists and streams, whose texts are read together."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from itertools import groupby
from typing import Any, Self

from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.values import fields_of, with_fields
from agentguard.guards.secrets.binary import is_binary
from agentguard.guards.secrets.pieces import Pieces

_TEXT_FIELDS = ("text", "content", "page_content", "line", "chunk", "delta")
_MOST_HELD = 500


def across(items: Sequence[Any], change: Callable[[list[str]], list[str]]) -> list[Any]:
    """`items` after `change` has seen each run of two or more that hold text."""
    result, end = list(items), 0
    for has_text, group in groupby(map(_text_of, items), lambda text: text is not None):
        texts = [text or "" for text in group]
        start, end = end, end + len(texts)
        if has_text and len(texts) > 1 and (changed := change(texts)) != texts:
            result[start:end] = map(_with_text, items[start:end], changed)
    return result


def _field_of(item: Any) -> tuple[str, str] | None:
    fields = fields_of(item) or {}
    return next(
        ((k, fields[k]) for k in _TEXT_FIELDS if k in fields and isinstance(fields[k], str)), None
    )


def _text_of(item: Any) -> str | None:
    if isinstance(item, str):
        return item
    if isinstance(item, int | float | None):
        return None
    if isinstance(item, bytes):
        return None if is_binary(item) else item.decode("latin-1")
    return field[1] if (field := _field_of(item)) else None


def _with_text(item: Any, text: str) -> Any:
    if text == _text_of(item):
        return item
    if isinstance(item, bytes):
        return text.encode("latin-1")
    return with_fields(item, {field[0]: text}) if (field := _field_of(item)) else text


class ItemWindow:
    """Holds an item back only while it may end in the first part of a secret."""

    def __init__(self) -> None:
        self._before: list[str] = []
        self._held: list[Any] = []

    def push(self, item: Any, pieces: Pieces) -> list[Any]:
        """The items that can go on now. Each has yet to be redacted by itself."""
        if _text_of(item) is None:
            return [*self.flush(pieces), item]
        self._held.append(item)
        if len(self._held) < _MOST_HELD and pieces.is_open(self._texts()):
            return []
        return self.flush(pieces)

    def flush(self, pieces: Pieces) -> list[Any]:
        if not self._held:
            return []
        texts, held = self._texts(), self._held
        self._before, self._held = pieces.context(texts), []
        if len(texts) == 1:
            return held
        return list(map(_with_text, held, pieces.redact(texts, streamed=True)[-len(held) :]))

    def _texts(self) -> list[str]:
        return [*self._before, *(_text_of(item) or "" for item in self._held)]


class _Filtered:
    """Stands in for an iterator. What its other methods return, as `fetchall` does, is filtered."""

    def __init__(self, source: Any, pieces: Pieces, redact: Callable[[Any], Any]) -> None:
        self._source, self._pieces, self._redact = source, pieces, redact
        self._window, self._ready = ItemWindow(), deque[Any]()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not callable(part := getattr(self._source, name)):
            return self._shown(part)
        return lambda *args, **kwargs: self._shown(part(*args, **kwargs))

    async def _awaited(self, value: Awaitable[Any]) -> Any:
        return self._shown(await value)

    def _shown(self, value: Any) -> Any:
        if isinstance(value, Awaitable):
            return self._awaited(value)
        try:
            return self._redact(value)
        except ValueError as error:
            raise Blocked(refusal(f"An item is withheld: {error}.", "result.withheld")) from None


class FilteredIterator(_Filtered):
    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        self._source.__enter__()
        return self

    def __exit__(self, *error: object) -> Any:
        return self._source.__exit__(*error)

    def __next__(self) -> Any:
        while not self._ready:
            try:
                self._ready += self._window.push(next(self._source), self._pieces)
            except StopIteration:
                self._ready += self._window.flush(self._pieces)
                if not self._ready:
                    raise
        return self._shown(self._ready.popleft())


class FilteredAsyncIterator(_Filtered):
    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        await self._source.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> Any:
        return await self._source.__aexit__(*error)

    async def __anext__(self) -> Any:
        while not self._ready:
            try:
                self._ready += self._window.push(await anext(self._source), self._pieces)
            except StopAsyncIteration:
                self._ready += self._window.flush(self._pieces)
                if not self._ready:
                    raise
        return self._shown(self._ready.popleft())
