"""The edited tree that both forms of a page are written from."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from agentguard.guards.html.allowlist import BLOCKS, FIELDS, INLINES, TABLE_PARTS
from agentguard.guards.html.characters import ODD_SPACE, unusual, visible
from agentguard.guards.html.parser import Element, Node, Text, parse_sanitized, texts_with

Kept = dict[Element, dict[str, str]]

_STAY_EMPTY = frozenset({"button", "hr", "img", "optgroup", "option", "td", "th", *FIELDS})
# What goes if it holds nothing. Links are settled when they are edited.
_DISPENSABLE = (BLOCKS | INLINES) - {*_STAY_EMPTY, "a", "span"}
# An empty form in a table owns the controls that follow it.
_OWNER = ":is(table, thead, tbody, tfoot, tr) > form"
_CONTENT = ", ".join([*sorted(_STAY_EMPTY), _OWNER])
_MARKS = frozenset({"role", "data-ref", "aria-label", "id"})


class Tree(NamedTuple):
    """What is left of a page. All of its text may be shown.

    Of the attributes on its elements, only a link's `href` has been checked.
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
            any(map(_shows_text, shown))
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


def stays_empty(element: Element, kept: dict[str, str] | None) -> bool:
    """Whether an element means something with nothing in it."""
    if (tag := element.tag) in _STAY_EMPTY or (kept and not _MARKS.isdisjoint(kept)):
        return True
    return tag == "form" and element.matches(_OWNER)


def is_blank(element: Element, kept: Kept) -> bool:
    if len(element) and _shows_text(element):
        return False
    elements = element.iter_elements(include_self=True)
    return not any(stays_empty(each, kept.get(each)) for each in elements)


def drop_blanks(tree: Tree) -> None:
    """Take out the elements that hold nothing, but not the gaps that they made."""
    blank = [
        element
        for element in tree.root.iter_elements(_DISPENSABLE)
        if not next(element.stripped_strings, "").strip() and is_blank(element, tree.kept)
    ]
    for element in blank:
        tree.kept.pop(element, None)
        if (tag := element.tag) in TABLE_PARTS:
            element.decompose()
        elif tag in BLOCKS:
            element.clear()
            element.tag = "div"
        else:
            element.tag = "font"


def _shows_text(node: Node) -> bool:
    return any(map(str.strip, (node.data,) if type(node) is Text else node.stripped_strings))
