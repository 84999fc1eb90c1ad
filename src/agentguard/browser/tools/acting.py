"""Tools that work a page's controls."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from agentguard.browser import guards
from agentguard.browser.elements import Element, Target, find
from agentguard.browser.enforcement import PAYMENT
from agentguard.browser.forms import classify_field
from agentguard.browser.tab import Tab
from agentguard.browser.tool_context import CONTROL, Result, TabId, ToolContext
from agentguard.core.actions import Use
from agentguard.core.calls import ToolCall
from agentguard.policy.engine.secrets import REFERENCE

_USE = Use("browser_control")
_DIRECTIONS = {"down": (0, 1), "up": (0, -1), "right": (1, 0), "left": (-1, 0)}


async def click(
    context: ToolContext,
    call: ToolCall,
    target: Target,
    tab: TabId = None,
    confirm: Annotated[bool, Field(description="Accept a dialog that the click opens.")] = False,
) -> Result:
    """Click a link, a button or another element, and wait for the requests that it starts."""

    async def act(found: Tab, element: Element, _: dict[str, Any]) -> None:
        found.accepts_dialog = confirm
        await found.page.mouse.click(*await element.point())

    return await _work(context, call, context.tab(tab), target, act, sends=None)


async def type_text(
    context: ToolContext,
    call: ToolCall,
    target: Target,
    text: Annotated[str, Field(max_length=100_000)],
    tab: TabId = None,
    submit: Annotated[bool, Field(description="Press Enter afterwards.")] = False,
) -> Result:
    """Replace the text in a field. Password, card and file fields are restricted."""

    async def act(found: Tab, element: Element, checked: dict[str, Any]) -> None:
        kind = (field := element.facts["field"]) and field["attributes"]["type"]
        secret = checked["text"] != text
        await element.world.run("fill", element.ref, checked["text"], kind, secret)
        if submit:
            await found.page.keyboard.press("Enter")

    return await _work(context, call, context.tab(tab), target, act, sends=submit, text=text)


async def select(
    context: ToolContext,
    call: ToolCall,
    target: Target,
    values: Annotated[list[str] | str, Field(description="The options, by value or by label.")],
    tab: TabId = None,
) -> Result:
    """Choose options in a <select> menu."""

    async def act(found: Tab, element: Element, _: dict[str, Any]) -> None:
        await element.world.run(
            "choose", element.ref, [values] if isinstance(values, str) else values
        )

    return await _work(context, call, context.tab(tab), target, act, sends=False, text="")


async def drag(
    context: ToolContext, call: ToolCall, target: Target, to: Target, tab: TabId = None
) -> Result:
    """Drag one element onto another."""

    async def act(found: Tab, element: Element, _: dict[str, Any]) -> None:
        destination, mouse = await find(found, await context.world(found), to), found.page.mouse
        # Pressing and releasing on one element is a click.
        _screen(context, call, found, destination, sends=None, text=None)
        await destination.point()
        x, y = await element.point()
        await mouse.move(x, y)
        await mouse.down()
        try:
            await mouse.move(x + 5, y + 5)
            await mouse.move(*await destination.point(), steps=4)
        finally:
            await mouse.up()

    return await _work(context, call, context.tab(tab), target, act, sends=None)


async def scroll(
    context: ToolContext,
    call: ToolCall,
    direction: Literal["down", "up", "left", "right"] | None = None,
    screens: Annotated[float, Field(gt=0, le=100)] = 1,
    target: Target | None = None,
    tab: TabId = None,
) -> Result:
    """Scroll the page, or the box that holds `target`. With only `target`, bring that into view.

    browser_get_content reads the whole page anyway. Scroll for screenshots, or to load more.
    """
    found = context.tab(tab)
    x, y = _DIRECTIONS[direction or "down"] if direction or not target else (0, 0)

    async def body(**_: object) -> Result:
        async with context.acting(found, call):
            world, ref = await context.world(found), None
            if target:
                element = await find(found, world, target)
                world, ref = element.world, element.ref
            async with context.input(found, world):
                position = await world.run("scroll", ref, x * screens, y * screens)
                await world.run("drawn")
            return await context.report(found) | {"position": position}

    return await context.gated(call, CONTROL, body, found)


async def _work(
    context: ToolContext,
    call: ToolCall,
    tab: Tab,
    target: str,
    act: Callable[[Tab, Element, dict[str, Any]], Awaitable[None]],
    *,
    sends: bool | None,
    text: str | None = None,
) -> Result:
    """Screen an element, get consent, screen it as it is by then, and act on it."""
    async with context.holding(tab, call):
        element = await find(tab, await context.world(tab), target)
    _screen(context, call, tab, element, sends=sends, text=text)

    async def body(**checked: Any) -> Result:
        async with context.acting(tab, call):
            now = await element.again()
            if _screen(context, call, tab, now, sends=sends, text=text):
                with tab.question():
                    await context.enforcer.require(PAYMENT, tab.call)
                now = await element.again()
                _screen(context, call, tab, now, sends=sends, text=text)
            async with context.input(tab, now.world):
                await act(tab, now, checked)
            return await context.report(tab)

    # A secret is bound to hosts, and goes to the page that it is typed into.
    spec = replace(CONTROL, fetches="page") if REFERENCE.search(text or "") else CONTROL
    return await context.gated(
        call, spec, body, tab, element=element.label, page=element.facts["url"]
    )


def _screen(
    context: ToolContext,
    call: ToolCall,
    tab: Tab,
    element: Element,
    *,
    sends: bool | None,
    text: str | None,
) -> bool:
    """Refuse what no answer could allow. Returns whether `payment` still needs consent.

    `sends` is None for a click, which sends a form if it is on a submit button.
    """
    enforcer, form, field = context.enforcer, element.form, element.facts["field"]
    alone = classify_field(field) if field else None
    kind = field["attributes"]["type"] if field else None
    sends = bool(form) and (element.facts["submits"] if sends is None else sends)
    if pays := bool((form and form.form.payment) or (alone and alone.payment)):
        enforcer.forbid_payment("This control is part of a payment.", call)
    if kind == "file":
        enforcer.refuse(guards.UPLOAD, call, _USE)
    if text is not None and alone and alone.sensitive and (kind == "password" or not pays):
        site = context.browser.interceptor.site(tab)
        if not (site and site.sign_in):
            enforcer.refuse(guards.SENSITIVE_FIELD, call, _USE)
        elif not REFERENCE.fullmatch(text):
            enforcer.refuse(guards.PLAIN_PASSWORD, call, _USE)
    if form and sends:
        context.browser.interceptor.screen_form(tab, form, call, by_script=True)
    # A form that is sent is asked about as it goes.
    return pays and (text is not None or not sends)
