"""Rules: how they are written, and what each one matches."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from typing import TypeAlias

from agentguard.core.actions import Fetch, PathAction, Run
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import InputTooLarge, PolicyError
from agentguard.core.text import printable, quoted, spellings, suggestion
from agentguard.guards.domains.hostlist import HostList
from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.patterns import PathPatterns
from agentguard.guards.paths.trees import Search
from agentguard.guards.paths.wildcards import Glob
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.comparisons import Result, any_of
from agentguard.policy.engine.conditions import Conditions
from agentguard.policy.engine.sql_rules import sql_test
from agentguard.policy.schema.categories import SENSITIVE, category_name

Test: TypeAlias = Callable[[CheckedAction], Result]

KINDS = ("read", "write", "shell", "fetch", "sql", "category")
HOST = "host"
"""`host(NAME)` is only ever remembered: it stands for an entry in the allow or deny list."""

_SHORT = re.compile(r"(?P<kind>\w+)\s*\((?P<subject>.*)\)(?: in (?P<tool>\S+))?", re.DOTALL)
_ORDINARY_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH")
_OTHER_PRODUCTS = {"bash": "shell", "run": "shell", "edit": "write", "webfetch": "fetch"}
_ACTIONS_SEEN = {"category": ("read", "write", "shell", "fetch", "submit", "sql", "use")}
_ACTIONS_SEEN["tool"] = _ACTIONS_SEEN["category"]


@dataclass(eq=False)
class Rule:
    """One rule, from a policy or from a remembered answer."""

    verdict: Verdict
    text: str
    kind: str
    subject: str
    tool: str
    test: Test
    id: str = ""
    when: Conditions | None = None
    session: Conditions | None = None
    """Tests on the session's attributes."""
    reason: str | None = None
    approvers: tuple[str, ...] = ()
    remembered: bool = False
    expires: float | None = None
    paths: PathPatterns | None = None
    """What a `read` or `write` rule names."""
    in_sandbox: bool = False
    """The path sandbox holds this denial too, and so does the kernel for a confined command."""
    allowance: Decision = field(init=False)

    def __post_init__(self) -> None:
        self.id = self.id or f"{'grant:' if self.remembered else ''}{self.verdict}:{self.text}"
        source = "the grant" if self.remembered else "the rule"
        reason = self.reason or f"Allowed by {source} {quoted(self.text)}."
        self.allowance = Decision(Verdict.ALLOW, printable(reason), self.id)

    @property
    def is_unconditional(self) -> bool:
        return self.when is None and self.session is None


def parse(text: str, verdict: Verdict, box: PathSandbox, *, remembered: bool = False) -> Rule:
    """A rule in its short form: `TOOL`, `KIND(SUBJECT)` or `KIND(SUBJECT) in TOOL`."""
    text = text.strip()
    if not (parts := _SHORT.fullmatch(text)):
        test: Test = _ordinary if verdict is Verdict.ALLOW else _anything
        return Rule(verdict, text, "tool", "", tool_pattern(text), test, remembered=remembered)
    kind, subject = parts["kind"].lower(), parts["subject"].strip()
    if kind not in KINDS and not (remembered and kind == HOST):
        hint = suggestion(_OTHER_PRODUCTS.get(kind, kind), KINDS)
        raise PolicyError(f"{quoted(text)} is of the unknown kind {quoted(kind)}. {hint}")
    if not subject:
        raise PolicyError(f"{quoted(text)} names nothing. For everything, write `{kind}(*)`.")
    allowing, tool, paths = verdict is Verdict.ALLOW, parts["tool"] or "*", None
    # A rule that forbids holds however it was meant. One that allows, only if that is clear.
    meant = [subject] if remembered else spellings(subject)
    meant = meant[:1] if allowing and len(meant) > 2 else meant
    if kind == "shell":
        test = _any_spelling(partial(_command, remembered=remembered), meant, allowing)
    elif kind == "fetch" and allowing:
        test = _any_spelling(partial(_request, remembered=remembered), meant, allowing)
    elif kind in _TESTS:
        test = _any_spelling(_TESTS[kind], meant, allowing)
    elif allowing:
        paths = PathPatterns(meant, box.root, ignore_case=False, grants=True, roots=box.roots)
        # A whole tree is deleted or replaced only by the tool that a person saw doing so.
        trees = not remembered or kind != "write" or tool != "*"
        test = partial(_covers, paths, trees)
    else:
        paths = PathPatterns(with_folders([subject]), box.root, roots=box.roots)
        test = partial(_catches, paths)
    return Rule(verdict, text, kind, subject, tool, test, remembered=remembered, paths=paths)


