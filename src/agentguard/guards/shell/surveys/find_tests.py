"""Which files find's expression lets through, going by their names, kinds and depths."""

from __future__ import annotations

import os
import posixpath
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from agentguard.guards.shell.surveys.selections import Kind, Selection, Test, matches

TAKEN = "taken"
"""The term that stands for the action in question."""

_MAX_TERMS = 200
_OR, _AND, _NOT = ("-o", "-or"), ("-a", "-and"), ("!", "-not")
_PATHS = ("-path", "-ipath", "-wholename", "-iwholename")
_TRUE = ("-true", "-print", "-print0", "-printf", "-ls", "-depth", "-xdev", "-mount", "-follow")


class Term(NamedTuple):
    """A word of the expression, and its value if it has one that is worked out."""

    name: str
    value: str | None = None
    exact: bool = True
    """False for a bare pattern, which the shell may turn into just one of its matches."""


@dataclass(frozen=True)
class Found(Selection):
    terms: tuple[Term, ...]
    root: str | None
    """The folder as the command spells it, which is how `-path` sees it."""
    whole_folders: bool = False
    """A folder that is let through, or a link to one, is then read with all that it holds."""
    surely: bool = False
    """Take only the files that are sure to be let through."""

    def under(self, top: str, folder: str) -> Test:
        if len(self.terms) > _MAX_TERMS:
            return lambda path, kind: not self.surely
        names = {term.name for term in self.terms}
        prunes = "-prune" in names and names.isdisjoint(("-depth", "-d", "-delete"))
        depths = [int(v) for n, v, _ in self.terms if n == "-maxdepth" and v and v.isdecimal()]
        taken = {""} if self.whole_folders and _Trial(self, "", "d").taken else set()

        def test(path: str, kind: Kind) -> bool:
            if path.rpartition("/")[0] in taken:
                taken.add(path)
                return True
            if depths and path.count("/") >= max(depths):
                return False
            if kind == "d" and not (prunes or self.whole_folders):
                return True
            is_link = self.whole_folders and os.path.islink(os.path.join(top, path))
            trial = _Trial(self, path, None if is_link else kind)
            if self.surely:
                return not trial.maybe_pruned if kind == "d" else trial.surely_taken
            if kind == "d" and trial.taken and self.whole_folders:
                taken.add(path)
                return True
            return not (prunes and trial.pruned) if kind == "d" else trial.taken

        return test


class _Trial:
    """One file against the expression, where a test is true, false or None for "may be"."""

    def __init__(self, found: Found, path: str, kind: Kind | None) -> None:
        self._rest, self._root, self._path, self._kind = deque(found.terms), found.root, path, kind
        self.taken = self.surely_taken = False
        """It may come to the action, or is sure to."""
        self.pruned = self.maybe_pruned = False
        """It is sure to come to `-prune`, or may."""
        while self._rest:
            self._any(True)
            if self._rest:  # A comma, or a stray parenthesis.
                self._rest.popleft()

    def _next(self) -> str:
        return self._rest[0][0] if self._rest else ")"

    def _any(self, reached: bool | None) -> bool | None:
        result = self._all(reached)
        while self._next() in _OR:
            self._rest.popleft()
            other = self._all(_both(reached, _not(result)))
            result = _not(_both(_not(result), _not(other)))
        return result

    def _all(self, reached: bool | None) -> bool | None:
        result: bool | None = True
        while self._rest and self._next() not in (*_OR, ")", ","):
            result = _both(result, self._one(_both(reached, result)))
        return result

    def _one(self, reached: bool | None) -> bool | None:
        name, value, exact = self._rest.popleft() if self._rest else Term("")
        if name in _NOT:
            return _not(self._one(reached))
        if name == "(":
            result = self._any(reached)
            while self._rest and self._rest.popleft()[0] == ",":
                result = self._any(reached)
            return result
        self.taken |= name == TAKEN and reached is not False
        self.surely_taken |= name == TAKEN and reached is True
        self.pruned |= name == "-prune" and reached is True
        self.maybe_pruned |= name == "-prune" and reached is not False
        if name in (*_AND, *_TRUE, "-prune") or (name == "-maxdepth" and value):
            return True
        return None if value is None else _both(self._test(name, value), exact or None)

    def _test(self, name: str, value: str) -> bool | None:
        text = None
        if name == "-type":
            return self._kind and self._kind in value.split(",")
        if name in ("-name", "-iname") and self._path:
            text = posixpath.basename(self._path)
        elif name in ("-name", "-iname") and self._root:
            text = posixpath.basename(self._root.rstrip("/"))
        elif name in _PATHS and self._root:
            text = posixpath.join(self._root, self._path) if self._path else self._root
        if text is None:
            return None
        return matches(value.lower(), text.lower()) if name[1] == "i" else matches(value, text)


def _not(value: bool | None) -> bool | None:
    return None if value is None else not value


def _both(first: bool | None, second: bool | None) -> bool | None:
    return False if False in (first, second) else first and second
