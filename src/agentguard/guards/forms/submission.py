"""How and where a browser sends a form."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from agentguard.guards.forms.description import Control, Description
from agentguard.guards.forms.words import overrides_method

if TYPE_CHECKING:
    from pydantic_core import Url

MAX_URL = 8192
"""A longer address counts as unreadable."""

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):")
_PARTS = re.compile(r"((?:[a-z][a-z0-9+.-]*:)?(?://[^/?#]*)?)([^?#]*)(\?[^#]*)?", re.I)
_BLANK = "".join(map(chr, range(0x21)))


@dataclass(frozen=True)
class FormAddress:
    """A destination: absolute, or as written where it is relative to an unknown page."""

    text: str
    readable: bool = True
    url: Url | None = None

    @property
    def host(self) -> str:
        return (self.url and self.url.host) or ""

    @property
    def parts(self) -> tuple[str, str, str]:
        """The scheme with the authority, the path, and the query with its `?`."""
        match = _PARTS.match(self.text[:MAX_URL])
        assert match  # Every part is optional.
        return match[1], match[2], match[3] or ""

    @property
    def parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.parts[2][1:], keep_blank_values=True)


@dataclass(frozen=True)
class Submission:
    method: str
    address: FormAddress
    stated: bool
    """The form names its destination, and does not just go to the page's own address."""


def possible_submissions(form: Description, submitters: Sequence[Control]) -> list[Submission]:
    """Each method on the wire and destination that the submitters lead to, in their order."""
    own_method, own_action = _method(form.attributes.get("method")), form.attributes.get("action")
    ways = dict.fromkeys(
        (
            _method(overrides["formmethod"]) if "formmethod" in overrides else own_method,
            overrides.get("formaction", own_action or ""),
        )
        for overrides in [submitter.attributes for submitter in submitters] or [{}]
    )
    page = None if form.url is None else _absolute(form.url)
    base = _base(form, page)
    submissions = []
    for method, written in ways:
        action = written.strip(" \t\n\f\r")
        # An empty action means the page itself, whatever `<base>` says.
        address = resolve(action, base) if action else page or FormAddress("")
        submissions.append(Submission(method, address, stated=action[:1] not in ("", "#")))
    return submissions


def effective_method(form: Description, submitter: Control | None, sent: Submission) -> str:
    """The method that the server acts on, which a field such as `_method` can change."""
    if sent.method == "DIALOG":
        return sent.method
    # A GET form's fields replace the query of its action.
    fields = sent.address.parameters if sent.method == "POST" else []
    fields += [(c.name, c.get("value")) for c in form.controls if _is_sent(c, submitter)]
    for name, value in reversed(fields):
        # A server may ignore the field, so it never turns a POST into something milder.
        if overrides_method(name) and value.upper() in ("POST", "PUT", "PATCH", "DELETE"):
            return value.upper()
    return sent.method


def resolve(reference: str, base: FormAddress | None) -> FormAddress:
    """Join as browsers do. `urljoin` differs on backslashes and extra slashes, so on the host."""
    if len(reference) > MAX_URL:
        return FormAddress(reference, readable=False)
    reference = re.sub(r"[\t\n\r]", "", reference.strip(_BLANK))
    scheme = base.url.scheme if base and base.url else None
    if stated := _SCHEME.match(reference):
        if stated[1].lower() != scheme or scheme not in ("http", "https"):
            return _absolute(reference)
        reference = reference[stated.end() :]
    path, rest = re.split(r"(?=[?#])|\Z", reference, maxsplit=1)
    path = path.replace("\\", "/")
    if base is None or scheme is None:
        return FormAddress(path + rest, readable=base is None)
    origin, base_path, query = base.parts
    if path.startswith("//"):
        return _absolute(f"{scheme}:{path}{rest}")
    if not base_path.startswith("/"):
        return FormAddress(reference, readable=False)
    if not path:
        path = base_path if rest.startswith("?") else base_path + query
    elif not path.startswith("/"):
        path = base_path[: base_path.rfind("/") + 1] + path
    return _absolute(origin + path + rest)


def _base(form: Description, page: FormAddress | None) -> FormAddress | None:
    if form.base is None:
        return page
    base = resolve(form.base, page)
    if base.url:
        return page if base.url.scheme in ("data", "javascript") else base
    # A relative base on an unknown page leaves the action relative, unless it names a host.
    return None if base.readable and not base.text.startswith("//") else base


def _absolute(text: str) -> FormAddress:
    from pydantic_core import Url  # Slow to load, and many pages have no form.

    if len(text) > MAX_URL:
        return FormAddress(text, readable=False)
    try:
        url = Url(text)
    except ValueError:
        return FormAddress(text, readable=False)
    return FormAddress(str(url), url=url)


def _is_sent(control: Control, submitter: Control | None) -> bool:
    if control.is_button:
        return control is submitter
    unchecked = control.type in ("checkbox", "radio") and "checked" not in control.attributes
    return not unchecked and "disabled" not in control.attributes


def _method(written: str | None) -> str:
    return written.upper() if written and written.lower() in ("post", "dialog") else "GET"
