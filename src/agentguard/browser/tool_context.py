"""What the tools share: finding a tab, going through the gate, and waiting for a page."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any, TypeAlias

from playwright.async_api import Error, Request, Response
from pydantic import Field

from agentguard.browser.errors import BrowserError
from agentguard.browser.guarded_browser import GuardedBrowser
from agentguard.browser.isolated_scripts import IsolatedWorld
from agentguard.browser.tab import Tab
from agentguard.browser.urls import host_port_of, instructions_for
from agentguard.core.calls import ToolCall, ToolSpec
from agentguard.core.text import printable, quoted

Result: TypeAlias = dict[str, Any]
TabId: TypeAlias = Annotated[
    str | None, Field(description="A tab's id, such as t1. By default, the active tab.")
]

READ = ToolSpec(category="read")
GO = ToolSpec(fetches="url?")
RETURN = ToolSpec(category="fetch")
CONTROL = ToolSpec(category="browser_control")

_DATA_SECONDS = 3
"""How long reading a page waits for the data that its scripts have asked for."""
_GRACE_SECONDS = 5
"""How long a page that can be read is given to finish its images and requests."""
_TICK_SECONDS = 0.05


class ToolContext:
    def __init__(self, browser: GuardedBrowser) -> None:
        self.browser = browser
        self.enforcer = browser.enforcer
        self._active: Tab | None = None

    @property
    def active(self) -> Tab | None:
        if self._active and not self._active.closed:
            return self._active
        return next((tab for tab in reversed(self.browser.tabs.values()) if tab.ready), None)

    def activate(self, tab: Tab) -> None:
        self._active = tab

    def tab(self, id: str | None) -> Tab:
        tabs = {tab.id: tab for tab in self.browser.tabs.values() if tab.ready}
        if not tabs:
            raise BrowserError("No tab is open. Open one with browser_open_tab.")
        if found := self.active if id is None else tabs.get(id):
            return found
        raise BrowserError(f"There is no tab {quoted(id or '')}. The tabs are: {', '.join(tabs)}.")

    async def gated(
        self,
        call: ToolCall,
        spec: ToolSpec,
        body: Callable[..., Awaitable[Result]],
        tab: Tab | None = None,
        **known: object,
    ) -> Result:
        """Run `body` through the gate. `known` adds to what a person is shown, and rules see."""

        async def checked(**arguments: Any) -> Result:
            self.enforcer.recheck(call)
            result = await body(**arguments)
            self.enforcer.recheck(call)
            return result

        if tab:
            site = self.browser.interceptor.site(tab)
            spec = replace(spec, untrusted=True, private=bool(site and site.private))
            known["tab"] = tab.id
        arguments = {k: v for k, v in {**call.arguments, **known}.items() if v is not None}
        # As defaults too, so that a step of a plan need not foresee what the model did not give.
        checked.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value)
                for name, value in known.items()
                if call.arguments.get(name) is None
            ]
        )
        session = self.enforcer.session
        result: Result = await session.gate.acall(
            call.tool, arguments, checked, call_id=call.id, session=session, spec=spec
        )
        return result

    @asynccontextmanager
    async def holding(self, tab: Tab, call: ToolCall) -> AsyncIterator[None]:
        """Have a tab to ourselves, for no longer than the policy's timeout."""
        async with tab.lock:
            self.enforcer.recheck(call)
            try:
                async with self._time_limit():
                    if tab.closed:
                        raise BrowserError(f"The tab {tab.id} has been closed.")
                    yield
            except TimeoutError:
                self.browser.halt(tab)
                seconds = self.enforcer.settings.timeout
                raise BrowserError(
                    f"The page did not respond in {seconds:g} seconds. Retry, or close the tab."
                ) from None
            except Error as error:
                said = printable(error.message.partition("\n")[0])
                raise BrowserError(f"The page changed or closed ({said}). Read it again.") from None

    @asynccontextmanager
    async def acting(self, tab: Tab, call: ToolCall) -> AsyncIterator[None]:
        """`holding`, with all that the page sends meanwhile decided under this call."""
        async with self.holding(tab, call):
            tab.call = self.enforcer.session.current_call or call
            tab.acting, tab.refusal, tab.unreachable, tab.popups_due = True, None, None, 0
            tab.moved = False
            try:
                yield
            except asyncio.CancelledError:
                self.browser.halt(tab)
                raise
            finally:
                tab.acting, tab.expected, tab.accepts_dialog, tab.parts = False, None, False, None

    async def world(self, tab: Tab) -> IsolatedWorld:
        await tab.changes.until(lambda: tab.target in tab.frames.documents or tab.closed, None)
        if tab.closed:
            raise BrowserError(f"The tab {tab.id} has been closed.")
        return tab.frames.documents[tab.target]

    async def settle(self, tab: Tab) -> None:
        """Wait for what an action has set off. Raises if that was refused."""

        def busy() -> bool:
            popups = (other for other in self.browser.tabs.values() if other.opener is tab)
            return not tab.closed and bool(tab.questions or not tab.parsed or any(popups))

        until = tab.changes.until
        await until(lambda: tab.closed or not (tab.leaving or tab.popups_due), _GRACE_SECONDS)
        tab.leaving = False
        await until(lambda: not busy(), None)
        await until(lambda: tab.closed or not tab.loading or tab.questions, _GRACE_SECONDS)
        await until(lambda: not busy(), None)
        if tab.refusal and not tab.moved:
            raise tab.refusal
        if tab.refusal:  # The call did its job, and then the new page tried something.
            tab.note(str(tab.refusal))

    @asynccontextmanager
    async def input(self, tab: Tab, world: IsolatedWorld) -> AsyncIterator[None]:
        """Around a click or a key: afterwards, wait for its requests and its navigation."""
        with _requests_of(tab) as open_requests:
            yield
            await _idle(world)
            if open_requests:
                await tab.changes.until(lambda: not open_requests or tab.questions, _GRACE_SECONDS)
                await tab.changes.until(lambda: not tab.questions, None)
                await tab.changes.until(lambda: not open_requests or tab.moved, 1)
                await _idle(world)
        await self.settle(tab)

    async def await_data(self, tab: Tab) -> None:
        """Give a page that draws itself from fetched data the time to do so."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DATA_SECONDS):
                while tab.fetches.younger(_DATA_SECONDS) and not tab.closed:
                    await tab.changes.until(lambda: not tab.fetches.younger(_DATA_SECONDS), 0.5)
                    await _idle(await self.world(tab))
        if tab.fetches.younger():
            tab.note("The page is still loading data. If something is missing, read it again.")

    async def report(self, tab: Tab) -> Result:
        """Where a tab is now, the operator's guidance for there, and what has happened to it."""
        if tab.closed:
            return {"tab": tab.id, "closed": True}
        about = await self.read(tab, lambda world: world.run("about"))
        if about["url"].startswith("chrome-error:"):
            about["url"] = (await self.browser.describe(tab.target)).get("url", about["url"])
        if about.pop("type") == "application/pdf":
            tab.note("This is a PDF, which cannot be read here. Ask the person for its text.")
        result: Result = {"tab": tab.id, **about, "title": printable(about["title"])}
        if tab.unreachable and tab.acting and tab.unreachable[0] == host_port_of(about["url"]):
            raise tab.unreachable[1]
        if guidance := instructions_for(self.enforcer.settings.instructions, about["url"]):
            result["operator_instructions"] = guidance
        if tab.notes:
            result["notes"], tab.notes = list(tab.notes), {}
        return result

    async def read(self, tab: Tab, how: Callable[[IsolatedWorld], Awaitable[Any]]) -> Any:
        """Read the document or, if it goes meanwhile, the one that takes its place."""
        for _ in range(3):
            world = await self.world(tab)
            with suppress(Error):
                return await how(world)
            await tab.changes.until(
                lambda old=world: tab.parsed and tab.frames.documents.get(tab.target) is not old,  # type: ignore[misc]
                _GRACE_SECONDS,
            )
        return await how(await self.world(tab))

    @asynccontextmanager
    async def _time_limit(self) -> AsyncIterator[None]:
        """The time that a person takes to answer does not count."""
        loop = asyncio.get_running_loop()

        async def extend(limit: asyncio.Timeout) -> None:
            while not limit.expired():
                if any(tab.questions for tab in self.browser.tabs.values()):
                    limit.reschedule(loop.time() + self.enforcer.settings.timeout)
                await asyncio.sleep(_TICK_SECONDS)

        async with asyncio.timeout(self.enforcer.settings.timeout) as limit:
            extending = asyncio.create_task(extend(limit))
            try:
                yield
            finally:
                extending.cancel()


async def _idle(world: IsolatedWorld) -> None:
    with suppress(Error):  # The document has gone, as it does when a link is followed.
        await world.run("idle")


@contextmanager
def _requests_of(tab: Tab) -> Iterator[set[Request]]:
    """The requests that scripts start meanwhile, until they are answered."""
    pending: set[Request] = set()

    def started(request: Request) -> None:
        if request.resource_type in ("xhr", "fetch"):
            pending.add(request)

    def ended(request: Request) -> None:
        pending.discard(request)
        tab.changes.announce()

    def answered(response: Response) -> None:
        ended(response.request)

    listeners = {"request": started, "response": answered, "requestfailed": ended}
    for event, listener in listeners.items():
        tab.page.on(event, listener)  # type: ignore[call-overload]
    try:
        yield pending
    finally:
        for event, listener in listeners.items():
            tab.page.remove_listener(event, listener)
