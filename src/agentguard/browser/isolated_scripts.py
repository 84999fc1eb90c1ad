"""Our scripts in each frame of a page, in an isolated world that the page cannot reach."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from typing import Any

from playwright.async_api import CDPSession, Error, Frame, Page

from agentguard.browser.errors import BrowserError
from agentguard.browser.forms import Submissions
from agentguard.guards.forms import FormClassifier

_NAME = "agentguard"
_SCRIPTS = ("references", "visibility", "typography", "scrolling", "snapshot", "actions")
_BINDING = "reportForm"
_CATCH_UP_SECONDS = 1


@cache
def _source() -> str:
    scripts = files(__package__).joinpath("scripts")
    parts = (scripts.joinpath(f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return f"(describeForm => {{\n{''.join(parts)}}})({FormClassifier.live_script()})"


@dataclass(eq=False)
class IsolatedWorld:
    """One document."""

    cdp: CDPSession
    context: dict[str, Any]
    owner: tuple[IsolatedWorld, str] | None = None
    """The document that holds this one's frame, and the frame's reference there."""

    async def run(self, function: str, *arguments: object) -> Any:
        found = await self._call(function, arguments, by_value=True)
        if isinstance(value := found.get("value"), dict) and "problem" in value:
            raise BrowserError(value["problem"])
        return value

    async def frame_in(self, ref: str) -> str | None:
        """The id of the frame that an element holds."""
        handle = {"objectId": (await self._call("element", (ref,), by_value=False)).get("objectId")}
        if handle["objectId"] is None:
            return None
        node = (await self.cdp.send("DOM.describeNode", handle))["node"]
        await self.cdp.send("Runtime.releaseObject", handle)
        return str(node["frameId"]) if "frameId" in node else None

    async def _call(self, function: str, arguments: tuple[object, ...], *, by_value: bool) -> Any:
        reply = await self.cdp.send(
            "Runtime.evaluate",
            {
                "expression": f"agentguard.{function}(...{json.dumps(arguments)})",
                "uniqueContextId": self.context["uniqueId"],
                "returnByValue": by_value,
                "awaitPromise": True,
            },
        )
        if failure := reply.get("exceptionDetails"):
            said = failure.get("exception", {}).get("description", failure["text"])
            raise BrowserError(f"The page could not be read: {said.splitlines()[0]}")
        return reply["result"]


class FrameTracker:
    """Follows the frames of one page, those in other processes too."""

    def __init__(self, submissions: Submissions, changed: Callable[[], None]) -> None:
        self.ids: set[str] = set()
        self.documents: dict[str, IsolatedWorld] = {}
        self.on_file_chooser: Callable[[], None] = lambda: None
        self._submissions = submissions
        self._changed = changed
        self._followed: dict[Frame, CDPSession | None] = {}

    async def enter(self, cdp: CDPSession) -> None:
        cdp.on("Runtime.executionContextCreated", partial(self._created, cdp))
        cdp.on("Runtime.executionContextDestroyed", self._destroyed)
        cdp.on("Runtime.bindingCalled", lambda e: self._submissions.add(json.loads(e["payload"])))
        cdp.on("Page.frameAttached", lambda event: self._add(event["frameId"]))
        cdp.on("Page.frameRequestedNavigation", self._requested)
        cdp.on("Page.fileChooserOpened", lambda _: self.on_file_chooser())
        script = {"source": _source(), "worldName": _NAME, "runImmediately": True}
        replies = await asyncio.gather(
            cdp.send("Page.enable"),
            cdp.send("Page.setInterceptFileChooserDialog", {"enabled": True}),
            cdp.send("Runtime.enable"),
            cdp.send("Runtime.addBinding", {"name": _BINDING, "executionContextName": _NAME}),
            cdp.send("Page.addScriptToEvaluateOnNewDocument", script),
            cdp.send("Page.getFrameTree"),
        )
        branches = [replies[-1]["frameTree"]]
        for branch in branches:
            self._add(branch["frame"]["id"])
            branches += branch.get("childFrames", ())

    async def follow(self, page: Page, frame: Frame) -> None:
        """Enter a frame if it has a process of its own. Otherwise its parent's session has it."""
        if frame is page.main_frame or frame in self._followed:
            return
        self._followed[frame] = None
        try:
            cdp = self._followed[frame] = await page.context.new_cdp_session(frame)
        except Error:
            del self._followed[frame]
            return
        cdp.on("close", lambda _: self._forget(frame))
        with suppress(Error):
            await self.enter(cdp)

    async def catch_up(self, frame: str) -> None:
        """Wait for what a frame has reported so far: a script's request can overtake its form."""
        if world := self.documents.get(frame):
            # A page that waits for the request itself cannot answer.
            with suppress(Error, TimeoutError):
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    await world.cdp.send("Runtime.getIsolateId")

    def _forget(self, frame: Frame) -> None:
        self._followed.pop(frame, None)

    def _add(self, frame: str) -> None:
        self.ids.add(frame)
        self._changed()

    def _created(self, cdp: CDPSession, event: dict[str, Any]) -> None:
        if (context := event["context"])["name"] == _NAME:
            self.documents[context["auxData"]["frameId"]] = IsolatedWorld(cdp, context)
            self._changed()

    def _destroyed(self, event: dict[str, Any]) -> None:
        for frame, world in list(self.documents.items()):
            if world.context["uniqueId"] == event["executionContextUniqueId"]:
                del self.documents[frame]

    def _requested(self, event: dict[str, Any]) -> None:
        if event["reason"] == "formSubmissionGet":
            self._submissions.announced.append(event["url"].partition("#")[0])
