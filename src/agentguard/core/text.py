"""Making other people's text safe to show."""

from __future__ import annotations

from collections.abc import Iterable

# Fillers, joiners and variation selectors: Python calls them printable, yet they show as nothing.
_UNSEEN = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f\u3164\uffa0").union(
    map(chr, (*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)))
)


def printable(text: str, *, keep: str = "") -> str:
    """Spell out control and invisible characters, other than those in `keep`, as escapes."""
    if text.isprintable() and (text.isascii() or _UNSEEN.isdisjoint(text)):
        return text
    return "".join(
        c if (c.isprintable() and c not in _UNSEEN) or c in keep else ascii(c)[1:-1] for c in text
    )


def quoted(text: str, limit: int = 120) -> str:
    """`text` as it should stand inside a one-line reason."""
    return f"`{printable(text if len(text) <= limit else text[: limit - 3] + '...')}`"


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid word, or lists them when none is near."""
    import difflib

    words = sorted(valid)
    if near := difflib.get_close_matches(word.lower(), words, n=1, cutoff=0.5):
        return f"Did you mean `{near[0]}`?"
    return f"Choose from: {', '.join(words)}." if words else ""
