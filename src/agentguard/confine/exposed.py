"""Taking the values of `confine.expose` files out of a command's output."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from agentguard.gate.credentials import spellings
from agentguard.guards.paths.repository import read_regular
from agentguard.guards.secrets.names import is_secret_name

# Shorter values, such as `test` or `3000`, would be found in all ordinary output.
_SHORTEST, _SHORTEST_SECRET = 8, 4
_ORDINARY = "development production localhost 127.0.0.1 postgres postgresql disabled true false"
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?:"(?P<double>(?:[^"\\]|\\.)*+)"?|'(?P<single>[^']*+)'?|(?P<bare>[^\s{\[=].*))"""
)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*+:([^/@\s]++)@")


def scrubber(files: Iterable[str]) -> Callable[[str], str]:
    """A function that writes `[REDACTED:NAME]` for each value, plain or commonly encoded."""
    forms: dict[str, str] = {}
    for path in files:
        with suppress(FileNotFoundError):
            text = os.fsdecode(read_regular(path))
            for name, value in _values(text, os.path.basename(path)):
                shortest = _SHORTEST_SECRET if is_secret_name(name) else _SHORTEST
                if len(value) >= shortest and value.lower() not in _ORDINARY.split():
                    forms |= dict.fromkeys(spellings(value), f"[REDACTED:{name}]")
    longest_first = sorted(forms, key=len, reverse=True)

    def scrub(text: str) -> str:
        if found := [re.escape(form) for form in longest_first if form in text]:
            return re.sub("|".join(found), lambda match: forms[match[0]], text)
        return text

    return scrub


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
            for piece in value.split("\\n"):
                yield name, re.sub(r"\\(.)", r"\1", piece)
        for password in _URL_PASSWORD.findall(line):
            yield "password", password
