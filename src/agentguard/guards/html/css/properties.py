"""The properties that bear on what is seen, and how each is read from a declaration.

A reader returns `None` for a value that a browser would drop, or that it cannot read. Either
way the declaration is ignored, so it cannot undo an earlier one that hides.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from agentguard.guards.html.css.colors import UNKNOWN, Color, color
from agentguard.guards.html.css.syntax import split
from agentguard.guards.html.css.values import length, number

Reader = Callable[[str], Any]

_DISPLAYS = """
    none block inline inline-block flex inline-flex grid inline-grid flow flow-root contents table
    inline-table list-item ruby ruby-text math table-caption table-cell table-column table-row
    table-column-group table-footer-group table-header-group table-row-group -webkit-box
    -webkit-inline-box -webkit-flex -webkit-inline-flex
"""
_TWO_WORD_DISPLAY = re.compile(r"(block|inline) (flow|flow-root|flex|grid|table|list-item)")
_SIZES = "auto none min-content max-content fit-content stretch -webkit-fill-available"
_FONT_SIZES = {
    "xx-small": "9px",
    "x-small": "10px",
    "small": "13px",
    "medium": "16px",
    "large": "18px",
    "x-large": "24px",
    "xx-large": "32px",
    "xxx-large": "48px",
    "smaller": "83%",
    "larger": "120%",
}
_RESET = re.compile(r"all\s*:")
_CALL = re.compile(r"([a-z0-9-]+)\((.*)\)")
_IMAGE = re.compile(r"(?:url|gradient|image-set|paint)\(")
_TURN = re.compile(r"-?(?:90|270)deg|-?0?\.[27]5turn")
_REPEAT = re.compile(r"repeat\( ?([0-9]{1,4}|auto-fi[lt]+) ?, ?(.*)\)")
_is_track = re.compile(
    r"[0-9.]+fr|auto|subgrid|m(?:in|ax)-content|(?:minmax|fit-content)\(.*\)"
).fullmatch
_NONE = r"0(?:\.0+)?(?:fr|px|r?em|%)?"
_is_no_track = re.compile(rf"{_NONE}|minmax\( ?{_NONE} ?, ?{_NONE} ?\)").fullmatch
_MAX_TRACKS = 100
_PLACEMENTS = ("grid-area", "grid-row", "grid-row-start", "grid-column", "grid-column-start")
_FILTERS = "blur brightness contrast drop-shadow grayscale hue-rotate invert saturate sepia url"


class Transform(NamedTuple):
    scale: float = 1
    x: str = "0"
    y: str = "0"


def _one_of(words: str) -> Reader:
    valid = frozenset(words.split())
    return lambda value: value if value in valid else None


def _length_or(words: str) -> Reader:
    """A length is kept as text, since what a percentage or an `em` means depends on its place."""
    valid = frozenset(words.split())
    return lambda value: value if value in valid or length(value) is not None else None


def _part(read: Reader, *places: int) -> Reader:
    """One value of a shorthand. `places` says which it is when there are 1, 2, 3 or 4."""

    def read_part(value: str) -> Any:
        parts = [read(part) for part in split(value, " ")]
        return None if None in parts or len(parts) > len(places) else parts[places[len(parts) - 1]]

    return read_part


def _display(value: str) -> str | None:
    return _single_display(value) or (value if _TWO_WORD_DISPLAY.fullmatch(value) else None)


def _size(value: str) -> str | None:
    return None if value.startswith("-") and (length(value) or 0) < 0 else _any_size(value)


def _font_size(value: str) -> str | None:
    return _FONT_SIZES.get(value) or (None if value.startswith("-") else _length(value))


def _font(value: str) -> str | None:
    for word in split(value.replace("/", " / "), " ")[:-1]:
        if size := _font_size(word):
            return size
    return None


def _color(value: str) -> Color | str | None:
    return value if value == "currentcolor" else color(value)


def _background(value: str) -> Color | str | None:
    colors = (_color(word) for word in split(value, " "))
    return next(filter(None, colors), Color(None, 0))


def _clips_all(value: str) -> bool | None:
    if not (call := _CALL.fullmatch(value)) or call[1] != "rect":
        return False if value == "auto" else None
    words = call[2].replace(",", " ").split()
    if len(words) != 4:
        return None
    top, right, bottom, left = (length(word) for word in words)
    return (right is not None and right - (left or 0) <= 1) or (
        bottom is not None and bottom - (top or 0) <= 1
    )


def _path_clips_all(value: str) -> bool | None:
    if not (call := _CALL.match(value)):
        return False if value == "none" else None
    words = split(call[2].partition(" round ")[0].partition(" at ")[0].strip(), " ")
    sizes = [length(word, 10_000) for word in words]
    known = [size for size in sizes if size is not None]
    if call[1] == "inset" and 0 < len(known) == len(sizes) <= 4:
        top, right, bottom, left = (known * 4)[:4] if len(known) != 3 else (*known, known[1])
        return max(top + bottom, left + right) >= 9_900 or min(top, bottom) >= 999
    if call[1] in ("circle", "ellipse"):
        return any(size <= 1 for size in known)
    if call[1] == "polygon":
        points = [tuple(length(w) for w in split(p.strip(), " ")) for p in split(call[2], ",")]
        points = [point for point in points if len(point) == 2 and None not in point]
        return bool(points) and any(len(set(axis)) == 1 for axis in zip(*points, strict=True))
    if call[1] == "xywh":
        return any(size is not None and size <= 1 for size in sizes[2:4])
    return _clips_all(value) if call[1] == "rect" else False


def _calls(value: str) -> list[tuple[str, list[str]]] | None:
    calls = [_CALL.fullmatch(word) for word in split(value, " ")] if value != "none" else []
    if None in calls:
        return None
    return [(call[1], [part.strip() for part in split(call[2], ",")]) for call in calls if call]


def _filter(value: str) -> float | None:
    """How much of the element is left to see."""
    if (calls := _calls(value)) is None:
        return None
    left = 1.0
    for name, arguments in calls:
        if name == "opacity":
            amount = number(arguments[0])
            left *= 1 if amount is None else amount
        elif name not in _FILTERS.split():
            return None
    return left


def _transform(value: str) -> Transform | None:
    if (calls := _calls(value)) is None:
        return None
    scale, x, y = 1.0, ["0px"], ["0px"]
    for name, arguments in calls:
        if name in ("scale", "scalex", "scaley", "scale3d"):
            scale *= _smallest(arguments[:2])
        elif name == "matrix" and len(arguments) == 6:
            a, b, c, d = (number(argument) or 0 for argument in arguments[:4])
            scale *= abs(a * d - b * c) ** 0.5
            x.append(arguments[4] + "px")
            y.append(arguments[5] + "px")
        elif name in ("translate", "translate3d", "translatex"):
            x += arguments[:1]
            y += arguments[1:2]
        elif name == "translatey":
            y += arguments[:1]
        elif name in ("rotatex", "rotatey"):
            scale *= not _TURN.fullmatch(arguments[0])
        elif not name.startswith(
            ("rotate", "skew", "perspective", "matrix", "scalez", "translate")
        ):
            return None
    return Transform(scale, f"calc({' + '.join(x)})", f"calc({' + '.join(y)})")


def _smallest(factors: list[str]) -> float:
    return min((abs(found) for found in map(number, factors) if found is not None), default=1)


def _scale(value: str) -> float | None:
    words = split(value, " ")
    return _smallest(words[:2]) if value == "none" or None not in map(number, words) else None


def _translate(value: str) -> Transform | None:
    words = ["0"] if value == "none" else split(value, " ")
    return None if None in map(length, words) else Transform(1, *words[:2])


def _zoom(value: str) -> float | None:
    return 1 if value == "normal" or number(value) == 0 else number(value)


def is_dark(schemes: str) -> bool:
    """Whether a `color-scheme` is dark even for a person who prefers light."""
    words = schemes.lower().split()
    return "dark" in words and "light" not in words


def _tracks(value: str) -> tuple[bool, ...] | None:
    """For each row or column of a grid, whether it has no size."""
    tracks: list[bool] = []
    for word in split(value, " ") if value != "none" else ():
        if repeat := _REPEAT.fullmatch(word):
            count = min(int(repeat[1]), _MAX_TRACKS) if repeat[1].isdigit() else 2
            tracks += [bool(_is_no_track(each)) for each in split(repeat[2], " ")] * count
        elif _is_track(word) or length(word) is not None:
            tracks.append(bool(_is_no_track(word)))
        elif word and word[0] not in "[\"'":
            return None
    return tuple(tracks[:_MAX_TRACKS])


def _tracks_at(place: int) -> Reader:
    return lambda value: _tracks([*value.split("/"), "none"][place].strip())


def _text(value: str) -> str:
    return value


_single_display = _one_of(_DISPLAYS)
_any_size = _length_or(_SIZES)
_length = _length_or("")
_offset = _length_or("auto")
_overflow = _one_of("visible hidden clip scroll auto overlay")
# For each side: its place in a shorthand of four, and its name and place along its axis.
_SIDES = {
    "top": ((0, 0, 0, 0), "block", "start", (0, 0)),
    "right": ((0, 1, 1, 1), "inline", "end", (0, 1)),
    "bottom": ((0, 0, 2, 2), "block", "end", (0, 1)),
    "left": ((0, 1, 1, 3), "inline", "start", (0, 0)),
}


def _side(shorthand: str, side: str) -> tuple[str, dict[str, Reader]]:
    places, axis, end, pair = _SIDES[side]
    name = side if shorthand == "inset" else f"{shorthand}-{side}"
    return name, {
        name: _offset,
        shorthand: _part(_offset, *places),
        f"{shorthand}-{axis}": _part(_offset, *pair),
        f"{shorthand}-{axis}-{end}": _offset,
    }


# For each property: the declarations that set it, and how it is read from each.
SOURCES: dict[str, dict[str, Reader]] = {
    "display": {"display": _display},
    "content-visibility": {"content-visibility": _one_of("visible auto hidden")},
    "visibility": {"visibility": _one_of("visible hidden collapse")},
    "opacity": {"opacity": number, "-webkit-opacity": number},
    "filter": {"filter": _filter, "-webkit-filter": _filter},
    "position": {"position": _one_of("static relative absolute fixed sticky")},
    **dict(
        _side(shorthand, side) for shorthand in ("inset", "margin", "padding") for side in _SIDES
    ),
    **{
        bound + name: {bound + name: _size, f"{bound}{axis}-size": _size}
        for bound in ("", "min-", "max-")
        for name, axis in (("width", "inline"), ("height", "block"))
    },
    "overflow-x": {"overflow-x": _overflow, "overflow": _part(_overflow, 0, 0)},
    "overflow-y": {"overflow-y": _overflow, "overflow": _part(_overflow, 0, 1)},
    "contain": {"contain": _text},
    "clip": {"clip": _clips_all},
    "clip-path": {"clip-path": _path_clips_all, "-webkit-clip-path": _path_clips_all},
    "transform": {"transform": _transform, "-webkit-transform": _transform},
    "translate": {"translate": _translate},
    "scale": {"scale": _scale},
    "zoom": {"zoom": _zoom},
    "font-size": {"font-size": _font_size, "font": _font},
    "line-height": {"line-height": lambda value: _length(value) or value},
    "text-indent": {"text-indent": _length},
    "color": {"color": _color},
    "-webkit-text-fill-color": {"-webkit-text-fill-color": _color},
    "text-shadow": {"text-shadow": lambda value: value != "none" and "transparent" not in value},
    "-webkit-text-stroke": {
        name: lambda value: any(length(word) for word in split(value, " "))
        for name in ("-webkit-text-stroke", "-webkit-text-stroke-width")
    },
    "background-color": {"background-color": _color, "background": _background},
    "background-image": {
        name: lambda value: UNKNOWN if _IMAGE.search(value) else False
        for name in ("background-image", "background")
    },
    "background-clip": {
        name: lambda value: "text" in value.replace(",", " ").split()
        for name in ("background-clip", "-webkit-background-clip", "background")
    },
    "color-scheme": {"color-scheme": is_dark},
    "text-decoration-line": dict.fromkeys(("text-decoration-line", "text-decoration"), _text),
    "vertical-align": {"vertical-align": _text},
    "user-select": dict.fromkeys(("user-select", "-webkit-user-select"), _text),
    "float": {"float": _one_of("left right none inline-start inline-end")},
    "flex-direction": dict.fromkeys(("flex-direction", "flex-flow"), _text),
    **{
        name: {name: _tracks, **dict.fromkeys(("grid", "grid-template"), _tracks_at(place))}
        for place, name in enumerate(("grid-template-rows", "grid-template-columns"))
    },
    "grid-auto-rows": {"grid-auto-rows": _tracks},
    "grid-placement": dict.fromkeys(_PLACEMENTS, _text),
    "white-space": {
        "white-space": _one_of("normal nowrap pre pre-wrap pre-line break-spaces"),
    },
    **{
        name: dict.fromkeys((name, f"-webkit-{name}", "animation", "-webkit-animation"), _text)
        for name in ("animation-name", "animation-fill-mode")
    },
}

# A block that sets a property has its word in it, unless it sets it by a name like `inset`.
WORDS = {name: name.removeprefix("-webkit-").partition("-")[0] for name in SOURCES}
WORDS |= {name: name for name in ("color-scheme", "text-indent", "text-shadow", "white-space")}
WORDS |= {name: name.removeprefix("-webkit-") for name in SOURCES if name.startswith("-webkit-")}
WORDS["text-decoration-line"] = "text-decoration"
ALIASES = " " + " ".join(sorted(set(WORDS.values())))


def has_alias(block: str) -> bool:
    if "inset" in block or "inline-size" in block or "block-size" in block:
        return True
    return "all" in block and bool(_RESET.search(block))