def _any_spelling(make: Callable[[str, bool], Test], subjects: list[str], allowing: bool) -> Test:
    tests = [make(subjects[0], allowing)]
    for subject in subjects[1:]:
        with suppress(PolicyError):  # Then it was not meant so, as with a real apostrophe.
            tests.append(make(subject, allowing))
    return tests[0] if len(tests) == 1 else lambda checked: any_of(t(checked) for t in tests)


def tool_pattern(text: str) -> str:
    """A tool's name or a glob, refused if it looks like a rule of another kind."""
    if "(" in text or ")" in text:
        raise PolicyError(f"{quoted(text)} is not a whole rule, such as `shell(git push *)`.")
    if not text or re.search(r"[\s,]", text):
        raise PolicyError(
            f"{quoted(text)} is not a tool's name. Give each tool its own entry, "
            f"and write a command as {quoted(f'shell({text} *)')}."
        )
    if text.startswith((".", "/", "~", "*.")) or text.endswith(("/", "/**")) or "://" in text:
        kind = "fetch" if "://" in text else "read"
        raise PolicyError(f"{quoted(text)} is not a tool's name. Did you mean `{kind}({text})`?")
    return text


def names_tool(patterns: Iterable[str], tool: str) -> bool:
    return any(p == tool or fnmatchcase(tool, p) for each in patterns for p in spellings(each))


