"""Which files under a folder a search opens. In doubt, it opens them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from agentguard.guards.paths.wildcards import Glob

Kind: TypeAlias = Literal["d", "f", "l"]
Test: TypeAlias = Callable[[str, Kind], bool]
"""For a path below the top, with `/` between names: whether it is entered, or else opened."""

_MAX_GLOBS = 256


def matches(pattern: str, text: str) -> bool | None:
    """As fnmatch(3) has it. None for the syntax that Python's lacks."""
    if "\\" in pattern or re.search(r"\[[:.=]", pattern[1:]):
        return None
    return fnmatchcase(text, pattern.replace("[^", "[!"))


@dataclass(frozen=True)
class Selection:
    """Every file, though not through links."""

    def under(self, top: str, folder: str) -> Test:
        """The test for a search of `top` by a command that runs in `folder`."""
        return lambda path, kind: kind != "l"


@dataclass(frozen=True)
class ByName(Selection):
    """As grep and diff choose."""

    files: tuple[tuple[bool, str], ...] = ()
    """Whether each glob includes. The last that matches wins."""
    skipped_folders: tuple[str, ...] = ()
    deep: bool = True

    def under(self, top: str, folder: str) -> Test:
        return lambda path, kind: kind != "l" and self.takes(path.rpartition("/")[2], kind)

    def takes(self, name: str, kind: Kind) -> bool:
        if kind == "d":
            return self.deep and not any(matches(glob, name) for glob in self.skipped_folders)
        for includes, glob in reversed(self.files):
            if (found := matches(glob, name)) or (includes and found is None):
                return includes
        return not (self.files and self.files[0][0])


@dataclass(frozen=True)
class Ripgrep(Selection):
    """A glob decides first, then the ignore files, then the types, and last a leading dot."""

    globs: tuple[str, ...] = ()
    any_case: bool = False
    types: tuple[str, ...] = ()
    """The globs of the chosen types of file."""
    hidden: bool = False
    ignore_files: tuple[str, ...] = ()
    depth: int | None = None

    def under(self, top: str, folder: str) -> Test:
        # Here, since pathspec and the regex engine would add to every start-up.
        from agentguard.guards.paths.gitignore import GitIgnores

        ignores = [GitIgnores(top, [name]) for name in self.ignore_files]
        if ignores and ignores[0].repository is None:
            ignores = [GitIgnores(top, [n]) for n in self.ignore_files if n != ".gitignore"]
        globs = [line for glob in self.globs for line in self._lines(glob)][::-1]
        only_listed = any(not glob.startswith("!") for glob in self.globs)
        start = os.path.relpath(top, folder).replace(os.sep, "/")
        start = "/" if start == "." else f"/{start}/"

        def test(path: str, kind: Kind) -> bool:
            if kind == "l" or (self.depth is not None and path.count("/") >= self.depth):
                return False
            is_folder, name = kind == "d", path.rpartition("/")[2]
            for includes, for_folders, exactly, in_any_case in globs:
                key = f"{start}{path}/"
                hit = exactly.match(key) or (includes and in_any_case.match(key))
                if hit and (is_folder or not for_folders):
                    return includes
            if only_listed and not is_folder:
                return False
            said = {each.says(os.path.join(top, path), folder=is_folder) for each in ignores}
            if True in said and False not in said:
                return False
            if self.types and not is_folder:
                return any(fnmatchcase(name, glob) for glob in self.types)
            return self.hidden or False in said or not name.startswith(".")

        return test

    def _lines(self, glob: str) -> Iterator[tuple[bool, bool, re.Pattern[str], re.Pattern[str]]]:
        includes, glob = not glob.startswith("!"), glob.removeprefix("!")
        try:
            for each in _unbraced(glob):
                plain = each.rstrip("/")
                names = (plain.removeprefix("/") if "/" in plain else f"**/{plain}").split("/")
                if names[-1] == "**":
                    names.append("*")
                regex = Glob(each, names, below=False).regex
                folded = re.compile(regex.pattern, re.IGNORECASE) if self.any_case else regex
                yield includes, each.endswith("/"), regex, folded
        except ValueError:
            if includes:
                yield True, False, re.compile(""), re.compile("")


def _unbraced(glob: str) -> list[str]:
    """Raises ValueError for a glob that is not understood."""
    done, left = list[str](), [glob]
    while left:
        if "\\" in glob or len(done) + len(left) > _MAX_GLOBS:
            raise ValueError(glob)
        text = left.pop()
        if braces := re.search(r"\{([^{}]*)\}", text):
            left += (
                text[: braces.start()] + c + text[braces.end() :] for c in braces[1].split(",")
            )
        else:
            done.append(text)
    return done
