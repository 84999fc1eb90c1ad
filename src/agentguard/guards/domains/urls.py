"""Reading a URL as browsers do, and refusing one that another client would read otherwise."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_core import Url

MAX_URL = 2 * 1024 * 1024
MAX_NAME = 253
# Room for a name in percent-encoded UTF-8. Punycode takes quadratic time, so this comes first.
MAX_SPELLED_HOST = 4096

_START = re.compile(r"(?ai:https?)://([^/?#]+)")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(?![0-9]+(?:[/?#]|\Z))")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")


class BadUrl(ValueError):
    """A URL cannot be used. Its text is a clause that says why."""

    def __init__(self, why: str, rule: str = "url.malformed") -> None:
        super().__init__(why)
        self.rule = rule


def parse(text: str) -> tuple[str, str, int]:
    """The normalised URL, its canonical host and its port."""
    if len(text) > MAX_URL:
        raise BadUrl(f"it is longer than {MAX_URL:,} characters")
    if not text.isprintable() and _CONTROL.search(text):
        raise BadUrl("it holds a control character, which clients treat differently")
    text = text.strip(" ")
    if not (start := _START.match(text)):
        raise _wrong_start(text)
    _vet_authority(start[1])
    try:
        url = url_type()(text)
    except ValueError as error:
        raise BadUrl(_cause(error)) from None
    host = (url.host or "").removesuffix(".")
    if not host.startswith("[") and not is_name(host):
        raise BadUrl("its host is not a valid host name")
    return str(url), host, url.port or 0


def canonical_host(text: str) -> str:
    """A bare host in lower case and ASCII, with no final dot. IPv6 comes in brackets."""
    if is_name(text) and _is_plain(text):
        return text
    if ":" in text and not text.startswith("["):
        text = f"[{text}]"
    if any(mark in text for mark in "/?#@") or ("]" in text and not text.endswith("]")):
        raise BadUrl("it is not a host alone")
    return parse(f"http://{text}/")[1]


def is_name(host: str) -> bool:
    return len(host) <= MAX_NAME and _NAME.fullmatch(host) is not None


@cache
def url_type() -> type[Url]:
    from pydantic_core import Url

    return Url


def _is_plain(name: str) -> bool:
    """The parser would leave it alone: it has no punycode and does not end in a number."""
    return "xn--" not in name and not name.rpartition(".")[2][0].isdigit()


def _wrong_start(text: str) -> BadUrl:
    scheme = _SCHEME.match(text)
    if scheme and scheme[1].lower() not in ("http", "https"):
        return BadUrl("only http and https URLs are allowed", "url.scheme")
    return BadUrl("it must start with http:// or https:// and then a host")


def _vet_authority(authority: str) -> None:
    if "\\" in authority:
        raise BadUrl("with a backslash before the path, clients disagree on the host")
    if " " in authority:
        raise BadUrl("it has a space before the path")
    user, _, host = authority.rpartition("@")
    if user and (not user.isascii() or any(mark in user for mark in "@[]")):
        raise BadUrl(
            "clients disagree on where its user name and password end: percent-encode them"
        )
    if len(host) > MAX_SPELLED_HOST:
        raise BadUrl("its host is too long")


def _cause(error: ValueError) -> str:
    from pydantic_core import ValidationError

    details = error.errors()[0].get("ctx", {}) if isinstance(error, ValidationError) else {}
    return f"it does not parse ({details.get('error', 'invalid Unicode')})"
