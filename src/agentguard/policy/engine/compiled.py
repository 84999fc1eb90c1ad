"""A policy made ready to use: its guards built and its rules parsed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.guard import Guard
from agentguard.core.text import quoted
from agentguard.guards.domains import DomainMatcher
from agentguard.guards.domains.hostlist import HostList
from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.patterns import PathPatterns
from agentguard.policy.engine.actions import ActionResolver
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.conditions import Conditions
from agentguard.policy.engine.rules import (
    Rule,
    RuleSet,
    as_meant,
    parse,
    tool_pattern,
    with_folders,
)
from agentguard.policy.schema import categories
from agentguard.policy.schema.errors import at
from agentguard.policy.schema.settings import PolicySettings, files_of
from agentguard.policy.schema.tables import LongRule, RuleLists

if TYPE_CHECKING:
    from agentguard.guards.shell import CommandClassifier


class CompiledPolicy:
    """Everything about a policy that does not depend on the call."""

    def __init__(
        self,
        policy: PolicySettings,
        *,
        guards: Sequence[Guard] = (),
        protect: Iterable[str] = (),
        start: str | None = None,
        central: CompiledPolicy | None = None,
    ) -> None:
        """`start` is where relative paths in calls begin, if not at the policy's workspace.

        The ignore files of a `central` policy hold in this one's sandbox too.
        """
        self.policy = policy
        self.mode = policy.mode
        self.has_guards, self.has_secrets = bool(guards), bool(policy.secrets)
        self.has_private_paths = bool(policy.paths.private)
        self.expires = policy.expires.timestamp() if policy.expires else None
        senders = policy.senders
        self.is_open_to_all = (
            policy.enabled
            and not policy.expires
            and senders.users is None
            and senders.chats is None
        )
        self.automatic = frozenset(policy.auto_approve if policy.mode == "auto" else ())
        self.categories = categories.DEFAULTS | {
            c: Verdict(v) for c, v in policy.categories.items()
        }
        self.denied_categories = {c for c, v in self.categories.items() if v is Verdict.DENY}
        self.tool = lru_cache(maxsize=4096)(partial(CompiledTool, policy))

        protect = [*protect, *files_of(policy)]
        with at("paths"):
            box = _sandbox(policy, protect, RuleSet(()), central)
        self.rules = RuleSet(_rules(policy, "", box))
        self.agents = {
            name: RuleSet((*self.rules.rules, *_rules(lists, f"agents.{name}.", box)))
            for name, lists in policy.agents.items()
        }
        if any(map(_is_path_denial, self.rules.rules)):
            box = _sandbox(policy, protect, self.rules, central)
        with at("confine.expose"):
            exposed = PathPatterns(policy.confine.expose, box.root, roots=box.roots, grants=True)
        self.resolver = ActionResolver(
            box, _matcher(policy), partial(classifier_for, policy), guards, start, exposed
        )
        with at("paths.private"):
            self.private = PathPatterns(as_meant(policy.paths.private), box.root, roots=box.roots)
        with at("flow.trusted_hosts"):
            self.trusted_hosts = HostList(policy.flow.trusted_hosts, allowing=True)
        # A central policy that allows them only leaves the choice of hosts to the local one.
        self.allows_unknown_hosts = policy.network.unknown == "allow" and start is None
        self.secret_hosts = {}
        for name, secret in policy.secrets.items():
            with at(f"secrets.{name}.hosts"):
                self.secret_hosts[name] = HostList(secret.hosts, allowing=True)

    def rules_of(self, agent: str | None) -> RuleSet:
        """The rules for all, with those of one agent."""
        if not self.agents:
            return self.rules
        return self.agents.get(agent or "*") or self.agents.get("*", self.rules)

    @property
    def all_rules(self) -> list[Rule]:
        sets = (self.rules, *self.agents.values())
        return list(dict.fromkeys(rule for each in sets for rule in each.rules))


def _rules(lists: RuleLists, prefix: str, box: PathSandbox) -> Iterator[Rule]:
    for verdict in (Verdict.DENY, Verdict.ASK, Verdict.ALLOW):
        for index, text in enumerate(getattr(lists, verdict)):
            with at(f"{prefix}{verdict}[{index}]"):
                yield parse(text, verdict, box)
    for index, written in enumerate(lists.rules):
        with at(f"{prefix}rules[{index}]"):
            yield long_rule(written, box)


def long_rule(written: LongRule, box: PathSandbox) -> Rule:
    tool = tool_pattern(written.tool) if written.tool else None
    rule = parse(written.action or tool or "", Verdict(written.verdict), box)
    if written.action and rule.kind == "tool":
        raise PolicyError(f"action {quoted(rule.text)} must be such as `shell(git push *)`.")
    text = f"{rule.text} in {tool}" if written.action and tool else rule.text
    when = Conditions(written.when, "when") if written.when else None
    session = Conditions(written.session, "session") if written.session else None
    # The id leaves out the values, so that it stays the same when a limit is changed.
    id = f"{rule.verdict}:{text}" + (f" when {', '.join(when.tests)}" if when else "")
    id += f" session {', '.join(session.tests)}" if session else ""
    text += (f" when {when}" if when else "") + (
        f" for a session with {session}" if session else ""
    )
    changes: dict[str, Any] = {
        "text": text,
        "tool": tool or rule.tool,
        "when": when,
        "reason": written.reason,
    }
    changes |= {"session": session, "approvers": written.approvers}
    return replace(rule, id=written.id or id, **changes)


def path_denials(rules: RuleSet, kind: str) -> list[str]:
    """The patterns that are denied for `read` or `write`, whatever the tool and arguments."""
    return [rule.subject for rule in rules.rules if _is_path_denial(rule) and rule.kind == kind]


def _is_path_denial(rule: Rule) -> bool:
    always = rule.verdict is Verdict.DENY and rule.tool == "*" and rule.is_unconditional
    return always and rule.kind in ("read", "write")


def _sandbox(
    policy: PolicySettings, protect: list[str], rules: RuleSet, central: CompiledPolicy | None
) -> PathSandbox:
    """With the deny rules built in, so that they hold for whole trees and in the kernel too."""
    settings = policy.paths
    for rule in filter(_is_path_denial, rules.rules):
        rule.in_sandbox = not settings.exceptions and not settings.unsafe_disable
    inherited = central.resolver.paths.ignore_files if central else ()
    return PathSandbox(
        policy.workspace,
        roots=settings.roots,
        read_only_roots=settings.read_only_roots,
        deny=with_folders([*settings.deny, *path_denials(rules, "read")]),
        read_only=as_meant([*settings.read_only, *path_denials(rules, "write")]),
        exceptions=settings.exceptions,
        ignore_files=[*settings.ignore_files, *inherited],
        protect=[os.path.abspath(path) for path in protect],
        outside=settings.outside,
        unsafe_disable=settings.unsafe_disable,
    )


def _matcher(policy: PolicySettings) -> DomainMatcher:
    network = policy.network
    with at("network"):
        return DomainMatcher(
            allow=policy.listed_hosts("allow"),
            deny=as_meant(policy.listed_hosts("deny")),
            unknown=network.unknown,
            loopback=network.loopback,
        )


def classifier_for(policy: PolicySettings) -> CommandClassifier:
    from agentguard.guards.shell import CommandClassifier  # Slow to load, and often not needed.

    shell = policy.shell
    return CommandClassifier(parser=shell.parser, programs=shell.programs, ask=shell.ask)
