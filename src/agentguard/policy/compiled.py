"""A policy made ready to use: its guards built, its rules parsed, its examples tried."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from agentguard.core.actions import Action, Fetch, Read, Run, Use, Write
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.guard import Guard
from agentguard.core.text import quoted, suggestion
from agentguard.guards.domains import DomainMatcher, HostList
from agentguard.guards.paths import PathPatterns, PathSandbox
from agentguard.policy import categories
from agentguard.policy.arguments import BadArgument
from agentguard.policy.base import Section
from agentguard.policy.conditions import Conditions
from agentguard.policy.effects import Examiner
from agentguard.policy.messages import at
from agentguard.policy.rules import Rule, RuleSet, parse, tool_pattern, with_folders
from agentguard.policy.sections import LongRule, RuleLists
from agentguard.policy.tools import describe_tool

if TYPE_CHECKING:
    from agentguard.guards.shell import CommandClassifier
    from agentguard.policy.model import Policy


class Compiled:
    """Everything about a policy that does not depend on the call."""

    def __init__(
        self,
        policy: Policy,
        *,
        guards: Sequence[Guard] = (),
        protect: Iterable[str] = (),
        start: str | None = None,
    ) -> None:
        """`start` is where relative paths in calls begin, if not at the policy's workspace."""
        self.policy = policy
        self.has_guards = bool(guards)
        self.expires = policy.expires.timestamp() if policy.expires else None
        self.automatic = frozenset(policy.auto_approve if policy.mode == "auto" else ())
        self.categories = categories.DEFAULTS | {
            c: Verdict(v) for c, v in policy.categories.items()
        }
        self.tool = lru_cache(maxsize=4096)(partial(describe_tool, policy))

        protect = [*protect, *filter(None, [policy._source]), *policy.network.include]
        with at("paths"):
            box = _sandbox(policy, protect, RuleSet(()))
        self.rules = RuleSet(_rules(policy, "", box))
        self.agents = {
            name: RuleSet((*self.rules.rules, *_rules(lists, f"agents.{name}.", box)))
            for name, lists in policy.agents.items()
        }
        if any(map(_is_path_denial, self.rules.rules)):
            box = _sandbox(policy, protect, self.rules)
        self.examiner = Examiner(box, _matcher(policy), partial(_classifier, policy), guards, start)
        with at("paths.private"):
            self.private = PathPatterns(policy.paths.private, box.root, roots=box.roots)
        self.secret_hosts = {}
        for name, secret in policy.secrets.items():
            with at(f"secrets.{name}.hosts"):
                self.secret_hosts[name] = HostList(secret.hosts, allowing=True)


def verify(policy: Policy) -> None:
    """Raise `PolicyError` for whatever would otherwise fail, or silently miss, at a call."""
    compiled = Compiled(policy)
    if policy.shell.ask or policy.shell.programs:
        with at("shell"):
            _classifier(policy)
    for name, settings in policy.tools.items():
        with at(f"tools.{name}"):
            ToolSpec(**dict(settings))
    for key, patterns in tool_lists(policy):
        with at(key):
            for pattern in patterns:
                tool_pattern(pattern)
    for key in policy.locked:
        with at("locked"):
            _check_key(policy, key)
    for prefix, lists in {
        "": policy,
        **{f"agents.{n}.": a for n, a in policy.agents.items()},
    }.items():
        for index, written in enumerate(lists.rules):
            with at(f"{prefix}rules[{index}]"):
                _try_examples(written, compiled.examiner)


def tool_lists(policy: Policy) -> Iterator[tuple[str, Iterable[str]]]:
    """Each key, other than rules, that holds names or globs of tools."""
    yield "tools", policy.tools
    yield "budgets", policy.budgets
    for name, agent in policy.agents.items():
        yield f"agents.{name}.tools", agent.tools or ()
    for name, group in policy.integrations.items():
        yield f"integrations.{name}", (*group.tools, *group.readers)
    for name, secret in policy.secrets.items():
        yield f"secrets.{name}.tools", secret.tools


def _rules(lists: RuleLists, prefix: str, box: PathSandbox) -> Iterator[Rule]:
    for verdict in (Verdict.DENY, Verdict.ASK, Verdict.ALLOW):
        for index, text in enumerate(getattr(lists, verdict)):
            with at(f"{prefix}{verdict}[{index}]"):
                yield parse(text, verdict, box)
    for index, written in enumerate(lists.rules):
        with at(f"{prefix}rules[{index}]"):
            yield _long_rule(written, box)


