"""Forms as they are sent: what the page showed at that moment, and what the request holds."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from agentguard.browser.places import place_of
from agentguard.guards.forms import Form, FormClassifier
from agentguard.guards.secrets import SecretScanner

_CLASSIFIER = FormClassifier()
_PART = re.compile(r'^Content-Disposition: form-data; name="([^"]*)"(; filename=")?', re.M)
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
        return place_of(action) == place_of(url) and urlsplit(action).path == urlsplit(url).path

    def as_sent(self, request: Mapping[str, Any]) -> LiveForm:
        """With the fields that a script added to the request after the form was read."""
        known = {*self._all("name"), *self._all("dirname"), "x", "y"}
        added = [
            {"tag": "input", "attributes": {"name": name, "type": kind}}
            for name, kind in dict(_fields_in(request)).items()
            if known.isdisjoint((name, name.removesuffix(".x"), name.removesuffix(".y")))
        ]
        if not added:
            return self
        return LiveForm({**self.description, "controls": [*self.description["controls"], *added]})

    def _all(self, attribute: str) -> Iterable[str]:
        return (c["attributes"].get(attribute, "") for c in self.description["controls"])


class Sendings:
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
        found = next((form for form in self.recent() if form.goes_to(url)), None)
        for form in [form for form in self._forms if found and form.goes_to(url)]:
            self._forms.remove(form)
        return found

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


def _fields_in(request: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
    kind = next((v for k, v in request["headers"].items() if k.lower() == "content-type"), "")
    body = request.get("postData", "")
    if kind.startswith("multipart/"):
        return ((name, "file" if file else "hidden") for name, file in _PART.findall(body))
    if request["method"] == "GET":
        body = urlsplit(request["url"]).query
    elif not kind.startswith("application/x-www-form-urlencoded"):
        return ()
    return ((name, "hidden") for name, _ in parse_qsl(body, keep_blank_values=True))
