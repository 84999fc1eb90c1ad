"""Parsing within limits. The only module that names the parser, so that it can be replaced."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import compress, repeat
from operator import attrgetter, contains, not_
from typing import cast

import turbohtml
from turbohtml import Comment as Comment
from turbohtml import Document as Document
from turbohtml import Element as Element
from turbohtml import Markdown, NodeFilter, NodeIterator, XPath
from turbohtml import Namespace as Namespace
from turbohtml import Node as Node
from turbohtml import Text as Text
from turbohtml.clean import collapse_whitespace_node, strip_comments_node
from turbohtml.convert import css_specificity
from turbohtml.detect import detect

from agentguard.core.errors import InputTooLarge

MAX_SIZE = 32 * 1024 * 1024
# Past 512 levels the parser flattens the tree, and hidden text comes out as visible text.
MAX_DEPTH = 256

# Few pages are deeper than this, and a recursive walk of one that is not fits on the stack.
SHALLOW = 100

# Misnested tags can make a deep tree shallow again, but each level that remains can have shed at
# most the levels below it. So a tree no deeper than this never had 512.
_NEVER_FLATTENED = 30
_MAX_FORMER_DEPTH = 480

_PERHAPS_FLATTENED = XPath("/*" * (_NEVER_FLATTENED + 1))
_COMMENT_COUNT = XPath("count(descendant::comment())")
_ELEMENTS = XPath("count(descendant::*)")
_CLASSES = XPath("descendant::*/@class")
_IDS = XPath("descendant::*/@id")
_SHOW_TEXT = NodeFilter.SHOW_TEXT
_PREVIEW = 64 * 1024
# A parser opens these again in each paragraph until they are closed, but only the last 16.
FORMATTING = (
    *("a", "b", "big", "code", "em", "font", "i"),
    *("nobr", "s", "small", "strike", "strong", "tt", "u"),
)
_TOO_MANY_OPEN = ":scope" + f" :is({','.join(FORMATTING)})" * 15
_SURROGATE = re.compile("[\ud800-\udfff]")
_MARKDOWN = Markdown(
    links=Markdown.Links(autolink=False), tables=Markdown.Tables(cell_blocks="text")
)


def parse(html: str | bytes, *, scripting: bool = False) -> Document:
    """The tree that a browser builds. With `scripting`, `<noscript>` holds text, not elements.

    Bytes are decoded as a browser decodes them, and lone surrogates become U+FFFD. `select` also
    finds what is inside templates. Raises `InputTooLarge` past `MAX_SIZE` bytes or `MAX_DEPTH`
    levels.
    """
    _check_size(html)
    if isinstance(html, str) and not html.isascii():
        html = _SURROGATE.sub("\ufffd", html)
    return parse_page(html, scripting=scripting)[0]


def parse_page(html: str | bytes, *, scripting: bool) -> tuple[Document, bool]:
    """As `parse`, but lone surrogates stay. Also tells if the tree is deeper than `SHALLOW`."""
    _check_size(html)
    if isinstance(html, str):
        html = html.removeprefix("\ufeff")
    if len(html) > 32 * _PREVIEW:
        # Deep nesting is slow to parse, and the start of a page mostly shows it.
        parse_page(html[:_PREVIEW], scripting=scripting)
    document = turbohtml.parse(
        html, positions=False, scripting=scripting, allow_declarative_shadow_roots=False
    )
    _check_copies(document, len(html))
    return document, is_deep(document)


def decode(html: str | bytes) -> str:
    return html if isinstance(html, str) else html.decode(detect(html).codec or "ascii")


def parse_sanitized(html: str) -> Element:
    """The sanitizer's own output, as the children of one element."""
    return turbohtml.parse_fragment(html, positions=False)


def is_deep(document: Document) -> bool:
    """Whether the tree is deeper than `SHALLOW`. Raises `InputTooLarge` past `MAX_DEPTH`."""
    if not _PERHAPS_FLATTENED(document) and not _has_deep_template(document):
        return False
    height, former = _heights(document, 0)
    if former > _MAX_FORMER_DEPTH:
        raise InputTooLarge(f"Misnested tags take the HTML more than {MAX_DEPTH} levels deep.")
    return height > SHALLOW


def collapse_white_space(root: Node) -> None:
    """Make each run of ASCII white space one space, but not in `<pre>` or `<textarea>`."""
    collapse_whitespace_node(root)


