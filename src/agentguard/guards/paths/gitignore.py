"""Files in gitignore syntax: a repository's own, and those in `paths.ignore_files`.

pathspec turns each line into a regular expression. Those are applied here as git applies them:
to each folder from the top down, where the last line that matches decides, and nothing inside an
ignored folder comes back. They run on pydantic's Rust engine, which takes linear time whatever a
repository puts in its .gitignore.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern
from pydantic_core import SchemaError, SchemaValidator, core_schema

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.paths.repository import top_of
from agentguard.guards.paths.resolve import fold, slashed, within

MAX_BYTES = 1 << 20

_UNREADABLE_IN_NAMES = re.compile("[\ud800-\udfff]")
# Git takes each of these as part of a name, so the line would silently deny nothing.
_MISTAKES = (
    (r"(?<!\\)\s+#", "has a comment after the pattern: put it on a line of its own"),
    (r"\\[\w.]", "has a backslash between folders: write `/`"),
    (r"\{[^{},]*,[^{}]*\}", "has braces, which are not expanded: write a line for each"),
    (r"\A([\"']).*\1\Z|[\u2018\u2019\u201c\u201d]", "has quotes: take them off"),
    (r"\A!?(~|\.\.)/|/\.\./", "leads out of the file's folder: list it under `paths.deny`"),
    (r", ", "looks like a list: write a line for each path"),
)


class _Line(NamedTuple):
    ignores: bool
    """False for a line that starts with `!`."""
    matches: Callable[[str], bool]


def _compiled(line: str, *, any_case: bool = False) -> _Line | None:
    """None for a blank line or a comment. Raises ValueError for one that cannot be read."""
    if not line.strip() or line.startswith("#"):
        return None
    ignores, line = not line.startswith("!"), line.removeprefix("!")
    line = line if line.endswith("\\ ") else line.rstrip()
    if re.search(r"(?<!\\)\[[^\]]*\[", line):
        raise ValueError("has `[` inside brackets: write the characters out, as in `[0-9]`")
    # Below a stand-in folder and with no `**` at its end, a line's expression matches a whole
    # path only if the line names that very path, and not just a folder above it.
    below = line.removeprefix("/") if "/" in line.rstrip("/") else f"**/{line}"
    below = re.sub(r"(?<![^/])\*\*(/?)\Z", r"**/*\1", below)
    try:
        regex, _ = GitIgnoreSpecPattern.pattern_to_regex(f"top/{below}")
        if regex is None or not line.strip("/"):
            raise ValueError
        pattern = f"(?s{'i' * (any_case and ignores)})(?:{regex})$"
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return _Line(ignores, SchemaValidator(schema).isinstance_python)
    except (ValueError, SchemaError):
        raise ValueError("is not a pattern that git can match") from None


def _last_match(lines: Sequence[_Line], relative: str, folder: bool) -> bool | None:
    """Whether the lines ignore this very path, or None if they do not speak of it."""
    text = "top/" + _UNREADABLE_IN_NAMES.sub("?", relative) + "/" * folder
    return next((line.ignores for line in reversed(lines) if line.matches(text)), None)


def _text(path: str, errors: str) -> str:
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        raise FileNotFoundError(f"there is no file {quoted(path)}")
    with open(path, encoding="utf-8-sig", errors=errors) as file:
        if len(text := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
    return text


class GitIgnores:
    """What the `.gitignore` files in and above a folder leave out. Each is read once.

    `top` is the absolute folder where a listing or a search starts. It is never ignored itself.
    Files above it count up to the root of its repository, and so does `.git/info/exclude`. The
    user's global file does not. `names` are the files to read in each folder, weakest first.

    What cannot be read errs towards "not ignored".
    """

    def __init__(self, top: str, names: Iterable[str] = (".gitignore",)) -> None:
        self._top, self._names = top, tuple(names)
        self.repository = top_of(top)
        """The root of the repository that holds `top`, or None."""
        self._lines: dict[str, list[_Line]] = {}
        self._folders: dict[str, bool] = {top: False}

    def ignores(self, path: str, *, folder: bool = False) -> bool:
        """Whether the absolute `path`, which lies under `top`, or a folder above it is ignored."""
        if not within(path, [self._top]) or path == self._top:
            return False
        above, unjudged = os.path.dirname(path), []
        while above not in self._folders:
            unjudged.append(above)
            above = os.path.dirname(above)
        for inner in reversed(unjudged):
            self._folders[inner] = self._folders[above] or bool(self.says(inner, folder=True))
            above = inner
        return self._folders[above] or bool(self.says(path, folder=folder))

    def says(self, path: str, *, folder: bool) -> bool | None:
        """Whether the nearest file that speaks of this very path ignores it. None if none does."""
        holder, last = path, self.repository or self._top
        while holder != last:
            holder = os.path.dirname(holder)
            if holder not in self._lines:
                self._lines[holder] = self._read(holder)
            relative = slashed(path)[len(slashed(holder)) : -1]
            if (found := _last_match(self._lines[holder], relative, folder)) is not None:
                return found
            if os.path.lexists(os.path.join(holder, ".git")):  # A nested repository has its own.
                break
        return None

    def _read(self, folder: str) -> list[_Line]:
        lines: list[_Line | None] = []
        for name in (os.path.join(".git", "info", "exclude"), *self._names):
            path = os.path.join(folder, name)
            try:
                text = _text(path, "replace") if os.path.lexists(path) else ""
            except (OSError, ValueError):
                text = "!*"
            for line in text.split("\n"):
                try:
                    lines.append(_compiled(line))
                except ValueError:
                    lines.append(_compiled("!*") if line.startswith("!") else None)
        return list(filter(None, lines))


class IgnoreFile:
    """One of `paths.ignore_files`. Its patterns start at the absolute folder `start`.

    Raises PolicyError if the file cannot be read, or has a line that would silently miss.
    """

    def __init__(self, path: str, start: str) -> None:
        self.path, self._start = path, fold(slashed(start))
        try:
            text = unicodedata.normalize("NFC", _text(path, "strict"))
            if "\0" in text:  # UTF-16 with no byte order mark.
                raise UnicodeError
        except UnicodeError:
            why = "is not UTF-8 text. Save it with that encoding."
            raise PolicyError(f"The ignore file {quoted(path)} {why}") from None
        except (OSError, ValueError) as error:
            raise PolicyError(f"The ignore file {quoted(path)} cannot be read: {error}.") from None
        lines = (self._line(line, number) for number, line in enumerate(text.split("\n"), 1))
        self._lines = list(filter(None, lines))
        self._folders: dict[str, bool] = {}

    def _line(self, line: str, number: int) -> _Line | None:
        """Indentation, invisible characters and a leading `./` are read as they are meant."""
        line = "".join(c for c in line if unicodedata.category(c) != "Cf").lstrip()
        line = re.sub(r"\A(!?)\./", r"\1/", line)
        try:
            for mistake, cause in () if line.startswith("#") else _MISTAKES:
                if re.search(mistake, line):
                    raise ValueError(cause)
            return _compiled(line, any_case=True)
        except ValueError as error:
            where = f"Line {number} of {quoted(self.path)}"
            raise PolicyError(f"{where}, {quoted(line)}, {error}.") from None

    def denies(self, path: str, *, folder: bool = False) -> bool:
        """Whether the absolute `path`, or a folder above it, is ignored."""
        key = slashed(path)
        if not fold(key).startswith(self._start):
            return False
        names = unicodedata.normalize("NFC", key).split("/")[self._start.count("/") : -1]
        for depth in range(1, len(names)):
            above = "/".join(names[:depth])
            if (ignored := self._folders.get(above)) is None:
                if len(self._folders) > 10_000:
                    self._folders.clear()
                ignored = self._folders[above] = bool(_last_match(self._lines, above, True))
            if ignored:
                return True
        return bool(names and _last_match(self._lines, "/".join(names), folder))

    def reaches(self, folder: str) -> bool:
        """Whether anything under `folder` could be denied."""
        key = fold(slashed(folder))
        return key.startswith(self._start) or self._start.startswith(key)
