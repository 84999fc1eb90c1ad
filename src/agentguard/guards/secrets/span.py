"""What every detector shares."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple


class Secret(NamedTuple):
    """Where a secret lies, as `text[start:end]`, and what kind it is. Never its value."""

    kind: str
    start: int
    end: int


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Patterns are kept as text, so that a short-lived process compiles only those it needs."""
    return re.compile(pattern, re.ASCII)


# What may end in a letter or digit and yet stand between words: `\n`, `%20`, a colour code.
_ESCAPE = r"(?:\\[nrt]|%[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|\[[0-9;]*[mK])\Z"


def starts_word(text: str, index: int) -> bool:
    before = text[index - 1 : index]
    if not (before.isascii() and before.isalnum()):
        return True
    return compiled(_ESCAPE).search(text, max(0, index - 16), index) is not None
