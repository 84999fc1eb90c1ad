"""From an action to the places that it touches, and the objection to them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from stat import S_IFDIR, S_IFLNK, S_IFREG
from typing import NamedTuple, TypeAlias

from agentguard.core.actions import PathAction, Write
from agentguard.core.decision import Finding, Verdict, settle
from agentguard.core.errors import InputTooLarge
from agentguard.core.text import quoted
from agentguard.guards.paths import names, trees, windows
from agentguard.guards.paths.hard_links import HardLinks
from agentguard.guards.paths.resolve import WINDOWS, Resolved, absolute, resolve
from agentguard.guards.paths.rules import Rules, denial
from agentguard.guards.paths.wildcards import spelled

MAX_LENGTH = 4096
_GLANCE = 2_000  # How far a folder outside the roots is searched: it is objected to in any case.
_ORDINARY = (0, S_IFREG, S_IFDIR, S_IFLNK)
_Searches: TypeAlias = tuple[trees.Search, trees.Search]


class Located(NamedTuple):
    """Where an action leads."""

    paths: tuple[str, ...]
    """The resolved absolute paths: one, or a pattern's matches. Empty if not worked out."""
    names: tuple[str, ...]
    """Other absolute spellings of them, which deny rules must see too."""
    finding: Finding | None
    link: str | None = None
    """Where the last name itself lies, if it is a link."""


def malformed(path: object) -> Finding | None:
    """The objection to a path that should not be handed to the operating system at all."""
    if not isinstance(path, str):
        return denial(repr(path), "is not a path: give one as text.", "invalid")
    if not path:
        return denial(path, "is empty: write `.` for the workspace.", "invalid")
    if len(path) > MAX_LENGTH:
        return denial(path, f"is longer than {MAX_LENGTH} characters.", "invalid")
    if not path.isprintable() and re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", path):
        return denial(path, "holds a control character. Use a name without one.", "invalid")
    if WINDOWS and (fault := windows.fault(path)):
        return denial(path, f"{fault}. Use an ordinary path.", "invalid")
    return None


def _strictest(findings: Iterable[Finding | None]) -> Finding | None:
    decision = settle(findings)
    return next((f for f in decision.findings if f.reason == decision.reason), None)


def _link_count(entry: os.DirEntry[str]) -> int:
    try:
        return os.lstat(entry.path).st_nlink
    except OSError:
        return 0


def _searches() -> _Searches:
    """One for folders outside the roots, and one for those inside."""
    return trees.Search(_GLANCE), trees.Search()


