"""Presentation that carries meaning, put into the tree before presentation is dropped.

A strike becomes `<del>`, raised text becomes `<sup>`, and words or numbers that only their boxes
keep apart get a space or a break between them.
"""

from __future__ import annotations

import re
from functools import cached_property

from agentguard.core.errors import InputTooLarge
from agentguard.guards.html.allowlist import DROPPED, FIELDS, SOURCE_BLOCKS
from agentguard.guards.html.css.cascade import Cascade
from agentguard.guards.html.css.hiding import Styles
from agentguard.guards.html.css.matcher import Matcher
from agentguard.guards.html.css.values import length
from agentguard.guards.html.parser import Comment, Element, Node, Text, child_elements, holds_text

BLOCK_DISPLAYS = frozenset(
    {"block", "flex", "flow-root", "grid", "list-item", "table", "table-row"}
)

_is_block = re.compile(r"display\s*+:\s*+(?:block|list-item|table(?!-)|flex|grid)", re.I).search
_CURRENCIES = "$¢£¤¥\u20a0-\u20c0"
_is_currency = re.compile(f"[{_CURRENCIES}]").match
# What could be read as more of the word or the number before it.
_may_start = re.compile(rf"[^\W_]|[-+(\u2212{_CURRENCIES}]").match
_GENERATED = re.compile(r"::?(?:before|after)\b", re.I)
_generates = re.compile(r"(?<![-\w])content\s*+:\s*+(?!none|normal|\"\"|'')", re.I).search
_APART = SOURCE_BLOCKS | {*FIELDS, "button"}
# A link's brackets keep it apart from what is beside it.
_LINKS = 'a[href^=http], a[href^="/"]'
# The selector passes over the commonest of those that are apart anyway.
_PERHAPS_INLINE = f":not(div, li, {_LINKS}, p, script, option, meta, ul, br, img, td, link, input)"
_NEVER_TOUCH = _APART | {"head", "html", "path", "style", "title"}
_PICTURES = frozenset({"img", *(tag for tag, kind in DROPPED.items() if kind)})
_BOXES = frozenset({"inline-flex", "inline-grid", "inline-table", "table-cell"})
_HOLDS_ITEMS = ("table", "thead", "tbody", "tfoot", "tr", "ul", "ol", "dl")
# A narrower gap, in pixels, is the spacing of letters.
_MIN_GAP = 2
# Text of full size that is moved less than this is only being lined up.
_MIN_RISE = 4
_MAX_SCRIPT = 40


def keep_looks(styles: Styles) -> None:
    """Make elements of strikes and of raised and lowered text, and lines of inline blocks."""
    for element in styles.looks["struck"]:
        if element.tag not in ("del", "s", "strike"):
            _strike(element)
    for element in styles.looks["shifted"]:
        if element.tag not in _APART and element.parent is not None:
            raised = styles.cascade.own(element, "vertical-align") == "super"
            _shift(element, "sup" if raised else "sub")
    for style, elements in styles.inline.items():
        for element in elements if _is_block(style) else ():
            if element.tag in _APART or element.parent is None or not holds_text(element):
                continue
            if not element.closest("pre, svg, select"):
                element.insert_before(Element("br"))
                element.insert_after(Element("br"))


def _strike(element: Element) -> None:
    if element.tag in _HOLDS_ITEMS:
        for child in child_elements(element):
            _strike(child)
    elif element.tag not in (*FIELDS, "option", "html") and holds_text(element):
        element.wrap_children(Element("del"))


def _shift(element: Element, tag: str) -> None:
    if 0 < len(element.text.strip()) <= _MAX_SCRIPT and not element.closest("sub, sup"):
        element.wrap_children(Element(tag))


