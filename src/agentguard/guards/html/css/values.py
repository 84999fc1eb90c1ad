"""Lengths and numbers, with `calc()` and its kin. `None` is a value that cannot be read."""

from __future__ import annotations

import re

from agentguard.guards.html.css.syntax import split

# The screen that pages are judged on, and the size of its text.
WIDTH, HEIGHT, EM = 1280, 720, 16.0

_PIXELS = {
    "px": 1,
    "pt": 4 / 3,
    "pc": 16,
    "in": 96,
    "cm": 96 / 2.54,
    "mm": 9.6 / 2.54,
    "q": 2.4 / 2.54,
    "rem": EM,
    "rlh": EM * 1.2,
    "vmin": HEIGHT / 100,
    "vmax": WIDTH / 100,
    **dict.fromkeys(("vw", "dvw", "svw", "lvw", "vi", "cqw", "cqi"), WIDTH / 100),
    **dict.fromkeys(("vh", "dvh", "svh", "lvh", "vb", "cqh", "cqb"), HEIGHT / 100),
}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5, "cap": 0.7, "ic": 1, "lh": 1.2}
_DIMENSION = re.compile(r"([+-]?(?:[0-9]*+\.[0-9]++|[0-9]++)(?:e[+-]?[0-9]{1,3})?)([a-z]*|%)")
_FUNCTION = re.compile(r"(calc|-webkit-calc|min|max|clamp|)\((.*)\)")
_PRODUCT = re.compile(r"([*/])")
_MAX_FUNCTIONS = 40


def length(text: str, whole: float = WIDTH, em: float = EM) -> float | None:
    """In pixels. A percentage is one of `whole`."""
    if found := _DIMENSION.fullmatch(text):
        # Only old pages may leave the unit off, so that can hide but cannot show again.
        return None if not found[2] and float(found[1]) > 1 else _scaled(found, whole, em)
    if text.startswith("(") or text.count("(") > _MAX_FUNCTIONS:
        return None
    return _evaluate(text, whole, em)


def number(text: str) -> float | None:
    """A plain number, or a percentage as a fraction."""
    found = _DIMENSION.fullmatch(text)
    if found:
        return _scaled(found, 1, EM) if found[2] in ("", "%") else None
    return length(text, 1)


def _scaled(found: re.Match[str], whole: float, em: float) -> float | None:
    amount, unit = float(found[1]), found[2]
    if unit in _PIXELS:
        return amount * _PIXELS[unit]
    if unit in _EMS:
        return amount * _EMS[unit] * em
    return amount * whole / 100 if unit == "%" else None if unit else amount


def _evaluate(text: str, whole: float, em: float) -> float | None:
    if found := _DIMENSION.fullmatch(text):
        return _scaled(found, whole, em)
    if not (function := _FUNCTION.fullmatch(text)):
        return None
    sums = [_sum(argument, whole, em) for argument in split(function[2], ",")]
    values = [value for value in sums if value is not None]
    if len(values) < len(sums):
        return None
    if function[1] == "clamp":
        return max(values[0], min(values[1:])) if len(values) == 3 else None
    if function[1] in ("min", "max"):
        return min(values) if function[1] == "min" else max(values)
    return values[0] if len(values) == 1 else None


def _sum(text: str, whole: float, em: float) -> float | None:
    words = [word for word in split(_PRODUCT.sub(r" \1 ", " ".join(text.split())), " ") if word]
    if len(words) % 2 == 0:
        return None
    total = term = 0.0
    for sign, word in zip(["+", *words[1::2]], words[::2], strict=True):
        value = _evaluate(word, whole, em)
        if value is None or sign not in ("+", "-", "*", "/") or (sign == "/" and not value):
            return None
        if sign in "+-":
            total, term = total + term, value if sign == "+" else -value
        else:
            term = term * value if sign == "*" else term / value
    return total + term
