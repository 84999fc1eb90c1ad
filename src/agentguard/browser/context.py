"""A guarded Playwright context, for code of your own."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from playwright.async_api import BrowserContext, Page, Playwright, async_playwright

from agentguard.browser.enforcement import PAGE_CALL, Enforcer
from agentguard.browser.guarded_browser import GuardedBrowser, kind_of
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
    """Start a guarded Chromium for your own Playwright code. Use it in `async with`.

    A request that is refused fails in the page, and the audit says why. `context.request` is turned
    off, since what it sends belongs to no tab.

    Limits: it guards what pages send, not your code. That can still read cookies and raw content,
    run scripts, and type anywhere.

    Args:
        gate: The gate that decides each request.
        site: The name of a site under `[browser.sites]`, to which every page is then held. Without
            one, the pages are navigation tabs.
        session: The session that the requests belong to. By default, it is the active one.
        playwright: A running Playwright to use. By default, one is started.
        resolver: A function from a host name and a port to IP addresses, to use in place of the
            system's DNS.

    Yields:
        The Playwright browser context.

    Raises:
        BrowserError: Chromium could not be started.
    """
    enforcer = Enforcer(session or gate.current_session)
    kind = kind_of(enforcer, site, PAGE_CALL)
    browser = GuardedBrowser(enforcer, set(), resolver, driven=False)

    async def new_page(*, background: bool | None = None) -> Page:
        return (await browser.open(kind, site, PAGE_CALL)).page

    async with AsyncExitStack() as stack:
        await browser.start(
            stack, playwright or await stack.enter_async_context(async_playwright())
        )
        context = await browser.context(kind)
        await context.request.dispose(reason=_NO_API)
        # A page must be a tab before its first request, so it is handed over only then.
        context.new_page = new_page  # type: ignore[method-assign]
        if kind == "site":
            await new_page()
            for page in browser.first_pages:
                await page.close()
        yield context