class Locator:
    """Looks at the file system, and holds what it finds to the rules."""

    def __init__(
        self, root: str, rules: Rules, links: HardLinks, outside: Verdict, disabled: bool
    ) -> None:
        self._links = links
        self._root, self._rules, self._outside, self._disabled = root, rules, outside, disabled

    def locate(self, action: PathAction) -> Located:
        path = action.path
        if action.unknown and isinstance(path, str):
            located = self._unknown(action, "cannot be worked out before the command runs")
        elif action.inferred and (path in names.STREAMS or (WINDOWS and path.lower() == "nul")):
            located = Located((path,), (), None)
        elif finding := malformed(path):
            located = Located((), (), finding)
        elif self._foreign(path):
            finding = (
                self._by_spelling(action, path)
                or self._aimed(action, path)
                or self._beyond(action, path)
            )
            located = Located((), (), finding)
        elif action.glob:
            located = self._many(action)
        else:
            located = self._one(action, path)
        if action.handed and located.finding and located.finding.rule == "path.protected":
            located = located._replace(finding=self._handed(action, located))
        return located._replace(finding=None) if self._disabled else located

    def _handed(self, action: PathAction, located: Located) -> Finding | None:
        """A program may be given the file of secrets that was written for it, with consent."""
        found = [
            self._rules.objection(os.path.dirname(path), False, folder=True)
            or (self._beyond(action, path) if self._rules.writable(path) is None else None)
            for path in located.paths
        ]
        # A link of that name may lead to a key, which no program needs as its settings.
        if not all(re.search(r"(?i)[./\\]env|\.dev\.vars", p[-80:]) for p in located.paths):
            return located.finding
        reason = f"{quoted(action.path)} may hold secrets, and the program would be given them."
        return _strictest([Finding(Verdict.ASK, reason, "path.handed", waivable=True), *found])

    def _foreign(self, path: str) -> bool:
        if WINDOWS:
            return windows.is_share(path) and self._rules.writable(os.path.abspath(path)) is None
        return windows.is_absolute(path)

    def _one(self, action: PathAction, path: str, searches: _Searches | None = None) -> Located:
        try:
            found = resolve(absolute(path, self._root))
        except (OSError, ValueError) as error:
            why = f"cannot be followed ({getattr(error, 'strerror', None) or error})"
            if action.inferred and not isinstance(error, ValueError):
                return self._unknown(action, why)
            return Located((), (), denial(path, f"{why}. Use another path.", "unresolved"))
        finding = self.objection(action, found, searches)
        if "\\" in path or ":" in path or ". " in path or "./" in path or path[-1] in ". ":
            finding = _strictest([finding, self._as_windows_reads(action, path)])
        others, link = found.aliases, found.link
        if found.shared and found.kind == S_IFREG:
            others += tuple(self._links.other_names(found.path)[0])
        if link and not (finding or self._disabled) and self._rules.writable(link) is None:
            link = None  # Only a way in from outside, as a linked workspace is.
        return Located((found.path,), others, finding, link)

    def objection(
        self, action: PathAction, found: Resolved, searches: _Searches | None = None
    ) -> Finding | None:
        """The objection to doing `action` at one resolved place."""
        rules, write, path = self._rules, isinstance(action, Write), found.path
        if self._disabled:
            return None
        for name in (path, *found.aliases):
            if finding := rules.objection(name, write, folder=found.kind == S_IFDIR):
                return finding
        has_other_names = found.shared and found.kind == S_IFREG
        if has_other_names and (finding := self._by_other_name(path, write)):
            return finding
        writable = rules.writable(path)
        if found.kind not in _ORDINARY and (writable is not None or not action.inferred):
            return denial(path, "is a device, a pipe or a socket, not a file.", "special")
        if write and writable is False:
            return denial(path, "is in a read-only folder. Write somewhere else.", "read_only")
        finding = self._beyond(action, path) if writable is None else None
        if write and (own := self._replacing(action, found)):
            finding = _strictest([finding, own])
        if action.recursive and found.kind == S_IFDIR and not (finding and not finding.waivable):
            inside = writable is not None
            held = self._within(action, found, inside, (searches or _searches())[inside])
            finding = _strictest([finding, held])
        return finding

    def _replacing(self, action: PathAction, found: Resolved) -> Finding | None:
        """A write may also move or delete: the link itself, or a folder with what it holds."""
        rules, link = self._rules, found.link
        # A file named `.git` tells git to take its settings and hooks from somewhere else.
        whole = action.recursive or (found.kind != S_IFDIR and found.path[-4:].lower() == ".git")
        if whole and (finding := rules.pinned(found.path)):
            return finding
        if link is None or (rules.is_root(found.path) and not action.recursive):
            return None
        writable = rules.writable(link)
        if writable is False:
            return denial(link, "is in a read-only folder. Write somewhere else.", "read_only")
        return rules.pinned(link) or (None if writable else self._beyond(action, link))

    def _by_other_name(self, path: str, write: bool) -> Finding | None:
        """A hard link is the very file that it links to, so the objections to that hold for it."""
        others, complete = self._links.other_names(path)
        for other in others:
            if finding := self._rules.objection(other, write):
                reason = f"{quoted(path)} is a hard link: {finding.reason}"
                return Finding(Verdict.DENY, reason, finding.rule)
        if complete or self._rules.is_installed(path) or self._rules.excepted(path):
            return None
        why = "is a hard link, and the workspace is too large to search for its other names."
        return denial(path, f"{why} The operator can list it under `paths.exceptions`.", "too_many")

    def _within(
        self, action: PathAction, found: Resolved, inside: bool, search: trees.Search
    ) -> Finding | None:
        doubt = None
        try:
            for held in self._held(found, isinstance(action, Write), search):
                reason = f"{quoted(action.path)} cannot be taken whole: {held.reason}"
                if held.rule != "path.write_protected" or self._rules.is_root(found.path):
                    return Finding(Verdict.DENY, reason, held.rule)
                # Deleting a clone is ordinary and copying over its hooks is not, and from here
                # the two look the same.
                doubt = doubt or self._doubt(action, reason, held.rule)
        except (InputTooLarge, OSError) as error:
            if inside:
                reason = f"{quoted(found.path)} cannot be searched for protected files ({error})."
                return self._doubt(action, f"{reason} Name smaller folders.", "path.too_many")
        return doubt

    def _held(self, found: Resolved, write: bool, search: trees.Search) -> Iterator[Finding]:
        """The objections to the things in a folder."""
        rules, top = self._rules, found.path
        entries = search.contents(top, rules.is_installed(top), lambda f: rules.reaches(f, write))
        for entry, installed in entries:
            spellings = [entry.path, *(name + entry.path[len(top) :] for name in found.aliases)]
            if not write and entry.is_symlink():  # `zip -r` and `cp -rL` read what it leads to.
                with suppress(OSError):
                    spellings.append(resolve(entry.path).path)
            folder = entry.is_dir(follow_symlinks=False)
            for spelling in spellings:
                if held := rules.objection(spelling, write, folder=folder, built_in=not installed):
                    yield held
            linked = not (write or folder or installed) and _link_count(entry) > 1
            if linked and (held := self._by_other_name(entry.path, write)):
                yield held

    def _many(self, action: PathAction) -> Located:
        pattern = action.path.replace("\\", "/") if WINDOWS else action.path
        head = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
        head = head[: head.rfind("/") + 1]
        start, rest = absolute(head or ".", self._root), pattern[len(head) :]
        try:
            matches = trees.expand(rest, start, parents=action.recursive)
            if "\\" in rest:
                matches += trees.expand(rest.replace("\\", "/"), start, parents=False)
        except InputTooLarge as error:
            why = f"is past the limit of {error}. Use a narrower pattern."
            return Located((), (), denial(pattern, why, "too_many"))
        except ValueError as error:
            return self._unknown(action, f"cannot be expanded ({error})")
        # The shell passes on a pattern that matches nothing as it stands.
        unmatched = "/".join(spelled(part) or part for part in pattern.split("/"))
        searches = _searches()
        each = [self._one(action, path, searches) for path in matches or [unmatched]]
        return Located(
            tuple(dict.fromkeys(path for one in each for path in one.paths)),
            tuple(dict.fromkeys(name for one in each for name in one.names)),
            _strictest([*(one.finding for one in each), self._aimed(action, pattern)]),
        )

    def _as_windows_reads(self, action: PathAction, path: str) -> Finding | None:
        """cmd, PowerShell and Windows shares read `a\\.env.` as `a/.env`, on any machine."""
        plain = windows.plain(path)
        if WINDOWS or plain == path:
            return None
        if "\\" not in path or not plain:
            return self._by_spelling(action, plain)
        return self._one(action, plain).finding

    def _by_spelling(self, action: PathAction, path: str) -> Finding | None:
        """The objection to the names in a path that cannot be followed."""
        spelling = os.path.normpath(absolute(windows.plain(path), self._root))
        return self._rules.objection(spelling, isinstance(action, Write))

    def _aimed(self, action: PathAction, pattern: str) -> Finding | None:
        with suppress(ValueError):
            aims = trees.aims(pattern.replace("\\", "/"))
            return next(filter(None, (self._by_spelling(action, aim) for aim in aims)), None)
        return None

    def _unknown(self, action: PathAction, why: str) -> Located:
        text = re.sub("[\"'\0]", "", action.path[-MAX_LENGTH:])
        reason = f"The path {quoted(action.path)} {why}. Spell it out."
        finding = (
            self._by_spelling(action, text)
            or self._aimed(action, text)
            or self._doubt(action, reason, "path.unknown", waivable=True)
        )
        return Located((), (), finding)

    def _beyond(self, action: PathAction, path: str) -> Finding:
        place = "is" if path == action.path else f"leads to {quoted(path)},"
        reason = f"{quoted(action.path)} {place} outside the workspace {quoted(self._root)}."
        if not action.inferred or self._outside is Verdict.DENY:
            reason += " Use a path inside it, or ask the operator to add to `paths.roots`."
        return self._doubt(action, reason, "path.outside", waivable=True)

    def _doubt(self, action: PathAction, reason: str, rule: str, waivable: bool = False) -> Finding:
        """A question for a person if a command implies the path, and a denial if it is declared."""
        if action.inferred and self._outside is Verdict.ASK:
            return Finding(Verdict.ASK, reason, rule, waivable)
        return Finding(Verdict.DENY, reason, rule)
