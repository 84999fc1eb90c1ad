"""Filtering what a tool returns before the model sees it."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from agentguard.core.actions import Fetch
from agentguard.core.values import SEQUENCES, fields_of, map_text
from agentguard.gate.redaction import redact
from agentguard.policy.deciding import Assessment
from agentguard.policy.model import Policy

if TYPE_CHECKING:
    from agentguard.gate.credentials import Scrubber
    from agentguard.guards.html import HtmlSanitizer


def filtered(result: Any, found: Assessment, policy: Policy, scrubber: Scrubber | None) -> Any:
    """Raises if the result cannot be made safe, and the caller then withholds it."""
    returns = found.spec.returns
    if returns == "html":
        result = _sanitized(result, found)
    if scrubber is not None:
        result = map_text(result, lambda text, _: scrubber.text(text))
        if not isinstance(result, str) and scrubber.shows(result):
            raise ValueError(f"a {type(result).__name__} holds a secret that cannot be taken out")
    if returns == "raw" or policy.observe or not policy.redaction.results:
        return result
    return map_text(result, redact)


@cache
def _sanitizer() -> HtmlSanitizer:
    from agentguard.guards.html import HtmlSanitizer

    return HtmlSanitizer()


def _sanitized(result: object, found: Assessment) -> object:
    urls = [e.action.url for e in found.effects if isinstance(e.action, Fetch) and e.host]

    def sanitize(html: str | bytes) -> str:
        page = _sanitizer().sanitize(html, url=urls[0] if len(urls) == 1 else None)
        return f"{page.html}\n{page.notice}" if page.notice else page.html

    if isinstance(result, str | bytes):
        return sanitize(result)
    if result is None or isinstance(result, SEQUENCES) or fields_of(result) is not None:
        # A title or a URL beside the page has no markup, and stays as it is.
        return map_text(result, lambda text, _: sanitize(text) if "<" in text else text)
    raise TypeError(f'returns="html" needs text, and the tool gave a {type(result).__name__}')
