"""Which declarations could hide something. Only the elements they match are looked at closely."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from agentguard.guards.html.css.colors import Color
from agentguard.guards.html.css.properties import SOURCES, Reader, Transform
from agentguard.guards.html.css.values import length

# At or below these, a person sees nothing that can be read.
FAINT = 0.05
TINY_BOX = 1.0
TINY_TEXT = 3.0
TINY_SCALE = 0.1
# So far to the left or the top is off any screen; so far to the right, nobody scrolls.
FAR = 900.0
FAR_RIGHT = 5000.0
FAR_DOWN = 50_000.0

_END = r"\s*+(?:[;!]|$)"
_USUAL_SIZE = rf"""
    (?:[1-9][0-9]{{1,3}}|[4-9])(?:\.[0-9]++)?p[xt] | (?:[1-9][0-9]{{2}}|[4-9][0-9])(?:\.[0-9]++)?%
    | (?:[1-9][0-9]*+(?:\.[0-9]++)?|0?\.[4-9][0-9]*+)r?em | [1-9](?:\.[0-9]++)?(?<!:1){_END}
    | auto | none | inherit | initial | normal | cover | contain
"""
_FAR_OFFSET = r"""
    [0-9] (?<![.0-9].) [0-9] (?: [0-9] | (?:\.[0-9]++)?(?:r?em|[vcmel]|pc) )
    | [0-9](?:e[+0-9]|in|cm) | \(
"""
_SOLID = r"rgba?\( (?:[0-9]++,\ ?){2} [0-9]++ (?:,\ ?(?:1|0?\.[1-9][0-9]*+))? \)"
_SOON = "[^;]{0,99}?"
_FLAT = rf"\s*+ (?! [1-9][0-9]*+(?:%|v[wh]) | {_USUAL_SIZE} )"
_FAR = rf"(?: {_SOON} (?:{_FAR_OFFSET}) | [^;]{{99}} )"
_NO_TRACK = rf"{_SOON} (?: (?<![0-9.])0(?![.0-9]) | var\( )"
_CLEAR = rf"\s*+ (?: t | \#(?:[0-9a-f]{{4}}){{1,2}}(?![0-9a-f]) | (?!{_SOLID}) [a-z-]++\( )"
# The declarations, in lower case and each after a semicolon, that are worth reading. Most are not.
# Each choice begins with a letter, which lets the engine pass over it at once.
_possibly_hiding = re.compile(
    rf"""; \s*+ ( (?:-webkit-|) (?: display: \s*+ [nv]
    | visibility: \s*+ (?!visible) | content-visibility:
    | opacity: \s*+ (?!(?:1|0?\.[3-9][0-9]*+){_END})
    | width: {_FLAT} | height: {_FLAT} | max-[a-z-]++: {_FLAT}
    | inline-size: {_FLAT} | block-size: {_FLAT}
    | font-size: \s*+ (?!{_USUAL_SIZE}) | line-height: \s*+ (?![1-9][0-9.]*+(?!e-)|normal)
    | left: {_FAR} | right: {_FAR} | top: {_FAR} | bottom: {_FAR} | inset[a-z-]*+: {_FAR}
    | margin (?:-(?:left|top|inline|block)[a-z-]*+|) : {_FAR}
    | text-indent: {_FAR} | translate: {_FAR} | color: {_CLEAR} | text-fill-color: {_CLEAR}
    | font: (?: {_SOON} (?: (?<![0-9.])[0-3](?![0-9]) | (?<![0-9])\.[0-3] | e- | [%(] )
        | [^;]{{99}} )
    | clip: | clip-path: | scale: | transform: \s*+ (?!none) | filter: \s*+ (?!progid|alpha)
    | text-decoration(?:-line)?: {_SOON} (?:line-through|var\() | vertical-align: \s*+ (?:su|var)
    | user-select: \s*+ [nv] | grid(?:-template(?:-rows|-columns)?|-auto-rows)?: {_NO_TRACK}
    | zoom: \s*+ (?!1{_END}) | white-space: \s*+ [pbv] | animation(?:-name)?: | [-a-z]++\s++:
    ) [^;]*+ )""",
    re.VERBOSE,
).findall


def worth_reading(block: str, lowered: str) -> list[str]:
    """The declarations of a block that could hide something."""
    found = _possibly_hiding(";" + lowered)
    if found and "--" in block:  # The names of variables keep their case.
        return [each for each in block.split(";") if _possibly_hiding(";" + each.lower())]
    return found


def _small(value: str) -> bool:
    size = length(value)
    return size is not None and size <= TINY_BOX


def _far(value: str) -> bool:
    return not -200 < (length(value, 400) or 0) < FAR


def _moves_away(value: Transform) -> bool:
    return (
        value.scale <= TINY_SCALE or _far(value.x) or _far(value.y) or "100%" in value.x + value.y
    )


def _clear(value: Color | str) -> bool:
    return isinstance(value, Color) and any(form.alpha <= FAINT for form in value.forms())


def _small_text(value: str) -> bool:
    # A third of a third of the usual size is too small.
    return (length(value, 16) or 0) <= (6 if value.endswith(("%", "em")) else TINY_TEXT)


# Not ways to hide, but found in the same way. By property: a look, and which values give it.
LOOKS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "white-space": ("spaces", lambda value: value in ("pre", "pre-wrap", "break-spaces")),
    "text-decoration-line": ("struck", lambda value: "line-through" in value.split()),
    "vertical-align": ("shifted", lambda value: value in ("sub", "super")),
    "user-select": ("unselectable", lambda value: value == "none"),
}
_TRACKS = ("grid-template-rows", "grid-template-columns", "grid-auto-rows")
# By property: which check decides, and which values call for it.
_HIDING_VALUES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "display": ("display", lambda value: value == "none"),
    "content-visibility": ("content", lambda value: value == "hidden"),
    "visibility": ("visibility", lambda value: value != "visible"),
    **dict.fromkeys(("opacity", "filter"), ("opacity", lambda value: value <= 0.25)),
    **dict.fromkeys(("width", "max-width"), ("width", _small)),
    **dict.fromkeys(("height", "max-height"), ("height", _small)),
    "line-height": ("line", lambda value: length(value) == 0),
    **dict.fromkeys(("clip", "clip-path"), ("clip", bool)),
    **dict.fromkeys(("left", "right", "margin-left"), ("across", _far)),
    **dict.fromkeys(("top", "bottom", "margin-top"), ("down", _far)),
    **dict.fromkeys(("transform", "translate"), ("transform", _moves_away)),
    **dict.fromkeys(("scale", "zoom"), ("transform", lambda value: value <= TINY_SCALE)),
    "font-size": ("font", _small_text),
    "text-indent": ("indent", lambda value: abs(length(value) or 0) >= FAR),
    **dict.fromkeys(("color", "-webkit-text-fill-color"), ("color", _clear)),
    **dict.fromkeys(_TRACKS, ("track", any)),
    **LOOKS,
}
MAY_HIDE = {name: test for name, (_, test) in _HIDING_VALUES.items()}

# By the name that is declared: the checks it can call for.
CHECKS: dict[str, list[tuple[str, Reader, Callable[[Any], bool]]]] = {}
for _name, (_check, _test) in _HIDING_VALUES.items():
    for _source, _read in SOURCES[_name].items():
        CHECKS.setdefault(_source, []).append((_check, _read, _test))
