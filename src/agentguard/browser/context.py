"""A guarded Playwright context, for code of your own."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from playwright.async_api import BrowserContext, Page, Playwright, async_playwright

from agentguard.browser.engine import Engine, kind_of
from agentguard.browser.referee import PAGE_CALL, Referee

if TYPE_CHECKING:
    from agentguard.confine.proxy import Resolver
    from agentguard.gate import Gate, Session

_NO_API = "A guarded context sends only what its pages do: `request` would pass the tab's guards."


@asynccontextmanager
async def guarded_context(
    gate: Gate,
    *,
    site: str | None = None,
    session: Session | None = None,
    playwright: Playwright | None = None,
    resolver: Resolver | None = None,
) -> AsyncIterator[BrowserContext]:
    """Start a Chromium whose pages are navigation tabs or, given a `site`, tabs of that site.

    A request that is refused fails in the page, and the audit says why. `context.request` is
    turned off, since what it sends belongs to no tab.

    Limits: it guards what pages send, not your code. That can still read cookies and raw content,
    run scripts, and type anywhere.
    """
    referee = Referee(session or gate.current_session)
    kind = kind_of(referee, site, PAGE_CALL)
    engine = Engine(referee, set(), resolver, driven=False)

    async def new_page(*, background: bool | None = None) -> Page:
        return (await engine.open(kind, site, PAGE_CALL)).page

    async with AsyncExitStack() as stack:
        await engine.start(stack, playwright or await stack.enter_async_context(async_playwright()))
        context = await engine.context(kind)
        await context.request.dispose(reason=_NO_API)
        # A page must be a tab before its first request, so it is handed over only then.
        context.new_page = new_page  # type: ignore[method-assign]
        if kind == "site":
            await new_page()
            for page in engine.first_pages:
                await page.close()
        yield context
