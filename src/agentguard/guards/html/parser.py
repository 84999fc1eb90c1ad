"""Parsing within limits. The only module that names the parser, so that it can be replaced."""

from __future__ import annotations

import re
from typing import cast

import turbohtml
from turbohtml import Document, Element, Namespace, Node, Text, XPath

from agentguard.core.errors import InputTooLarge

__all__ = ["MAX_DEPTH", "MAX_SIZE", "Document", "Element", "Namespace", "Node", "Text", "parse"]

MAX_SIZE = 32 * 1024 * 1024
# Past 512 levels the parser flattens the tree, and hidden text comes out as visible text.
MAX_DEPTH = 256

_TOO_DEEP = XPath("/*" * (MAX_DEPTH + 1))
_COMMENTS = XPath("count(//comment())")
_CLASSES = XPath("//@class")
_IDS = XPath("//@id")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(html: str | bytes, *, scripting: bool = False, surrogates: bool = False) -> Document:
    """The tree that a browser builds. With `scripting`, `<noscript>` holds text, not elements.

    Bytes are decoded as a browser decodes them. Lone surrogates become U+FFFD, unless the caller
    deals with `surrogates` itself. `select` also finds what is inside templates.
    Raises `InputTooLarge` past `MAX_SIZE` bytes or `MAX_DEPTH` levels.
    """
    if not isinstance(html, str | bytes | bytearray):
        raise TypeError(f"HTML must be str or bytes, not {type(html).__name__}.")
    if _too_large(html):
        raise InputTooLarge(f"The HTML is larger than {MAX_SIZE >> 20} MB.")
    if isinstance(html, str) and not html.isascii():
        html = html.removeprefix("\ufeff")
        html = html if surrogates else _SURROGATE.sub("\ufffd", html)
    document = turbohtml.parse(
        html, positions=False, scripting=scripting, allow_declarative_shadow_roots=False
    )
    check_depth(document)
    return document


def parse_sanitized(html: str) -> Element:
    """The sanitizer's own output, as the children of one element."""
    return turbohtml.parse_fragment(html, positions=False)


def check_depth(document: Document) -> None:
    if _TOO_DEEP(document) or _templates_too_deep(document):
        raise InputTooLarge(f"The HTML is nested more than {MAX_DEPTH} levels deep.")


def count_comments(document: Document) -> int:
    return int(cast(float, _COMMENTS(document)))


def class_attributes(document: Document) -> list[str]:
    return cast(list[str], _CLASSES(document))


def id_attributes(document: Document) -> list[str]:
    return cast(list[str], _IDS(document))


def specificity(selector: str) -> tuple[int, int, int]:
    """Of one selector. Raises `ValueError` if the matcher cannot read it."""
    from turbohtml.convert import css_specificity

    return css_specificity(selector)[0]


def _too_large(html: str | bytes) -> bool:
    if isinstance(html, str) and MAX_SIZE // 4 < len(html) <= MAX_SIZE and not html.isascii():
        html = html.encode(errors="surrogatepass")
    return len(html) > MAX_SIZE


def _templates_too_deep(document: Document) -> bool:
    """A selector does not cross from a template to its content, so those pages are walked."""
    if not document.select("template"):
        return False
    level: list[Node] = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [child for node in level for child in _child_elements(node)]
    return bool(level)


def _child_elements(node: Node) -> list[Element]:
    if isinstance(node, Element) and node.tag == "template" and node.namespace is Namespace.HTML:
        node = node[0] if len(node) else node
    return [child for child in node if isinstance(child, Element)]