def texts_with(root: Node, characters: Iterable[str]) -> list[Text]:
    """The text nodes that hold any of the characters."""
    nodes = cast(list[Text], list(NodeIterator(root, _SHOW_TEXT)))
    texts = map(attrgetter("data"), nodes)
    first, *others = characters
    if others:
        return list(compress(nodes, map(not_, map({first, *others}.isdisjoint, texts))))
    return list(compress(nodes, map(contains, texts, repeat(first))))


def write_markdown(root: Element) -> str:
    return root.to_markdown(_MARKDOWN)


def holds_text(node: Node) -> bool:
    """`stripped_strings` leaves out the node itself."""
    return bool(node.data.strip()) if type(node) is Text else any(node.stripped_strings)


def child_elements(parent: Node) -> list[Element]:
    return [node for node in parent if type(node) is Element]


def is_in(node: Node, root: Node) -> bool:
    """Whether a node that was found under `root` is still there."""
    return root in list(node.ancestors)


def count_comments(root: Node) -> int:
    return int(cast(float, _COMMENT_COUNT(root)))


def strip_comments(root: Node) -> None:
    strip_comments_node(root)


def count_elements(root: Node) -> int:
    return int(cast(float, _ELEMENTS(root)))


def names_in(root: Node) -> set[str]:
    """Each tag, `id` and whole `class` attribute under `root`."""
    tags = map(attrgetter("tag"), root.iter_elements())
    return {*tags, *cast(list[str], _CLASSES(root)), *cast(list[str], _IDS(root))}


def specificity(selector: str) -> tuple[int, int, int]:
    """Of one selector. Raises `ValueError` if the matcher cannot read it."""
    return css_specificity(selector)[0]


def _check_size(html: str | bytes) -> None:
    if not isinstance(html, str | bytes | bytearray):
        raise TypeError(f"HTML must be str or bytes, not {type(html).__name__}.")
    if isinstance(html, str) and MAX_SIZE // 4 < len(html) <= MAX_SIZE and not html.isascii():
        html = html.encode(errors="surrogatepass")
    if len(html) > MAX_SIZE:
        raise InputTooLarge(f"The HTML is larger than {MAX_SIZE >> 20} MB.")


def _check_copies(document: Document, size: int) -> None:
    """Each copy of an unclosed element has all its attributes. One in 16 is weighed."""
    budget = 2 * size + 2**16
    for tag in FORMATTING:
        elements = document.select(tag)
        if len(elements) * size < 2**27:
            continue
        for start in range(0, len(elements) - 15, 16):
            element = elements[start + hash((start, size)) % 16]
            budget -= sum(len(element.attr(name) or "") + 1 for name in element.attrs)
            if budget < 0:
                raise InputTooLarge(f"An unclosed <{tag}> would make the HTML many times larger.")


def check_hiding(element: Element) -> None:
    """Raise if the parser may have lost track of an element that hides, and so let its text out."""
    if element.tag in FORMATTING and len(element) and element.select_one(_TOO_MANY_OPEN):
        raise InputTooLarge(f"A hidden <{element.tag}> has too many unclosed elements in it.")


def _heights(parent: Node, depth: int) -> tuple[int, int]:
    """How many levels are below `parent`, and how many there may have been during parsing.

    A misnested end tag, as in `<b><span><div></b>`, lifts a block out of a formatting element and
    puts it after that element (or after a closed form around it), with a copy of the element as
    its first child.
    """
    if depth > MAX_DEPTH:
        raise InputTooLarge(f"The HTML is nested more than {MAX_DEPTH} levels deep.")
    height = former = shed = 0
    for child in parent:
        if type(child) is not Element:
            continue
        tag = child.tag
        below, once_below = _heights(content(child) if tag == "template" else child, depth + 1)
        # To the parser, a template's content is a level of its own.
        once_below += 2 if tag == "template" else 1
        lifted = shed and (tag in FORMATTING or (below and _is_formatting(child[0])))
        height = max(height, below + 1)
        former = max(former, once_below + shed if lifted else once_below)
        if tag in FORMATTING or tag == "form":
            shed = max(shed, once_below)
    return height, former


def _is_formatting(node: Node) -> bool:
    return isinstance(node, Element) and node.tag in FORMATTING


def _has_deep_template(document: Document) -> bool:
    """A path does not cross from a template to its content, so templates are walked."""
    return any(
        _heights(content(template), 0)[0] + len(list(template.ancestors)) >= _NEVER_FLATTENED
        for template in document.select("template")
    )


def content(element: Element) -> Node:
    """What holds an element's children: itself, or a template's content."""
    is_template = element.tag == "template" and element.namespace is Namespace.HTML
    return element[0] if is_template and len(element) else element
