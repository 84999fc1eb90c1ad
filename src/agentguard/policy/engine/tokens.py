"""When a value is one that the user wrote: whole tokens of text, and each kind's normal form.

Trusted text is turned into *forms*, which are looked up whole. So no text need be kept, and a
piece of a token can never match.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from itertools import islice

from agentguard.guards.domains.links import UNSPACED, has_scheme, normal_link
from agentguard.policy.engine.arguments import stands_for_text

MAX_WORDS = 12
"""The longest name of several words, unless it is in quotes or has a line to itself."""

_OPENERS = "([{\"'`*#@\ufeff\u00ab\u00bf\u00a1\u2018\u201c\u201e"
_QUOTES = "\"'`\u00bb\u2019\u201d"
_CLOSERS = f")]}}*.,;:!?\u2026{_QUOTES}"
_MOST_STRIPPED = 4
_MOST_PHRASES = 60_000
# The long patterns stay text until they are used, since a hook starts for each call.
_BREAKS = r"\s<>\u3001\u3002\u300c\u300d\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
_SPACE = r"[ \u00a0\u2009\u202f]"
# An account or telephone number that is written in groups is one token.
_GROUPS = (
    rf"[(\"'`$\u00a3\u20ac]?(?:[A-Z]{{2}}\d\d(?:{_SPACE}[A-Z]{{4}}(?={_SPACE}\d))?|[+-]?\d++\)?)"
    rf"(?:{_SPACE}\(?\d[\dA-Z-]*+\)?(?![:/@a-z])|(?!))++"
)
# These two are slow to compile, and most processes do without them.
_WORD = (
    rf"(?:{_GROUPS})?"
    rf"(?:(?:(?!\]\()[^{_BREAKS},;\u2014])*?[/?](?:(?!\]\()[^{_BREAKS}\u2014]|(?!))*+"  # A link.
    rf"|(?:(?!\]\()[^{_BREAKS},;\u2014]|(?<=\d)[,\u2014](?=\d)|[,;](?!\S)|(?!))*+)"
)
_AMID_UNSPACED = (
    rf"(?:(?<=[{UNSPACED}])|\A)[A-Za-z0-9](?:[!-~]*+(?<=[A-Za-z0-9]))"
    rf"(?=(?![\u4e07\u5104\u4ebf\u5343\u767e])[{UNSPACED}]|\Z)"
)
_QUOTED = r"""(?<!\w)(?:"([^"]++)"|'([^']++)'|`([^`]++)`|\u201c([^\u201c\u201d]++)\u201d)(?!\w)"""
_OTHER_SCHEME = re.compile(r"[a-z][a-z0-9+]*://|mailto:|tel:")
_LABELLED = re.compile(r"[A-Za-z]+:(?=https?://|[^:/@]+@[^:/@]+\Z)")

_ADDRESS = r"[\w.'+=&#$*/^~{}|-]++@[\w-]++(?:\.[\w-]++|(?!))++"
_MAILBOX = rf"""(?i)(?:mailto:)?({_ADDRESS})|(?:[\w .'-]*+|"[\w .,'-]*+" *+)<({_ADDRESS})>"""
_LIST_ITEM = re.compile(r'(?:"[^"]*+"|[^,;]|(?!))++')

_CURRENCY = r"[$\u00a3\u00a5\u20ac\u20b9]|[A-Z]{3}"
_AMOUNT = (
    rf"(?P<sign>-?)(?P<before>{_CURRENCY})? ?(?P<number>[0-9][0-9.,' \u00a0\u2009\u202f]{{0,40}}?)"
    rf" ?(?P<after>{_CURRENCY})?"
)
# The whole part and the fraction. `1,200` and `1.200` are read as in English.
_NOTATIONS = (
    r"(0|[1-9]\d*|[1-9]\d{0,2}(?:[,'\s]\d{3})+)(?:\.(\d+))?",
    r"(0|[1-9]\d*|[1-9]\d{0,2}(?:[.\s]\d{3})+),(\d\d?)",
)


def as_text(value: object) -> str | None:
    """An argument or field as text, or None if it is no single value."""
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(repr(value) if isinstance(value, float) else value)
        if not number.is_finite() or abs(number.adjusted()) > 100:
            return None
        digits = f"{number:f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return str(value) if stands_for_text(value) else None


def addresses_in(text: str) -> list[str]:
    """The items of a header such as `To`, or the text itself if it is no plain list of them."""
    items = [item.strip(" ") for item in _LIST_ITEM.findall(text) if item.strip(" ")]
    return items if items and all(re.fullmatch(_MAILBOX, item) for item in items) else [text]


