"""The edited tree that both forms of a page are written from."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from agentguard.guards.html.allowlist import BLOCKS, FIELDS, INLINES, TABLE_PARTS
from agentguard.guards.html.characters import ODD_SPACE, unusual, visible
from agentguard.guards.html.parser import Element, Node, holds_text, parse_sanitized, texts_with

Kept = dict[Element, dict[str, str]]

_STAY_EMPTY = ("button", "hr", "td", "th")
# What goes if it holds nothing.
DISPENSABLE = (BLOCKS | INLINES) - {*_STAY_EMPTY, "a", "span"}
# An empty form in a table owns the controls that follow it.
_CONTENT = f"img, {', '.join(_STAY_EMPTY + FIELDS)}, :is(table, thead, tbody, tfoot, tr) > form"
_MARKS = frozenset({"role", "data-ref", "aria-label", "id"})


class Tree(NamedTuple):
    """What is left of a page. All of its text may be shown.

    Of the attributes on its elements, only a link's `href` and those of an image have been checked.
    Whatever else may be shown is in `kept`, and a writer takes it from there.
    """

    root: Element
    kept: Kept
    # All of its text, as one string to search.
    text: str

    def is_empty(self) -> bool:
        """Whether there is nothing to show but the title."""
        shown = (node for node in self.root if type(node) is not Element or node.tag != "title")
        return not (
            any(map(holds_text, shown))
            or self.root.select_one(_CONTENT)
            or not all(map(_MARKS.isdisjoint, self.kept.values()))
        )


def read_sanitized(html: str) -> Tree:
    root = parse_sanitized(html)
    kept = {
        element: {name: element.attr(name) or "" for name in element.attrs}
        for element in root.iter_elements()
        if element.attrs
    }
    return Tree(root, kept, root.text)


def by_tag(root: Element, tags: frozenset[str]) -> dict[str, list[Element]]:
    found = defaultdict(list)
    for element in root.iter_elements(tags):
        found[element.tag].append(element)
    return found


def clean_text(tree: Tree, removed: Counter[str]) -> bool:
    """Take out invisible characters, and make odd spaces plain. Returns whether any went."""
    if not (odd := unusual(tree.text)):
        return False
    before = removed["invisible_characters"]
    for node in texts_with(tree.root, odd):
        text = visible(node.data, removed)
        in_code = isinstance(parent := node.parent, Element) and parent.closest("pre, textarea")
        node.data = text.replace("\r", "") if in_code else ODD_SPACE.sub(" ", text)
    return removed["invisible_characters"] > before


def drop_blanks(tree: Tree, elements: list[Element]) -> None:
    """Take out those of `elements` that hold nothing, but not the gap that they made."""
    blank = [
        element
        for element in elements
        if not next(element.stripped_strings, "").strip() and not element.text.strip()
    ]
    marked = [element for element, kept in tree.kept.items() if not _MARKS.isdisjoint(kept)]
    holding: set[Node] = set()
    node: Node | None
    for node in marked if blank else ():
        while node is not None and node not in holding:
            holding.add(node)
            node = node.parent
    for element in blank:
        tag = element.tag
        if element in holding or element.parent is None:
            continue
        if (len(element) and element.select_one(_CONTENT)) or (
            tag == "form" and element.matches(_CONTENT)
        ):
            continue
        tree.kept.pop(element, None)
        if tag in TABLE_PARTS:
            element.decompose()
        elif tag in BLOCKS:
            element.clear()
            element.tag = "div"
        else:
            element.tag = "font"
