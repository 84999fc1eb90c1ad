"""Whether an element's box is hidden, with all that is in it."""

from __future__ import annotations

import re
from typing import Any

from agentguard.guards.html.css import hiding_declarations
from agentguard.guards.html.css.cascade import REVERT, Cascade
from agentguard.guards.html.css.properties import Transform
from agentguard.guards.html.css.values import HEIGHT, WIDTH, length
from agentguard.guards.html.parser import Element, child_elements

_WORD = re.compile(r"[\w-]+")
_AXES = {
    "width": ("left", "right", "overflow-x", WIDTH),
    "height": ("top", "bottom", "overflow-y", HEIGHT),
}
# The size taken for a box that a percentage refers to, where that is not the screen.
_SOME_BOX = 400


class BoxVisibility:
    """Each public method is a check that `hiding_declarations` can call for."""

    def __init__(self, cascade: Cascade, faded: set[Element]) -> None:
        self._cascade = cascade
        self._faded = faded
        self._items: dict[Element, dict[Element, int]] = {}
        self._animated = {
            name for frame in cascade.frames.values() for name in cascade.block(frame)
        }

    def style(self, element: Element, name: str) -> Any:
        """The value of a property once the element's animation, if it has one, has run."""
        cascade = self._cascade
        if name in self._animated:
            frames = cascade.frames
            names = _WORD.findall(cascade.own(element, "animation-name") or "")
            for frame in (frames[word] for word in reversed(names) if word in frames):
                value = cascade.in_block(element, frame, name)
                if value is not None and self._stays(element):
                    return value
        return cascade.own(element, name)

    def _stays(self, element: Element) -> bool:
        words = _WORD.findall(self._cascade.own(element, "animation-fill-mode") or "")
        return "forwards" in words or "both" in words

    def display(self, element: Element) -> bool:
        if (value := self._cascade.value(element, "display")) in (None, REVERT):
            return hidden_by_default(element)
        if value == "none":
            return True
        until_found = (element.attr("hidden") or "").lower() == "until-found"
        return until_found or self._cascade.own(element, "display") == "none"

    def content(self, element: Element) -> bool:
        return bool(self._cascade.own(element, "content-visibility") == "hidden")

    def opacity(self, element: Element) -> bool:
        left = 1.0
        for box in (element, *element.ancestors):
            if isinstance(box, Element) and box in self._faded:
                for value in (self.style(box, "opacity"), self.style(box, "filter")):
                    left *= 1 if value is None else min(max(value, 0), 1)
        return left <= hiding_declarations.FAINT

    def width(self, element: Element) -> bool:
        return self._flat(element, "width") and self._cuts_off(element, "width", "height")

    def height(self, element: Element) -> bool:
        return self._flat(element, "height") and self._cuts_off(element, "height", "width")

    def line(self, element: Element) -> bool:
        if self._length(element, "line-height") != 0:
            return False
        for inner in element.iter_elements():
            if inner.tag in ("img", "input") or self._cascade.own(inner, "line-height"):
                return False
        clips = self._cascade.own(element, "overflow-y") in ("hidden", "clip")
        return clips and not self._length(element, "height")

    def track(self, item: Element) -> bool:
        """Whether a grid gives an item a row or a column of no size, as a closed panel has."""
        grid, own = item.parent, self._cascade.own
        if not isinstance(grid, Element) or not (own(grid, "display") or "").endswith("grid"):
            return False
        if (place := self._places(grid).get(item)) is None:
            return False
        rows = self.style(grid, "grid-template-rows") or ()
        columns = self.style(grid, "grid-template-columns") or (False,)
        row, column = divmod(place, len(columns))
        if row >= len(rows):
            rows, row = own(grid, "grid-auto-rows") or (False,), 0
        flat = {"height": rows[row], "width": columns[column]}
        if own(item, "grid-placement"):
            flat = {"height": all(rows), "width": all(columns)}
        return any(flat[size] and self._shrinks(item, grid, size) for size in flat)

    def _places(self, grid: Element) -> dict[Element, int]:
        """The number of each item that takes a cell."""
        if grid not in self._items:
            own = self._cascade.own
            items = (
                item
                for item in child_elements(grid)
                if item.tag not in ("script", "style", "template", "link", "meta")
                and own(item, "position") not in ("absolute", "fixed")
                and not self.display(item)
            )
            self._items[grid] = {item: place for place, item in enumerate(items)}
        return self._items[grid]

    def _shrinks(self, item: Element, grid: Element, size: str) -> bool:
        """An item keeps the size of its content, unless it or its grid cuts that off."""
        other = "width" if size == "height" else "height"
        if self._cuts_off(item, size, other):
            return (self._length(item, size) or 0) <= hiding_declarations.TINY_BOX
        tracks = self.style(grid, f"grid-template-{'rows' if size == 'height' else 'columns'}")
        gives_way = self._length(item, f"min-{size}") == 0 and not self._length(grid, size)
        return gives_way and all(tracks or ()) and self._cuts_off(grid, size, other)

    def clip(self, element: Element) -> bool:
        if self.style(element, "clip-path"):
            return True
        # `clip` needs a position, which may come from a sheet that is not here.
        position = self._cascade.own(element, "position") or "absolute"
        return bool(self.style(element, "clip")) and position in ("absolute", "fixed")

    def across(self, element: Element) -> bool:
        return self._off_screen(element, "width")

    def down(self, element: Element) -> bool:
        return self._off_screen(element, "height")

    def transform(self, element: Element) -> bool:
        scale = (self.style(element, "transform") or Transform()).scale
        for name in ("scale", "zoom"):
            factor = self.style(element, name)
            scale *= 1 if factor is None else factor
        return scale <= hiding_declarations.TINY_SCALE or self.across(element) or self.down(element)

    def _length(self, element: Element, name: str, whole: float = WIDTH) -> float | None:
        value = self.style(element, name)
        return None if value is None else length(value, whole)

    def _flat(self, element: Element, size: str) -> bool:
        sizes = (self._length(element, name) for name in (size, f"max-{size}"))
        return any(found is not None and found <= hiding_declarations.TINY_BOX for found in sizes)

    def _cuts_off(self, element: Element, size: str, other: str) -> bool:
        """Whether the content of a box that is flat in one direction is lost."""
        start, end, overflow, _ = _AXES[size]
        own = self._cascade.own
        clips = {own(element, overflow), own(element, _AXES[other][2])} - {None, "visible"}
        contained = not {"paint", "strict", "content"}.isdisjoint(
            (own(element, "contain") or "").split()
        )
        if element.tag in ("td", "th", "tr", "table", "html", "body"):
            return False
        if not (
            clips or contained or element.tag in ("img", "input") or self._flat(element, other)
        ):
            return False
        # A box may get its size from its padding or its minimum.
        room = (self._length(element, name) or 0 for name in (f"min-{size}", f"padding-{end}"))
        if max(room) > 10:
            return False
        return (self._length(element, f"padding-{start}") or 0) < 100 or not element.select_one("*")

    def _off_screen(self, element: Element, size: str) -> bool:
        start, end, _, screen = _AXES[size]
        position = self._cascade.own(element, "position")
        whole = screen if position == "fixed" or size == "width" else _SOME_BOX
        near = far = None
        if position not in (None, "static", "sticky"):
            near, far = self._length(element, start, whole), self._length(element, end, whole)
        if near is not None and far is not None and max(near, far) < 0 and position != "relative":
            return False  # Stretched past both edges, to centre what is in it.
        offset = near if near is not None else -(far or 0)
        offset += self._length(element, f"margin-{start}", _SOME_BOX) or 0
        extent = self._length(element, size, whole) if offset < 0 or position == "fixed" else None
        for name in ("transform", "translate"):
            if moved := self.style(element, name):
                shift = moved.x if size == "width" else moved.y
                if position == "fixed" and not offset and _slides_out(shift, near, far):
                    return True
                offset += length(shift, _SOME_BOX) or 0
        if offset >= 0:
            beyond = (
                hiding_declarations.FAR_RIGHT if size == "width" else hiding_declarations.FAR_DOWN
            )
            pinned = position == "fixed" and near is not None
            return offset >= (screen * 1.5 if pinned else beyond)
        offset += self._length(element, f"padding-{start}", _SOME_BOX) or 0
        if position == "fixed" and extent is not None and offset + extent <= 0:
            return True
        return offset <= -hiding_declarations.FAR and offset + (extent or 0) <= 0


def _slides_out(shift: str, near: float | None, far: float | None) -> bool:
    """Whether a drawer at an edge of the screen is moved past that edge by its own size."""
    share = ((length(shift, 100) or 0) - (length(shift, 0) or 0)) / 100
    return (share <= -1 and near == 0) or (share >= 1 and far == 0)


def hidden_by_default(element: Element) -> bool:
    if element.attr("hidden") is not None:
        return True
    if element.tag == "dialog":
        return element.attr("open") is None
    return element.attr("popover") is not None