class Joints:
    """Finds the places where text in two elements touches, and asks the cascade only there."""

    def __init__(self, root: Node, cascade: Cascade, size: int) -> None:
        self._root = root
        self._cascade: Cascade | None = cascade
        self._sheet = cascade.sheet
        self._size = size
        # Edits wait until all is asked, since they would change what selectors match.
        self._gaps: list[tuple[Node, bool]] = []
        self._shifts: list[tuple[Element, str]] = []

    def part(self) -> None:
        for element in self._root.select(_PERHAPS_INLINE):
            if element.tag in _NEVER_TOUCH:
                continue
            before, after = element.previous_sibling, element.next_sibling
            while type(after) is Comment:
                after = after.next_sibling
            if type(before) is Text:
                touches = before.data[-1:] > " "
            else:
                touches = before is not None and getattr(before, "tag", "") not in _APART
            if touches and before is not None and _may_start(element.text):
                self._look(before, element)
            if type(after) is Text and (text := after.data)[:1] > " " and _may_start(text):
                self._look(element, after)
        for node, is_break in self._gaps:
            node.insert_before(Element("br") if is_break else Text(" "))
        for element, tag in self._shifts:
            _shift(element, tag)

    def _look(self, left: Node, right: Node) -> None:
        starting: list[Element] = []
        first = _edge(right, starting, forward=True)[:1]
        if not _may_start(first):
            return
        ending: list[Element] = []
        text = ""
        node: Node | None = left
        while node is not None and not (text := _edge(node, ending, forward=False)):
            node = node.previous_sibling
        last = text[-1:]
        if not (last.isalnum() or (last and last in "%):!?") or _ends_price(text)):
            return
        numbers = last.isdigit() and bool(first.isdigit() or _is_currency(first))
        numbers = numbers or (_ends_price(text) and first.isdigit())
        if not numbers and any(each.matches(_LINKS) for each in (*ending, *starting)):
            return
        parent = right.parent
        if not isinstance(parent, Element) or parent.closest("svg, select"):
            return
        in_code = parent.closest("pre") is not None
        if in_code and not text.isdigit():
            return
        try:
            gap = self._gap(parent, ending, starting, numbers)
        except InputTooLarge:
            self._cascade, gap = None, " " * numbers
        if gap:
            self._gaps.append((right, gap == "\n" and not in_code))

    def _gap(
        self, parent: Element, ending: list[Element], starting: list[Element], numbers: bool
    ) -> str:
        """What stands between the elements that end at a joint and those that start there."""
        if self._cascade is None:
            return " " * numbers
        own, both = self._cascade.own, (*ending, *starting)
        if any(element.tag in ("sub", "sup") for element in both):
            return ""
        if numbers and (shifted := self._shifted(starting)):
            self._shifts.append(shifted)
            return ""
        if (own(parent, "display") or "").endswith(("flex", "grid", "box")):
            return " "
        displays = {own(element, "display") for element in both}
        if not BLOCK_DISPLAYS.isdisjoint(displays):
            return "\n"
        if not _BOXES.isdisjoint(displays) or (numbers and self._may_part_numbers(both)):
            return " "
        for elements, side, other in ((ending, "right", "left"), (starting, "left", "right")):
            for element in elements:
                sides = (side,) if holds_text(element) else (side, other)
                names = [f"{edge}-{each}" for edge in ("margin", "padding") for each in sides]
                if any(self._is_wide(element, name) for name in names):
                    return " "
        return " " * any(own(element, "float") in ("left", "right") for element in both)

    def _is_wide(self, element: Element, name: str) -> bool:
        value = self._own(element, name)
        return value == "auto" or (length(value or "0") or 0) >= _MIN_GAP

    def _may_part_numbers(self, elements: tuple[Element, ...]) -> bool:
        """Digits are joined only where nothing could show them as two numbers."""
        if self._sheet.partial:
            return True
        for element in elements:
            if element.tag in _PICTURES or element.tag in ("small", "big"):
                return True
            if self._own(element, "position") in ("absolute", "fixed"):
                return True
            if self._own(element, "display") not in (None, "inline", "contents") and any(
                self._is_wide(element, name) for name in ("width", "min-width")
            ):
                return True
            if self._generated.matches(element, "content"):
                return True
        sizes = [self._own(element, "font-size") for element in elements if holds_text(element)]
        return len(set(sizes)) > 1 or (len(sizes) == 1 and sizes[0] is not None)

    def _shifted(self, starting: list[Element]) -> tuple[Element, str] | None:
        for element in filter(holds_text, starting):
            align = self._own(element, "vertical-align") or "0"
            rise = 3 if align in ("top", "text-top") else length(align, 16) or 0
            if self._own(element, "position") == "relative":
                rise -= length(self._own(element, "top") or "0", 16) or 0
                rise += length(self._own(element, "bottom") or "0", 16) or 0
            small = element.tag == "small" or self._own(element, "font-size")
            if abs(rise) >= (_MIN_GAP if small else _MIN_RISE) and len(element.text) <= _MAX_SCRIPT:
                return element, "sup" if rise > 0 else "sub"
        return None

    def _own(self, element: Element, name: str) -> str | None:
        return self._cascade.own(element, name) if self._cascade else None

    @cached_property
    def _generated(self) -> Matcher:
        """The rules that draw something before or after an element, such as a decimal point."""
        rules = [
            (_GENERATED.sub(":not(:hover)", head), block, context)
            for head, block, context in self._sheet.rules
            if _generates(block) and _GENERATED.search(head)
        ]
        return Matcher(self._root, rules, self._size)


def _edge(node: Node, passed: list[Element], *, forward: bool) -> str:
    """The first or last piece of text in a node, or a space if something parts it from the edge.

    `passed` receives the elements on the way to it.
    """
    if type(node) is Text:
        return node.data
    if type(node) is not Element or (DROPPED.get(tag := node.tag) == ""):
        return ""
    if tag in _APART:
        return " "
    passed.append(node)
    child = None if tag in _PICTURES or not len(node) else node[0 if forward else -1]
    while child is not None:
        if text := _edge(child, passed, forward=forward):
            return text
        child = child.next_sibling if forward else child.previous_sibling
    return ""


def _ends_price(text: str) -> bool:
    return text[-2:-1].isdigit() and bool(_is_currency(text[-1]))
