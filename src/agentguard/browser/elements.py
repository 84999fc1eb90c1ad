"""From a reference or a selector to an element, in whichever frame it is."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from playwright.async_api import Error
from pydantic import Field

from agentguard.browser.errors import BrowserError
from agentguard.browser.forms import LiveForm
from agentguard.browser.isolated_scripts import IsolatedWorld
from agentguard.browser.tab import Tab
from agentguard.core.text import printable

Target: TypeAlias = Annotated[
    str,
    Field(
        min_length=1,
        max_length=1000,
        description="A reference from browser_get_content, such as e12, or a CSS selector. "
        "A selector can match part of only class, id, name and labels; not of href or value.",
    ),
]

_REF = re.compile(r"(?:\[?(?:data-)?ref=\"?)?e(\d{1,9})\"?\]?")
_PARTIAL_MATCH = re.compile(r"[\^$*~|]\s*(/\*.*?\*/\s*)*=", re.DOTALL)
_HARMLESS_MATCH = re.compile(r"\[(class|id|name|aria-label|placeholder|title|alt)[\^$*~|]=")
_MAX_FRAMES = 50


@dataclass(frozen=True)
class Element:
    world: IsolatedWorld
    ref: str
    facts: dict[str, Any]

    @property
    def label(self) -> str:
        """How it is named to the person who is asked."""
        return printable(f"{self.facts['tag']} {self.facts['name']}".strip())

    @property
    def form(self) -> LiveForm | None:
        return LiveForm(self.facts["form"]) if self.facts["form"] else None

    async def again(self) -> Element:
        """As it is after a wait. It must still be what the call was decided on."""
        now = Element(self.world, self.ref, await self.world.run("describe", self.ref))
        if now.label != self.label:
            raise BrowserError("The element has changed meanwhile. Read the page again.")
        if now.facts["disabled"]:
            raise BrowserError("That control is disabled.")
        return now

    async def point(self, *, scroll: bool = True) -> tuple[float, float]:
        """A point in the window where a click would land on it."""
        owners, world = [], self.world
        while world.owner:
            owners.append(world.owner)
            world = world.owner[0]
        for parent, frame in reversed(owners) if scroll else ():
            await parent.run("reveal", frame)
        point = await self.world.run("point", self.ref, scroll)
        if owners:
            # Another process takes a moment to scroll the page, and to learn where its frame is.
            await world.run("drawn")
        for parent, frame in owners:
            point = await parent.run("outside", frame, point)
        return point["x"], point["y"]


async def find(tab: Tab, top: IsolatedWorld, target: str) -> Element:
    if found := _REF.fullmatch(target.strip()):
        ref = f"e{found[1]}"
        world = next((world for span, world in tab.refs if int(found[1]) in span), None)
        if world is None:
            raise BrowserError(
                f"{ref} is not a reference on this page. Call browser_get_content for current ones."
            )
    elif tab.kind != "developer" and _PARTIAL_MATCH.search(_HARMLESS_MATCH.sub("[id=", target)):
        # Letter by letter, these would spell out a hidden value.
        raise BrowserError(
            "A selector cannot match part of an attribute that may hold a token, such as href or "
            "value. Use a reference from browser_get_content."
        )
    else:
        world, ref = top, (await run_with_refs(tab, top, "find", target))["ref"]
    return Element(world, ref, await world.run("describe", ref))


async def run_with_refs(tab: Tab, world: IsolatedWorld, function: str, *arguments: object) -> Any:
    """Run a function that gives out references, and note whose they are."""
    found = await world.run(function, *arguments, first := tab.next_ref)
    if found["nextRef"] > first:
        tab.refs.append((range(first, found["nextRef"]), world))
        tab.next_ref = found["nextRef"]
    return found


async def documents(
    tab: Tab, top: IsolatedWorld, function: str
) -> AsyncIterator[tuple[IsolatedWorld, dict[str, Any]]]:
    """Run a function in the page, then in the frames that it names. Parents come first."""
    worlds = [top]
    for world in worlds:
        try:
            found = await run_with_refs(tab, world, function)
            for ref in found["frames"][: _MAX_FRAMES - len(worlds)]:
                if inner := tab.frames.documents.get(await world.frame_in(ref) or ""):
                    inner.owner = (world, ref)
                    worlds.append(inner)
        except Error:
            if world is top:
                raise
        else:
            yield world, found
