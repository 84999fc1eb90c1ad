"""Rules: how they are written, and what each one matches."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeAlias

from agentguard.core.actions import Run
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import InputTooLarge, PolicyError
from agentguard.core.text import printable, quoted, suggestion
from agentguard.guards.paths import PathPatterns, PathSandbox
from agentguard.policy.categories import SENSITIVE, category_name
from agentguard.policy.conditions import Conditions, Result
from agentguard.policy.effects import Effect

Test: TypeAlias = Callable[[Effect], Result]

KINDS = ("read", "write", "shell", "fetch", "category")
HOST = "host"
"""`host(NAME)` is only ever remembered: it stands for an entry in the allow or deny list."""

_SHORT = re.compile(r"(?P<kind>\w+)\s*\((?P<subject>.*)\)(?: in (?P<tool>\S+))?", re.DOTALL)
_OTHER_PRODUCTS = {"bash": "shell", "run": "shell", "edit": "write", "webfetch": "fetch"}
_EFFECTS_SEEN = {"category": ("read", "write", "shell", "fetch", "submit", "use")}
_EFFECTS_SEEN["tool"] = _EFFECTS_SEEN["category"]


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
    reason: str | None = None
    remembered: bool = False
    expires: float | None = None
    in_sandbox: bool = False
    """The path sandbox holds this denial too, and so does the kernel for a confined command."""
    allowance: Decision = field(init=False)

    def __post_init__(self) -> None:
        self.id = self.id or f"{'grant:' if self.remembered else ''}{self.verdict}:{self.text}"
        source = "a remembered answer" if self.remembered else "the rule"
        reason = self.reason or f"Allowed by {source} {quoted(self.text)}."
        self.allowance = Decision(Verdict.ALLOW, printable(reason), self.id)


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
    test = _TESTS[kind](subject, verdict is Verdict.ALLOW, box)
    return Rule(verdict, text, kind, subject, parts["tool"] or "*", test, remembered=remembered)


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
    return any(pattern == tool or fnmatchcase(tool, pattern) for pattern in patterns)


class RuleSet:
    """Rules indexed by tool and by kind of effect, so that a call meets only those about it."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        self.for_tool = lru_cache(maxsize=4096)(self._for_tool)

    def _for_tool(self, tool: str) -> dict[str, list[Rule]]:
        by_effect: dict[str, list[Rule]] = {}
        for rule in self.rules:
            if names_tool([rule.tool], tool):
                for kind in _effects_seen(rule):
                    by_effect.setdefault(kind, []).append(rule)
        return by_effect


def _effects_seen(rule: Rule) -> tuple[str, ...]:
    if rule.kind == HOST or (rule.kind == "fetch" and rule.verdict is not Verdict.ALLOW):
        return ("fetch", "submit")
    return _EFFECTS_SEEN.get(rule.kind, (rule.kind,))


def _anything(effect: Effect) -> bool:
    return True


def _ordinary(effect: Effect) -> bool:
    return effect.category not in SENSITIVE


def _category(subject: str, allowing: bool, box: PathSandbox) -> Test:
    if subject == "*":
        return _ordinary if allowing else _anything
    name = category_name(subject)
    return lambda effect: effect.category == name


def _path(subject: str, allowing: bool, box: PathSandbox) -> Test:
    if allowing:
        covers = PathPatterns(
            [subject], box.root, ignore_case=False, grants=True, roots=box.roots
        ).matches
        return lambda effect: bool(effect.paths) and all(map(covers, effect.paths))
    patterns = PathPatterns(with_folders([subject]), box.root, roots=box.roots)

    def catches(effect: Effect) -> Result:
        if not effect.paths:
            return None
        if any(map(patterns.matches, effect.paths + effect.names)):
            return True
        return getattr(effect.action, "recursive", False) and _in_trees(patterns, effect.paths)

    return catches


def _in_trees(patterns: PathPatterns, tops: Iterable[str]) -> Result:
    from agentguard.guards.paths.trees import Search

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


def with_folders(patterns: Iterable[str]) -> list[str]:
    """For patterns that forbid: `hr/**` takes in `hr` too, since a search of it reads them all."""
    given = list(patterns)
    folders = (
        found[1] for pattern in given if (found := re.fullmatch(r"(.*[^/*.~])/\*\*", pattern))
    )
    return [*given, *(folder if "/" in folder else f"./{folder}" for folder in folders)]


def _host(subject: str, allowing: bool, box: PathSandbox) -> Test:
    from agentguard.guards.domains import HostList

    if subject == "*":
        return _anything
    hosts = HostList([subject], allowing=allowing)
    return lambda effect: bool(hosts.covering(effect.host, effect.port)) if effect.host else None


def _command(subject: str, allowing: bool, box: PathSandbox) -> Test:
    from agentguard.guards.shell.patterns import CommandPattern

    # A rule that forbids `git push*` is surely meant for the words after it too.
    glued = not allowing and re.search(r"[^\s:]\*$", subject)
    pattern = CommandPattern(f"{subject} *" if glued else subject)
    test = pattern.covers if allowing else pattern.catches
    return lambda e: isinstance(e.action, Run) and e.action.inferred and test(e.action)


_TESTS = {
    "read": _path,
    "write": _path,
    "shell": _command,
    "fetch": _host,
    HOST: _host,
    "category": _category,
}
