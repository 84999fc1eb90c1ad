"""The protected files that a git command would print from a repository."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from agentguard.core.decision import Finding
from agentguard.guards.shell.surveys.folders import FolderSearch
from agentguard.guards.shell.surveys.repository import (
    Git,
    GitRefused,
    find_root,
    is_as_staged,
    trusted_git,
)
from agentguard.guards.shell.surveys.selections import Selection
from agentguard.guards.shell.surveys.site import (
    MAX_FOUND,
    Rewrite,
    Site,
    Survey,
    as_patterns,
    cannot_tell,
    would_show,
)

RECENT_COMMITS = 2_000
"""How far back to look when it is not known which commits a command shows."""
_MAX_REVISIONS = 16
_EXCLUDES = r":(?:[/]*[!^]|\([^)]*exclude)"


@dataclass(frozen=True)
class GitRead(Survey):
    """A git command prints what files hold."""

    kind: Literal["log", "show", "diff", "grep", "blobs", "listed", "anything"]
    folder: str
    options: tuple[str, ...] = ()
    """Its flags that choose commits or files."""
    operands: tuple[str, ...] = ()
    """Revisions, and then perhaps paths."""
    paths: tuple[str, ...] = ()
    """What follows `--`."""
    own_options: tuple[str, ...] = ()
    """Those of git itself that change what a path means."""
    stages: Literal["", "added", "forced"] = ""
    """Earlier in the line, the working tree may have been staged or committed."""
    rewrite: Rewrite | None = None

    def objection(self, site: Site) -> Finding | None:
        if site.box.disabled:
            return None
        folder = os.path.realpath(os.path.join(site.start, self.folder))
        while not os.path.isdir(folder):  # It is yet to be made, perhaps as a clone.
            folder = os.path.dirname(folder)
        root, program = find_root(folder), trusted_git(site.box)
        if root is None or program is None:
            return self._outside_repository(site)
        query = _Query(self, site, Git(program, folder, self.own_options), root, folder)
        try:
            found = query.closed()
        except (GitRefused, OSError) as error:
            if "not a git repository" in str(error):
                return self._outside_repository(site)
            return cannot_tell(str(error), "Name fewer commits or files, or add `--stat`.")
        if not found:
            return None
        advice = "Do without it." if query.names_file else self._advice(site, found, root)
        return would_show(site, found, advice)

    def _outside_repository(self, site: Site) -> Finding | None:
        """There `git diff` compares folders as `diff -r` does."""
        for name in (*self.operands, *self.paths) if self.kind == "diff" else ():
            search = FolderSearch(os.path.join(self.folder, name), False, Selection())
            if finding := search.objection(site):
                return finding
        return None

    def _advice(self, site: Site, found: list[str], root: str) -> str:
        if site.by_tool:
            return "To leave that out, ask for one file, as `REVISION:PATH`, or read it."
        names = ((os.path.relpath(path, root).replace(os.sep, "/"), False) for path in found)
        if self.rewrite and not self.own_options and (patterns := as_patterns(names)):
            return self.rewrite.leaving_out(patterns)
        return "To leave that out, name the files to show, or ask for `--stat` alone."


class _Query:
    def __init__(self, read: GitRead, site: Site, git: Git, root: str, folder: str) -> None:
        self._read, self._site, self._git, self._root, self._folder = read, site, git, root, folder
        self._revisions: list[str] = []
        self._paths = list(read.paths)
        self.names_file = False
        """An operand is itself the protected file, so nothing can leave it out."""

    def closed(self) -> list[str]:
        read = self._read
        if read.kind == "listed" and self._site.confined:
            return []  # They are then read from the disk, where the kernel hides them.
        if read.kind == "listed":
            return self._closed(self._listed(*read.options, "--", *read.operands, *read.paths))
        sure = self._sort_operands() and read.kind != "anything"
        if (found := self._blobs()) or read.kind == "blobs":
            self.names_file = True
            return found
        names = None
        with suppress(GitRefused):  # The command may yet succeed, with a value taken otherwise.
            names = self._shown() if sure else None
        if names is None:
            names = self._anything()
        if read.stages:
            ignored = () if read.stages == "forced" else ("--exclude-standard",)
            names |= self._listed("-o", *ignored, "--", *self._everywhere())
            names |= self._unstaged() | self._git.changed("diff", "--cached", "--", *self._paths)
        return self._closed(names)

    def _closed(self, names: Iterable[str]) -> list[str]:
        paths = (os.path.normpath(os.path.join(self._root, name)) for name in sorted(names))
        closed = (path for path in paths if self._site.is_closed(path, stored=self._ever_held))
        return list(islice(closed, MAX_FOUND))

    def _ever_held(self, path: str) -> bytes:
        """Each line that any commit, or the index, has added to a file."""
        patch = ("-U0", "--text", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")
        only = ("--", f":(top,literal){os.path.relpath(path, self._root)}")
        every = ("--all", "--reflog", "-m", "--full-history", "--format=")
        text = self._git.ask("log", *every, *patch, *only)
        text += self._git.ask("diff", "--cached", *patch, *only)
        return os.fsencode("".join(re.findall(r"(?m)^\+(?!\+\+ )(.*\n)", text)))

    def _sort_operands(self) -> bool:
        """Tell revisions from paths, as git does. False if an operand is neither."""
        operands = list(self._read.operands)
        for _ in range(_MAX_REVISIONS):
            if not operands or not self._ids(operands[0]):
                break
            self._revisions.append(operands.pop(0))
        for operand in operands:
            is_pattern = re.search(r"^:[(!^/]|[*?[]", operand) and "@{" not in operand
            if is_pattern or os.path.lexists(os.path.join(self._folder, operand)):
                self._paths.append(operand)
        return len(self._paths) == len(self._read.paths) + len(operands)

    def _ids(self, operand: str) -> list[str]:
        with suppress(GitRefused):
            if not operand.startswith("-"):
                return self._git.ask("rev-parse", "--revs-only", operand).split()
        return []

    def _blobs(self) -> list[str]:
        """The protected files among the operands that are themselves files, named or by id."""
        if not self._revisions:
            return []
        given = "".join(f"{name}\n" for name in self._revisions if "\n" not in name)
        lines = self._git.ask("cat-file", "--batch-check", given=given).splitlines()
        names: set[str] = set()
        for revision, line in zip(list(self._revisions), lines, strict=False):
            id, kind, *_ = line.split()
            if kind == "tag":  # It may be a tag of a file.
                peeled = self._git.ask("cat-file", "--batch-check", given=f"{id}^{{}}\n")
                id, kind, *_ = peeled.split()
            if kind in ("blob", "tree") and self._read.kind == "show":
                self._revisions[self._revisions.index(revision)] = ""  # It has no patch.
            if kind != "blob":
                continue
            if path := re.fullmatch(r"(?:[^:{]*(?:\{[^}]*\}[^:{]*)*|:\d):(.+)", revision):
                names.add(
                    os.path.join(self._folder, path[1]) if re.match(r"\.\.?/", path[1]) else path[1]
                )
            else:
                names |= {name for name, staged in self._git.staged([":/"]) if staged == id}
                names |= self._git.changed("log", "--all", "--reflog", "-m", f"--find-object={id}")
        return self._closed(names)

    def _shown(self) -> set[str]:
        read, git = self._read, self._git
        revisions = list(filter(None, self._revisions))
        tail = (*revisions, "--", *self._paths)
        if self._revisions and not revisions:
            return set()
        if read.kind in ("log", "show"):
            return git.changed(read.kind, *read.options, *tail)
        if read.kind == "grep":
            found = git.ask("grep", "-lz", "-e", "", *read.options, *tail, fine=1).split("\0")[:-1]
            stems = "|".join(map(re.escape, revisions))
            return {os.path.join(self._folder, re.sub(f"^(?:{stems})[:/]", "", f)) for f in found}
        # Another flag might take the next word as its value, and leave the working tree to compare.
        if not {"--cached", "--merge-base"}.issuperset(read.options):
            return self._anything()
        if "--cached" in read.options or sum(len(self._ids(each)) for each in revisions) > 1:
            return git.changed("diff", *read.options, *tail)
        staged = git.changed("diff", "--cached", *read.options, *tail) if revisions else set()
        return staged | self._unstaged()

    def _everywhere(self) -> list[str]:
        """`ls-files` keeps to the current folder unless it is told otherwise."""
        only_excludes = all(re.match(_EXCLUDES, path) for path in self._paths)
        return [":/", *self._paths] if only_excludes else self._paths

    def _listed(self, *words: str) -> set[str]:
        return set(self._git.ask("ls-files", "-z", "--full-name", *words).split("\0")[:-1])

    def _unstaged(self) -> set[str]:
        """The protected files that differ from the index."""
        return {
            name
            for name, id in self._git.staged(self._everywhere())
            if self._may_be_closed(path := os.path.normpath(os.path.join(self._root, name)))
            and not is_as_staged(path, id)
        }

    def _may_be_closed(self, path: str) -> bool:
        return path.endswith(".npmrc") or self._site.is_closed(path)

    def _anything(self) -> set[str]:
        recent = ("--all", "--reflog", "-m", "--full-history", f"-{RECENT_COMMITS}")
        names = self._git.changed("log", *recent, "--", *self._paths)
        return names | self._listed("--", *self._everywhere())
