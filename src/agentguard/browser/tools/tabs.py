"""Tools that open tabs and move them about the web."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from agentguard.browser.errors import BrowserError
from agentguard.browser.guarded_browser import kind_of
from agentguard.browser.tab import Tab
from agentguard.browser.tool_context import GO, READ, RETURN, Result, TabId, ToolContext
from agentguard.browser.urls import extent, host_port_of
from agentguard.core.actions import Fetch
from agentguard.core.calls import ToolCall
from agentguard.core.text import printable, quoted
from agentguard.policy.schema.browser import SiteSettings

Url = Annotated[str, Field(description="A full URL, such as https://example.com/page.")]


async def list_sessions(context: ToolContext, call: ToolCall) -> Result:
    """Describe your browser session: its sites, its scopes, its tab limit and when it expires."""

    async def body() -> Result:
        enforcer, settings = context.enforcer, context.enforcer.settings
        expires = enforcer.gate.policy.expires
        session = {
            "id": enforcer.session.id,
            "name": settings.name,
            "tabs": list(context.browser.tabs),
            "max_tabs": settings.max_tabs,
            "navigation_tabs": settings.navigation_tabs,
            "sites": [
                {"site": name, "kind": site.kind, "url": site.url, "stays_on": extent(site)}
                for name, site in settings.sites.items()
            ],
            "scopes": sorted(
                {s for tool, (s, _) in enforcer.scopes.items() if enforcer.in_scope(tool)}
            ),
            "expires": expires and expires.isoformat(),
        }
        return {"sessions": [session]}

    return await context.gated(call, READ, body)


async def list_tabs(context: ToolContext, call: ToolCall) -> Result:
    """List your open tabs, with their ids, kinds, addresses and groups."""

    async def body() -> Result:
        return await _listing(context)

    return await context.gated(call, replace(READ, untrusted=True), body)


async def open_tab(
    context: ToolContext,
    call: ToolCall,
    url: Url | None = None,
    site: Annotated[str | None, Field(description="A site from browser_list_sessions.")] = None,
) -> Result:
    """Open a tab and make it the active one.

    With only `url` it is a navigation tab: signed out, free to visit allowed hosts, and able to
    send searches but no other form. With `site` it stays on that site, and can send its forms.
    """
    kind = kind_of(context.enforcer, site, call)
    home = context.enforcer.settings.sites[site] if site else None
    if not (url := url or (home.url if home else None)):
        raise BrowserError("Give `url`, or a `site` from browser_list_sessions.")
    _screen(context, call, url, home, public=False)
    context.browser.require_room(call)

    async def body(**checked: str) -> Result:
        tab = await context.browser.open(kind, site, call)
        try:
            result = await _go(context, call, tab, checked.get("url", url))
        except BaseException:
            await context.browser.close_tab(tab)
            raise
        context.activate(tab)
        return result | {"kind": kind}

    spec = replace(GO, private=bool(home and home.private))
    return await context.gated(call, spec, body, url=url)


async def navigate(context: ToolContext, call: ToolCall, url: Url, tab: TabId = None) -> Result:
    """Go to a URL, in a new navigation tab if none is open. Read it with browser_get_content."""
    if tab is None and context.active is None:
        return await open_tab(context, call, url)
    found = context.tab(tab)
    _screen(context, call, url, context.browser.interceptor.site(found), public=found.public)

    async def body(url: str, **_: object) -> Result:
        return await _go(context, call, found, url)

    return await context.gated(call, GO, body, found)


async def back(context: ToolContext, call: ToolCall, tab: TabId = None) -> Result:
    """Go back to the previous page of a tab."""
    found = context.tab(tab)

    async def body(**_: object) -> Result:
        async with context.acting(found, call):
            history = await found.cdp.send("Page.getNavigationHistory")
            earlier = history["entries"][: history["currentIndex"]]
            if not earlier or not host_port_of(earlier[-1]["url"]).host:
                raise BrowserError("This tab has no earlier page.")
            found.leaving = True
            await found.cdp.send("Page.navigateToHistoryEntry", {"entryId": earlier[-1]["id"]})
            await context.settle(found)
            return await context.report(found)

    return await context.gated(call, RETURN, body, found)


async def activate_tab(context: ToolContext, call: ToolCall, tab: str) -> Result:
    """Make a tab the active one, which the other tools then use by default."""
    found = context.tab(tab)

    async def body(**_: object) -> Result:
        async with context.holding(found, call):
            await found.page.bring_to_front()
            context.activate(found)
            return await context.report(found)

    return await context.gated(call, READ, body, found)


async def group_tabs(
    context: ToolContext,
    call: ToolCall,
    tabs: Annotated[list[str], Field(min_length=1)],
    group: Annotated[str | None, Field(max_length=80, description="None ungroups.")] = None,
) -> Result:
    """Put tabs in a named group, to keep track of them. It does not change what they may do."""
    found = [context.tab(id) for id in tabs]

    async def body(**_: object) -> Result:
        for tab in found:
            tab.group = group or None
        return await _listing(context)

    return await context.gated(call, READ, body)


async def close_tab(context: ToolContext, call: ToolCall, tab: TabId = None) -> Result:
    """Close a tab, even one that does not respond."""
    found = context.tab(tab)

    async def body(**_: object) -> Result:
        await context.browser.close_tab(found)
        return {"closed": found.id, "active": context.active and context.active.id}

    return await context.gated(call, READ, body)


def _screen(
    context: ToolContext, call: ToolCall, url: str, site: SiteSettings | None, *, public: bool
) -> None:
    """Refuse now what the tab could never do, so that nobody is asked about it."""
    if (server := host_port_of(url)).host:
        context.enforcer.enforce(
            Fetch(url), context.browser.interceptor.bounds(site, public=public), call
        )
        context.enforcer.forbid_payment_host(server, call)


async def _go(context: ToolContext, call: ToolCall, tab: Tab, url: str) -> Result:
    async with context.acting(tab, call):
        tab.expected = url
        reply = await tab.cdp.send("Page.navigate", {"url": url})
        if reply.get("isDownload"):
            await tab.changes.until(lambda: tab.refusal, 5)
        await context.settle(tab)
        if failure := reply.get("errorText", "").replace("net::ERR_HTTP_RESPONSE_CODE_FAILURE", ""):
            if tab.unreachable:
                raise tab.unreachable[1]
            raise BrowserError(f"{quoted(url)} could not be loaded ({failure}).")
        return await context.report(tab)


async def _listing(context: ToolContext) -> Result:
    listed = []
    for tab in [tab for tab in context.browser.tabs.values() if tab.ready]:
        target = await context.browser.describe(tab.target)
        entry = {"tab": tab.id, "kind": tab.kind, "site": tab.site, "group": tab.group}
        entry |= {"url": target.get("url"), "title": printable(target.get("title", "")[:200])}
        listed.append({k: v for k, v in entry.items() if v} | {"active": tab is context.active})
    return {"tabs": listed}
