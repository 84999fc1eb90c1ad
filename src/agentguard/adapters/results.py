"""Results of which a framework shows the model more than the gate's filter can see."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agentguard.core.values import SEQUENCES, fields_of, map_text, with_fields, with_items
from agentguard.gate.edits import NOTE_KEY

_FRAMEWORKS = (
    *("agent_framework", "agents", "google", "langchain_core", "langgraph", "llama_index"),
    *("pydantic_ai", "smolagents"),
)
_SEEN_THROUGH = (str, bytes, int, float, type(None), *SEQUENCES, Iterator, AsyncIterator, Awaitable)


@dataclass
class _Json:
    """Text that holds JSON. Its escaped quotes would keep a page's markup from the sanitizer."""

    data: Any


@dataclass
class _HoldsJson:
    result: Any


@dataclass
class _Shown:
    """An object of the tool's own class, which frameworks show the model as `str()` of it."""

    text: str

    def keep(self, original: object) -> _Shown:
        self.original, self.before = original, self.text
        self.__wrapped__ = original  # For its `vouches` fields.
        return self


def wrap_result(result: Any, *, html: bool) -> Any:
    if html:
        changed = result if isinstance(result, bytes) else map_values(result, _parsed)
        return result if changed is result else _HoldsJson(changed)
    if isinstance(result, _SEEN_THROUGH) or fields_of(result) is not None:
        return result
    return _Shown(str(result)).keep(result)


def unwrap_result(result: Any) -> Any:
    """Undo `wrap_result`. An object whose text had to change is replaced by that text."""
    if isinstance(result, _Shown):
        return result.original if result.text == result.before else result.text
    return _written(result.result) if isinstance(result, _HoldsJson) else result


def with_note(result: Any, note: str) -> Any:
    """A result as it goes to the model, with a note from the gate in a place that is shown."""
    kind, fields = type(result), fields_of(result) or {}
    if isinstance(result, str):
        return f"{result}\n\n{note}"
    if kind is list:
        return [*result, note]
    if kind is tuple and result:  # For LangChain, only the first of a pair is for the model.
        return (with_note(result[0], note), *result[1:])
    if kind is dict:
        return {**result, NOTE_KEY: note}
    if isinstance(result, Iterator | AsyncIterator):
        return result
    if kind.__module__.partition(".")[0] not in _FRAMEWORKS:
        return {"result": result, NOTE_KEY: note}
    # The framework tells these by their class.
    shown = next((name for name in ("return_value", "content", "text") if name in fields), None)
    return with_fields(result, {shown: with_note(fields[shown], note)}) if shown else result


def map_values(value: Any, change: Callable[[str, object], Any]) -> Any:
    """`map_text` without the keys of mappings, which it gives no name."""
    return map_text(value, lambda text, name: text if name is None else change(text, name), "")


def _parsed(text: str, _: object) -> Any:
    if type(text) is not str or text.lstrip()[:1] not in ("{", "["):
        return text
    try:
        return _Json(json.loads(text))
    except (ValueError, RecursionError):
        return text


def _written(value: Any) -> Any:
    if isinstance(value, _Json):
        return json.dumps(value.data, ensure_ascii=False)
    if (fields := fields_of(value)) is not None:
        parts = ((key, old, _written(old)) for key, old in fields.items())
        changes = {key: new for key, old, new in parts if new is not old}
        return with_fields(value, changes) if changes else value
    if isinstance(value, SEQUENCES):
        return with_items(value, [_written(item) for item in value])
    return value
