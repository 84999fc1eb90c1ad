"""A window in which a person signs in to a site, for the workbench's site tabs to use later."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from playwright.async_api import Error, async_playwright

from agentguard.browser import chromium
from agentguard.browser.errors import BrowserError
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate


async def sign_in(gate: Gate, site: str, opened: Callable[[], object] = lambda: None) -> None:
    """Returns when the person closes the tab. No agent is connected, and nothing is guarded."""
    settings = gate.policy.browser
    sites = [name for name, each in settings.sites.items() if each.kind == "site"]
    if site not in sites:
        raise BrowserError(f"The policy has no site {quoted(site)}. {suggestion(site, sites)}")
    if settings.profile is None:
        raise BrowserError("Set `profile` under [browser] first, or the sign-in would not be kept.")
    with chromium.profile(gate) as folder:
        async with async_playwright() as playwright:
            context = await chromium.launch(playwright, gate.policy, folder, None)
            page = context.pages[0]
            opened()
            with suppress(Error):  # The window itself shows what went wrong.
                await page.goto(settings.sites[site].url, wait_until="commit")
            with suppress(Error):
                if not page.is_closed():
                    await page.wait_for_event("close", timeout=0)
                await context.close()
