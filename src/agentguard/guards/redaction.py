"""Keeping secrets out of what is shown and recorded."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from agentguard.core.values import plain


@cache
def _redact_field() -> Callable[..., str]:
    # Slow to load, and a hook may not need it.
    from agentguard.guards.secrets.fields import redact_field

    return redact_field


def redact(text: str, name: object = None) -> str:
    """`name` is the field that holds the text: all of a `password` goes, whatever it looks like."""
    return _redact_field()(text, name, is_argument=True)


def redacted(value: object, change: Callable[[str, object], str] = redact) -> Any:
    """`value` as JSON data, without secrets."""
    return plain(value, change)
