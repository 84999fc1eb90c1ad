"""A sanitized page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from agentguard.guards.html import paging
from agentguard.guards.html.markdown import to_markdown
from agentguard.guards.html.tree import Tree, read_sanitized

_UNSEEN = {
    "hidden": "hidden element",
    "collapsed": "collapsed section",
    "invisible_characters": "invisible character",
}


class Forms:
    """Writes a page's two forms from its tree.

    To write Markdown uses the tree up, which is cheaper than to copy it. In the rare case that HTML
    is wanted after that, `again` makes the tree again.
    """

    def __init__(
        self, tree: Tree, again: Callable[[Counter[str]], Tree], to_html: Callable[[Tree], str]
    ) -> None:
        self.is_empty = tree.is_empty()
        self._spare = [tree]
        self._again = again
        self._to_html = to_html

    def html(self) -> str:
        html = self._to_html(tree := self._take())
        self._spare.append(tree)
        return html

    def markdown(self) -> str:
        return to_markdown(self._take())

    def _take(self) -> Tree:
        """No two threads get the same tree."""
        try:
            return self._spare.pop()
        except IndexError:
            return self._again(Counter())


@dataclass(frozen=True)
class SanitizedPage:
    """What a person sees of a page, as `HtmlSanitizer.sanitize` returns it.

    `html` and `markdown` are each written on first use. If you need both, it is faster to ask for
    `html` first.

    Attributes:
        html: The content as HTML. Its last step is nh3, an independent parser and allow-list.
        removed: How many things of each kind were removed. A kind with none is absent.
    """

    html: str
    removed: Mapping[str, int] = field(default_factory=dict, hash=False)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """A page from `lazy_page` gets its `html` on first use."""
            if name != "html" or "_forms" not in vars(self):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self).setdefault("html", self._forms.html())

    def __getstate__(self) -> dict[str, object]:
        return {"html": self.html, "removed": self.removed}

    @cached_property
    def _forms(self) -> Forms:
        html = self.html
        return Forms(read_sanitized(html), lambda _: read_sanitized(html), lambda _: html)

    @cached_property
    def markdown(self) -> str:
        """The same content as Markdown, with tables as GitHub writes them."""
        return self._forms.markdown()

    @property
    def notice(self) -> str:
        """One line that tells the model what is missing from the page, or else an empty string.

        It mentions hidden, collapsed, invisible and embedded content, and says if the page is empty
        without its scripts.
        """
        counts = [(self.removed.get(kind, 0), name) for kind, name in _UNSEEN.items()]
        parts = [f"{count} {name}{'s' * (count > 1)}" for count, name in counts if count]
        said = [f"Removed because a person would not see it: {', '.join(parts)}."] if parts else []
        if count := self.removed.get("embeds"):
            said.append(
                f"Left out: {count} {'frames or players' if count > 1 else 'frame or player'}."
            )
        if (parts or self.removed.get("scripts")) and self._forms.is_empty:
            said.append("Nothing visible is left; the page may need its scripts to show anything.")
        return " ".join(said)

    def pages(self, size: int, *, format: Literal["html", "markdown"] = "html") -> list[str]:
        """Split the content into parts, cutting between elements.

        Each part is complete by itself. A list, table or code block that is cut is closed, and
        opened again in the next part. In Markdown, a table's header is repeated.

        Args:
            size: The most characters in a part. It must be 200 or more.
            format: Whether the parts are HTML or Markdown.

        Returns:
            The parts in order. There is always at least one.

        Raises:
            ValueError: `size` is too small, or `format` is unknown.
        """
        if size < paging.MIN_SIZE:
            raise ValueError(f"A page must hold at least {paging.MIN_SIZE} characters, not {size}.")
        if format == "html":
            return paging.split_html(self.html, size)
        if format == "markdown":
            fits = len(self.markdown) <= size
            return [self.markdown] if fits else paging.split_markdown(self.html, size)
        raise ValueError(f'The format must be "html" or "markdown", not {format!r}.')


def lazy_page(forms: Forms, removed: Mapping[str, int]) -> SanitizedPage:
    page = object.__new__(SanitizedPage)
    vars(page).update(_forms=forms, removed=removed)
    return page
