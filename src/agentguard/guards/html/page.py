"""A sanitized page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from agentguard.guards.html import paging
from agentguard.guards.html.markdown import to_markdown

_UNSEEN = {
    "hidden": "hidden element",
    "collapsed": "collapsed section",
    "invisible_characters": "invisible character",
}


@dataclass(frozen=True)
class SanitizedPage:
    """What a person sees of a page. `removed` counts what went, by kind; kinds at 0 are absent."""

    html: str
    removed: Mapping[str, int] = field(default_factory=dict, hash=False)

    @cached_property
    def markdown(self) -> str:
        """The same content as Markdown, with tables as GitHub writes them."""
        return to_markdown(self.html)

    @property
    def notice(self) -> str:
        """One line that tells the reader what content is missing. Empty if none is."""
        counts = [(self.removed.get(kind, 0), name) for kind, name in _UNSEEN.items()]
        parts = [f"{count} {name}{'s' * (count > 1)}" for count, name in counts if count]
        said = [f"Removed because a person would not see it: {', '.join(parts)}."] if parts else []
        if count := self.removed.get("embeds"):
            said.append(
                f"Left out: {count} {'frames or players' if count > 1 else 'frame or player'}."
            )
        empty = not self.html or self.html.endswith("</title>")
        if empty and (parts or self.removed.get("scripts")):
            said.append("Nothing visible is left; the page may need its scripts to show anything.")
        return " ".join(said)

    def pages(self, size: int, *, format: Literal["html", "markdown"] = "html") -> list[str]:
        """The content in parts of at most `size` characters, cut between elements.

        Each part is complete by itself: a list, table or code block that is cut is closed, and
        opened again in the next part. In Markdown a table's header is repeated. There is always at
        least one part.
        """
        if size < paging.MIN_SIZE:
            raise ValueError(f"A page must hold at least {paging.MIN_SIZE} characters, not {size}.")
        if format == "html":
            return paging.split_html(self.html, size)
        if format == "markdown":
            fits = len(self.markdown) <= size
            return [self.markdown] if fits else paging.split_markdown(self.html, size)
        raise ValueError(f'The format must be "html" or "markdown", not {format!r}.')
