"""`@media` and `@supports`, for a desktop screen. `None` is an answer that cannot be known."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from itertools import pairwise

from agentguard.guards.html.css import features
from agentguard.guards.html.css.syntax import split
from agentguard.guards.html.css.values import HEIGHT, WIDTH, length

_RANGES = {
    "width": WIDTH,
    "height": HEIGHT,
    "aspect-ratio": WIDTH / HEIGHT,
    "resolution": 1,
    "pixel-ratio": 1,
    "color": 8,
    "color-index": 0,
    "monochrome": 0,
    "grid": 0,
}
_KEYWORDS = {
    "any-hover": "hover",
    "any-pointer": "fine",
    "color-gamut": "srgb",
    "display-mode": "browser",
    "forced-colors": "none",
    "hover": "hover",
    "orientation": "landscape",
    "pointer": "fine",
    "prefers-color-scheme": "light",
    "prefers-contrast": "no-preference",
    "prefers-reduced-motion": "no-preference",
    "prefers-reduced-transparency": "no-preference",
    "update": "fast",
}
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
_COMPARISON = re.compile(r" ?([<>]=?|=) ?")
_FRACTION = re.compile(r"(\d+\.?\d*|\.\d+)(?: ?/ ?([1-9]\d*\.?\d*)|(dppx|x|dpi|dpcm))?")
_PER_PIXEL = {"dpi": 96, "dpcm": 96 / 2.54}
_TYPED = re.compile(r"(?:(only|not) )?([a-z-]+)(?: and (.+))?")
_OLD_BROWSERS = re.compile(r"-(?:ms|moz|o)-")
_SIGNS = {"min-": ">=", "max-": "<="}
# Nearly all queries are of this form.
_WIDTH_BOUND = re.compile(r"\((min-|max-)width: ?([0-9]+(?:\.[0-9]+)?(?:px|r?em))\)")
_WIDTH_BOUNDS = re.compile(
    rf"(?:(?:only )?(?:screen|all) and )?{_WIDTH_BOUND.pattern}(?: and {_WIDTH_BOUND.pattern})?"
)
_MAX_LENGTH = 500

Test = Callable[[str], bool | None]


def media(queries: str) -> bool | None:
    if len(queries) > _MAX_LENGTH:
        return None
    if _WIDTH_BOUNDS.fullmatch(queries):
        bounds = _WIDTH_BOUND.findall(queries)
        return all(_COMPARE[_SIGNS[side]](WIDTH, length(size) or 0) for side, size in bounds)
    queries = _spaced(queries)
    return not queries or _any([_query(query.strip()) for query in split(queries, ",")])


def supports(condition: str) -> bool | None:
    return _condition(_spaced(condition), _supported) if len(condition) <= _MAX_LENGTH else None


def _spaced(text: str) -> str:
    return " ".join(text.lower().replace(")and", ") and").replace(")or", ") or").split())


def _query(query: str) -> bool | None:
    if not (typed := _TYPED.fullmatch(query)):
        return _condition(query, _feature)
    applies: bool | None = typed[2] in ("all", "screen")
    if applies and typed[3]:
        applies = _condition(typed[3], _feature)
    return _not(applies) if typed[1] == "not" else applies


def _condition(text: str, test: Test) -> bool | None:
    words = split(text.strip(), " ")
    if len(words) == 2 and words[0] == "not":
        return _not(_term(words[1], test))
    joiners = set(words[1::2])
    if len(words) % 2 == 0 or not (joiners <= {"and"} or joiners == {"or"}):
        return False
    answers = [_term(word, test) for word in words[::2]]
    return _any(answers) if "or" in joiners else _not(_any([_not(answer) for answer in answers]))


def _term(word: str, test: Test) -> bool | None:
    if not word.endswith(")"):
        return False
    if test is _supported and word.startswith("selector("):
        return features.has_selector(word[9:-1])
    if not word.startswith("(") or word.count("(") > 20:
        return None
    inner = word[1:-1].strip()
    return _condition(inner, test) if inner.startswith(("(", "not ")) else test(inner)


def _feature(text: str) -> bool | None:
    if _OLD_BROWSERS.search(text) or "\\" in text:
        return False
    text = text.replace("-webkit-", "").replace("device-", "")
    name, _, value = (part.strip() for part in text.partition(":"))
    if name in _KEYWORDS:
        return value == _KEYWORDS[name] if value else not _KEYWORDS[name].startswith("no")
    if value:
        sign = _SIGNS.get(name[:4], "=")
        text = f"{name if sign == '=' else name[4:]}{sign}{value}"
    parts = _COMPARISON.split(text)
    numbers = [_quantity(part) for part in parts[::2]]
    known = [number for number in numbers if number is not None]
    if len(known) < len(numbers) or _RANGES.keys().isdisjoint(parts):
        return None
    if len(known) == 1:
        return bool(known[0])
    return all(
        _COMPARE[sign](*pair) for sign, pair in zip(parts[1::2], pairwise(known), strict=True)
    )


def _quantity(text: str) -> float | None:
    if text in _RANGES:
        return _RANGES[text]
    if fraction := _FRACTION.fullmatch(text):
        return float(fraction[1]) / float(fraction[2] or _PER_PIXEL.get(fraction[3], 1))
    return length(text)


def _supported(declaration: str) -> bool | None:
    name, _, value = (part.strip() for part in declaration.partition(":"))
    if name.startswith("--"):
        return True
    return False if _OLD_BROWSERS.match(name) else features.has_declaration(name, value)


def _any(answers: list[bool | None]) -> bool | None:
    return True if True in answers else None if None in answers else False


def _not(answer: bool | None) -> bool | None:
    return None if answer is None else not answer
