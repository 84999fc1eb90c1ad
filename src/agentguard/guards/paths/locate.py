"""From an action to the places that it touches, and the objection to them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from stat import S_IFDIR, S_IFLNK, S_IFREG
from typing import NamedTuple

from agentguard.core.actions import PathAction, Write
from agentguard.core.decision import Finding, Verdict, settle
from agentguard.core.errors import InputTooLarge
from agentguard.core.text import quoted
from agentguard.guards.paths import names, trees, windows
from agentguard.guards.paths.resolve import WINDOWS, Resolved, absolute, resolve
from agentguard.guards.paths.rules import Rules, denial
from agentguard.guards.paths.wildcards import spelled

MAX_LENGTH = 4096
_GLANCE = 2_000  # How far a folder outside the roots is searched: it is objected to in any case.
_ORDINARY = (0, S_IFREG, S_IFDIR, S_IFLNK)


class Located(NamedTuple):
    """Where an action leads."""

    paths: tuple[str, ...]
    """The resolved absolute paths: one, or a pattern's matches. Empty if not worked out."""
    names: tuple[str, ...]
    """Other absolute spellings of them, which deny rules must see too."""
    finding: Finding | None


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


class Locator:
    """Looks at the file system, and holds what it finds to the rules."""

    def __init__(self, root: str, rules: Rules, outside: Verdict, disabled: bool) -> None:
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
            finding = self._by_spelling(action, path) or self._beyond(action, path)
            located = Located((), (), finding)
        elif action.glob:
            located = self._many(action)
        else:
            located = self._one(action, path)
        return located._replace(finding=None) if self._disabled else located

    def _foreign(self, path: str) -> bool:
        if WINDOWS:
            return windows.is_share(path) and self._rules.writable(os.path.abspath(path)) is None
        return windows.is_absolute(path)

    def _one(self, action: PathAction, path: str) -> Located:
        try:
            found = resolve(absolute(path, self._root))
        except (OSError, ValueError) as error:
            why = f"cannot be followed ({getattr(error, 'strerror', None) or error})"
            if action.inferred and not isinstance(error, ValueError):
                return self._unknown(action, why)
            return Located((), (), denial(path, f"{why}. Use another path.", "unresolved"))
        finding = self.objection(action, found)
        if "\\" in path or ":" in path or ". " in path or "./" in path or path[-1] in ". ":
            finding = _strictest([finding, self._as_windows_reads(action, path)])
        return Located((found.path,), found.aliases, finding)

    def objection(self, action: PathAction, found: Resolved) -> Finding | None:
        """The objection to doing `action` at one resolved place."""
        rules, write, path = self._rules, isinstance(action, Write), found.path
        if self._disabled:
            return None
        for name in (path, *found.aliases):
            if finding := rules.objection(name, write):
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
            finding = _strictest([finding, self._within(action, found, writable is not None)])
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

    def _within(self, action: PathAction, found: Resolved, inside: bool) -> Finding | None:
        rules, write, top = self._rules, isinstance(action, Write), found.path
        doubt = None
        try:
            limit = trees.MAX_ENTRIES if inside else _GLANCE
            for path, installed in trees.contents(top, limit, lambda f: rules.reaches(f, write)):
                for name in (top, *found.aliases):
                    spelling = path if name is top else name + path[len(top) :]
                    if not (held := rules.objection(spelling, write, built_in=not installed)):
                        continue
                    reason = f"{quoted(action.path)} cannot be taken whole: {held.reason}"
                    if held.rule != "path.write_protected" or rules.is_root(top):
                        return Finding(Verdict.DENY, reason, held.rule)
                    # Deleting a clone is ordinary and copying over its hooks is not, and from
                    # here the two look the same.
                    doubt = doubt or self._doubt(action, reason, held.rule, waivable=True)
        except (InputTooLarge, OSError) as error:
            if inside:
                why = f"it has over {error}" if isinstance(error, InputTooLarge) else error
                reason = f"{quoted(top)} cannot be searched for protected files ({why})."
                return self._doubt(action, f"{reason} Name smaller folders.", "path.too_many")
        return doubt

    def _many(self, action: PathAction) -> Located:
        pattern = action.path.replace("\\", "/") if WINDOWS else action.path
        head = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
        head = head[: head.rfind("/") + 1]
        start, rest = absolute(head or ".", self._root), pattern[len(head) :]
        try:
            aimed = [self._by_spelling(action, aim) for aim in trees.aims(pattern)]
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
        each = [self._one(action, path) for path in matches or [unmatched]]
        return Located(
            tuple(dict.fromkeys(path for one in each for path in one.paths)),
            tuple(dict.fromkeys(name for one in each for name in one.names)),
            _strictest([*(one.finding for one in each), *aimed]),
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

    def _unknown(self, action: PathAction, why: str) -> Located:
        text = re.sub("[\"'\0]", "", action.path[-MAX_LENGTH:])
        reason = f"The path {quoted(action.path)} {why}. Spell it out."
        finding = self._by_spelling(action, text) or self._doubt(
            action, reason, "path.unknown", waivable=True
        )
        return Located((), (), finding)

    def _beyond(self, action: PathAction, path: str) -> Finding:
        place = "is" if path == action.path else f"leads to {quoted(path)},"
        reason = f"{quoted(action.path)} {place} outside the workspace {quoted(self._root)}."
        return self._doubt(action, f"{reason} Use a path inside it.", "path.outside", waivable=True)

    def _doubt(self, action: PathAction, reason: str, rule: str, waivable: bool = False) -> Finding:
        """A question for a person if a command implies the path, and a denial if it is declared."""
        if action.inferred and self._outside is Verdict.ASK:
            return Finding(Verdict.ASK, reason, rule, waivable)
        return Finding(Verdict.DENY, reason, rule)
