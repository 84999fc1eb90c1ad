"""The data that a page's scripts are waiting for."""

from __future__ import annotations

import time
from collections.abc import Callable

from playwright.async_api import Page, Request

_STALE_SECONDS = 10
"""An older request is taken for a long poll, which no content waits for."""


class PendingFetches:
    """One tab's `fetch` and XHR requests, from when they are allowed until they are answered."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._since: dict[str, float] = {}
        self._listening = False

    def add(self, page: Page, url: str) -> None:
        # Only from the first one on, since these events cost time for every image too.
        if not self._listening:
            self._listening = True
            page.on("response", lambda response: self._end(response.request))
            page.on("requestfailed", self._end)
        self._since = {url: self._since[url] for url in self.younger(_STALE_SECONDS)}
        self._since[url] = time.monotonic()

    def younger(self, seconds: float = _STALE_SECONDS) -> set[str]:
        return {url for url, since in self._since.items() if time.monotonic() - since < seconds}

    def clear(self) -> None:
        self._since.clear()

    def _end(self, request: Request) -> None:
        if self._since.pop(request.url, None):
            self._changed()
