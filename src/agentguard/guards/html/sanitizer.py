"""The steps from a page's source to what a person sees of it."""

from __future__ import annotations

from collections import Counter

from agentguard.guards.html.allowlist import UNCOLLAPSED, last_gate
from agentguard.guards.html.characters import escape, sweep
from agentguard.guards.html.controls import MAX_DESCRIPTION, Controls, page_tokens
from agentguard.guards.html.links import Links, check_page_url
from agentguard.guards.html.page import SanitizedPage
from agentguard.guards.html.parser import Namespace, count_comments, is_deep, parse_page
from agentguard.guards.html.prune import Pruner, flatten
from agentguard.guards.html.roles import find_marks
from agentguard.guards.html.writer import Writer

_MAX_PASSES = 4


class HtmlSanitizer:
    """Reduces a page to what a person sees, without behaviour, presentation or secrets.

    `refs` keeps the `data-ref="e12"` marks that a browser has put on controls. `open_details`
    keeps the content of closed `<details>`. One sanitizer may be shared between threads.

    Limits: it runs no scripts and loads no style sheets, so it cannot see what those hide. Visible
    text is kept whatever it says.
    """

    def __init__(self, *, refs: bool = False, open_details: bool = False) -> None:
        self._refs = refs
        self._open_details = open_details
        self._gate = last_gate(refs=refs)

    def sanitize(self, html: str | bytes, url: str | None = None) -> SanitizedPage:
        """Given the page's `url`, links become absolute.

        Raises `InputTooLarge` past 32 MB or 256 levels of nesting.
        """
        if url:
            check_page_url(url)
        removed: Counter[str] = Counter()
        # Where the last steps change something, such as a broken link, what is left is tidied.
        for _ in range(_MAX_PASSES):
            written = self._write(html, url, removed)
            html = clean = self._gate.clean(sweep(written, removed))
            if clean == written:
                break
        return SanitizedPage(clean, dict(sorted((+removed).items())))

    def _write(self, html: str | bytes, url: str | None, removed: Counter[str]) -> str:
        title, body, fallback = self._write_parts(html, url, removed, scripting=True)
        if fallback and not body:
            # A page that is all script has only its `<noscript>` to offer.
            removed.clear()
            title, body, _ = self._write_parts(html, url, removed, scripting=False)
        return f"<title>{escape(title)}</title>{body}" if title else body

    def _write_parts(
        self, html: str | bytes, url: str | None, removed: Counter[str], *, scripting: bool
    ) -> tuple[str, str, bool]:
        """The title, the body, and whether text in a `<noscript>` was left out."""
        document, deep = parse_page(html, scripting=scripting)
        removed["comments"] += count_comments(document)
        removed["scripts"] += len(document.select("script"))
        removed["styles"] += len(document.select("style"))
        tokens = page_tokens(document, removed)
        links = Links(removed, tokens, budget=2**20 + 32 * len(html))
        controls = Controls(document, links, removed, tokens)
        pruner = Pruner(removed, controls.names, len(html), open_details=self._open_details)
        shadows = pruner.take_templates(document)
        if url:
            links.rebase(url)
        bases = (base.attr("href") for base in document.select("base"))
        if href := next((href for href in bases if href is not None), None):
            links.rebase(href)
        titles = (title for title in document.select("title") if title.namespace is Namespace.HTML)
        title = controls.text(next((title.text for title in titles), ""), MAX_DESCRIPTION)
        controls.read_labels()
        fallback = pruner.prune(document, shadows, scripting=scripting)
        if deep := is_deep(document) if shadows else deep:
            flatten(document)
        marks = find_marks(document, refs=self._refs)
        writer = Writer(controls, links, marks, removed, pruner.layouts)
        return title, writer.write(document.root or document, UNCOLLAPSED if deep else 0), fallback
