"""Filtering what a tool returns before the model sees it."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from agentguard.core.actions import Fetch
from agentguard.core.values import SEQUENCES, fields_of, map_text
from agentguard.gate.credentials import Scrubber
from agentguard.guards.redaction import redact
from agentguard.policy.engine.inputs import Evaluation
from agentguard.policy.policy import Policy

if TYPE_CHECKING:
    from agentguard.guards.html import HtmlSanitizer

_ERROR_TEXTS = ("args", "strerror", "filename", "filename2", "msg")


def filtered(result: Any, evaluation: Evaluation, policy: Policy, scrubber: Scrubber | None) -> Any:
    """Raises if the result cannot be made safe, and the caller then withholds it."""
    if evaluation.spec.returns == "html":
        result = _sanitized(result, evaluation)
    if scrubber is not None:
        result = map_text(result, lambda text, _: scrubber.text(text))
        if not isinstance(result, str) and scrubber.shows(result):
            raise ValueError(f"a {type(result).__name__} holds a secret that cannot be taken out")
    return map_text(result, redact) if _redacts(evaluation, policy) else result


def filtered_error(
    error: BaseException, evaluation: Evaluation, policy: Policy, scrubber: Scrubber | None
) -> BaseException:
    """The same error without its secrets or, if it cannot be had so, a stand-in."""

    def clean(text: str, _: object = None) -> str:
        text = scrubber.text(text) if scrubber else text
        return redact(text) if _redacts(evaluation, policy) else text

    chain = [error]
    try:
        for link in chain:
            inner = (link.__cause__, link.__context__, *getattr(link, "exceptions", ()))
            chain += [e for e in inner if isinstance(e, BaseException) and e not in chain]
            for name in (*_ERROR_TEXTS, *vars(link)):
                old = getattr(link, name, None)
                if isinstance(old, str | tuple | list) and (new := map_text(old, clean)) is not old:
                    object.__setattr__(link, name, new)
        if all(clean(text) == text for text in map(str, chain)):
            return error
        return RuntimeError(clean(f"{type(error).__name__}: {error}"))
    except Exception:
        return RuntimeError(f"{type(error).__name__}, whose text could not be filtered")


def _redacts(evaluation: Evaluation, policy: Policy) -> bool:
    return policy.redaction.results and evaluation.spec.returns != "raw" and not policy.observe


@cache
def _sanitizer() -> HtmlSanitizer:
    from agentguard.guards.html import HtmlSanitizer  # Slow to load.

    return HtmlSanitizer()


def _sanitized(result: object, evaluation: Evaluation) -> object:
    urls = [e.action.url for e in evaluation.actions if isinstance(e.action, Fetch) and e.host]

    def sanitize(html: str | bytes) -> str:
        page = _sanitizer().sanitize(html, url=urls[0] if len(urls) == 1 else None)
        return f"{page.html}\n{page.notice}" if page.notice else page.html

    if isinstance(result, str | bytes):
        return sanitize(result)
    if result is None or isinstance(result, SEQUENCES) or fields_of(result) is not None:
        # A title or a URL beside the page has no markup, and stays as it is.
        return map_text(result, lambda text, _: sanitize(text) if "<" in text else text)
    raise TypeError(f'returns="html" needs text, and the tool gave a {type(result).__name__}')