def normal(kind: str, text: str) -> str | None:
    """The one spelling of a value of some kind, or None if it is not plainly of that kind."""
    match kind:
        case "text":
            return text
        case "email":
            mailbox = re.fullmatch(_MAILBOX, text.strip(" "))
            return mailbox and folded(mailbox[1] or mailbox[2])
        case "url":
            return normal_link(text.strip(" "))
        case "amount":
            return _amount(text.strip(" "))
    return folded(text)


def folded(text: str) -> str:
    """In lower case, but for look-alikes such as the Kelvin sign, which would pass for a `k`."""
    if text.isascii():
        return text.lower()
    return "".join(c.lower() if c.lower().upper() == c else c for c in text)


def forms_of_value(kind: str, text: str) -> list[str]:
    """The value is named if trusted text has given any of these."""
    value = normal(kind, text)
    if kind == "url":
        if value is None:  # Not `notes.md`, before which a tool might put `https://`.
            return [f"={text}"] if _OTHER_SCHEME.match(text) else []
        plain = [] if has_scheme(text) else [f"uhttp{value.removeprefix('https')}"]
        return [f"u{value}", *plain]
    if value is None:
        return []
    if kind == "amount":
        return [f"a{value}"]
    return [f"={value}"] if kind == "text" else [f"={value}", f"~{value}"]


def forms_of_words(text: str) -> Iterator[str]:
    """What a text names with single tokens."""
    for token in dict.fromkeys(words(text)):
        yield from _spellings(token)
        if ("." in token or ":" in token) and (link := normal_link(token)):
            yield f"u{link}"
            if not has_scheme(token):
                yield f"uhttp{link.removeprefix('https')}"
        if amount := _amount(token):
            yield f"a{amount}"
            yield f"a{amount.partition(' ')[0]}"


def forms_of_phrases(text: str) -> Iterator[str]:
    """What a text names with several tokens in a row, such as a hotel or a street."""
    return islice(_phrases(text), _MOST_PHRASES)


def _phrases(text: str) -> Iterator[str]:
    for quoted in re.finditer(_QUOTED, text):
        if " " in (inside := quoted[quoted.lastindex or 0]):
            yield from _spellings(inside)
    for line in text.splitlines():
        if " " in line.strip():
            yield from _spellings(line.strip())
        run: list[list[int]] = []
        for start, end in _spans(line):
            if "@" in line[start:end] or "://" in line[start:end]:
                run = []
                continue
            for last in _ends(line, start, end):
                for first in (first for starts in run for first in starts):
                    yield from _spellings(" ".join(phrase := line[first:last].split()))
                    if len(phrase) == 2 and (amount := _amount(" ".join(phrase))):
                        yield f"a{amount}"
            run = [*run[2 - MAX_WORDS :], _starts(line, start, end)]


def words(text: str) -> Iterator[str]:
    """Each whole token, with and without the punctuation around it."""
    for start, end in _spans(text):
        for first in _starts(text, start, end):
            for last in _ends(text, first, end):
                yield (token := text[first:last])
                if label := _LABELLED.match(token):
                    yield token[label.end() :]
                if not token.isascii():
                    yield from re.findall(_AMID_UNSPACED, token)


def _spans(text: str) -> Iterator[tuple[int, int]]:
    return (found.span() for found in re.finditer(_WORD, text) if found[0])


def _starts(text: str, start: int, end: int) -> list[int]:
    starts = [start]
    while len(starts) <= _MOST_STRIPPED and start + 1 < end and text[start] in _OPENERS:
        starts.append(start := start + 1)
    return starts


def _ends(text: str, start: int, end: int) -> list[int]:
    ends, closers = [end], _CLOSERS
    while len(ends) <= _MOST_STRIPPED and end - 1 > start and text[end - 1] in closers:
        if text[end - 1] in _QUOTES:
            closers = f".,*{_QUOTES}"  # In 'hunter2!', the mark belongs to the value.
        ends.append(end := end - 1)
    if end - 2 > start and text[end - 2 : end] in ("'s", "\u2019s"):
        ends.append(end - 2)
    return ends


def _spellings(token: str) -> Iterator[str]:
    yield f"={token}"
    if (lower := folded(token)) != token:
        yield f"~{lower}"


def _amount(text: str) -> str | None:
    """The number, and then its currency if it has one."""
    if not (parts := re.fullmatch(_AMOUNT, text)):
        return None
    for notation in _NOTATIONS:
        if found := re.fullmatch(notation, parts["number"]):
            whole, fraction = re.sub(r"\D", "", found[1]), (found[2] or "").rstrip("0")
            number = f"{parts['sign']}{whole}.{fraction}".removesuffix(".")
            return " ".join(filter(None, (number, parts["before"], parts["after"])))
    return None
