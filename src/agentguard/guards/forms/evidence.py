"""The evidence in a form: what its words mean, and where they stand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import unquote

from agentguard.core.text import quoted
from agentguard.guards.forms.description import Control, Description
from agentguard.guards.forms.submission import Submission
from agentguard.guards.forms.words import MAX_TEXT, is_named, meanings, plain

Place: TypeAlias = Literal[
    "form",  # the form's own id, name, class or title
    "destination",
    "folder",  # a part of the destination's path that a later part outranks
    "button",  # what a button says, or sends
    "command",  # the value of a field such as `action`
    "name",  # a field's name, type or purpose
    "label",  # what is said of a field
    "hidden",  # a hidden field's name
    "style",  # a control's class or image
    "caption",  # the form's text, when it is only a few words
    "text",
]

_MAX_PARTS = 64
# In "Search contacts" these say what is looked for, not what the form does. Nor does "run search".
_TOPICS = {"contact", "mailing_list", "email", "phone", "person", "money", "card_name", "operation"}
_TYPES = {"password": "password", "email": "email", "tel": "phone", "file": "file"}
_PURPOSES = {
    "current-password": "password",
    "new-password": "password",
    "one-time-code": "code",
    "email": "email",
    "tel": "phone",
    "username": "username",
}


@dataclass(frozen=True)
class Evidence:
    meaning: str
    place: Place
    description: str
    control: Control | None = None
    word: str = ""


def read_evidence(
    form: Description, buttons: Iterable[Control], sent: Submission
) -> list[Evidence]:
    """All the evidence in the form, its fields, these buttons and this destination."""
    findings: list[Evidence] = []
    for control in form.controls:
        if not control.is_button:
            findings += _field(control)
    for button in buttons:
        findings += _button(button)
    findings += destination_evidence(sent)
    if form.in_search or "search" in form.attributes.get("role", "").lower().split():
        findings.append(Evidence("search", "form", "the role `search`"))
    findings += _own_words(form)
    return findings


def _own_words(form: Description) -> Iterator[Evidence]:
    for attribute in ("id", "name", "aria-label", "title"):
        yield from _words(form.attributes.get(attribute, ""), "form", f"the form's {attribute}")
    for name in form.attributes.get("class", "")[:MAX_TEXT].split():
        # The verb in a class such as `enable-tooltips` is said to a script.
        names_form = "form" in name.lower() or (name.isalpha() and name.islower())
        for finding in _words(name, "form", "the form's class"):
            if names_form or finding.meaning != "change":
                yield finding
    yield from _words(form.attributes.get("onsubmit", ""), "style", "the form's handler")
    caption = len(form.text.split()) <= 6
    yield from _words(form.text, "caption" if caption else "text", "the form's text")


def destination_evidence(sent: Submission) -> Iterator[Evidence]:
    if not sent.address.readable:
        return
    parts = [unquote(part) for part in sent.address.parts[1].rsplit("/", _MAX_PARTS) if part]
    for number, part in enumerate(parts, 1):
        # A long part is the title of an article or a product, unless the form itself names it.
        if sent.stated or len(plain(part).split()) <= 3:
            place: Place = "destination" if sent.stated and number == len(parts) else "folder"
            for finding in _words(part, place, "the destination"):
                if sent.stated or finding.meaning == "change":
                    yield finding
    if not sent.stated:
        return
    if sent.address.host.count(".") > 1:
        subdomain = sent.address.host.partition(".")[0]
        yield from (s for s in _words(subdomain, "folder", "the host") if s.meaning == "search")
    for name, value in sent.address.parameters[:_MAX_PARTS]:
        yield from _words(name, "hidden", "the destination")
        if is_named(name, "command"):
            yield from _words(value, "command", "the destination")


def _field(field: Control) -> Iterator[Evidence]:
    called = field.name or field.get("id")
    where = f"the field {quoted(called, 40)}" if called else "a field"
    if is_named(field.name, "command"):
        for value in (field.get("value"), *field.options[:_MAX_PARTS]):
            yield from _words(value, "command", where, field)
    if field.type == "hidden":
        yield from _words(field.name, "hidden", "a hidden field's name", field)
        if len(value := field.get("value")) <= 24 and "arrange" not in meanings(field.name):
            yield from (s for s in _words(value, "command", where) if s.meaning == "change")
        return
    if meaning := _TYPES.get(field.type):
        yield Evidence(meaning, "name", f"{where} of type `{field.type}`", field)
    if "text-security" in field.get("style").lower():
        yield Evidence("password", "name", f"{where}, which hides what is typed", field)
    for purpose in field.get("autocomplete").lower().split():
        if meaning := "card" if purpose.startswith("cc-") else _PURPOSES.get(purpose):
            yield Evidence(meaning, "name", f"{where} for {quoted(purpose, 40)}", field)
    if field.type == "search" or field.get("role") == "searchbox":
        yield Evidence("search", "name", f"{where} of type `search`", field)
    elif field.is_typed and field.type != "number" and is_named(field.name, "query"):
        yield Evidence("search", "name", where, field)
    # Drupal starts the id of every control with `edit-`.
    names = field.name, field.get("id").removeprefix("edit-")
    for text in (*names, field.get("data-stripe"), field.get("data-braintree-name")):
        yield from _words(text, "name", where, field)
    for text in (field.label, *map(field.get, ("placeholder", "aria-label", "title"))):
        yield from _words(text, "label", f"the label of {where}", field)
    yield from _words(field.get("class"), "style", f"the class of {where}", field)
    if field.type in ("text", "search"):
        # Older pages put their prompt in the value. It may also be typed text, so is not quoted.
        for meaning in meanings(field.get("value")).keys() & {"search", "email"}:
            yield Evidence(meaning, "label", f"the prompt in {where}", field)


def _button(button: Control) -> Iterator[Evidence]:
    for text in (button.label, *map(button.get, ("value", "aria-label", "title", "alt", "name"))):
        yield from _words(text, "button", "a button", button)
    for text in (button.get("id"), button.get("class"), button.get("src").rpartition("/")[2]):
        yield from _words(text, "style", "a button's markup", button)


def _words(
    text: str, place: Place, where: str, control: Control | None = None
) -> Iterator[Evidence]:
    found = meanings(text) if text else {}
    for meaning, word in found.items():
        if place == "text" or not ("search" in found and meaning in _TOPICS):
            said = quoted(word, 30)
            evidence = where if where == f"the field {said}" else f"{said} in {where}"
            yield Evidence(meaning, place, evidence, control, word)
