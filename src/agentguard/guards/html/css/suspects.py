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
_FAR_OFFSET = r"[0-9]{3} | [0-9]{2}(?:\.[0-9]++)?(?:r?em|[vcmel]|pc) | [0-9](?:e[+0-9]|in) | \("
_SOLID = r"rgba?\( (?:[0-9]++,\ ?){2} [0-9]++ (?:,\ ?(?:1|0?\.[1-9][0-9]*+))? \)"
_SOON = "[^;]{0,99}?"
# Whether a declaration, in lower case, is worth reading. Most are not.
sieve = re.compile(
    rf"""\s*+ (?:-webkit-)?+ (?: display: \s*+ [nv] | (?:content-)?visibility: \s*+ (?!visible)
    | opacity: \s*+ (?!(?:1|0?\.[3-9][0-9]*+){_END})
    | (?: width | height | max-[a-z-]++ | line-height | (?:font|inline|block)-size ) :
        \s*+ (?!{_USUAL_SIZE})
    | (?: left | right | top | bottom | margin (?:-(?:left|top|inline|block)[a-z-]*+)?
        | inset[a-z-]*+ | text-indent | translate ) :
        (?: {_SOON} (?:{_FAR_OFFSET}) | [^;]{{99}} )
    | (?: color | text-fill-color ) :
        \s*+ (?: t | \#(?:[0-9a-f]{{4}}){{1,2}}(?![0-9a-f]) | (?!{_SOLID}) [a-z-]++\( )
    | font: (?: {_SOON} (?: (?<![0-9.])[0-3](?![0-9]) | (?<![0-9])\.[0-3] | e- | [%(] )
        | [^;]{{99}} )
    | clip: | clip-path: | scale: | transform: \s*+ (?!none) | filter: \s*+ (?!progid|alpha)
    | zoom: \s*+ (?!1{_END}) | white-space: \s*+ [pbv] | animation(?:-name)?: | [-a-z]++\s++:
    )""",
    re.VERBOSE,
).match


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
    return isinstance(value, Color) and value.alpha <= FAINT


def _small_text(value: str) -> bool:
    # A third of a third of the usual size is too small.
    return (length(value, 16) or 0) <= (6 if value.endswith(("%", "em")) else TINY_TEXT)


# By property: which check decides, and which values call for it.
_SUSPECTS: dict[str, tuple[str, Callable[[Any], bool]]] = {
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
    "white-space": ("spaces", lambda value: value in ("pre", "pre-wrap", "break-spaces")),
}
SUSPECT = {name: test for name, (_, test) in _SUSPECTS.items()}

# By the name that is declared: the checks it can call for.
CHECKS: dict[str, list[tuple[str, Reader, Callable[[Any], bool]]]] = {}
for _name, (_check, _test) in _SUSPECTS.items():
    for _source, _read in SOURCES[_name].items():
        CHECKS.setdefault(_source, []).append((_check, _read, _test))
