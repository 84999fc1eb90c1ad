"""Checking a policy in full, and trying its rules on their examples."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentguard.core.actions import Action, Fetch, Read, Run, Use, Write
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.policy.engine.actions import ActionResolver
from agentguard.policy.engine.arguments import BadArgument, verify_spec
from agentguard.policy.engine.compiled import CompiledPolicy, classifier_for, long_rule
from agentguard.policy.engine.rules import Rule, parse, tool_pattern
from agentguard.policy.schema.errors import at
from agentguard.policy.schema.section import Section
from agentguard.policy.schema.settings import PolicySettings
from agentguard.policy.schema.tables import LongRule


def verify(policy: PolicySettings) -> None:
    """Raise `PolicyError` for whatever would otherwise fail, or silently miss, at a call."""
    compiled = CompiledPolicy(policy)
    if policy.shell.ask or policy.shell.programs:
        with at("shell"):
            classifier_for(policy)
    if "outside" in policy.confine.model_fields_set:
        with at("confine.outside"):
            for pattern in policy.confine.outside:
                parse(f"shell({pattern})", Verdict.ASK, compiled.resolver.paths)
    for name, settings in policy.tools.items():
        with at(f"tools.{name}"):
            verify_spec(name, ToolSpec(**dict(settings)), lambda path: None)
        compiled.tool(name, None)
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
                _try_examples(written, compiled.resolver)


def tool_lists(policy: PolicySettings) -> Iterator[tuple[str, Iterable[str]]]:
    """Each key, other than rules, that holds names or globs of tools."""
    yield "tools", policy.tools
    yield "budgets", policy.budgets
    yield "limits", [limit.tool for limit in policy.limits]
    for name, agent in policy.agents.items():
        yield f"agents.{name}.tools", agent.tools or ()
    for name, group in policy.integrations.items():
        yield f"integrations.{name}", (*group.tools, *group.readers)
    for name, secret in policy.secrets.items():
        yield f"secrets.{name}.tools", secret.tools


def _check_key(section: Section, key: str) -> None:
    name, _, rest = key.partition(".")
    if name not in (valid := type(section).model_fields):
        raise PolicyError(f"unknown key {quoted(name)}. {suggestion(name, valid)}")
    if rest and isinstance(value := getattr(section, name), Section):
        _check_key(value, rest)
    elif rest and not isinstance(value, dict):
        raise PolicyError(f"{quoted(name)} has no keys under it")


def _try_examples(written: LongRule, resolver: ActionResolver) -> None:
    if not written.matches and not written.spares:
        return
    rule = long_rule(written, resolver.paths)
    for key, expected in (("matches", True), ("spares", False)):
        for example in getattr(written, key):
            if _matches(rule, example, resolver) != expected:
                verb = "does not match" if expected else "matches"
                raise PolicyError(f"the rule {verb} {example!r}, which is listed under `{key}`")


def _matches(rule: Rule, example: Any, resolver: ActionResolver) -> bool:
    """A table stands for a call's arguments, and a string for a command, path or URL."""
    allowing = rule.verdict is Verdict.ALLOW
    if isinstance(example, Mapping):
        try:
            found = [rule.when.hold(example, {}, {}, allowing=allowing) if rule.when else True]
        except BadArgument:
            found = [None]
    elif isinstance(example, str) and rule.kind == "sql":
        found = [rule.test(checked) for checked in resolver.sql(example, None)]
    elif isinstance(example, str) and rule.kind != "tool":
        kinds = {"read": Read, "write": Write, "shell": Run, "fetch": Fetch, "category": Use}
        action: Action = kinds[rule.kind](example)
        actions = resolver.action(action)
        found = [rule.test(e) for e in actions if rule.kind in (e.kind, "category")]
    else:
        raise PolicyError(f"the example {example!r} should be a table of arguments")
    return True in found or (None in found and not allowing)
