"""Finding what a piece of a form's text means, by the lists in `words.toml`."""

from __future__ import annotations

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

MAX_TEXT = 600
"""How much of any one attribute or label is read."""

_JOINT = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[a-zA-Z])(?=\d)|(?<=\d)(?=[a-zA-Z])"
)
_SPACELESS = re.compile("[\u0e00-\u0eff\u1100-\u11ff\u3040-\u9fff]")


class _Letters(dict[int, str]):
    """A table for `str.translate`: accents and invisible marks go, punctuation parts words."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        if 0x300 <= code < 0x370 or category == "Cf":
            return ""
        return chr(code) if category[0] in "LMN" else " "


_LETTERS = _Letters({code: _Letters()[code] for code in range(128)} | {0x131: "i"})


def plain(text: str) -> str:
    """`text` as lower-case words without accents, parted by single spaces."""
    text = unicodedata.normalize("NFKD", _JOINT.sub(" ", text[:MAX_TEXT]).casefold())
    return " ".join(text.translate(_LETTERS).split())


def meanings(text: str) -> dict[str, str]:
    """Each meaning that `text` has, with the word that gave it. Do not change the result."""
    return _meanings(text[:MAX_TEXT])


def is_named(name: str, role: str) -> bool:
    """Whether a field's whole name is one that frameworks use for this role."""
    return plain(name) in _names(role)


def overrides_method(name: str) -> bool:
    # PHP reads a dot or a space in a name as an underscore.
    return re.sub(r"[. ]", "_", name.lower()) in _overrides()


def is_processor(host: str) -> bool:
    return f".{host.rstrip('.')}".endswith(_processors())


@lru_cache(maxsize=4096)
def _meanings(text: str) -> dict[str, str]:
    ignored, patterns = _patterns()
    words = ignored.sub(" ", f" {plain(text)} ")
    found = ((meaning, pattern.search(words)) for meaning, pattern in patterns.items())
    return {meaning: match[0].strip() for meaning, match in found if match}


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))


def _entries(text: str) -> list[str]:
    return [entry.strip() for entry in re.split(r"[,\n]", text) if entry.strip()]


@cache
def _names(role: str) -> frozenset[str]:
    return frozenset(map(plain, _entries(_data()["names"][role])))


@cache
def _overrides() -> frozenset[str]:
    return frozenset(_entries(_data()["names"]["method_override"]))


@cache
def _processors() -> tuple[str, ...]:
    return tuple(f".{host}" for host in _entries(_data()["hosts"]["processors"]))


@cache
def _patterns() -> tuple[re.Pattern[str], dict[str, re.Pattern[str]]]:
    words = {meaning: _compile(text) for meaning, text in _data()["words"].items()}
    return _compile(_data()["ignored"]), words


def _compile(text: str) -> re.Pattern[str]:
    starting: list[str] = []
    anywhere: list[str] = []
    for entry in _entries(text):
        pattern = plain(entry).replace(" ", " ?")
        if _SPACELESS.match(pattern):
            anywhere.append(pattern)
        else:
            group = anywhere if entry.startswith("*") else starting
            group.append(pattern + (r"\S*" if entry.endswith("*") else "(?= )"))
    return re.compile("|".join([f" (?:{'|'.join(starting)})", *anywhere]))
