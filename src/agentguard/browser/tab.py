"""One guarded tab, and what is known of it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import CDPSession, Page

from agentguard.browser.enforcement import PAGE_CALL
from agentguard.browser.fetches import PendingFetches
from agentguard.browser.forms import Submissions
from agentguard.browser.guards import TabKind
from agentguard.browser.isolated_scripts import FrameTracker, IsolatedWorld
from agentguard.browser.urls import HostPort, host_port_of
from agentguard.core.calls import ToolCall
from agentguard.core.errors import Blocked

_MAX_NOTES = 10


class ChangeSignal:
    """Lets tasks wait for a condition on state that events change."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def announce(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, condition: Callable[[], object], seconds: float | None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._event.wait()
        return bool(condition())


@dataclass(eq=False)
class Tab:
    id: str
    kind: TabKind
    site: str | None
    target: str
    """Chromium's id for the page, and for its main frame."""
    changes: ChangeSignal
    page: Page = field(init=False)
    cdp: CDPSession = field(init=False)
    opener: Tab | None = None
    """For a popup, until it has a page of its own."""
    family: list[Tab] = field(default_factory=list)
    """The windows that opened one another, and so can aim their forms at one another."""
    group: str | None = None
    driven: bool = True
    """Tools act on it. Otherwise the user's own code does, at moments that we cannot know."""
    ready: bool = False
    closed: bool = False
    loading: bool = False
    parsed: bool = True
    leaving: bool = False
    """The page has asked to navigate, and the browser has yet to start."""

    public: bool = False
    """It has shown a public site. That is never undone, since a page's requests can outlive it."""
    call: ToolCall = PAGE_CALL
    """The last call on this tab. What the page does is decided and audited under it."""
    acting: bool = False
    """A call is at work, so that a script's write may be put to a person."""
    expected: str | None = None
    """The URL that the gate has allowed for the running call."""
    approved: dict[HostPort, str] = field(default_factory=dict)
    """Where its documents were allowed from, each with the id of the call."""
    paying: set[HostPort] = field(default_factory=set)
    dialled: set[tuple[HostPort, bool]] = field(default_factory=set)
    """Where its allowed requests go, and whether through a tunnel."""
    questions: set[asyncio.Task[Any]] = field(default_factory=set)
    """Requests that may be waiting for a person."""
    departure: asyncio.Task[Any] | None = None
    refusal: Blocked | None = None
    """What stopped the running call's navigation, form or download."""
    moved: bool = False
    """The running call has reached a new page."""
    unreachable: tuple[HostPort, Blocked] | None = None
    """The last server whose address the proxy would not dial."""
    popups_due: int = 0
    """Windows that the page has opened, and that Chromium has yet to tell us of."""
    accepts_dialog: bool = False

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    notes: dict[str, None] = field(default_factory=dict)
    submissions: Submissions = field(default_factory=Submissions)
    next_ref: int = 1
    refs: list[tuple[range, IsolatedWorld]] = field(default_factory=list)
    parts: tuple[object, list[str]] | None = None
    """The content as last cut into pages, and what it was made from."""

    def __post_init__(self) -> None:
        self.frames = FrameTracker(self.submissions, self.changes.announce)
        self.frames.ids.add(self.target)
        self.family.append(self)
        self.fetches = PendingFetches(self.changes.announce)

    async def bind(self, page: Page, cdp: CDPSession) -> None:
        self.page, self.cdp = page, cdp
        cdp.on("Page.frameStartedLoading", lambda event: self._load(event, True))
        cdp.on("Page.frameStoppedLoading", lambda event: self._load(event, False))
        cdp.on("Page.frameRequestedNavigation", self._requested)
        cdp.on("Page.frameNavigated", self._navigated)
        cdp.on("Page.domContentEventFired", self._parsed)
        cdp.on("Page.windowOpen", self._opened)
        await self.frames.enter(cdp)
        self.ready, self.opener = True, None
        self.changes.announce()

    def approve(self, server: HostPort, *, leaving: bool) -> None:
        self.approved.pop(server, None)
        self.approved[server] = self.call.id
        if leaving:
            self.dialled.clear()

    def note(self, text: str) -> None:
        """Something for the next result to tell the agent."""
        if len(self.notes) < _MAX_NOTES:
            self.notes[text] = None

    def stopped_by(self, blocked: Blocked) -> None:
        if self.acting and self.refusal is None:
            self.refusal = blocked
        else:
            self.note(str(blocked))

    @contextmanager
    def question(self) -> Iterator[None]:
        task = asyncio.current_task()
        assert task
        self.questions.add(task)
        try:
            yield
        finally:
            self.questions.discard(task)
            self.changes.announce()

    def withdraw_questions(self) -> None:
        for task in self.questions:
            task.cancel()

    def _load(self, event: dict[str, Any], loading: bool) -> None:
        if event["frameId"] == self.target:
            self.loading, self.parsed, self.leaving = loading, not loading, False
            self.changes.announce()

    def _requested(self, event: dict[str, Any]) -> None:
        if event["frameId"] == self.target and event["disposition"] == "currentTab":
            self.leaving = event["url"].startswith("http")

    def _opened(self, _: object) -> None:
        self.popups_due += 1

    def _parsed(self, _: object) -> None:
        self.parsed = True
        self.changes.announce()

    def _navigated(self, event: dict[str, Any]) -> None:
        if event["frame"]["id"] == self.target:
            self.refs, self.parts, self.moved = [], None, True
            self.parsed, self.leaving = not self.loading, False
            self.submissions.clear()
            self.fetches.clear()
            # An answer given once ends with its page. The newest may be for the next page already.
            kept = {host_port_of(event["frame"]["url"]), *list(self.approved)[-1:]}
            self.approved = {server: id for server, id in self.approved.items() if server in kept}
            self.paying &= kept
