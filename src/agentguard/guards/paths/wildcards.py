"""Matching wildcards, in time bounded by the pattern's length times the path's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

_FEW_TEXTS = 100
TOKEN = re.compile(
    r"\*+|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\[[.=][^\]/]{1,20}[.=]\]|[^\]/]|(?!))*+\]|.", re.DOTALL
)
"""Stars, a set in brackets, or one character."""

_MEMBER = re.compile(r"\[:([a-z]+):\]|(.)-(.)|.", re.DOTALL)
_CLASSES = {
    "alnum": r"^\W_",
    "alpha": r"^\W\d_",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": r"^\x00-\x20\x7f",
    "lower": "a-z",
    "print": r"^\x00-\x1f\x7f",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


def is_wild(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name


def literal(name: str) -> str:
    """The pattern that matches just `name`."""
    return re.sub(r"[*?\[{$%,\\\x00-\x1f\x7f]|\s\Z|\A\s", r"[\g<0>]", name)


def fixed(token: str) -> str | None:
    """The one character that a token stands for, if there is only one."""
    if len(token) == 3 and token[0] == "[":
        return token[1]
    return token if len(token) == 1 and token not in "*?" else None


def spelled(name: str) -> str | None:
    """The one name that a pattern matches, if there is only one."""
    if not is_wild(name):
        return name
    characters = [fixed(token) for token in TOKEN.findall(name)]
    return None if None in characters else "".join(filter(None, characters))


def _set(token: str) -> str:
    if re.search(r"\[[.=].+[.=]\]", token[1:-1]):
        return "[^/]"  # What `[[=e=]]` and `[[.e.]]` match depends on the locale.
    negated = token[1] in "!^"
    members = ["(?!)"]
    for member in _MEMBER.finditer(token[1 + negated : -1]):
        named, low, high = member.groups()
        if named:
            if named not in _CLASSES:
                raise ValueError(f"[:{named}:] is not a class of characters")
            members.append(f"[{_CLASSES[named]}]")
        elif not low:
            members.append(re.escape(member[0]))
        elif low <= high:
            members.append(f"[{re.escape(low)}-{re.escape(high)}]")
    return f"(?{'!' if negated else '='}{'|'.join(members)})[^/]"


def name_regex(name: str) -> str:
    """The regular expression for one name and the `/` after it."""
    runs = [""]
    for token in TOKEN.findall(name):
        if token[0] == "*":
            runs.append("")
        elif token == "?":
            runs[-1] += "[^/]"
        else:
            runs[-1] += re.escape(token) if len(token) == 1 else _set(token)
    runs[-1] += "/"
    # The earliest place for each run is always a right one, so none is ever tried again.
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:])


class Glob:
    """Names in a row, with `**` for any number of folders. Paths are given as `/a/b/`."""

    def __init__(self, source: str, names: Sequence[str], *, below: bool = True) -> None:
        self.source = source
        self.names = (*names[:-1], "*") if names and names[-1] == "**" else tuple(names)
        self._below = below  # Whether it also covers what lies under a match.

    @cached_property
    def regex(self) -> re.Pattern[str]:
        runs = [""]
        for name in self.names:
            if name == "**":
                runs.append("")
            else:
                runs[-1] += name_regex(name)
        runs[-1] += "" if self._below else r"\Z"
        return re.compile("/" + runs[0] + "".join(f"(?>(?:[^/]*+/)*?{run})" for run in runs[1:]))

    def ends_in(self, text: str) -> bool:
        """Whether `text` is sure to stand in the last name of each path that matches."""
        return not self._below and bool(self.names) and text in _longest_text(self.names[-1])

    def reaches(self, folder: str) -> bool:
        """Whether anything under `folder` could match."""
        for pattern, name in zip(self.names, folder.split("/")[1:-1], strict=False):
            if pattern == "**":
                break
            if not re.match(name_regex(pattern), name + "/"):
                return False
        return True


class GlobSet:
    """Many globs, indexed by the text that they need, so that few are compiled or tried."""

    def __init__(self, globs: Iterable[Glob]) -> None:
        self.globs = tuple(globs)
        self._by_name: dict[str, list[Glob]] = {}
        self._by_text: dict[str, list[Glob]] = {}
        needs = [_needs(glob) for glob in self.globs]
        counts = Counter(need for each in needs for need in each)
        for glob, each in zip(self.globs, needs, strict=True):
            # Under the rarest, since `team1/keys` and `team2/keys` differ only in their first.
            text, whole = min(each, key=counts.__getitem__, default=("", False))
            (self._by_name if whole else self._by_text).setdefault(text, []).append(glob)
        self._by_start: dict[str, list[str]] = {}
        for text in self._by_text:
            self._by_start.setdefault(text[:3], []).append(text)
        self._sizes = set(map(len, self._by_start))
        # One search rules out most paths, but it slows down with the number of texts.
        few = 0 < len(self._by_text) <= _FEW_TEXTS
        self._any_text = re.compile("|".join(map(re.escape, self._by_text))).search if few else None
        self._only_last_name = all(
            glob.ends_in(text) for text, globs in self._by_text.items() for glob in globs
        )

    def first(self, path: str) -> Glob | None:
        """A glob that matches `path`."""
        for glob in self.candidates(path):
            if glob.regex.match(path):
                return glob
        return None

    def candidates(self, path: str) -> list[Glob]:
        """The globs whose text stands in `path`. No other can match it."""
        found: list[Glob] = []
        if self._by_name and not self._by_name.keys().isdisjoint(names := path.split("/")):
            for name in names:
                found += self._by_name.get(name, ())
        if not self._by_start:
            return found
        where = path[path.rfind("/", 0, -1) + 1 :] if self._only_last_name else path
        if self._any_text is None or self._any_text(where):
            for text in self._texts_in(where):
                found += self._by_text[text]
        return found

    def _texts_in(self, where: str) -> list[str]:
        starts: Iterable[str] = self._by_start
        if len(self._by_start) > 2 * len(where) * len(self._sizes):
            pieces = [where[at : at + size] for size in self._sizes for at in range(len(where))]
            starts = sorted(self._by_start.keys() & pieces)
        near = [text for start in starts if start in where for text in self._by_start[start]]
        return [text for text in near if text in where]


def _needs(glob: Glob) -> list[tuple[str, bool]]:
    """Texts that each match must hold, and whether each is a whole name. The best come first."""
    names = glob.names[::-1]
    needs = [(name, True) for name in names if not is_wild(name)]
    return needs + [(text, False) for text in map(_longest_text, filter(is_wild, names)) if text]


def _longest_text(name: str) -> str:
    """The longest run of characters that each match of one name must hold."""
    if "[" in name:
        text = "".join(fixed(token) or "\0" for token in TOKEN.findall(name))
    else:
        text = name.replace("*", "\0").replace("?", "\0")
    return max(text.split("\0"), key=len)
