"""Presentation that carries meaning, put into the tree before presentation is dropped."""

from __future__ import annotations

import re
from collections.abc import Mapping

from agentguard.core.errors import InputTooLarge
from agentguard.guards.html.allowlist import BREAK, NOTHING, SPACE
from agentguard.guards.html.css.cascade import Cascade
from agentguard.guards.html.parser import Element, Text, holds_text

_LOOKS = re.compile(
    r"display\s*+:\s*+(?:(?P<block>block|list-item|table(?!-))|(?P<inline>inline-)?(?:flex|grid))"
    r"|text-decoration[-a-z]*+\s*+:[^;]{0,40}?(?P<del>line-through)"
    r"|vertical-align\s*+:\s*+(?P<sup>super)"
)
_INLINE = frozenset({"a", "b", "em", "font", "i", "label", "small", "span", "strong", "time"})
_BLOCKS = frozenset({"block", "flex", "flow-root", "grid", "list-item", "table", "table-row"})
_HOLDS_TEXT = _INLINE | {"div", "li", "p", "td"}

# For a part of a formula: what stands before each of its arguments.
_OPERATORS = {
    "mfrac": ("", "/"),
    "msub": ("", "_"),
    "msubsup": ("", "_", "^"),
    "msup": ("", "^"),
    "munderover": ("", "_", "^"),
}
FORMULA_PARTS = (*_OPERATORS, "msqrt")
_TOKENS = ("mi", "mn", "mo", "mtext")


class Layouts:
    """Tells whether style rules part two words. It is asked only where they would run together."""

    # The tree has been pruned since it was built, which can change no more than a space here.
    cascade: Cascade | None = None

    def gap_before(self, element: Element) -> int:
        if self.cascade is None or not next(element.strings, "")[:1].isalnum():
            return NOTHING
        nodes = element, element.previous_sibling, element.parent
        try:
            own, before, outer = (
                self.cascade.own(node, "display") if isinstance(node, Element) else None
                for node in nodes
            )
        except InputTooLarge:
            self.cascade = None
            return NOTHING
        if outer and outer.endswith(("flex", "grid")):
            return SPACE
        if own in _BLOCKS or before in _BLOCKS:
            return BREAK
        return SPACE if own == "table-cell" else NOTHING


def keep_semantic_styles(styled: Mapping[str, list[Element]]) -> None:
    """Keep boxes apart, and old prices struck out. `styled` holds elements by `style` attribute."""
    for style, elements in zip(map(str.lower, styled), styled.values(), strict=True):
        if "display" in style or "line-through" in style or "super" in style:
            for look in {found.groups(): found for found in _LOOKS.finditer(style)}.values():
                for element in elements:
                    if len(element) and element.parent is not None:
                        _keep(element, look)


def _keep(element: Element, look: re.Match[str]) -> None:
    if look.lastgroup in ("del", "sup"):
        if element.tag in _HOLDS_TEXT:
            element.wrap_children(Element(look.lastgroup))
        return
    if element.tag in _INLINE and not look["inline"]:
        element.insert_before(Element("div"))
        element.insert_after(Element("div"))
    if not look["block"] and len(element) > 1 and not element.closest("pre"):
        for item in [node for node in element if isinstance(node, Element)]:
            _surround(item, " ", " ")


def name_picture(element: Element) -> None:
    """An element with the role `img` that styles draw, such as a row of stars, is an icon."""
    if not holds_text(element) and not element.select_one("a, button, img, input, [data-ref]"):
        element.tag = "svg"


def icon_name(icon: Element) -> str | None:
    if icon.attr("aria-hidden") == "true" or "0" in (icon.attr("width"), icon.attr("height")):
        return None
    if icon.attr("display") == "none" or icon.attr("visibility") == "hidden":
        return None
    titles = (node.text for node in icon if isinstance(node, Element) and node.tag == "title")
    return icon.attr("aria-label") or next(titles, None)


def spell_out(part: Element) -> None:
    """Write the operators that MathML shows by position, as in `c^2` and `(a+b)/2`."""
    if part.tag == "msqrt":
        part.insert(0, Text("√("))
        part.append(Text(")"))
        return
    arguments = [node for node in part if isinstance(node, Element)]
    for operator, argument in zip(_OPERATORS[part.tag], arguments, strict=False):
        bare = argument.tag in _TOKENS
        _surround(argument, operator + ("" if bare else "("), "" if bare else ")")


def _surround(element: Element, before: str, after: str) -> None:
    element.insert_before(Text(before))
    element.insert_after(Text(after))