class RuleSet:
    """Rules indexed by tool, kind of action and path, so that a call meets only those about it."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        self._for_tool = lru_cache(maxsize=4096)(self._select)

    def about(self, tool: str, checked: CheckedAction) -> list[Rule]:
        """The rules that may match an action of a tool, in the order that they were written."""
        every, others = self._for_tool(tool, checked.kind)
        if len(every) == len(others) or not checked.paths or _is_recursive(checked):
            return every
        # The sandbox holds these denials too, and has just found nothing against the path.
        if self._all_in_sandbox and not (checked.findings or checked.action.inferred):
            return others
        near = {
            rule
            for patterns, by_glob in self._path_index
            for path in checked.paths + checked.names
            for glob in patterns.candidates(path)
            if (rule := by_glob[glob]).kind == checked.kind and names_tool([rule.tool], tool)
        }
        return sorted([*others, *near], key=self._places.__getitem__) if near else others

    def _select(self, tool: str, kind: str) -> tuple[list[Rule], list[Rule]]:
        """All the rules about one tool and kind of action, and those of them that name no path."""
        every = [r for r in self.rules if kind in _actions_seen(r) and names_tool([r.tool], tool)]
        return every, [rule for rule in every if rule.paths is None]

    @cached_property
    def _all_in_sandbox(self) -> bool:
        return all(rule.in_sandbox for rule in self.rules if rule.paths is not None)

    @cached_property
    def _places(self) -> dict[Rule, int]:
        return {rule: place for place, rule in enumerate(self.rules)}

    @cached_property
    def _path_index(self) -> list[tuple[PathPatterns, dict[Glob, Rule]]]:
        """One for the rules that allow and one for the rest, since only those ignore case."""
        index = []
        for allowing in (True, False):
            own = {r: r.paths for r in self.rules if r.paths and (r.verdict == "allow") == allowing}
            if own:
                by_glob = {glob: rule for rule, paths in own.items() for glob in paths.globs}
                index.append((PathPatterns.joined(list(own.values())), by_glob))
        return index


def _actions_seen(rule: Rule) -> tuple[str, ...]:
    if rule.kind == HOST or (rule.kind == "fetch" and rule.verdict is not Verdict.ALLOW):
        return ("fetch", "submit")
    return _ACTIONS_SEEN.get(rule.kind, (rule.kind,))


def _anything(checked: CheckedAction) -> bool:
    return True


def _ordinary(checked: CheckedAction) -> bool:
    return checked.category not in SENSITIVE


def _category(subject: str, allowing: bool) -> Test:
    if subject == "*":
        return _ordinary if allowing else _anything
    name = category_name(subject)
    return lambda checked: checked.category == name


def _covers(patterns: PathPatterns, trees: bool, checked: CheckedAction) -> bool:
    if not trees and _is_recursive(checked) and not checked.action.inferred:
        return False
    return bool(checked.paths) and all(map(patterns.matches, checked.paths))


def _catches(patterns: PathPatterns, checked: CheckedAction) -> Result:
    if not checked.paths:
        return None
    if any(map(patterns.matches, checked.paths + checked.names)):
        return True
    return _is_recursive(checked) and _in_trees(patterns, checked.paths)


def _is_recursive(checked: CheckedAction) -> bool:
    return isinstance(checked.action, PathAction) and checked.action.recursive


def _in_trees(patterns: PathPatterns, tops: Iterable[str]) -> Result:
    search, folders = (
        Search(),
        (top for top in tops if os.path.isdir(top) and patterns.reaches(top)),
    )
    try:
        found = (
            entry for top in folders for entry, _ in search.contents(top, False, patterns.reaches)
        )
        return any(patterns.matches(entry.path) for entry in found)
    except (InputTooLarge, OSError):
        return None


def as_meant(patterns: Iterable[str]) -> list[str]:
    return [spelling for pattern in patterns for spelling in spellings(pattern)]


def with_folders(patterns: Iterable[str]) -> list[str]:
    """For patterns that forbid: `hr/**` takes in `hr` too, since a search of it reads them all."""
    given = as_meant(patterns)
    folders = (
        found[1] for pattern in given if (found := re.fullmatch(r"(.*[^/*.~])/\*\*", pattern))
    )
    return [*given, *(folder if "/" in folder else f"./{folder}" for folder in folders)]


def _host(subject: str, allowing: bool) -> Test:
    if subject == "*":
        return _anything
    hosts = HostList([subject], allowing=allowing)
    find = hosts.covering if allowing else hosts.catching
    return lambda checked: bool(find(checked.host, checked.port)) if checked.host else None


def method_and_host(subject: str) -> tuple[str, str]:
    """The two parts of `fetch(DELETE example.com)`. The first is mostly empty."""
    parts = re.fullmatch(r"([A-Z]+) +(\S+)", subject)
    return (parts[1], parts[2]) if parts else ("", subject)


def method_to_name(checked: CheckedAction) -> str:
    """A request's method, if a grant covers it only by name."""
    method = checked.action.method.upper() if isinstance(checked.action, Fetch) else ""
    return "" if method in _ORDINARY_METHODS else method


def _request(subject: str, allowing: bool, remembered: bool) -> Test:
    method, host = method_and_host(subject)
    test = _host(host, allowing)
    if method:
        return lambda e: (
            isinstance(e.action, Fetch) and e.action.method.upper() == method and test(e)
        )
    return (lambda e: not method_to_name(e) and test(e)) if remembered else test


def _command(subject: str, allowing: bool, remembered: bool) -> Test:
    from agentguard.guards.shell.patterns import CommandPattern  # Slow to load.

    # A rule that forbids `git push*` is surely meant for the words after it too.
    glued = not allowing and re.search(r"[^\s:]\*$", subject)
    pattern = CommandPattern(f"{subject} *" if glued else subject)
    test = partial(pattern.covers, remembered=remembered) if allowing else pattern.catches
    return lambda e: isinstance(e.action, Run) and e.action.inferred and test(e.action)


_TESTS = {"fetch": _host, HOST: _host, "sql": sql_test, "category": _category}
