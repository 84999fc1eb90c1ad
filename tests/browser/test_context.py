"""The guarded context, under plain Playwright code."""

import asyncio

import pytest

from tests.browser.harness import Operator
from tests.browser.test_forms import COMMENT, LOGIN, SEARCH


async def refused(operator, rule):
    async with asyncio.timeout(20):
        while rule not in operator.refusals():
            await asyncio.sleep(0.02)


def test_pages_are_navigation_tabs(portal, web):
    from playwright.async_api import Error

    from agentguard.browser import guarded_context

    async def browse():
        async with guarded_context(operator.gate, resolver=web.resolve) as context:
            page = await context.new_page()
            with pytest.raises(Error, match="ERR_ABORTED"):
                await page.goto(web.home.redirect("/hop", web.denied.origin))
            await page.goto(web.home.page(COMMENT + SEARCH))
            for api in (context.request, page.request):
                with pytest.raises(Error, match="only what its pages do"):
                    await api.post(f"{web.home.origin}/sent", ignore_https_errors=True)
            await page.click("text=Post comment", no_wait_after=True)
            await refused(operator, "tab.form")
            await page.click("text=Search")
            await page.wait_for_url("**/search?q=")
            # A context that the guard did not make has no tabs.
            stray = await (await context.browser.new_context()).new_page()
            with pytest.raises(Error):
                await stray.goto(web.other.origin)

    operator = Operator(web.policy())
    portal.call(browse)
    assert web.denied.connections == web.other.connections == 0
    assert not web.home.got("/sent")


def test_pages_are_site_tabs(portal, web):
    from agentguard.browser import guarded_context

    async def browse():
        async with guarded_context(operator.gate, site="home", resolver=web.resolve) as context:
            (page,) = context.pages
            await page.goto(web.home.page(LOGIN + COMMENT))
            await page.click("text=Log in", no_wait_after=True)
            await refused(operator, "form.sensitive")
            await page.click("text=Post comment")
            await page.wait_for_url("**/sent")

    operator = Operator(web.policy(categories={"form_submit": "allow"}))
    portal.call(browse)
    assert [each.body for each in web.home.got("/sent")] == ["comment=&author="]