def _long_rule(written: LongRule, box: PathSandbox) -> Rule:
    tool = tool_pattern(written.tool) if written.tool else None
    rule = parse(written.action or tool or "", Verdict(written.verdict), box)
    if written.action and rule.kind == "tool":
        raise PolicyError(f"action {quoted(rule.text)} must be such as `shell(git push *)`.")
    text = f"{rule.text} in {tool}" if written.action and tool else rule.text
    when = Conditions(written.when) if written.when else None
    # The id leaves out the values, so that it stays the same when a limit is changed.
    id = f"{rule.verdict}:{text}" + (f" when {', '.join(when.tests)}" if when else "")
    text += f" when {when}" if when else ""
    changes = {"text": text, "tool": tool or rule.tool, "when": when, "reason": written.reason}
    return replace(rule, id=written.id or id, **changes)  # type: ignore[arg-type]


def path_denials(rules: RuleSet, kind: str) -> list[str]:
    """The patterns that are denied for `read` or `write`, whatever the tool and arguments."""
    return [rule.subject for rule in rules.rules if _is_path_denial(rule) and rule.kind == kind]


def _is_path_denial(rule: Rule) -> bool:
    always = rule.verdict is Verdict.DENY and rule.tool == "*" and rule.when is None
    return always and rule.kind in ("read", "write")


def _sandbox(policy: Policy, protect: list[str], rules: RuleSet) -> PathSandbox:
    """With the deny rules built in, so that they hold for whole trees and in the kernel too."""
    settings = policy.paths
    for rule in filter(_is_path_denial, rules.rules):
        rule.in_sandbox = not settings.exceptions and not settings.unsafe_disable
    return PathSandbox(
        policy.workspace,
        roots=settings.roots,
        read_only_roots=settings.read_only_roots,
        deny=with_folders([*settings.deny, *path_denials(rules, "read")]),
        read_only=[*settings.read_only, *path_denials(rules, "write")],
        exceptions=settings.exceptions,
        protect=[os.path.abspath(path) for path in protect],
        outside=settings.outside,
        unsafe_disable=settings.unsafe_disable,
    )


def _matcher(policy: Policy) -> DomainMatcher:
    network = policy.network
    with at("network"):
        return DomainMatcher(
            allow=policy.listed_hosts("allow"),
            deny=policy.listed_hosts("deny"),
            unknown=network.unknown,
            loopback=network.loopback,
        )


def _classifier(policy: Policy) -> CommandClassifier:
    from agentguard.guards.shell import CommandClassifier

    shell = policy.shell
    return CommandClassifier(parser=shell.parser, programs=shell.programs, ask=shell.ask)


def _check_key(section: Section, key: str) -> None:
    name, _, rest = key.partition(".")
    if name not in (valid := type(section).model_fields):
        raise PolicyError(f"unknown key {quoted(name)}. {suggestion(name, valid)}")
    if rest and isinstance(value := getattr(section, name), Section):
        _check_key(value, rest)
    elif rest and not isinstance(value, dict):
        raise PolicyError(f"{quoted(name)} has no keys under it")


def _try_examples(written: LongRule, examiner: Examiner) -> None:
    if not written.matches and not written.spares:
        return
    rule = _long_rule(written, examiner.paths)
    for key, expected in (("matches", True), ("spares", False)):
        for example in getattr(written, key):
            if _matches(rule, example, examiner) != expected:
                verb = "does not match" if expected else "matches"
                raise PolicyError(f"the rule {verb} {example!r}, which is listed under `{key}`")


def _matches(rule: Rule, example: Any, examiner: Examiner) -> bool:
    """A table stands for a call's arguments, and a string for a command, path or URL."""
    allowing = rule.verdict is Verdict.ALLOW
    if isinstance(example, Mapping):
        try:
            found = [rule.when.hold(example, {}, allowing=allowing) if rule.when else True]
        except BadArgument:
            found = [None]
    elif isinstance(example, str) and rule.kind != "tool":
        kinds = {"read": Read, "write": Write, "shell": Run, "fetch": Fetch, "category": Use}
        action: Action = kinds[rule.kind](example)
        effects = examiner.action(action)
        found = [rule.test(e) for e in effects if rule.kind in (e.kind, "category")]
    else:
        raise PolicyError(f"the example {example!r} should be a table of arguments")
    return True in found or (None in found and not allowing)
