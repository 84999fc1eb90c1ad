"""What every detector shares."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from pydantic_core import SchemaValidator, core_schema


class Secret(NamedTuple):
    """Where a secret lies in a text, and what kind it is. It never holds the secret itself.

    Attributes:
        kind: The kind of secret, such as `aws_access_key`.
        start: The index of its first character.
        end: The index after its last character, so that the secret is `text[start:end]`.
    """

    kind: str
    start: int
    end: int


class Name(NamedTuple):
    """What a name promises. One that is not `sure` needs a value that looks generated."""

    kind: str
    sure: bool = True


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Patterns are kept as text, so that a short-lived process compiles only those it needs."""
    return re.compile(pattern, re.ASCII)


def any_of(*words: str) -> Callable[[bytes], bool]:
    """A test for any of many words. Rust's engine finds them in one quick pass, and `re` cannot."""
    pattern = "|".join(re.sub(r"[.+?(]", r"\\\g<0>", word) for word in words)
    return SchemaValidator(
        core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    ).isinstance_python


# What may end in a letter or digit and yet stand between words: `\n`, `%20`, a colour code.
_ESCAPE = r"(?:\\[nrt]|%[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|\[[0-9;]*[mK])\Z"


def starts_word(text: str, index: int) -> bool:
    before = text[index - 1 : index]
    if not (before.isascii() and before.isalnum()):
        return True
    return compiled(_ESCAPE).search(text, max(0, index - 16), index) is not None
