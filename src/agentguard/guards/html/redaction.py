"""Taking secrets out of a page's text, before escapes and cuts make them hard to recognise."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from agentguard.guards.html.allowlist import BLOCKS
from agentguard.guards.html.characters import escape
from agentguard.guards.html.page import SanitizedPage
from agentguard.guards.html.parser import Element, Node, Text, parse_sanitized

_MARKER = re.compile(r"((?:\[REDACTED:[^\]\n]*\]\n*|\{\{secret:[^}\n]*\}\})+)")
_LINES = BLOCKS | {"br", "option", "title"}
_TEXTS = {"href", "src", "action", "formaction", "alt", "aria-label", "title", "placeholder"}
_TEXTS |= {"id", "name", "for", "form", "label", "min", "max", "datetime", "value"}

# Text, and where it stands: in a text node, in an attribute, or nowhere if it only parts others.
_Piece = tuple[str, Text | tuple[Element, str] | None]


def redacted(page: SanitizedPage, redact: Callable[[str], str]) -> SanitizedPage:
    """The page after `redact` has put its markers into the text, which it reads as one string.

    In that string a block is a line, a table row is `| a | b |`, and attributes come last.
    """
    root = parse_sanitized(page.html)
    pieces = [*_text_pieces(root), *_attribute_pieces(root)]
    texts = [text for text, _ in pieces]
    before = "".join(texts)
    if (after := redact(before)) == before:
        return page
    if (changes := _changes(before, after)) is None:
        return SanitizedPage(f"<pre>{escape(after.lstrip())}</pre>", page.removed)
    for (old, place), new in zip(pieces, _apply(texts, changes), strict=True):
        if isinstance(place, Text) and new != old:
            place.data = new
        elif isinstance(place, tuple) and new != old:
            place[0].attrs[place[1]] = new
    return SanitizedPage(root.inner_html, page.removed)


def _text_pieces(parent: Node) -> Iterator[_Piece]:
    for node in parent:
        if isinstance(node, Text):
            yield node.data, node
        elif isinstance(node, Element):
            start = end = "\n" if node.tag in _LINES else ""
            if node.tag in ("td", "th"):
                start, end = " " if node.previous_sibling else "| ", " |"
            elif node.tag in ("button", "img", "input", "label", "textarea"):
                start = end = " "
            yield start * (node.tag not in ("br", "tr")), None
            yield from _text_pieces(node)
            yield end, None


def _attribute_pieces(root: Element) -> Iterator[_Piece]:
    for element in root.iter_elements():
        for name in filter(_TEXTS.__contains__, element.attrs):
            field = element.attr("name") if name == "value" else None
            yield f"\n\n{field}=" if field else "\n\n", None
            yield element.attr(name) or "", (element, name)


def _changes(before: str, after: str) -> list[tuple[int, int, str]] | None:
    """What each marker stands in place of. `None` if more than markers changed."""
    first, *rest = _MARKER.split(after)
    if not rest or not before.startswith(first):
        return None
    changes = []
    start = len(first)
    for number in range(0, len(rest), 2):
        marker, kept = rest[number : number + 2]
        last = number == len(rest) - 2
        end = before.find(kept, max(start, len(before) - len(kept)) if last else start)
        if end < 0:
            return None
        changes.append((start, end, marker))
        start = end + len(kept)
    return changes


def _apply(texts: list[str], changes: list[tuple[int, int, str]]) -> list[str]:
    """Each marker goes into the piece where its secret began, and the secret leaves them all."""
    whole, ends = "".join(texts), list(accumulate(map(len, texts)))
    parts: list[list[str]] = [[] for _ in texts]
    at = 0
    for start, end, marker in [*changes, (len(whole), len(whole), "")]:
        while at < start:
            index = bisect_right(ends, at)
            parts[index].append(whole[at : min(start, ends[index])])
            at = min(start, ends[index])
        parts[min(bisect_right(ends, start), len(ends) - 1)].append(marker)
        at = end
    return ["".join(each) for each in parts]
