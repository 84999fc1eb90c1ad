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


@cache
def _redact_field() -> Callable[..., str]:
    from agentguard.guards.secrets.fields import redact_field  # Likewise.

    return redact_field


def redact(text: str, name: object = None) -> str:
    """`name` is the field that holds the text: all of a `password` goes, whatever it looks like."""
    return _redact_field()(text, name, is_argument=True)


def redact_lines(text: str) -> list[str]:
    """As many lines as `text` has, even where one secret takes several."""
    parts, end = [], 0
    for secret in _scanner().find(text):
        count = text.count("\n", secret.start, secret.end) + 1
        parts += [text[end : secret.start], "\n".join([f"[REDACTED:{secret.kind}]"] * count)]
        end = secret.end
    lines = "".join([*parts, text[end:]]).split("\n")
    # Taking one secret out can lay bare another that was run together with it.
    return [redact(line) if "[REDACTED:" in line else line for line in lines]


def redacted(value: object, change: Callable[[str, object], str] = redact) -> Any:
    """`value` as JSON data, without secrets."""
    return plain(value, change)
