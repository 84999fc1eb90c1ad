"""Filtering what a tool returns before the model sees it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from agentguard.core.actions import Fetch
from agentguard.core.errors import InputTooLarge
from agentguard.core.values import SEQUENCES, fields_of, map_text, texts, with_items
from agentguard.gate.credentials import Scrubber
from agentguard.gate.streams import End
from agentguard.guards.redaction import redact
from agentguard.policy.engine.inputs import Evaluation
from agentguard.policy.policy import Policy

if TYPE_CHECKING:
    from agentguard.guards.html import HtmlSanitizer
    from agentguard.guards.secrets.objects import Redactor

_MAX_PAGE = 32 << 20
_START_TAG = re.compile(r"<(?!(?:br|hr|img|input|link|meta|wbr)\b)[a-z]")
_ERROR_TEXTS = ("args", "strerror", "filename", "filename2", "msg")


def filtered(result: Any, evaluation: Evaluation, policy: Policy, scrubber: Scrubber | None) -> Any:
    """Raises if the result cannot be made safe, and the caller then withholds it."""
    redactor = _redactor(evaluation, policy, scrubber)
    if evaluation.spec.returns == "html":
        result = _sanitized(result, evaluation, redactor)
    return redactor.value(result) if redactor else result


class StreamItems:
    """Reads a generator's items together, so that nothing gets by in two halves."""

    def __init__(self) -> None:
        from agentguard.guards.secrets.items import ItemWindow  # Slow to load.

        self._window = ItemWindow()
        self._page: list[Any] = []
        self._size = 0

    def ready(
        self, item: Any, evaluation: Evaluation, policy: Policy, scrubber: Scrubber | None
    ) -> list[Any]:
        """The items that can go on to be filtered, now that this one or the `End` has come."""
        given = [] if isinstance(item, End) else [item]
        if evaluation.spec.returns == "html":
            # Any earlier piece can hide any later one, so a page is whole only when its pieces end.
            if isinstance(item, str | bytes):
                self._page.append(item)
                self._size += len(item)
                if self._size > _MAX_PAGE:
                    raise InputTooLarge(f"the page is over {_MAX_PAGE >> 20} MB")
                return []
            given[:0] = [self._page[0][:0].join(self._page)] if self._page else []
            self._page, self._size = [], 0
        elif redactor := _redactor(evaluation, policy, scrubber):
            window, pieces = self._window, redactor.pieces
            given = window.push(item, pieces) if given else window.flush(pieces)
        return given


def filtered_error(
    error: BaseException, evaluation: Evaluation, policy: Policy, scrubber: Scrubber | None
) -> BaseException:
    """The same error without its secrets or, if it cannot be had so, a stand-in."""

    def clean(text: str, _: object = None) -> str:
        text = scrubber.text(text) if scrubber else text
        return redact(text) if _redacts(evaluation, policy) else text

    chain, redactor = [error], _redactor(evaluation, policy, scrubber)
    try:
        for link in chain:
            inner = (link.__cause__, link.__context__, *getattr(link, "exceptions", ()))
            chain += [e for e in inner if isinstance(e, BaseException) and e not in chain]
            for name in (*_ERROR_TEXTS, *vars(link)):
                old = getattr(link, name, None)
                new = old
                if isinstance(old, str | tuple | list | dict):
                    new = map_text(old, clean)
                elif isinstance(old, bytes) and redactor:
                    new = redactor.value(old)
                if new is not old:
                    object.__setattr__(link, name, new)
        if all(clean(text) == text for text in map(str, chain)):
            return error
        return RuntimeError(clean(f"{type(error).__name__}: {error}"))
    except Exception:
        return RuntimeError(f"{type(error).__name__}, whose text could not be filtered")


def _redacts(evaluation: Evaluation, policy: Policy) -> bool:
    return policy.redaction.results and evaluation.spec.returns != "raw" and not policy.observe


def _redactor(evaluation: Evaluation, policy: Policy, scrubber: Scrubber | None) -> Redactor | None:
    scan = _redacts(evaluation, policy)
    if scrubber is None:
        return _scanning() if scan else None
    return type(_scanning())(scrubber.forms, scan=scan)


@cache
def _scanning() -> Redactor:
    from agentguard.guards.secrets.objects import Redactor  # Slow to load.

    return Redactor({}, scan=True)


@cache
def _sanitizer() -> HtmlSanitizer:
    from agentguard.guards.html import HtmlSanitizer  # Slow to load.

    return HtmlSanitizer()


def _sanitized(result: object, evaluation: Evaluation, redactor: Redactor | None) -> object:
    from agentguard.guards.html.redaction import redacted  # Slow to load.

    urls = [e.action.url for e in evaluation.actions if isinstance(e.action, Fetch) and e.host]

    def sanitize(html: str | bytes) -> str:
        page = _sanitizer().sanitize(html, url=urls[0] if len(urls) == 1 else None)
        page = redacted(page, redactor.text) if redactor else page
        return f"{page.html}\n{page.notice}" if page.notice else page.html

    if isinstance(result, str | bytes):
        return sanitize(result)
    if isinstance(result, list | tuple) and _are_pieces(result):
        return with_items(result, [sanitize(result[0][:0].join(result))])
    if result is None or isinstance(result, SEQUENCES) or fields_of(result) is not None:
        # A title or a URL beside the page has no markup, and stays as it is.
        return map_text(result, lambda text, _: sanitize(text) if "<" in text else text)
    raise TypeError(f'returns="html" needs text, and the tool gave a {type(result).__name__}')


def _are_pieces(items: Sequence[Any]) -> bool:
    """Whether these are the lines or chunks of one page, and not each a page or a fragment."""
    if (
        fields_of(items) is not None
        or len(items) < 2
        or set(map(type, items)) not in ({str}, {bytes})
    ):
        return False
    return any(_is_unfinished(text.lower()) for text in texts(items[:-1]) if "<" in text)


def _is_unfinished(html: str) -> bool:
    if html.rstrip().endswith("</html>"):
        return False
    is_open = len(_START_TAG.findall(html)) > html.count("</") or html.rfind("<") > html.rfind(">")
    return is_open or html.endswith("\n") or "<style" in html
