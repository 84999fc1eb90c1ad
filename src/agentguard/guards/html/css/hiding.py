"""What a tree's styles hide, and which looks that carry meaning they give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from agentguard.guards.html.allowlist import DROPPED
from agentguard.guards.html.css.box_visibility import BoxVisibility
from agentguard.guards.html.css.candidate_elements import CandidateElements
from agentguard.guards.html.css.cascade import Cascade
from agentguard.guards.html.css.hiding_declarations import LOOKS
from agentguard.guards.html.css.matcher import Matcher
from agentguard.guards.html.css.sheet import Sheet
from agentguard.guards.html.css.text_visibility import TextVisibility
from agentguard.guards.html.parser import Element, Node, Text, child_elements, holds_text

_BOX_CHECKS = {
    "display": BoxVisibility.display,
    "content": BoxVisibility.content,
    "opacity": BoxVisibility.opacity,
    "clip": BoxVisibility.clip,
    "width": BoxVisibility.width,
    "height": BoxVisibility.height,
    "across": BoxVisibility.across,
    "down": BoxVisibility.down,
    "transform": BoxVisibility.transform,
    "line": BoxVisibility.line,
    "track": BoxVisibility.track,
}
_TEXT_CHECKS = {
    "visibility": TextVisibility.visibility,
    "font": TextVisibility.font,
    "indent": TextVisibility.indent,
    "color": TextVisibility.color,
    "contrast": TextVisibility.contrast,
}
# These hide from the eye and leave the text to screen readers.
SPOKEN = frozenset(
    ["opacity", "clip", "width", "height", "across", "down", "transform", "font", "indent"]
)
_CLOSED = "[hidden], [popover]"
_NAMING = ("role", "data-ref", "aria-label", "title")
_CELLS = ("td", "th")
_MATTER_EMPTY = frozenset(
    {"a", "button", "hr", "img", "input", "select", "slot", "textarea", "tr", *_CELLS}
)


class Hidden(NamedTuple):
    """An element that hides something, how it does, and what."""

    element: Element
    check: str
    nodes: list[Node]


class Styles(NamedTuple):
    hidden: list[Hidden]
    # The elements that have each of `LOOKS`.
    looks: dict[str, dict[Element, None]]
    # The elements that have each `style` attribute.
    inline: dict[str, list[Element]]
    cascade: Cascade
    text: TextVisibility


def apply_styles(root: Node, sheet: Sheet, size: int) -> Styles:
    matcher = Matcher(root, sheet.rules, size)
    styled: dict[str, list[Element]] = defaultdict(list)
    closed = root.select("dialog")
    for element in root.select(f"[style], {_CLOSED}"):
        if (style := element.attr("style")) is not None:
            styled[style].append(element)
        if style is None or element.matches(_CLOSED):
            closed.append(element)
    cascade = Cascade(sheet, matcher, styled)
    found = CandidateElements(cascade, matcher).find(root, styled)
    found["display"].update(dict.fromkeys(closed))
    boxes = BoxVisibility(cascade, set(found.get("opacity", ())))
    text = TextVisibility(cascade, boxes)
    found["track"] = {
        item: None for grid in found.get("track", ()) for item in child_elements(grid)
    }
    hidden: list[Hidden] = []
    gone: set[Node] = set()
    for check, hides_box in _BOX_CHECKS.items():
        for element in found.get(check, ()):
            if _matters(element, gone) and hides_box(boxes, element):
                gone.add(element)
                hidden.append(Hidden(element, check, [element]))
    for check, hides_text in _TEXT_CHECKS.items():
        if not found.get(check):
            continue
        hides = partial(hides_text, text)
        seen: set[Node] = set()
        whole = check == "visibility"  # The others hide only text.
        for element in found.get(check, ()):
            if element in seen or not (whole or holds_text(element)):
                continue
            if _matters(element, gone) and hides(element):
                if whole and not cascade.may_show_again:
                    gone.add(element)
                    nodes: list[Node] = [element]
                else:
                    nodes = list(_unseen(element, hides, whole, gone, seen))
                hidden.append(Hidden(element, check, nodes))
    looks = {
        check: {
            element: None
            for element in found.get(check, ())
            if len(element) and (value := cascade.own(element, name)) and has_look(value)
        }
        for name, (check, has_look) in LOOKS.items()
    }
    return Styles(hidden, looks, styled, cascade, text)


def _matters(element: Element, gone: set[Node]) -> bool:
    """Whether the element has anything to lose."""
    if element.tag in DROPPED and element.tag != "svg":
        return False
    if not (len(element) or element.tag in _MATTER_EMPTY or any(map(element.attr, _NAMING))):
        return False
    return not gone or (element not in gone and gone.isdisjoint(element.ancestors))


def _unseen(
    top: Element, hides: Callable[[Element], bool], all_: bool, gone: set[Node], seen: set[Node]
) -> Iterator[Node]:
    """The text under `top` that inherits what hides it, and with `all_` the controls too."""
    waiting = [top]
    blank: list[Element] = []
    showing: set[Node] = set()
    while waiting:
        element = waiting.pop()
        if element in seen or element in gone:
            continue
        if element.tag in DROPPED and not (all_ and element.tag == "svg"):
            continue
        seen.add(element)
        hidden = hides(element)
        if hidden:
            blank.append(element)
        elif all_ and element not in showing:
            showing.update(element.ancestors)
        for node in element:
            if isinstance(node, Element):
                waiting.append(node)
            elif hidden and isinstance(node, Text):
                yield node
    if all_:
        yield from (element for element in blank if element not in showing)
