"""One Chromium in which every request belongs to a guarded tab, or is refused."""

from __future__ import annotations

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from playwright.async_api import BrowserContext, Dialog, Error, Frame, Page, Playwright

from agentguard.browser import chromium, guards
from agentguard.browser.enforcement import PAGE_CALL, Enforcer
from agentguard.browser.errors import BrowserError
from agentguard.browser.guards import TabKind
from agentguard.browser.interception import Interceptor
from agentguard.browser.proxy import TabProxy
from agentguard.browser.tab import ChangeSignal, Tab
from agentguard.confine.proxy import Proxy, Resolver
from agentguard.core.actions import Fetch, Use
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Finding, settle
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted

_log = logging.getLogger("agentguard.browser")
_FRAME_SECONDS = 5
"""How long a request waits for word of which tab its frame is in."""


class GuardedBrowser:
    """Each kind of tab has its own cookies and its own proxy. Only site tabs use the profile."""

    def __init__(
        self, enforcer: Enforcer, reserved: set[int], resolver: Resolver | None, *, driven: bool
    ) -> None:
        self.enforcer = enforcer
        self.interceptor = Interceptor(enforcer, reserved)
        self.changes = ChangeSignal()
        self.tabs: dict[str, Tab] = {}
        self._reserved = reserved
        self._resolver = resolver
        self._driven = driven
        self._numbers = itertools.count(1)
        self._contexts: dict[TabKind, BrowserContext] = {}
        self._proxies: list[Proxy] = []
        self._opening = asyncio.Lock()
        self._refused: set[str] = set()
        self._gone: deque[str] = deque(maxlen=1000)
        """The frames of tabs that were closed lately."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._unwatch: Callable[[], None] | None = None

    async def start(self, stack: AsyncExitStack, playwright: Playwright) -> None:
        self._stack, gate = stack, self.enforcer.gate
        folder = stack.enter_context(chromium.profile(gate))
        context = await chromium.launch(playwright, gate.policy, folder, await self._proxy("site"))
        stack.push_async_callback(self._close, context)
        assert context.browser
        self._chromium = context.browser
        # On the browser's session, since a page's misses popups, workers and other processes.
        self._cdp = await self._chromium.new_browser_cdp_session()
        self._cdp.on("Fetch.requestPaused", lambda event: self._spawn(self._paused(event)))
        await self._cdp.send("Fetch.enable")
        self._keep("site", context)
        self.first_pages = list(context.pages)

    async def context(self, kind: TabKind) -> BrowserContext:
        async with self._opening:
            if kind not in self._contexts:
                proxy = chromium.through(await self._proxy(kind))
                context = await self._chromium.new_context(proxy=proxy, accept_downloads=False)
                self._keep(kind, context)
        return self._contexts[kind]

    async def open(self, kind: TabKind, site: str | None, call: ToolCall) -> Tab:
        context = await self.context(kind)
        async with self._opening:
            self.require_room(call)
            page = await BrowserContext.new_page(context)
            cdp = await context.new_cdp_session(page)
            target = (await cdp.send("Target.getTargetInfo"))["targetInfo"]["targetId"]
            tab = self._add(kind, site, target)
            tab.call = call
            self._listen(tab, page)
            await tab.bind(page, cdp)
        return tab

    def require_room(self, call: ToolCall) -> None:
        if len(self.tabs) >= (most := self.enforcer.settings.max_tabs):
            self.enforcer.refuse(guards.tab_limit(most), call, Use("browser_control"))

    async def close_tab(self, tab: Tab) -> None:
        self._forget(tab)
        await self._discard(tab.target)

    def halt(self, tab: Tab) -> None:
        """Abort what a tab is loading, and what it is asking about."""
        tab.withdraw_questions()
        if tab.ready:
            self._spawn(tab.cdp.send("Page.stopLoading"))

    def _add(self, kind: TabKind, site: str | None, target: str) -> Tab:
        tab = Tab(f"t{next(self._numbers)}", kind, site, target, self.changes, driven=self._driven)
        self.tabs[tab.id] = tab
        return tab

    async def _discard(self, target: str) -> None:
        async def insist() -> None:
            # Chromium loses a close that meets a navigation. It fails once the target has gone.
            for _ in range(5):
                await asyncio.sleep(1)
                await self._cdp.send("Target.closeTarget", {"targetId": target})

        self._refused.add(target)
        self._spawn(insist())
        with suppress(Error):
            await self._cdp.send("Target.closeTarget", {"targetId": target})

    def _forget(self, tab: Tab) -> None:
        tab.closed = True
        tab.withdraw_questions()
        if self.tabs.pop(tab.id, None):
            tab.family.remove(tab)
            self._gone += tab.frames.ids
        self.changes.announce()

    async def _proxy(self, kind: TabKind) -> str:
        def tabs() -> list[Tab]:
            return [tab for tab in self.tabs.values() if tab.kind == kind]

        proxy = TabProxy(
            self.enforcer, self._reserved, tabs, self._watch_for_stop, self._resolver
        ).proxy
        self._proxies.append(await self._stack.enter_async_context(proxy))
        self._reserved.add(proxy.port)
        return proxy.url

    def _keep(self, kind: TabKind, context: BrowserContext) -> None:
        self._contexts[kind] = context
        context.on("page", lambda page: self._spawn(self._appeared(page)))

    async def _close(self, context: BrowserContext) -> None:
        if self._unwatch:
            self._unwatch()
        for tab in list(self.tabs.values()):
            self._forget(tab)
        with suppress(Error):
            await context.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            error = None if task.cancelled() else task.exception()
            # Playwright's errors here mean that the page or the request has gone.
            if error and not isinstance(error, Error | Blocked):
                _log.error("A browser event could not be handled", exc_info=error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)

    def _watch_for_stop(self) -> None:
        def stopped() -> None:
            self._unwatch = None
            for proxy in self._proxies:
                proxy.drop_connections()
            for tab in self.tabs.values():
                self.halt(tab)

        if self._unwatch is None:
            loop = asyncio.get_running_loop()
            self._unwatch = self.enforcer.session.on_stop(
                lambda: loop.call_soon_threadsafe(stopped)
            )

    async def _paused(self, event: dict[str, Any]) -> None:
        reply, tab = {"requestId": event["requestId"]}, None
        try:
            if tab := await self._owner(event):
                await self.interceptor.admit(tab, event)
            self._watch_for_stop()
        except BaseException:
            # An aborted navigation leaves the old page in place, with no error page.
            reason = "Aborted" if event["resourceType"] == "Document" else "BlockedByClient"
            self._spawn(self._cdp.send("Fetch.failRequest", reply | {"errorReason": reason}))
            if tab and tab.opener and event["frameId"] == tab.target:
                self._spawn(self.close_tab(tab))
            raise
        await self._cdp.send("Fetch.continueRequest", reply)

    def _tab_with(self, frame: str) -> Tab | None:
        return next((tab for tab in self.tabs.values() if frame in tab.frames.ids), None)

    async def _owner(self, event: dict[str, Any]) -> Tab | None:
        frame, request = event.get("frameId", ""), event["request"]
        fetch = Fetch(request["url"], request["method"])
        # A service worker would answer navigations out of our sight.
        if "Service-Worker" not in request["headers"]:
            if tab := self._tab_with(frame):
                return tab
            target = await self.describe(frame)
            if target.get("type") == "page":
                if tab := await self._popup(target, fetch):
                    return tab
            elif "worker" not in target.get("type", ""):
                await self.changes.until(lambda: self._tab_with(frame), _FRAME_SECONDS)
                if tab := self._tab_with(frame):
                    return tab
        if frame in self._gone:  # A closed tab's last requests, such as its icon's, are no news.
            raise Blocked(settle([guards.OWNERLESS]))
        self.enforcer.refuse(guards.OWNERLESS, PAGE_CALL, fetch)
        return None

    async def describe(self, id: str) -> dict[str, Any]:
        """What the browser knows of a target, without asking a page that may be busy."""
        with suppress(Error):
            if id:
                reply = await self._cdp.send("Target.getTargetInfo", {"targetId": id})
                return dict(reply["targetInfo"])
        return {}

    async def _popup(self, target: dict[str, Any], fetch: Fetch) -> Tab | None:
        """Adopt a window that a page has opened, or close it."""
        id = target["targetId"]
        if (known := self._tab_with(id)) or id in self._refused:
            return known
        opener = self._tab_with(target.get("openerId", ""))
        try:
            if opener is None:
                raise Blocked(settle([guards.OWNERLESS]))
            if self.enforcer.settings.popups == "block":
                self.enforcer.refuse(guards.POPUP, opener.call, fetch)
            self.require_room(opener.call)
        except Blocked as blocked:
            self._refused.add(id)
            self._spawn(self._discard(id))
            if opener:
                opener.stopped_by(blocked)
                opener.popups_due = max(0, opener.popups_due - 1)
                self.changes.announce()
                raise
            return None
        tab = self._add(opener.kind, opener.site, id)
        tab.opener, tab.call, tab.group = opener, opener.call, opener.group
        tab.family = opener.family
        tab.family.append(tab)
        tab.public, tab.approved = opener.public, dict(opener.approved)
        opener.popups_due = max(0, opener.popups_due - 1)
        return tab

    async def _appeared(self, page: Page) -> None:
        async with self._opening:
            if any(tab.ready and tab.page is page for tab in self.tabs.values()):
                return
        cdp = await page.context.new_cdp_session(page)
        target = (await cdp.send("Target.getTargetInfo"))["targetInfo"]
        if tab := await self._popup(target, Fetch(page.url)):
            if tab.opener:
                tab.opener.note(f"The page opened the tab {tab.id}.")
            self._listen(tab, page)
            await tab.bind(page, cdp)

    def _listen(self, tab: Tab, page: Page) -> None:
        def follow(frame: Frame) -> None:
            self._spawn(tab.frames.follow(page, frame))

        def refuse(finding: Finding, action: Fetch | Use) -> None:
            self.enforcer.record(decision := settle([finding]), "blocked", tab.call, action)
            tab.stopped_by(Blocked(decision))
            self.changes.announce()

        for frame in page.frames:
            follow(frame)
        page.on("framenavigated", follow)
        page.on("close", lambda _: self._forget(tab))
        page.on("crash", lambda _: self._spawn(self.close_tab(tab)))
        page.on("download", lambda download: refuse(guards.DOWNLOAD, Fetch(download.url)))
        tab.frames.on_file_chooser = lambda: refuse(guards.UPLOAD, Use("browser_control"))
        if self._driven:
            page.on("dialog", lambda dialog: self._spawn(_answer(tab, dialog)))


async def _answer(tab: Tab, dialog: Dialog) -> None:
    accept = tab.accepts_dialog or dialog.type == "beforeunload"
    if dialog.type != "beforeunload":
        fate = "accepted" if accept else "dismissed"
        if dialog.type == "confirm" and not accept:
            fate += " (browser_click accepts it with confirm=true)"
        tab.note(f"The page's {dialog.type} dialog was {fate}. It said: {quoted(dialog.message)}")
    await (dialog.accept() if accept else dialog.dismiss())


def kind_of(enforcer: Enforcer, site: str | None, call: ToolCall) -> TabKind:
    """The kind of tab that opening `site`, or no site, would give."""
    sites = enforcer.settings.sites
    names = f"The sites are: {', '.join(sites)}." if sites else "The policy has no sites."
    if site is None:
        if not enforcer.settings.navigation_tabs:
            reason = f"Navigation tabs are off. Open a tab for a site. {names}"
            enforcer.refuse(guards.denial(reason, "tab.kind"), call)
        return "navigation"
    if site not in sites:
        raise BrowserError(f"There is no site {quoted(site)}. {names}")
    return sites[site].kind
