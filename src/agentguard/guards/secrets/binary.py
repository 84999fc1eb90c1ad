"""Bytes: text among them is redacted, and other data is never rewritten."""

from __future__ import annotations

import re
from collections.abc import Callable

_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_WIDE_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_LONG_NUMBER = re.compile(r"(?<![\w=:-])\d[\d -]{9,}")


def is_binary(data: bytes) -> bool:
    """A PDF can be all ASCII, and yet finds its parts by their offsets."""
    return data.startswith(b"%PDF-") or _CONTROL.search(data) is not None


def redacted(data: bytes, redact: Callable[[str], str]) -> bytes:
    """The same object if it has no secret. Raises ValueError for binary data that shows one."""
    is_text = not is_binary(data)
    for codec in (_WIDE_MARKS.get(data[:2]), "utf-8" * is_text, "latin-1" * is_text):
        try:
            text = data.decode(codec) if codec else None
        except UnicodeError:
            continue
        if codec and text is not None:
            return data if (new := redact(text)) == text else new.encode(codec)
    # Runs of digits are a format's own offsets and sizes more often than someone's card.
    # Strings that a zero parts, as in a table of symbols, are no label and value.
    shown = _LONG_NUMBER.sub("0", data.replace(b"\0", b"\n\n\n").decode("latin-1"))
    if redact(shown) != shown:
        raise ValueError("binary data shows a secret, and taking that out would spoil it")
    return data
