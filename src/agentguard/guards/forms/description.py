"""A form as plain data: what the HTML reader and the script for live pages both produce."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from agentguard.core.errors import InputTooLarge

MAX_CONTROLS = 20_000
"""The most forms and controls in one page."""

_T = TypeVar("_T")
_TYPED = {"text", "search", "email", "tel", "url", "number", "password", "textarea"}
_BUTTONS = {"submit", "image", "button", "reset"}
_CHOSEN = {"checkbox", "radio", "file", "range", "color"}
_DATES = {"date", "datetime-local", "month", "week", "time"}
_INPUT_TYPES = (_TYPED | _BUTTONS | _CHOSEN | _DATES | {"hidden"}) - {"textarea"}


@dataclass(frozen=True)
class Control:
    tag: str
    attributes: Mapping[str, str]
    label: str = ""
    options: tuple[str, ...] = ()

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")

    @property
    def name(self) -> str:
        return self.get("name")

    @cached_property
    def type(self) -> str:
        """The type that a browser gives it, or the tag of a `select` or `textarea`."""
        stated = self.get("type").lower()
        if self.tag == "input":
            return stated if stated in _INPUT_TYPES else "text"
        if self.tag != "button":
            return self.tag
        if stated in ("submit", "button", "reset"):
            return stated
        return "button" if self.attributes.keys() & {"command", "commandfor"} else "submit"

    @property
    def submits(self) -> bool:
        return self.type in ("submit", "image")

    @property
    def is_button(self) -> bool:
        return self.type in _BUTTONS

    @property
    def is_typed(self) -> bool:
        return self.type in _TYPED


@dataclass(frozen=True)
class Description:
    attributes: Mapping[str, str]
    controls: tuple[Control, ...]
    url: str | None = None
    base: str | None = None
    text: str = ""
    in_search: bool = False
    embeds: tuple[str, ...] = ()
    complete: bool = True
    """False when the markup is so broken that the form may own further controls."""

    @cached_property
    def submitters(self) -> tuple[Control, ...]:
        return tuple(control for control in self.controls if control.submits)


def check_count(count: int) -> None:
    if count > MAX_CONTROLS:
        raise InputTooLarge(f"the page has more than {MAX_CONTROLS:,} forms and controls")


def load(data: object) -> tuple[Description, Control | None]:
    """A description and its submitter from a page's JSON. `TypeError` says what is amiss."""
    form = _expect(data, dict, "the description")
    controls = _expect(form.get("controls"), list, "`controls`")
    check_count(len(controls))
    if "submitter" not in form:
        raise TypeError("`submitter` is missing")
    description = Description(
        attributes=_attributes(form),
        controls=tuple(map(_control, controls)),
        url=_expect(form.get("url"), str, "`url`"),
        base=_expect(form.get("base", form["url"]), str, "`base`"),
        text=_expect(form.get("text", ""), str, "`text`"),
        in_search=_expect(form.get("in_search", False), bool, "`in_search`"),
        embeds=_strings(form, "embeds"),
    )
    if (index := form["submitter"]) is None:
        return description, None
    if type(index) is not int or not 0 <= index < len(controls):
        raise TypeError("`submitter` must be an index into `controls`, or null")
    if not description.controls[index].submits:
        raise TypeError("`submitter` must be a submit button")
    return description, description.controls[index]


def _control(data: object) -> Control:
    control = _expect(data, dict, "a control")
    return Control(
        tag=_expect(control.get("tag"), str, "`tag`").lower(),
        attributes=_attributes(control),
        label=_expect(control.get("label", ""), str, "`label`"),
        options=_strings(control, "options"),
    )


def _attributes(owner: dict[str, Any]) -> dict[str, str]:
    attributes = _expect(owner.get("attributes"), dict, "`attributes`")
    return {name: _expect(value, str, "an attribute") for name, value in attributes.items()}


def _strings(owner: dict[str, Any], key: str) -> tuple[str, ...]:
    items = _expect(owner.get(key, []), list, f"`{key}`")
    return tuple(_expect(item, str, f"each of `{key}`") for item in items)


def _expect(value: object, kind: type[_T], what: str) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, not {type(value).__name__}")
    return value
