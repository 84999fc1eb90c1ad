"""Taking the values of `confine.expose` files out of a command's output."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.gate.credentials import spellings
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.secrets.names import is_secret_name

_MAX_BYTES = 1 << 20
# Shorter values, such as `test` or `3000`, would be found in all ordinary output.
_SHORTEST, _SHORTEST_SECRET = 8, 4
_ORDINARY = "development production localhost 127.0.0.1 postgres postgresql disabled true false"
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?:"(?P<double>(?:[^"\\]|\\.)*+)"?|'(?P<single>[^']*+)'?|(?P<bare>[^\s{\[=].*))"""
)
_ITEM = re.compile(r"""[\[,]\s*+["']([^"']*+)["'](?=\s*+[,\]])""")  # of a list
_URL_PASSWORD = re.compile(r"://[^/@:\s]*+:([^/@\s]++)@")


def scrubber(files: Iterable[str]) -> Callable[[str], str]:
    """A function that writes `[REDACTED:NAME]` for each value, plain or commonly encoded."""
    forms: dict[str, str] = {}
    for path in files:
        with suppress(FileNotFoundError):
            for name, value in _values(_text(path), os.path.basename(path)):
                shortest = _SHORTEST_SECRET if is_secret_name(name) else _SHORTEST
                if len(value) >= shortest and value.lower() not in _ORDINARY.split():
                    forms |= dict.fromkeys(spellings(value), f"[REDACTED:{name}]")
    longest_first = sorted(forms, key=len, reverse=True)

    def scrub(text: str) -> str:
        if found := [re.escape(form) for form in longest_first if form in text]:
            return re.sub("|".join(found), lambda match: forms[match[0]], text)
        return text

    return scrub


def _text(path: str) -> str:
    if len(data := read_regular(path, _MAX_BYTES + 1)) > _MAX_BYTES:
        reason = f"{quoted(path)} is over 1 MB, so its values cannot be kept out of the output."
        advice = "The operator can take it out of `confine.expose`."
        raise Blocked(refusal(f"{reason} {advice}", "confine.too_large"))
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves it
    return data.decode("utf-16", "replace") if wide else data.decode("utf-8-sig", "surrogateescape")


def _values(text: str, file_name: str) -> Iterator[tuple[str, str]]:
    """From dotenv, INI, JSON, TOML and YAML alike. Any other line is one value, as in a key."""
    for line in map(str.strip, text.splitlines()):
        matches = list(_ASSIGNMENT.finditer(line))
        if not matches and not line.startswith(("#", ";", "[", "-----")):
            yield file_name, line.removeprefix("- ").strip("\"',")
        for match in matches:
            name, value = match["name"], match["double"] or match["single"] or match["bare"] or ""
            yield name, value
            if match["bare"]:  # Loaders differ on where a comment starts.
                yield from ((name, value.partition(mark)[0].rstrip()) for mark in (" #", "#"))
                yield name, value.strip("`\u2018\u2019\u201c\u201d")
            for piece in value.split("\\n"):
                yield name, re.sub(r"\\(.)", r"\1", piece)
        for item in _ITEM.findall(line):
            yield file_name, item
        for password in _URL_PASSWORD.findall(line):
            yield "password", password
