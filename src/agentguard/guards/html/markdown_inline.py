"""Emphasis, breaks and raised text, edited so that Markdown reads them as they were meant."""

from __future__ import annotations

import re
import unicodedata

from agentguard.guards.html.allowlist import BLOCKS, FIELDS
from agentguard.guards.html.markdown_text import mark, verbatim
from agentguard.guards.html.parser import Element, Node, Text

_BLOCKS = BLOCKS | {"body", "div", "html"}
ANY_BLOCK = ", ".join(["div", *sorted(BLOCKS)])
ANY_BREAK = f"br, {ANY_BLOCK}"
NOT_TEXT = ", ".join(("a", "button", "hr", "img", "td", *FIELDS))
CODE = ("code", "kbd", "samp")

_STAR, _TILDE = verbatim("*"), verbatim("~")
EMPHASIS = dict.fromkeys(("b", "strong"), _STAR * 2) | dict.fromkeys(("i", "em"), _STAR)
EMPHASIS |= dict.fromkeys(("del", "s"), _TILDE * 2)
_ANY_EMPHASIS = ", ".join(EMPHASIS)
# What stands before and after each of these.
SIGNS = {"sup": ("^(", ")"), "sub": (verbatim("\\_") + "(", ")"), "rt": ("(", ")"), "q": ('"', '"')}

# A search for what stands beside a break gives up after this many empty elements.
_MAX_EMPTY = 8
_WHITE = " \t\n\xa0"
# An exponent or an index, and not a sign such as ®.
_is_term = re.compile(r"[-+\u2212.,]?[^\W_]").match


def surround(element: Element, before: str, after: str) -> None:
    if len(element) == 1 and type(only := element[0]) is Text:
        only.data = f"{before}{only.data}{after}"  # Much faster than to make nodes.
    else:
        element.insert(0, Text(before))
        element.append(Text(after))


def enclose(block: Element, start: str, end: str) -> None:
    """Put a line before a block's content, and one after it."""
    block.insert(0, _line(start))
    if end:
        block.append(_line(end))


def _line(text: str) -> Element:
    line = Element("p")
    line.text = text
    return line


def is_code_block(code: Element) -> bool:
    """Code of several lines is a block, wherever a block can stand."""
    if len(code) < 3 or not code.select_one("br") or code.select_one(ANY_BLOCK):
        return False
    return not code.closest("pre, a, button, [role], td, th, h1, h2, h3, h4, h5, h6")


def place_break(line_break: Element) -> None:
    """A break stays only between two pieces of a line. Any other becomes the edge of a block."""
    if line_break.tag != "br" or line_break.parent is None:
        return
    # At the edge of an inline element, it moves out.
    while isinstance(parent := line_break.parent, Element):
        before, after = _beside(line_break, forward=False), _beside(line_break, forward=True)
        if parent.tag in _BLOCKS or parent.parent is None:
            break
        if before is not None and after is not None:
            break
        (parent.insert_before if before is None else parent.insert_after)(line_break)
    if line_break.closest("a"):
        line_break.replace_with(Text(" "))
    elif _tag(before) == "br":
        line_break.decompose()
    elif before is None or after is None or _tag(before) in _BLOCKS or _tag(after) in _BLOCKS:
        line_break.tag = "div"


def _beside(node: Node, *, forward: bool) -> Node | None:
    """The nearest sibling that shows something."""
    for count, each in enumerate(node.next_siblings if forward else node.previous_siblings):
        if (tag := _tag(each)) in _BLOCKS or tag in ("a", "br", "img") or each.text.strip():
            return each
        if count > _MAX_EMPTY or (tag and each.select_one("a, img")):
            return each
    return None


def add_signs(element: Element) -> None:
    tag, text = element.tag, trim(element)
    before, after = SIGNS[tag]
    element.tag = "font"
    if tag in ("sub", "sup"):
        if not _is_term(text) or element.select_one("a"):  # A footnote's link has its brackets.
            return
        if text.isalnum() and not _next_to(element, forward=True).isalnum():
            before, after = before[:-1], ""
    surround(element, before, after)


def emphasise(element: Element) -> None:
    """Marks are left off where Markdown would show them as they are."""
    if not (marks := EMPHASIS.get(element.tag)) or element.parent is None:
        return
    sign, element.tag = marks[0], "font"
    plain = len(element) == 1 and type(element[0]) is Text
    for inner in () if plain else element.select(_ANY_EMPHASIS):
        if EMPHASIS[inner.tag] == marks:
            inner.tag = "font"
    if not plain and element.select_one(ANY_BLOCK):
        if sign == _TILDE:
            enclose(element, mark("struck out"), mark("end struck out"))
        return
    text = trim(element)
    first = text[:1] if plain else _edge(element, forward=True)
    last = text[-1:] if plain else _edge(element, forward=False)
    if not first.strip() or not last.strip():
        return
    if sign == _TILDE and not plain and element.select_one("b, strong, i, em"):
        first = last = _STAR
    before, after = _next_to(element, forward=False), _next_to(element, forward=True)
    if _flanks(before, first, sign) and _flanks(after, last, sign):
        surround(element, marks, marks)
    elif sign == _TILDE and sign not in (first, last):
        # Without its marks an old price would pass for the price, so they get room.
        surround(element, f" {marks}", f"{marks} ")


def trim(element: Element) -> str:
    """Move the space at an element's edges out of it, and return its text."""
    text = element.text
    if len(trimmed := text.strip(_WHITE)) == len(text) or element.parent is None:
        return text
    nodes = [node for node in element.descendants if isinstance(node, Text)]
    if text[0] in _WHITE:
        element.insert_before(Text(" "))
        for node in nodes:
            node.data = node.data.lstrip(_WHITE)
            if node.data:
                break
    if text[-1] in _WHITE:
        element.insert_after(Text(" "))
        for node in reversed(nodes):
            node.data = node.data.rstrip(_WHITE)
            if node.data:
                break
    return trimmed


def _flanks(outer: str, inner: str, sign: str) -> bool:
    if sign in (inner, outer):
        return False
    return inner.isalnum() or not outer.strip() or unicodedata.category(outer)[0] in "PC"


def _edge(parent: Node, *, forward: bool) -> str:
    """The first or last character that is written for what is in a node."""
    child = parent[0 if forward else -1] if len(parent) else None
    return _first_from(child, forward=forward)


def _next_to(node: Node, *, forward: bool) -> str:
    """The character that is written beside a node. Empty at the edge of a line or a link."""
    while True:
        sibling = node.next_sibling if forward else node.previous_sibling
        if found := _first_from(sibling, forward=forward):
            return found
        if (parent := node.parent) is None or _tag(parent) in _BLOCKS or _tag(parent) == "a":
            return ""
        node = parent


def _first_from(node: Node | None, *, forward: bool) -> str:
    while node is not None:
        if type(node) is Text:
            found = node.data[:1] if forward else node.data[-1:]
        elif (tag := _tag(node)) in _BLOCKS or tag == "br":
            found = " "
        else:
            found = "(" if tag in ("a", "img") else _edge(node, forward=forward)
        if found:
            return found
        node = node.next_sibling if forward else node.previous_sibling
    return ""


def _tag(node: Node | None) -> str:
    return node.tag if type(node) is Element else ""
