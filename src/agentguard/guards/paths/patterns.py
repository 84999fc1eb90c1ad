"""Gitignore-style patterns, as people type them, matched against absolute paths."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.paths import windows
from agentguard.guards.paths.resolve import WINDOWS, absolute, fold, resolve, slashed
from agentguard.guards.paths.wildcards import (
    TOKEN,
    Glob,
    GlobSet,
    is_wild,
    literal,
    name_regex,
    spelled,
)

# Tried on a pattern whose sets in brackets have been blanked out.
_MISTAKES = (
    (r"\A\Z", "is empty"),
    (r"\A!", "starts with `!`, which is not supported: list the path under `exceptions`"),
    (r"\A#", "would be a comment in a .gitignore: for a name that starts so, write `[#]`"),
    (r"[\x00-\x1f\x7f]", "holds a control character: write `/` between folders, one path each"),
    (r"\\[*?\[\]]", "has a backslash before a wildcard: write `/` between folders, `[*]` for a *"),
    (r"\[", "has a `[` that is never closed: for the character itself, write `[[]`"),
    (r"\{[^{},]*+,[^{}]*+\}", "has braces, which are not expanded: write a pattern for each"),
    (r"\$\{|\A\$\w+[/\\]|\$HOME|%\w+%", "has a variable, which is not expanded: use `~` or a path"),
    (r"\A([\"']).*\1\Z", "has quotes of its own: take them off"),
    (r", ", "looks like a list: write a pattern for each path, or `[,]` for a comma in a name"),
)


class PathPatterns:
    """Patterns that match a path, or any folder above it.

    `name` and `*.log` hold at any depth. `a/b` and `./a` start at `root`, `~/a` at the home
    folder, and `//a` at the top of the file system. `/a` could mean `./a` or `//a`, so it
    matches both: a denial never misses.

    With `grants`, for patterns that permit, each is read narrowly. A bare name holds only inside
    the roots, and `/a` means `//a` only if the file system has an `a` and `root` has none.
    """

    def __init__(
        self,
        patterns: Iterable[str],
        root: str | os.PathLike[str],
        *,
        ignore_case: bool = True,
        grants: bool = False,
        roots: Iterable[str] = (),
    ) -> None:
        self._ignore_case, self._grants = ignore_case, grants
        self._given = os.path.abspath(root)
        self._root = self._given
        anywhere: list[Glob] = []
        anchored: list[Glob] = []
        for index, pattern in enumerate([patterns] if isinstance(patterns, str) else patterns):
            if not index:
                self._root = resolve(self._given).path
            text = _clean(pattern)
            if _floats(text):
                anywhere.append(self._glob(pattern, ["**", text.rstrip("/")]))
            anchored += (self._glob(pattern, names) for names in self._readings(text))
        self.anywhere, self.anchored = GlobSet(anywhere), GlobSet(anchored)
        bases = (self._root, self._given, *sorted(roots, key=len))
        self._bases = tuple(dict.fromkeys(self._key(base) for base in bases))

    def __bool__(self) -> bool:
        return bool(self.anywhere.globs or self.anchored.globs)

    def matches(self, absolute_path: str) -> bool:
        return self.match(absolute_path) is not None

    def match(self, absolute_path: str) -> str | None:
        """A pattern that matches, as it was written."""
        return self.match_key(self._key(absolute_path))

    def match_key(self, key: str) -> str | None:
        """`match`, for a path that is slashed and, where case is ignored, folded already."""
        glob = self.anchored.first(key)
        if glob is None and self.anywhere.globs:
            glob = self.anywhere.first(self._own_part(key))
        return glob.source if glob else None

    @property
    def globs(self) -> tuple[Glob, ...]:
        return self.anywhere.globs + self.anchored.globs

    def candidates(self, absolute_path: str) -> list[Glob]:
        """Those of `globs` that may match, found without trying each."""
        path = self._key(absolute_path)
        return self.anchored.candidates(path) + self.anywhere.candidates(path)

    @classmethod
    def joined(cls, parts: Sequence[PathPatterns]) -> PathPatterns:
        """Patterns that were made with the same settings, as one. No link is resolved anew."""
        whole: PathPatterns = copy.copy(parts[0])
        whole.anywhere = GlobSet(glob for part in parts for glob in part.anywhere.globs)
        whole.anchored = GlobSet(glob for part in parts for glob in part.anchored.globs)
        return whole

    def reaches(self, folder: str) -> bool:
        """Whether anything under `folder` could match."""
        key = self._key(folder)
        return bool(self.anywhere.globs) or any(g.reaches(key) for g in self.anchored.globs)

    def _key(self, path: str) -> str:
        return fold(slashed(path)) if self._ignore_case or WINDOWS else slashed(path)

    def _own_part(self, path: str) -> str:
        """`path` without the folders above a root: `tmp/` is not about a workspace in /tmp."""
        for base in self._bases:
            if path.startswith(base):
                return path[len(base) - 1 :]
        return "/" if self._grants else path

    def _glob(self, source: str, names: list[str]) -> Glob:
        if self._ignore_case or WINDOWS:
            names = [fold(name).replace("[:upper:]", "[:lower:]") for name in names]
        return Glob(source, names)

    def _readings(self, text: str) -> Iterator[list[str]]:
        """The names from the top of the file system, for each place that `text` may mean."""
        names = [name for name in text.split("/") if name not in ("", ".")]
        if _floats(text):
            # A denied name that is a link is denied where it leads, too.
            starts = [] if self._grants or is_wild(text) else [self._root]
        elif text.partition("/")[0] == "~":
            home = absolute("~", self._root)
            starts, names = [home, resolve(home).path], names[1:]
        elif text.startswith("//") or (WINDOWS and windows.has_drive(text)):
            starts = ["/"]
        elif text.startswith("/"):
            starts = self._either(names)
        else:
            starts = [self._root]
        for start in dict.fromkeys(starts):
            whole = _without_dots([*_names(start), *names])
            yield whole
            if (real := self._through_links(whole)) != whole:
                yield real

    def _either(self, names: list[str]) -> list[str]:
        top = os.path.abspath("/")
        if not names or is_wild(names[0]):
            return [self._root] if self._grants else [self._root, top]
        if not self._grants:
            return [self._root, top]
        here, there = (os.path.lexists(os.path.join(s, names[0])) for s in (self._root, top))
        named = slashed("/" + "/".join(names)).startswith(slashed(self._given))
        return [top if there and (named or not here) else self._root]

    def _through_links(self, names: list[str]) -> list[str]:
        """The same pattern for resolved paths. A link that an agent could make widens no grant."""
        head = list(takewhile(bool, (spelled(name) or "" for name in names)))
        if self._grants:
            given = slashed(self._given).split("/")[1:-1]
            head = given if given and head[: len(given)] == given else head[:1]
        path = "/".join(head)
        with suppress(OSError, ValueError):
            if not WINDOWS or windows.has_drive(path):
                real = resolve(path + "/" if WINDOWS else "/" + path).path
                return [*_names(real), *names[len(head) :]]
        return names


def escape(absolute_path: str, root: str | os.PathLike[str]) -> str:
    """The pattern for exactly this file, or this folder with all that is in it."""
    path, base = slashed(absolute_path), slashed(os.fspath(root))
    start, rest = ("./", path[len(base) :]) if path.startswith(base) else ("//", path[1:])
    return start + "/".join(literal(name) for name in rest.split("/")[:-1])


def _names(path: str) -> list[str]:
    return [literal(name) for name in slashed(path).split("/")[1:-1]]


def _floats(text: str) -> bool:
    name = text.rstrip("/")
    return "/" not in name and name not in ("", ".", "..", "~") and not windows.is_absolute(name)


def _without_dots(names: list[str]) -> list[str]:
    kept: list[str] = []
    for name in names:
        kept = kept[:-1] if name == ".." else [*kept, name]
    return kept


def _clean(pattern: object) -> str:
    """The pattern with `/` between its names. Raises PolicyError for one that would mislead."""
    text = os.fspath(pattern) if isinstance(pattern, os.PathLike) else pattern
    if not isinstance(text, str):
        raise PolicyError(f"A path pattern is text, not {pattern!r}")
    shown = f"The path pattern {quoted(text)}"
    tokens = TOKEN.findall(re.sub(r"\A\\(#)|\\( )", r"[\1\2]", text).strip())
    if text.startswith("\\!"):
        tokens = TOKEN.findall(f"**/{text[1:]}" if _floats(text[1:]) else f"./{text[1:]}")
    bare = "".join("\ufffd" if len(t) > 1 and t[0] == "[" else t for t in tokens)
    if not re.fullmatch(r"[\w./*?~-]+", bare):
        for mistake, cause in _MISTAKES:
            if re.search(mistake, bare):
                raise PolicyError(f"{shown} {cause}.")
    if not WINDOWS and windows.is_absolute(bare) and bare.startswith(("\\\\", bare[0] + ":")):
        raise PolicyError(f"{shown} names a Windows drive or share, and matches nothing here.")
    text = "".join("/" if token == "\\" else token for token in tokens)
    if re.match(r"~[^/]+/", text):
        raise PolicyError(f"{shown} starts at another user's home: write the absolute path.")
    if re.search(r"/\.\.(/|\Z)", "".join(re.split(r"[*?]", text, maxsplit=1)[1:])):
        raise PolicyError(f"{shown} has `..` after a wildcard: write the folder that it means.")
    try:
        if "[:" in text:
            name_regex(text)
    except ValueError as error:
        raise PolicyError(f"{shown} cannot be read: {error}.") from None
    return text
