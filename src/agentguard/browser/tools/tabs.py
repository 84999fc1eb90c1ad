"""Tools that open tabs and move them about the web."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from agentguard.browser.desk import GO, READ, RETURN, Desk, Result, TabId
from agentguard.browser.engine import kind_of
from agentguard.browser.errors import BrowserError
from agentguard.browser.places import extent, place_of
from agentguard.browser.tab import Tab
from agentguard.core.actions import Fetch
from agentguard.core.calls import ToolCall
from agentguard.core.text import printable, quoted
from agentguard.policy.browser import SiteSettings

Url = Annotated[str, Field(description="A full URL, such as https://example.com/page.")]


async def list_sessions(desk: Desk, call: ToolCall) -> Result:
    """Describe your browser session: its sites, its scopes, its tab limit and when it expires."""

    async def body() -> Result:
        referee, settings = desk.referee, desk.referee.settings
        expires = referee.gate.policy.expires
        session = {
            "id": referee.session.id,
            "name": settings.name,
            "tabs": list(desk.engine.tabs),
            "max_tabs": settings.max_tabs,
            "navigation_tabs": settings.navigation_tabs,
            "sites": [
                {"site": name, "kind": site.kind, "url": site.url, "stays_on": extent(site)}
                for name, site in settings.sites.items()
            ],
            "scopes": sorted(
                {s for tool, (s, _) in referee.scopes.items() if referee.in_scope(tool)}
            ),
            "expires": expires and expires.isoformat(),
        }
        return {"sessions": [session]}

    return await desk.gated(call, READ, body)


async def list_tabs(desk: Desk, call: ToolCall) -> Result:
    """List your open tabs, with their ids, kinds, addresses and groups."""

    async def body() -> Result:
        return await _listing(desk)

    return await desk.gated(call, replace(READ, untrusted=True), body)


async def open_tab(
    desk: Desk,
    call: ToolCall,
    url: Url | None = None,
    site: Annotated[str | None, Field(description="A site from browser_list_sessions.")] = None,
) -> Result:
    """Open a tab and make it the active one.

    With only `url` it is a navigation tab: signed out, free to visit allowed hosts, and able to
    send searches but no other form. With `site` it stays on that site, and can send its forms.
    """
    kind = kind_of(desk.referee, site, call)
    home = desk.referee.settings.sites[site] if site else None
    if not (url := url or (home.url if home else None)):
        raise BrowserError("Give `url`, or a `site` from browser_list_sessions.")
    _screen(desk, call, url, home, public=False)
    desk.engine.require_room(call)

    async def body(**checked: str) -> Result:
        tab = await desk.engine.open(kind, site, call)
        try:
            result = await _go(desk, call, tab, checked.get("url", url))
        except BaseException:
            await desk.engine.close_tab(tab)
            raise
        desk.activate(tab)
        return result | {"kind": kind}

    spec = replace(GO, private=bool(home and home.private))
    return await desk.gated(call, spec, body, url=url)


async def navigate(desk: Desk, call: ToolCall, url: Url, tab: TabId = None) -> Result:
    """Go to a URL, in a new navigation tab if none is open. Read it with browser_get_content."""
    if tab is None and desk.active is None:
        return await open_tab(desk, call, url)
    found = desk.tab(tab)
    _screen(desk, call, url, desk.engine.traffic.site(found), public=found.public)

    async def body(url: str, **_: object) -> Result:
        return await _go(desk, call, found, url)

    return await desk.gated(call, GO, body, found)


async def back(desk: Desk, call: ToolCall, tab: TabId = None) -> Result:
    """Go back to the previous page of a tab."""
    found = desk.tab(tab)

    async def body(**_: object) -> Result:
        async with desk.acting(found, call):
            history = await found.cdp.send("Page.getNavigationHistory")
            earlier = history["entries"][: history["currentIndex"]]
            if not earlier or not place_of(earlier[-1]["url"]).host:
                raise BrowserError("This tab has no earlier page.")
            found.leaving = True
            await found.cdp.send("Page.navigateToHistoryEntry", {"entryId": earlier[-1]["id"]})
            await desk.settle(found)
            return await desk.report(found)

    return await desk.gated(call, RETURN, body, found)


async def activate_tab(desk: Desk, call: ToolCall, tab: str) -> Result:
    """Make a tab the active one, which the other tools then use by default."""
    found = desk.tab(tab)

    async def body(**_: object) -> Result:
        async with desk.holding(found, call):
            await found.page.bring_to_front()
            desk.activate(found)
            return await desk.report(found)

    return await desk.gated(call, READ, body, found)


async def group_tabs(
    desk: Desk,
    call: ToolCall,
    tabs: Annotated[list[str], Field(min_length=1)],
    group: Annotated[str | None, Field(max_length=80, description="None ungroups.")] = None,
) -> Result:
    """Put tabs in a named group, to keep track of them. It does not change what they may do."""
    found = [desk.tab(id) for id in tabs]

    async def body(**_: object) -> Result:
        for tab in found:
            tab.group = group or None
        return await _listing(desk)

    return await desk.gated(call, READ, body)


async def close_tab(desk: Desk, call: ToolCall, tab: TabId = None) -> Result:
    """Close a tab, even one that does not respond."""
    found = desk.tab(tab)

    async def body(**_: object) -> Result:
        await desk.engine.close_tab(found)
        return {"closed": found.id, "active": desk.active and desk.active.id}

    return await desk.gated(call, READ, body)


def _screen(
    desk: Desk, call: ToolCall, url: str, site: SiteSettings | None, *, public: bool
) -> None:
    """Refuse now what the tab could never do, so that nobody is asked about it."""
    if (place := place_of(url)).host:
        desk.referee.enforce(Fetch(url), desk.engine.traffic.bounds(site, public=public), call)
        desk.referee.forbid_payment_host(place, call)


async def _go(desk: Desk, call: ToolCall, tab: Tab, url: str) -> Result:
    async with desk.acting(tab, call):
        tab.expected = url
        reply = await tab.cdp.send("Page.navigate", {"url": url})
        if reply.get("isDownload"):
            await tab.changes.until(lambda: tab.refusal, 5)
        await desk.settle(tab)
        if failure := reply.get("errorText", "").replace("net::ERR_HTTP_RESPONSE_CODE_FAILURE", ""):
            if tab.unreachable:
                raise tab.unreachable[1]
            raise BrowserError(f"{quoted(url)} could not be loaded ({failure}).")
        return await desk.report(tab)


async def _listing(desk: Desk) -> Result:
    listed = []
    for tab in [tab for tab in desk.engine.tabs.values() if tab.ready]:
        target = await desk.engine.describe(tab.target)
        entry = {"tab": tab.id, "kind": tab.kind, "site": tab.site, "group": tab.group}
        entry |= {"url": target.get("url"), "title": printable(target.get("title", "")[:200])}
        listed.append({k: v for k, v in entry.items() if v} | {"active": tab is desk.active})
    return {"tabs": listed}
