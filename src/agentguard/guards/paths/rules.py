"""What may be done at an absolute path, going by its name alone. No I/O after construction."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from agentguard.core.decision import Finding, Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.paths import names
from agentguard.guards.paths.patterns import PathPatterns
from agentguard.guards.paths.resolve import comparable, fold, resolve, slashed
from agentguard.guards.paths.wildcards import Glob, GlobSet

if TYPE_CHECKING:
    from agentguard.guards.paths.gitignore import IgnoreFile

_COMPANIONS = ("/", ".", "-wal/", "-shm/", "-journal/")
_SECRET_FOLDERS = tuple(name for name in names.SECRET if name.endswith("/"))
_LIFT = "Do without it, or ask the operator to list it under `paths.exceptions`."


def denial(path: str, why: str, rule: str) -> Finding:
    return Finding(Verdict.DENY, f"{quoted(path)} {why}", f"path.{rule}")


@cache
def _built_in(patterns: tuple[str, ...]) -> GlobSet:
    return GlobSet(
        Glob(p, (p if p[0] == "/" else f"**/{p}").strip("/").split("/"), below=p.endswith("/"))
        for p in patterns
    )


class Rules:
    """The roots, the operator's patterns and the built-in names."""

    def __init__(
        self,
        root: str,
        *,
        roots: Sequence[str],
        read_only_roots: Sequence[str],
        deny: Iterable[str],
        read_only: Iterable[str],
        exceptions: Iterable[str],
        protect: Iterable[str],
        ignore_files: Sequence[IgnoreFile],
    ) -> None:
        """`root` is the workspace as it was given. `roots` are resolved, and start with it."""
        every = (*roots, *read_only_roots)
        self._deny = PathPatterns(deny, root, roots=every)
        self._read_only = PathPatterns(read_only, root, roots=every)
        self._exceptions = PathPatterns(
            exceptions, root, roots=every, ignore_case=False, grants=True
        )
        self._ignore_files = ignore_files
        self._denies, self._limits = bool(self._deny), bool(self._read_only)
        for patterns in (self._deny, self._read_only):
            _refuse_ambiguous(patterns.match(roots[0]), roots[0])
        # The innermost root decides, and read-only wins a tie.
        self._roots = sorted(
            [(comparable(folder), False) for folder in read_only_roots]
            + [(comparable(folder), True) for folder in roots],
            key=lambda pair: -len(pair[0]),
        )
        self._frozen = tuple(fold(slashed(folder)) for folder in read_only_roots)
        self._protect = [fold(slashed(file)) for file in protect]
        self._companions = tuple(file[:-1] + end for file in self._protect for end in _COMPANIONS)
        self._hidden: set[str] = set()
        self._linked = tuple(_linked(roots[0]))
        self._secret, self._settings = _built_in(names.SECRET), _built_in(names.READ_ONLY)
        self._secret_folders = _built_in(_SECRET_FOLDERS)

    def hide(self, path: str) -> None:
        self._hidden.add(key := fold(slashed(path)))
        self._protect.append(key)

    def writable(self, path: str) -> bool | None:
        """Whether the root that holds `path` can be written. None outside every root."""
        key = comparable(path)
        for root, writable in self._roots:
            if key.startswith(root):
                # Another case of the same letters may well be the read-only folder.
                return writable and not (self._frozen and self._frozen_within(root, key))
        return None

    def _frozen_within(self, root: str, key: str) -> bool:
        return any(len(f) > len(root) and fold(key).startswith(f) for f in self._frozen)

    def is_root(self, path: str) -> bool:
        return any(comparable(path) == root for root, _ in self._roots)

    def objection(
        self, path: str, write: bool, *, folder: bool = False, built_in: bool = True
    ) -> Finding | None:
        """Why `path` is off limits, wherever the roots are."""
        key = fold(slashed(path))
        if key in self._hidden or (write and key.startswith(self._companions)):
            return denial(path, "is one of the guard's own files. Leave it alone.", "guard_file")
        found = None
        if self._denies and (pattern := self._deny.match_key(key)):
            found = denial(path, f"is denied by the pattern {quoted(pattern)}. {_LIFT}", "denied")
        elif self._ignore_files and (file := self._ignored_by(path, folder)):
            found = denial(path, f"is denied by the ignore file {quoted(file)}. {_LIFT}", "denied")
        elif built_in:
            found = self._by_name(path, key, write, folder)
            for target, name in self._linked:
                if not found and key.startswith(target):
                    found = self._by_name(path, name + key[len(target) :], write, folder)
        if found and not self.excepted(path):
            return found
        if write and self._limits and (pattern := self._read_only.match_key(key)):
            why = f"is read-only by the pattern {quoted(pattern)}. Write somewhere else."
            return denial(path, why, "read_only")
        return None

    def _ignored_by(self, path: str, folder: bool) -> str | None:
        return next((f.path for f in self._ignore_files if f.denies(path, folder=folder)), None)

    def _by_name(self, path: str, key: str, write: bool, folder: bool) -> Finding | None:
        glob = (self._secret_folders if folder else self._secret).first(key)
        if glob and not _public(key):
            why = f"may hold secrets (it matches {quoted(glob.source)}). {_LIFT}"
            return denial(path, why, "protected")
        if write and self._settings.first(key):
            why = f"makes code run later or sets permissions, so it is read-only. {_LIFT}"
            return denial(path, why, "write_protected")
        return None

    def excepted(self, path: str) -> bool:
        return self._exceptions.matches(path)

    def is_installed(self, path: str) -> bool:
        """Whether `path` is, or lies in, a folder of installed code."""
        key = comparable(path)
        root = next((root for root, _ in self._roots if key.startswith(root)), "")
        return not names.DEPENDENCIES.isdisjoint(key[len(root) :].split("/"))

    def may_hold_readable(self, folder: str) -> bool:
        return not self.objection(folder, False, folder=True) or self._exceptions.reaches(folder)

    def pinned(self, path: str) -> Finding | None:
        """Why a folder or link cannot be moved or deleted, whatever is in it just now."""
        key = fold(slashed(path))
        if any(file.startswith(key) for file in self._protect):
            return denial(path, "holds the guard's own files. Name the files in it.", "guard_file")
        if any(folder.startswith(key) for folder in self._frozen):
            return denial(path, "holds a read-only folder. Name the files in it.", "read_only")
        if key[:-1].rpartition("/")[2] in names.HOLDERS and not self.excepted(path):
            why = "is where hooks and permissions are kept, so it cannot be replaced or removed."
            return denial(path, why, "write_protected")
        return None

    def reaches(self, folder: str, write: bool) -> bool:
        """Whether an operator's pattern, or a hidden file, could match under `folder`."""
        if any(file.startswith(fold(slashed(folder))) for file in tuple(self._hidden)):
            return True
        if any(file.reaches(folder) for file in self._ignore_files):
            return True
        return self._deny.reaches(folder) or (write and self._read_only.reaches(folder))


def _linked(root: str) -> Iterator[tuple[str, str]]:
    """Where each protected name that is a link leads, and the name."""
    for name in names.OFTEN_LINKED:
        path = os.path.join(root, name)
        with suppress(OSError):
            if os.path.islink(path):
                yield fold(slashed(resolve(path).path)), fold(slashed(path))


def _public(key: str) -> bool:
    return (
        _built_in(names.PUBLIC).first(key) is not None
        and _built_in(names.NEVER_PUBLIC).first(key) is None
        and _built_in(_SECRET_FOLDERS).first(key) is None
    )


def _refuse_ambiguous(pattern: str | None, root: str) -> None:
    """`/tmp` as in a .gitignore would, read as an absolute path, cover a workspace in /tmp."""
    text = str(pattern).strip()
    if text.startswith("/") and text.strip("/") and "/" not in text[1:].rstrip("/*"):
        raise PolicyError(
            f"The path pattern {quoted(text)} also covers the whole workspace, {quoted(root)}. "
            f"Write {quoted('.' + text)} for the folder inside it, or {quoted('/' + text)} "
            "for the absolute path."
        )
