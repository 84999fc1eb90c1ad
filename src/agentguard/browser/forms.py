"""Forms as they are sent: what the page showed at that moment, and what the request holds."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, urlsplit

from agentguard.browser.urls import host_port_of
from agentguard.guards.forms import Form, FormClassifier
from agentguard.guards.secrets import SecretScanner

Details: TypeAlias = tuple[tuple[str, str], ...]

_CLASSIFIER = FormClassifier()
_PART = re.compile(r'^Content-Disposition: form-data; name="([^"]*)"(; filename=")?', re.M)
_ENCODED = "application/x-www-form-urlencoded"
_WITHHELD = "(not shown)"
_MAX_SHOWN = 100_000
_SECONDS = 5
"""How long after a form's submit event a request still counts as that form's."""


@dataclass(frozen=True)
class LiveForm:
    """A form's description, from the isolated world."""

    description: Mapping[str, Any]
    seen: float = field(default_factory=time.monotonic)

    @cached_property
    def form(self) -> Form:
        return _CLASSIFIER.classify_live(self.description)

    @property
    def field_types(self) -> frozenset[str]:
        return frozenset(kind.lower() for kind in self._all("type"))

    def goes_to(self, url: str) -> bool:
        action = self.form.action
        return (
            host_port_of(action) == host_port_of(url)
            and urlsplit(action).path == urlsplit(url).path
        )

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The names of the fields that make it sensitive."""
        controls = self.description["controls"] if self.form.sensitive else ()
        found = (c["attributes"].get("name") for c in controls if classify_field(c).sensitive)
        return frozenset(filter(None, found))

    def leaks_in(self, request: Mapping[str, Any]) -> bool:
        """Whether a request that is not the form's own carries one of those fields."""
        return any(name in self.secret_names for name, _, _ in _fields_in(request))

    def as_sent(self, request: Mapping[str, Any]) -> LiveForm:
        """With the fields that a script added to the request after the form was read."""
        known = {*self._all("name"), *self._all("dirname"), "x", "y"}
        added = [
            {"tag": "input", "attributes": {"name": name, "type": kind}}
            for name, kind in {name: kind for name, kind, _ in _fields_in(request)}.items()
            if known.isdisjoint((name, name.removesuffix(".x"), name.removesuffix(".y")))
        ]
        if not added:
            return self
        return LiveForm({**self.description, "controls": [*self.description["controls"], *added]})

    def details(self, request: Mapping[str, Any]) -> Details:
        """What a person is shown: the page, the button, and the values that are not secret."""
        controls, place = self.description["controls"], self.description["submitter"]
        shown = [("page", self.description["url"])]
        if place is not None and (button := controls[place]):
            shown.append(("button", button["label"] or button["attributes"].get("value", "")))
        if not self.form.sensitive:
            return (*shown, *details_of(request))
        harmless: dict[str, bool] = {}
        for control in (control for control in controls if "label" in control):
            name = control["attributes"].get("name", "")
            harmless[name] = harmless.get(name, True) and not classify_field(control).sensitive
        for name, _, value in _fields_in(request):
            shown.append((f"field {name}", value if harmless.get(name) else _WITHHELD))
        return tuple(shown)

    def _all(self, attribute: str) -> Iterable[str]:
        return (c["attributes"].get(attribute, "") for c in self.description["controls"])


class Submissions:
    """The forms that one tab has begun to send."""

    def __init__(self) -> None:
        self._forms: deque[LiveForm] = deque(maxlen=16)
        self._scripted = 0.0
        self.announced: deque[str] = deque(maxlen=16)
        """Addresses that Chromium itself says a GET form is going to."""

    def add(self, description: Mapping[str, Any]) -> None:
        self._forms.appendleft(LiveForm(description))

    def recent(self) -> list[LiveForm]:
        return [form for form in self._forms if time.monotonic() - form.seen < _SECONDS]

    def take_for_script(self) -> list[LiveForm]:
        """Each answers for one write by a script, and still for its own navigation."""
        since, self._scripted = self._scripted, time.monotonic()
        return [form for form in self.recent() if form.seen >= since]

    def take(self, url: str) -> LiveForm | None:
        """The latest form for this address. It answers for one request only."""
        if not (fitting := [form for form in self.recent() if form.goes_to(url)]):
            return None
        for form in [form for form in self._forms if form.goes_to(url)]:
            self._forms.remove(form)
        # Chromium reads a form once more after the press, and that report names no button.
        latest = fitting[0].description
        twins = (form for form in fitting if {**form.description, "submitter": None} == latest)
        return next((t for t in twins if t.description["submitter"] is not None), fitting[0])

    def clear(self) -> None:
        self._forms.clear()
        self.announced.clear()


def classify_field(field: Mapping[str, Any]) -> Form:
    """One field, as if it stood alone in a form."""
    control = {key: field[key] for key in ("tag", "attributes", "label")}
    return _CLASSIFIER.classify_live(
        {"url": "https://page.invalid/", "attributes": {}, "controls": [control], "submitter": None}
    )


def holds_secret(field: Mapping[str, Any]) -> bool:
    found = field["secret"] or SecretScanner().find(field["value"])
    return bool(found) or classify_field(field).sensitive


def details_of(request: Mapping[str, Any]) -> Details:
    """What a request carries, for a person to read. The gate redacts it."""
    body = request.get("postData", "")
    if len(body) > _MAX_SHOWN or (request.get("hasPostData") and not body):
        return (("body", "(too long to show, or not text)"),)
    fields = tuple((f"field {name}", value) for name, _, value in _fields_in(request))
    return fields or ((("body", body),) if body else ())


def _fields_in(request: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """The name, type and value of each."""
    kind = next((v for k, v in request["headers"].items() if k.lower() == "content-type"), "")
    body = request.get("postData", "")
    if request["method"] == "GET":
        kind, body = _ENCODED, urlsplit(request["url"]).query
    if kind.startswith(_ENCODED):
        for name, value in parse_qsl(body, keep_blank_values=True):
            yield name, "hidden", value
    elif kind.startswith("multipart/"):
        for part in body.split("\r\n--" + kind.partition("boundary=")[2]):
            value = part.partition("\r\n\r\n")[2]
            for name, file in _PART.findall(part):
                yield name, "file" if file else "hidden", value
