"""What may stay of form controls, and of the attributes that name and describe."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.html import secrets
from agentguard.guards.html.characters import one_line, visible
from agentguard.guards.html.links import Links
from agentguard.guards.html.parser import Document, Element
from agentguard.guards.html.tree import Kept

# Text in attributes is mostly not on the screen, so little of it is let through.
MAX_NAME = 100
MAX_DESCRIPTION = 500
MAX_VALUE = 2000
_SHORTEST_TOKEN = 12

_TYPES = frozenset(
    [
        "button",
        "checkbox",
        "color",
        "date",
        "datetime-local",
        "email",
        "file",
        "image",
        "month",
        "number",
        "password",
        "radio",
        "range",
        "reset",
        "search",
        "submit",
        "tel",
        "text",
        "time",
        "url",
        "week",
    ]
)
_BUTTONS = frozenset({"button", "image", "reset", "submit"})
_FIXED_VALUE = _BUTTONS | {"checkbox", "radio"}
_TEXTS = {
    "button": ("id", "name", "form"),
    "input": ("id", "name", "form", "placeholder", "min", "max"),
    "select": ("id", "name", "form"),
    "textarea": ("id", "name", "form", "placeholder"),
}
_FLAGS = {
    "button": ("disabled",),
    "input": ("checked", "disabled", "multiple", "readonly", "required"),
    "select": ("disabled", "multiple", "required"),
    "textarea": ("disabled", "readonly", "required"),
}
_PIXEL = re.compile(r"\s*0*[012](?:\.\d*)?(?:px)?\s*").fullmatch
_NAMED_ICON = (
    ":is([aria-label], [title]):not(a, abbr, acronym, button, input, li, select, textarea,"
    " [data-ref], [role]:not([role=img]))"
)
_NOT_OPTIONS = "option :is(script, style, svg, noscript, iframe, option), datalist, selectedcontent"


def page_tokens(document: Document, removed: Counter[str]) -> frozenset[str]:
    """The values of a page's CSRF and session fields, which its links may repeat by any name."""
    tokens = []
    for meta in document.select("meta:is([name*=token i], [name*=csrf i])"):
        if not (meta.attr("name") or "").lower().endswith(("param", "header")):
            tokens.append(meta.attr("content") or "")
            removed["secrets"] += 1
    for field in document.select("input"):
        value = field.attr("value") or ""
        if len(value) >= _SHORTEST_TOKEN and secrets.names_token(field.attr("name") or ""):
            tokens.append(value)
    return frozenset(token for token in tokens if len(token) >= _SHORTEST_TOKEN)


