"""The steps from a page's source to what a person sees of it."""

from __future__ import annotations

from collections import Counter
from functools import partial

from agentguard.guards.html.allowlist import last_gate
from agentguard.guards.html.compact import to_html
from agentguard.guards.html.controls import MAX_DESCRIPTION, Controls, page_tokens
from agentguard.guards.html.elements import Editor
from agentguard.guards.html.formulas import reveal_tex
from agentguard.guards.html.links import Links, check_page_url
from agentguard.guards.html.page import Forms, SanitizedPage, lazy_page
from agentguard.guards.html.parser import (
    Element,
    Namespace,
    Text,
    count_comments,
    is_deep,
    parse_page,
)
from agentguard.guards.html.prune import Pruner, flatten
from agentguard.guards.html.roles import apply_roles
from agentguard.guards.html.shadow import take_templates
from agentguard.guards.html.streaming import place_segments
from agentguard.guards.html.tree import Tree

_MAX_PASSES = 3


class HtmlSanitizer:
    """Reduces a web page to what a person sees, without scripts, styles, hidden text or secrets.

    One sanitizer may be shared between threads.

    Limits: it runs no scripts and loads no style sheets, so it cannot see what those hide. Visible
    text is kept whatever it says.

    Args:
        refs: Whether to keep the `data-ref="e12"` marks that a browser has put on controls.
            Markdown shows them as `[ref=e12]`. Malformed marks, and any that two elements share,
            are removed. The program that sets the marks must first clear those that the page wrote
            itself.
        open_details: Whether to keep the content of closed `<details>` elements.
    """

    def __init__(self, *, refs: bool = False, open_details: bool = False) -> None:
        self._refs = refs
        self._open_details = open_details
        self._gate = last_gate(refs=refs)

    def sanitize(self, html: str | bytes, url: str | None = None) -> SanitizedPage:
        """Sanitize one page.

        Args:
            html: The page, as text or as the bytes that were served.
            url: The address of the page. If it is given, links become absolute.

        Returns:
            The visible content, and a count of what was removed.

        Raises:
            InputTooLarge: The page is past 32 MB or 256 levels of nesting.
            ValueError: `url` is not absolute.
        """
        if url:
            check_page_url(url)
        removed: Counter[str] = Counter()
        tree = self._reduce(html, url, removed)
        source = bytes(html) if isinstance(html, bytearray) else html
        forms = Forms(tree, partial(self._reduce, source, url), self._finish)
        return lazy_page(forms, dict(sorted((+removed).items())))

    def _finish(self, tree: Tree) -> str:
        """The last gate. Where it changes something, what is left is tidied again."""
        clean = self._gate.clean(written := to_html(tree))
        for _ in range(_MAX_PASSES):
            if clean == written:
                break
            clean = self._gate.clean(written := to_html(self._reduce(clean, None, Counter())))
        return clean

    def _reduce(self, html: str | bytes, url: str | None, removed: Counter[str]) -> Tree:
        tree, title, fallback = self._edit(html, url, removed, scripting=True)
        if fallback and tree.is_empty():
            # A page that is all script has only its `<noscript>` to offer.
            removed.clear()
            tree, title, _ = self._edit(html, url, removed, scripting=False)
        if title:
            tree.root.insert(0, Element("title", children=[Text(title)]))
        return tree

    def _edit(
        self, html: str | bytes, url: str | None, removed: Counter[str], *, scripting: bool
    ) -> tuple[Tree, str, bool]:
        """The tree, the title, and whether text in a `<noscript>` was left out."""
        document, deep = parse_page(html, scripting=scripting)
        removed["comments"] += count_comments(document)
        removed["scripts"] += len(document.select("script"))
        removed["styles"] += len(document.select("style"))
        tokens = page_tokens(document, removed)
        links = Links(removed, tokens, budget=2**20 + 32 * len(html))
        controls = Controls(document, links, removed, tokens)
        pruner = Pruner(removed, controls.names, len(html), open_details=self._open_details)
        if place_segments(document):
            deep = is_deep(document)
        shadows = take_templates(document, removed)
        reveal_tex(document)
        if url:
            links.rebase(url)
        bases = (base.attr("href") for base in document.select("base"))
        if href := next((href for href in bases if href is not None), None):
            links.rebase(href)
        titles = (title for title in document.select("title") if title.namespace is Namespace.HTML)
        title = controls.text(next((title.text for title in titles), ""), MAX_DESCRIPTION)
        controls.read_labels()
        fallback = pruner.prune(document, shadows, scripting=scripting)
        if is_deep(document) if shadows else deep:
            flatten(document)
        root = document.root or Element("html")
        marks = apply_roles(root, refs=self._refs)
        return Editor(root, controls, links, marks, removed).edit(), title, fallback
