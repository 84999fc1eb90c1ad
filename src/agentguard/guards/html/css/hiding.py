"""What a tree's styles hide."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from agentguard.guards.html.allowlist import DROPPED
from agentguard.guards.html.css.box_visibility import BoxVisibility
from agentguard.guards.html.css.candidate_elements import CandidateElements
from agentguard.guards.html.css.cascade import Cascade
from agentguard.guards.html.css.matcher import Matcher
from agentguard.guards.html.css.sheet import Sheet
from agentguard.guards.html.css.text_visibility import TextVisibility
from agentguard.guards.html.parser import Element, Node, Text, holds_text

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
_CELLS = ("td", "th")
_PICTURES = frozenset({"img", "input", "select", "textarea", "hr"})


@dataclass
class Hidden:
    """`nodes` holds, for each element that hides something, how it does and what."""

    nodes: list[tuple[Element, str, list[Node]]] = field(default_factory=list)
    preformatted: list[Element] = field(default_factory=list)
    styled: dict[str, list[Element]] = field(default_factory=dict)
    cascade: Cascade | None = None


def find_hidden(root: Node, sheet: Sheet, size: int) -> Hidden:
    matcher = Matcher(root, sheet.rules, size)
    styled: dict[str, list[Element]] = defaultdict(list)
    for element in root.select("[style]"):
        styled[element.attr("style") or ""].append(element)
    cascade = Cascade(sheet, matcher, styled)
    found = CandidateElements(cascade, matcher).find(root, styled)
    found["display"].update(
        dict.fromkeys(root.select("dialog") + root.select("[hidden], [popover]"))
    )
    boxes = BoxVisibility(cascade, set(found.get("opacity", ())))
    text = TextVisibility(cascade, boxes)
    hidden = Hidden(styled=styled, cascade=cascade if matcher.rules else None)
    gone: set[Node] = set()
    for check, hides_box in _BOX_CHECKS.items():
        for element in found.get(check, ()):
            if _matters(element, gone) and hides_box(boxes, element):
                gone.add(element)
                hidden.nodes.append((element, check, [element]))
    for check, hides_text in _TEXT_CHECKS.items():
        hides = partial(hides_text, text)
        seen: set[Node] = set()
        whole = check == "visibility"  # The others hide only text.
        for element in found.get(check, ()):
            if element in seen or not (whole or holds_text(element)):
                continue
            if _matters(element, gone) and hides(element):
                if whole and not cascade.may_show_again and element.tag not in _CELLS:
                    gone.add(element)
                    nodes: list[Node] = [element]
                else:
                    nodes = list(_unseen(element, hides, whole, gone, seen))
                hidden.nodes.append((element, check, nodes))
    hidden.preformatted = [
        element
        for element in found.get("spaces", ())
        if _laid_out(element) and text.spaces(element)
    ]
    return hidden


def _matters(element: Element, gone: set[Node]) -> bool:
    """Whether the element has anything to lose."""
    if element.tag in DROPPED and element.tag != "svg":
        return False
    if gone and (element in gone or not gone.isdisjoint(element.ancestors)):
        return False
    return bool(len(element) or element.tag in _PICTURES or element.tag in ("a", "button")) or any(
        element.attr(name) for name in ("role", "data-ref", "aria-label", "title")
    )


def _laid_out(element: Element) -> bool:
    if element.tag not in ("div", "code", "p", "span", "td", "samp") or element.closest("pre"):
        return False
    text = element.text.strip()
    return "\n" in text or "  " in text or "\t" in text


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
        # A cell that is not visible still holds its column.
        yield from (e for e in blank if e not in showing and (e is not top or e.tag not in _CELLS))