class Controls:
    """Edits the controls of one page."""

    def __init__(
        self, document: Document, links: Links, removed: Counter[str], tokens: frozenset[str]
    ) -> None:
        self._document = document
        self._links = links
        self._removed = removed
        self._tokens = tokens
        self._labels: dict[Element | str, str] = {}  # By the field, or by its id.
        # What names a control without being on the screen, noted before it is removed.
        self.names: dict[Element, str] = {}
        self.kept: Kept = {}
        self.icons: dict[Element, str] = {}  # The name of the first icon that each control held

    def text(self, value: str | None, limit: int = MAX_NAME) -> str:
        if not value:
            return ""
        if value.isascii() and value.isprintable() and "  " not in value:
            line = value.strip()
        else:
            line = one_line(value, self._removed)
        return line if len(line) <= limit else line[: limit - 3].rstrip() + "..."

    def texts(self, element: Element, *names: str) -> dict[str, str]:
        found = {}
        for name in names:
            if (value := element.attr(name)) and (value := self.text(value)):
                found[name] = value
        return found

    def name(self, element: Element, alt: str | None = None) -> dict[str, str]:
        """An `aria-label` for a control that shows no words, from whatever names it."""
        name = element.attr("aria-label") or self.names.get(element) or alt or element.attr("title")
        name = name or self.icons.get(element)
        if not name and len(element) and (icon := element.select_one(_NAMED_ICON)):
            name = icon.attr("aria-label") or icon.attr("title")
        return {"aria-label": name} if name and (name := self.text(name)) else {}

    def url(self, element: Element, name: str) -> dict[str, str]:
        if (url := element.attr(name)) and not self._links.is_clean(url):
            url = self._links.clean(url)
        return {name: url} if url else {}

    def form(self, element: Element) -> dict[str, str]:
        return self.url(element, "action") | _method(element, "method") | self.texts(element, "id")

    def button(self, element: Element) -> dict[str, str]:
        kind = (element.attr("type") or "").lower()
        found = {"type": kind} if kind in ("button", "reset", "submit") else {}
        if element.attr("name"):
            found |= self._value(element, "button")
        return found | self._common(element) | self._overrides(element)

    def input(self, element: Element) -> None:
        kind = (element.attr("type") or "").lower()
        if kind == "hidden":
            self._removed["secrets"] += 1
            element.decompose()
            return
        found = {"type": kind} if kind in _TYPES else {}
        found |= self._common(element) | self._value(element, kind)
        if kind in _BUTTONS:
            found |= self._overrides(element)
        self.kept[element] = found | self.name(
            element, element.attr("alt") if kind == "image" else None
        )

    def textarea(self, element: Element) -> None:
        text = visible(element.text, self._removed)
        if text and self._holds_secret(element, text.strip()):
            self._removed["secrets"] += 1
            text = ""
        element.text = text
        self.kept[element] = self._common(element) | self.name(element)

    def select(self, element: Element) -> list[Element]:
        """Leave only options and their groups in a list, and return them."""
        self.kept[element] = self._common(element) | self.name(element)
        element.remove(_NOT_OPTIONS)
        options = [(option, option.parent) for option in element.iter_elements("option")]
        groups: list[Element] = []
        element.clear()
        for option, parent in options:
            self._option(element, option)
            if parent == element or not isinstance(parent, Element) or parent.tag != "optgroup":
                element.append(option)
                continue
            if not groups or groups[-1] != parent:
                groups.append(parent)
                self.kept[parent] = self.texts(parent, "label")
                parent.clear()
                element.append(parent)
            parent.append(option)
        return groups + [option for option, _ in options]

    def _option(self, select: Element, option: Element) -> None:
        attrs, found = option.attrs, {}
        label = option.attr("label") if "label" in attrs else ""
        text = option.text = one_line(label or option.text, self._removed)
        if (value := option.attr("value")) is not None and value != text:
            if not (value.isalnum() and value.isascii() and len(value) < _SHORTEST_TOKEN):
                value = self._field_text(value)
            if value != text:
                found["value"] = value
        if "selected" in attrs:
            if self._holds_secret(select, ""):
                self._removed["secrets"] += 1
            else:
                found["selected"] = ""
        if "disabled" in attrs:
            found["disabled"] = ""
        if found:
            self.kept[option] = found

    def _common(self, element: Element) -> dict[str, str]:
        tag, attrs, found = element.tag, element.attrs, {}
        for name in _TEXTS[tag]:
            if name in attrs and (value := self.text(element.attr(name))):
                found[name] = value
        for name in _FLAGS[tag]:
            if name in attrs:
                found[name] = ""
        return found

    def _overrides(self, element: Element) -> dict[str, str]:
        return self.url(element, "formaction") | _method(element, "formmethod")

    def _value(self, element: Element, kind: str) -> dict[str, str]:
        value = element.attr("value")
        if not value or kind == "file":
            return {}
        if kind in _FIXED_VALUE:
            # A box named `show_password`, or a button that says what it does, holds no secret.
            secret = len(value) > 4 and " " not in value and not value.istitle()
            secret = secret and secrets.names_token(element.attr("name") or "")
        else:
            secret = kind == "password" or self._holds_secret(element, value)
        if secret:
            self._removed["secrets"] += 1
            return {}
        value = self._field_text(value)
        return {"value": value} if value else {}

    def _field_text(self, value: str) -> str:
        value = self.text(value, MAX_VALUE)
        if value in self._tokens or secrets.is_secret_value(value):
            self._removed["secrets"] += 1
            return ""
        return self._links.scrub(value) if "=" in value and " " not in value else value

    def _holds_secret(self, field: Element, value: str) -> bool:
        if value in self._tokens or secrets.is_secret_value(value):
            return True
        if "text-security" in (field.attr("style") or "").lower():
            return True
        names = [field.attr(name) for name in ("name", "id", "placeholder", "aria-label", "title")]
        names += self._labels.get(field), self._labels.get(field.attr("id") or "")
        names.append(self.names.get(field))
        given, autocomplete = list(filter(None, names)), field.attr("autocomplete") or ""
        return secrets.is_secret_field(given, autocomplete) or secrets.is_one_time_code(
            given, value
        )

    def read_labels(self) -> None:
        """Note each field's label while hidden ones are still there: they too can tell a secret."""
        for label in self._document.select("label"):
            if field := label.attr("for") or label.select_one("input, textarea, select"):
                self._labels[field] = label.text.strip()[:MAX_NAME]


def flags(element: Element, *names: str) -> dict[str, str]:
    return {name: "" for name in names if element.attr(name) is not None}


def is_pixel(image: Element) -> bool:
    width, height = image.attr("width"), image.attr("height")
    return bool((width and _PIXEL(width)) or (height and _PIXEL(height)))


def _method(element: Element, name: str) -> dict[str, str]:
    method = (element.attr(name) or "").lower()
    return {name: method} if method in ("get", "post", "dialog") else {}
