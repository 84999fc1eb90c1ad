"""Cutting a tree down to the tags and attributes that sanitized HTML may hold."""

from __future__ import annotations

from agentguard.guards.html.allowlist import BLOCKS, FORMATS, HEADINGS, TAGS
from agentguard.guards.html.parser import Element, collapse_white_space, comments_in
from agentguard.guards.html.tree import Tree

_ALLOWED = TAGS - {"span"} | {"div"}
_ANY_HEADING = ", ".join(HEADINGS)
# For each of these, what it must not stand in.
_NOT_IN = {tag: tag for tag in (*FORMATS, "button", "form", "pre")} | dict.fromkeys(
    HEADINGS, _ANY_HEADING
)
_NOT_IN["hr"] = "pre"
# A parser ends the item that is open, unless one of `_SCOPES` stands between.
_ITEMS = {"li": "li", "dd": "dd, dt", "dt": "dd, dt"}
_SCOPES = "ul, ol, dl, td, th, caption, blockquote"
_MAYBE_MISPLACED = f"p:has({', '.join(sorted(BLOCKS))}), a a, li:not(ul > *, ol > *), dd, dt"


def strip(tree: Tree) -> None:
    root, kept = tree.root, tree.kept
    for comment in comments_in(root):
        comment.decompose()
    _unnest(tree)
    spans = [element for element in kept if element.tag == "span"]
    for span in spans:
        span.tag = "div"  # Until the other spans have gone.
    for element in root.iter_elements():
        if (tag := element.tag) == "a":
            if len(attrs := element.attrs) > 1 or "href" not in attrs:
                href = element.attr("href")
                attrs.clear()
                if href and element not in kept:
                    attrs["href"] = href
        elif tag not in _ALLOWED:
            if tag != "span":
                element.tag = "span"
        elif tag != "img":
            element.attrs.clear()
    root.strip_tags("span")
    for span in spans:
        span.tag = "span"
    for element, attributes in kept.items():
        (attrs := element.attrs).clear()
        for name, value in attributes.items():
            attrs[name] = value
    collapse_white_space(root)


def _unnest(tree: Tree) -> None:
    """Leave no element where a parser would not accept it.

    The parser would close what is open there, and open a copy of each link and format again in
    every block that follows.
    """
    for element in (*tree.root.iter_elements(_NOT_IN), *tree.root.select(_MAYBE_MISPLACED)):
        if _is_misplaced(element):
            element.tag = "div" if element.tag in BLOCKS else "font"
            tree.kept.pop(element, None)


def _is_misplaced(element: Element) -> bool:
    tag, parent = element.tag, element.parent
    if tag in ("a", "p") or not isinstance(parent, Element):
        return True
    if tag in _ITEMS:
        above = parent.closest(f"{_ITEMS[tag]}, {_SCOPES}")
        return above is not None and above.matches(_ITEMS[tag])
    return parent.closest(_NOT_IN[tag]) is not None or (tag == "rt" and parent.tag != "ruby")
