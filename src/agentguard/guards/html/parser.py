"""Parsing within limits. The only module that names the parser, so that it can be replaced."""

from __future__ import annotations

import re

import turbohtml
from turbohtml import Document, Element, Namespace, Node, Text

from agentguard.core.errors import InputTooLarge

__all__ = ["MAX_DEPTH", "MAX_SIZE", "Document", "Element", "Namespace", "Node", "Text", "parse"]

MAX_SIZE = 32 * 1024 * 1024
# Past 512 levels the parser flattens the tree, and hidden text comes out as visible text.
MAX_DEPTH = 256

_TOO_DEEP = ">".join("*" * (MAX_DEPTH + 1))
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(html: str | bytes, *, scripting: bool = False) -> Document:
    """The tree that a browser builds. With `scripting`, `<noscript>` holds text, not elements.

    Bytes are decoded as a browser decodes them. `select` also finds what is inside templates.
    Raises `InputTooLarge` past `MAX_SIZE` bytes or `MAX_DEPTH` levels.
    """
    if not isinstance(html, str | bytes | bytearray):
        raise TypeError(f"HTML must be str or bytes, not {type(html).__name__}.")
    _check_size(len(html))
    if isinstance(html, str) and not html.isascii():
        html = _well_formed(html)
    document = turbohtml.parse(
        html, positions=False, scripting=scripting, allow_declarative_shadow_roots=False
    )
    if document.select_one(_TOO_DEEP) or _templates_too_deep(document):
        raise InputTooLarge(f"The HTML is nested more than {MAX_DEPTH} levels deep.")
    return document


def _check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise InputTooLarge(f"The HTML is larger than {MAX_SIZE >> 20} MB.")


def _well_formed(html: str) -> str:
    try:
        _check_size(len(html.encode()))
    except UnicodeEncodeError:
        return _well_formed(_SURROGATE.sub("\ufffd", html))
    return html.removeprefix("\ufeff")


def _templates_too_deep(document: Document) -> bool:
    """A selector does not cross from a template to its content, so those pages are walked."""
    if not document.select_one("template"):
        return False
    level: list[Node] = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [child for node in level for child in _child_elements(node)]
    return bool(level)


def _child_elements(node: Node) -> list[Element]:
    if isinstance(node, Element) and node.tag == "template" and node.namespace is Namespace.HTML:
        node = node[0] if len(node) else node
    return [child for child in node if isinstance(child, Element)]
