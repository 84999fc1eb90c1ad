"""The steps from a page's source to what a person sees of it."""

from __future__ import annotations

from collections import Counter

from agentguard.guards.html import prune
from agentguard.guards.html.characters import escape
from agentguard.guards.html.controls import MAX_DESCRIPTION, Controls, page_tokens
from agentguard.guards.html.links import Links, check_page_url
from agentguard.guards.html.page import SanitizedPage
from agentguard.guards.html.parser import Document, Namespace, count_comments, parse
from agentguard.guards.html.vocabulary import last_gate
from agentguard.guards.html.writer import Writer

_MAX_ROUNDS = 4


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
        for _ in range(_MAX_ROUNDS):
            written = self._write(html, url, removed)
            html = self._gate.clean(written)
            # Where the gate changed something, such as a broken link, what is left is tidied.
            if html == written:
                break
        assert isinstance(html, str)
        return SanitizedPage(html, dict(sorted((+removed).items())))

    def _write(self, html: str | bytes, url: str | None, removed: Counter[str]) -> str:
        document = parse(html, scripting=True, surrogates=True)
        written = self._write_body(document, len(html), url, removed)
        return written

    def _write_body(
        self, document: Document, size: int, url: str | None, removed: Counter[str]
    ) -> str:
        removed["comments"] += count_comments(document)
        tokens = page_tokens(document)
        links = Links(removed, tokens, budget=2**20 + 32 * size)
        if url:
            links.rebase(url)
        for base in document.select("base"):
            if (href := base.attr("href")) is not None and not base.closest("template"):
                links.rebase(href)
                break
        controls = Controls(document, links, removed, tokens)
        title = ""
        for element in document.select("title"):
            if element.namespace is Namespace.HTML and not element.closest("template"):
                title = controls.text(element.text, MAX_DESCRIPTION)
                break
        marks = prune.prune(
            document, controls.names, removed, size, refs=self._refs, details=self._open_details
        )
        body = Writer(controls, links, marks, removed).write(document)
        return f"<title>{escape(title)}</title>{body}" if title else body
