"""Finding the links in text, with or without a scheme, and spelling each in one way."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from agentguard.guards.domains.addresses import address_of
from agentguard.guards.domains.suffixes import is_public_suffix
from agentguard.guards.domains.urls import canonical_host, parse

RESERVED_ENDINGS = frozenset({"example", "internal", "invalid", "local", "localhost", "test"})
FILE_ENDINGS = frozenset({"java", "md", "mov", "py", "rs", "sh", "tf", "zip"})
"""Top-level domains too, but `notes.md` alone is a file's name to nearly everyone."""

# Scripts that are written without spaces, so that a host may stand in the middle of a run.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

_LETTER = rf"[^\W_{UNSPACED}]"
_LABEL = rf"(?:{_LETTER}|[_-]|(?!))++"
_HOST = rf"(?<!{_LETTER})(?<![_-]){_LABEL}(?:\.{_LABEL}|(?!))++"
# Compiled at first use, since that takes as long as a tenth of a hook's whole run.
_START = (
    r"(?i)(?P<scheme>https?://(?=\S)|(?<![a-z])[a-z][a-z0-9+]{0,30}+://(?=\S)"
    r"|(?<![a-z])(?:https?|mailto|javascript|tel|sms):(?=[^\s*`])"
    r"|(?<![a-z])data:\w*+[/;,]"
    r"""|(?<=[("'=<])[/\\]{2}(?=[\w\[%]))"""
    rf"|(?P<host>{_HOST})"
)
_AFTER_HOST = re.compile(r"\.?(?::\d|/|[?#][\w=])")
_RUN = re.compile(r"(?:(?!\]\()[^\s\u3001\uff0c]|(?!))*+")
_UP_TO = {
    '="': re.compile(r'[^"]*+'),
    "='": re.compile(r"[^']*+"),
    '"': re.compile(r'[^\s"]*+'),
    "<": re.compile(r"[^\s>]*+"),
    ">": re.compile(r"[^\s<]*+"),
}
_CLOSERS = {")": "(", "]": "[", "}": "{"}
_PUNCTUATION = ".,;:!?'\"*`>\u2019\u201d\u00bb\u2026\u3002"
_WIDE_DOT = re.compile(r"(?<=[A-Za-z0-9])\u3002(?=[A-Za-z0-9])")
_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")
_DOT_SEGMENT = re.compile(r"(?i)[/\\](?:\.|%2e){2}(?:[/\\?#]|\Z)")
_BARE = re.compile(r"([^\s/?#:@]+)(:\d+)?([/?#]\S*)?")
_REFERENCE = re.compile(r"""(?i)(?:\bhref=["']|\]\()([^\s"'<>()]++)""")


def links_in(text: str) -> list[str]:
    """Whatever a mail or chat client could make a link of, after it has undone any escapes."""
    shown = _ESCAPE.sub("", _unescaped(text))
    if not shown.isascii():
        shown = "".join(c for c in shown if unicodedata.category(c) != "Cf")
        shown = _WIDE_DOT.sub(".", unicodedata.normalize("NFKC", shown))
    found = (link.replace("&amp;", "&") for link in _links(text))
    return list(dict.fromkeys((*found, *(_links(shown) if shown != text else ()))))


def relative_links(text: str, base: str) -> Iterator[str]:
    """The links of a page in HTML or Markdown, as seen from its own address."""
    for reference in _REFERENCE.findall(text):
        with suppress(ValueError):
            yield urljoin(base, _unescaped(reference))


def normal_link(text: str) -> str | None:
    """An http(s) URL in normal form, with `https://` for no scheme. None if it is not plainly one.

    Whatever the normal form would drop could carry data, so such a spelling has none.
    """
    if not text.isprintable() or not unicodedata.is_normalized("NFKC", text):
        return None
    if _DOT_SEGMENT.search(text) or not (has_scheme(text) or _is_bare_link(text)):
        return None
    try:
        return parse(text if has_scheme(text) else f"https://{text}")[0]
    except ValueError:
        return None


def has_scheme(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def _is_bare_link(text: str) -> bool:
    parts = _BARE.fullmatch(text)
    return parts is not None and _is_host(parts[1], bool(parts[2] or parts[3]))


def _is_host(name: str, has_more: bool) -> bool:
    labels = name.lower().removesuffix(".").split(".")
    if len(labels) < 2:
        return has_more and labels == ["localhost"]
    if labels[0] == "www" or labels[-1] in RESERVED_ENDINGS or address_of(name):
        return True
    if labels[-1] in FILE_ENDINGS and len(labels) == 2:
        return has_more
    if len(labels[-1]) > 63 or not labels[-1][:1].isalpha():
        return False
    try:
        # With a label before it too, since some countries are listed only by names under them.
        ending = canonical_host(labels[-1])
        return is_public_suffix(ending) or is_public_suffix(f"org.{ending}")
    except ValueError:
        return False


def _links(text: str) -> Iterator[str]:
    position, starts = 0, re.compile(_START)
    while found := starts.search(text, position):
        start, position = found.span()
        if host := found["host"]:
            # Markdown's emphasis, as in `_example.com_`, is no part of it.
            start, host = start + len(host) - len(host.lstrip("_-")), host.strip("_-")
            has_more = bool(_AFTER_HOST.match(text, position))
            in_address = text[position : position + 1] == "@" or (
                start > 1 and text[start - 1] == "@" and text[start - 2].isalnum()
            )
            if (in_address and not has_more) or not _is_host(host, has_more):
                if not in_address and (inner := _host_within(host)):
                    yield inner
                continue
            if not has_more:
                yield host
                continue
        before = text[max(start - 2, 0) : start]
        run = (_UP_TO.get(before) or _UP_TO.get(before[-1:]) or _RUN).match(text, start)
        position = max(position, run.end() if run else 0)
        yield _trimmed(text[start:position])


def _host_within(name: str) -> str | None:
    """Clients link the front of `example.com-and` and of `example.com.Then`."""
    for known in re.finditer(r"(?i)\.(?:com|net|org|example)(?=[._-])", name):
        return name[: known.end()]
    return None


def _trimmed(link: str) -> str:
    """Without the sentence's own punctuation."""
    spare = {closer: link.count(closer) - link.count(opener) for closer, opener in _CLOSERS.items()}
    end = len(link)
    while end and ((last := link[end - 1]) in _PUNCTUATION or spare.get(last, 0) > 0):
        spare[last] = spare.get(last, 0) - 1
        end -= 1
    return link[:end]


def _unescaped(text: str) -> str:
    import html  # Its table of entities would add to the start of every hook.

    return html.unescape(text)
