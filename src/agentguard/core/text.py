"""Making other people's text safe to show, and reading it as they meant it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import product

# Fillers, joiners and variation selectors: Python calls them printable, yet they show as nothing.
_UNSEEN = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f\u3164\uffa0").union(
    map(chr, (*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)))
)
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"
_AS_TYPED = {
    ord(pasted): typed
    for typed, all_pasted in {
        "": "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\u2066\u2069\ufeff",
        " ": "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000",
        "'": "\u2018\u2019\u201a",
        '"': "\u201c\u201d\u201e\u00ab\u00bb",
        "*": "\u2217\uff0a",
    }.items()
    for pasted in all_pasted
}
_NEGATION = re.compile(r"(?:^|_)(?:not|no|non|none|never|disabled?)(?:_|$)")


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


def spellings(text: str) -> list[str]:
    """`text`, and then what its author may have typed before an editor or a web page changed it."""
    if text.isascii():
        return [text]
    # A dash that starts a word stands for one hyphen or for two.
    first, *rest = re.split(
        rf"(?<!\S)[{_DASHES}](?![-{_DASHES}])", text.translate(_AS_TYPED), maxsplit=6
    )
    typed = (
        first + "".join(dash + part for dash, part in zip(dashes, rest, strict=True))
        for dashes in product(("--", "-"), repeat=len(rest))
    )
    return list(dict.fromkeys([text, *(re.sub(f"[{_DASHES}]", "-", each) for each in typed)]))


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the word which was mistyped, or else lists the valid ones."""
    import difflib  # Only a mistake needs it.

    word, words = word.lower(), sorted(valid)
    # What differs in its first letter or in a negation is often the opposite: `lt` and `gt`.
    alike = [
        each
        for each in words
        if each[:1].lower() == word[:1]
        and bool(_NEGATION.search(each)) == bool(_NEGATION.search(word))
    ]
    if near := difflib.get_close_matches(word, alike, n=1, cutoff=0.6):
        return f"Did you mean `{near[0]}`?"
    return f"Choose from: {', '.join(words)}." if words else ""
