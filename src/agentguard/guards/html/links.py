"""A page's addresses: absolute, of a safe scheme, and without tracking or secrets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from urllib.parse import quote, unquote, urljoin, urlsplit

from agentguard.core.errors import InputTooLarge
from agentguard.core.text import quoted
from agentguard.guards.html.allowlist import SCHEMES, is_well_formed
from agentguard.guards.html.characters import visible
from agentguard.guards.html.memo import Memo
from agentguard.guards.html.secrets import is_secret_parameter, parameter_kind

MAX_URL = 4096

_WORD = "a-zA-Z0-9_"  # Spelled out, it is matched faster than `\w`.
_QUERY = rf"[-{_WORD}./+,~=&:|\[\]]*+"
# Most addresses match this, and have nothing to take out or to escape.
_PATH = f"[-{_WORD}./%+,~#]{{0,300}}+"
_HOST = r"https?://(?:[-a-z0-9]++\.|(?!))*+[a-z]++(?![^/?#])"
_plain = re.compile(f"{_HOST}{_PATH}|{_PATH}").fullmatch
_plain_absolute = re.compile(f"{_HOST}{_PATH}").fullmatch
_has_plain_host = re.compile(_HOST).match
_origin = re.compile("https?:/*+[^/?#]*+").match
# No address can hide in a query that has no escaped `%`, `:`, `=`, `?` or `@`.
_plain_query = re.compile(
    rf"(?:{_HOST}|)[-{_WORD}./%+,~]{{0,300}}+\?{_QUERY}(?:%(?!3|25|40){_QUERY}|(?!)){{0,60}}+"
).fullmatch
_plain_site = re.compile(f"{_HOST}/[-{_WORD}./%+,~:@!$*'=]{{0,600}}+").fullmatch
_names = re.compile("[?&]([^=&]*+)").findall
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):")
_IGNORED = re.compile(r"[\t\n\r]")
_UNSAFE = re.compile(r'[\s"<>`]')
_CREDENTIALS = re.compile(r"(?:https?:/*|//+)([^/]*@)", re.I)
_PATH_SESSION = re.compile(
    r";(?:\w{0,12}sess\w{0,12}|sid)=[^/;]*|/\((?:[A-Z]\(\w+\))+\)(?=/)", re.I
)
_PARAMETER = re.compile(r"([?&;#])([^?&;#=]*)(=?)([^?&;#]*)")
_may_nest = re.compile("%(?:3|25|40)").search
_MAX_NESTING = 3


class Links:
    """Cleans the addresses of one page."""

    def __init__(self, removed: Counter[str], tokens: frozenset[str], budget: int) -> None:
        self._removed = removed
        self._tokens = tokens
        # Whether an address can be written as it is.
        self.is_clean: Callable[[str], object] = self._is_plain if tokens else _plain
        self._budget = budget
        self._kinds = Memo(parameter_kind)
        self._valid = Memo(is_well_formed)
        # Pages repeat their links. Losses are counted, so only harmless ones are kept.
        self._cleaned: dict[str, str] = {}
        self._base = self._origin = self._folder = ""

    def rebase(self, url: str) -> None:
        """Resolve from now on against `url`, if it is a web address."""
        base = self._clean(url).partition("#")[0]
        if not base.startswith(("http://", "https://")):
            return
        try:
            parts = urlsplit(base)
        except ValueError:
            return
        self._base = base
        self._cleaned.clear()
        self.is_clean = self._is_plain if self._tokens else _plain_absolute
        self._origin = f"{parts.scheme}://{parts.netloc}"
        self._folder = self._origin + (parts.path[: parts.path.rfind("/") + 1] or "/")

    def clean(self, url: str) -> str:
        """`url` as it may stay; empty if it may not."""
        if url in self._cleaned:
            cleaned = self._cleaned[url]
        elif url.startswith(("javascript:", "data:")):
            self._removed["unsafe_urls"] += 1
            return ""
        elif self._is_harmless(url):
            cleaned = self._cleaned[url] = self._resolve(url) if self._base else url
        else:
            cleaned = self._clean(url)
        # An unclosed link is repeated in each paragraph, and a long base in each link.
        self._budget -= len(cleaned)
        if self._budget < 0:
            raise InputTooLarge("The page's links would make it many times larger than it is.")
        return cleaned

    def _is_plain(self, url: str) -> bool:
        plain = _plain_absolute if self._base else _plain
        return bool(plain(url)) and not self._may_have_token(url)

    def _is_harmless(self, url: str) -> bool:
        """A quick test that most addresses pass."""
        if self._tokens and self._may_have_token(url):
            return False
        if "?" not in url:
            return bool(_plain_site(url) or _plain(url))
        if len(url) > MAX_URL or not _plain_query(url) or "eyJ" in url:
            return False
        return not any(map(self._kinds.__getitem__, _names(url)))

    def _may_have_token(self, url: str) -> bool:
        return len(self._tokens) > 8 or "%" in url or any(map(url.__contains__, self._tokens))

    def scrub(self, value: str) -> str:
        """A field's value, less the tracking and secrets in it if it is an address."""
        return self._scrub(value, _MAX_NESTING) if value.startswith(("http", "/", "?")) else value

    def _clean(self, url: str) -> str:
        if len(url) > MAX_URL:
            self._removed["unsafe_urls"] += 1
            return ""
        if not (url.isascii() and url.isprintable()):
            url = visible(_IGNORED.sub("", url), self._removed)
        url = url.strip()
        if scheme := _SCHEME.match(url):
            if scheme[1].lower() not in SCHEMES:
                self._removed["unsafe_urls"] += 1
                return ""
            url = scheme[0].lower() + url[scheme.end() :]
        url = _UNSAFE.sub(_percent, url)
        url = self._scrub(url, _MAX_NESTING)
        url = self._resolve(url) if self._base else url
        if not _has_plain_host(url) and (origin := _origin(url)) and not self._valid[origin[0]]:
            self._removed["unsafe_urls"] += 1
            return ""
        return url

    def _resolve(self, url: str) -> str:
        if url.startswith(("https://", "http://", "mailto:", "tel:")):
            return url
        if url.startswith("#") or not url:
            url = self._base + url
        elif url.startswith((".", "?", "//", "http:", "https:")) or "/." in url:
            try:
                url = urljoin(self._base, url)
            except ValueError:
                return ""
        else:
            url = (self._origin if url[0] == "/" else self._folder) + url
        return url if len(url) <= MAX_URL else ""

    def _scrub(self, url: str, nesting: int) -> str:
        path = url.partition("#")[0].partition("?")[0]
        rest = url[len(path) :]
        path = path.replace("\\", "/")
        if "@" in path and (credentials := _CREDENTIALS.match(path)):
            path = path[: credentials.start(1)] + path[credentials.end(1) :]
            self._removed["secrets"] += 1
        if ";" in path or "(" in path:
            path, count = _PATH_SESSION.subn("", path)
            self._removed["secrets"] += count
        if self._tokens and not self._tokens.isdisjoint(segments := path.split("/")):
            path = "/".join("-" if segment in self._tokens else segment for segment in segments)
            self._removed["secrets"] += 1
        if "=" not in rest and not self._tokens:
            return path + rest
        query, mark, fragment = rest.partition("#")
        cleaned = path + self._parameters(query, nesting)
        return (cleaned + self._parameters(mark + fragment, nesting) if mark else cleaned) or "?"

    def _parameters(self, text: str, nesting: int) -> str:
        """A query or a fragment, with the mark that leads it, less what must go."""
        kept = []
        lead = ""
        for mark, name, equals, value in _PARAMETER.findall(text):
            kind = self._kinds[name]
            if kind == "tracking":
                self._removed["tracking"] += 1
            elif (kind or self._tokens or "eyJ" in value) and self._is_secret(kind, name, value):
                self._removed["secrets"] += 1
            else:
                if nesting and "%" in value and _may_nest(value):
                    value = self._inner(value, nesting - 1)
                kept.append(f"{lead or mark}{name}{equals}{value}")
                lead = ""
                continue
            lead = lead or (mark if mark in "?#" else "")
        return "".join(kept)

    def _is_secret(self, kind: str, name: str, value: str) -> bool:
        if self._tokens and unquote(value or name) in self._tokens:
            return True
        return bool(value) and is_secret_parameter(kind, value)

    def _inner(self, value: str, nesting: int) -> str:
        """A parameter that is itself an address, as in a redirect or a share button."""
        url = unquote(value, errors="surrogateescape")
        cleaned = self._scrub(url, nesting)
        return value if cleaned == url else quote(cleaned, safe="+", errors="surrogateescape")


def check_page_url(url: str) -> None:
    if not _SCHEME.match(url.strip()):
        raise ValueError(f"The page's URL must be absolute, with its scheme: {quoted(url)}.")


def _percent(found: re.Match[str]) -> str:
    return quote(found[0])
