"""Keeping secrets out of what is shown and recorded."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from agentguard.core.values import plain

if TYPE_CHECKING:
    from agentguard.guards.secrets import SecretScanner


@cache
def _scanner() -> SecretScanner:
    from agentguard.guards.secrets import SecretScanner  # Slow to load, and a hook may not need it.

    return SecretScanner()


def redact(text: str, name: object = None) -> str:
    """`name` is the field that holds the text: all of a `password` goes, whatever it looks like."""
    scanner = _scanner()
    if name is not None and text and scanner.is_secret_name(name) and "{{secret:" not in text:
        return text if text.startswith("[REDACTED:") else "[REDACTED:secret]"
    return scanner.redact(text)


def redacted(value: object, change: Callable[[str, object], str] = redact) -> Any:
    """`value` as JSON data, without secrets."""
    return plain(value, change)
