"""The policies in force at one time, and the questions that enforcers put to them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

from agentguard.core.actions import Action, Use
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.guard import Guard
from agentguard.core.text import spellings
from agentguard.guards.paths import PathSandbox
from agentguard.policy.central import BothMatchers, layered
from agentguard.policy.engine import boundaries
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.decide import decide
from agentguard.policy.engine.inputs import DecisionInput, Evaluation, SessionSnapshot
from agentguard.policy.engine.layers import decide_under_both
from agentguard.policy.engine.rules import Rule, names_tool
from agentguard.policy.grants import as_rules
from agentguard.policy.policy import Policy
from agentguard.policy.schema.categories import category_name
from agentguard.policy.schema.settings import files_of

PLANNING = ToolSpec(returns="raw")
"""Marks the gate's own planning tool, which asks a person by itself. Compared by identity."""

_PROPOSING = Decision(Verdict.ALLOW, "Proposing a plan runs nothing.", "plan.propose")
_CATEGORY_OF_KEY = {"reads": "read", "writes": "file_write", "runs": "shell", "fetches": "fetch"}
_WHATEVER_THE_ARGUMENTS = ("tool.deny", "scope", "category.", "integration.read_only")


class ActivePolicies:
    """The local policy and, if there is one, the central one. A reload replaces this as a whole."""

    def __init__(
        self,
        policy: Policy,
        central: Policy | None,
        guards: Sequence[Guard],
        protect: Sequence[str],
    ) -> None:
        self.written = (policy, central)
        self.own_files = tuple(protect)
        """The gate's logs and store."""
        self._central = None
        if central is not None:
            protect = [*protect, *files_of(central)]
            policy, self._central = layered(policy, central, protect)
        self.policy = policy
        self._local = CompiledPolicy(policy, guards=guards, protect=protect, central=self._central)
        box = self._local.resolver.paths
        self.paths = PathSandbox(box.root, unsafe_disable=True) if policy.observe else box
        self.hosts = self._local.resolver.hosts
        if self._central is not None:
            self.hosts = BothMatchers(self.hosts, self._central.resolver.hosts)
        self.remembered = lru_cache(maxsize=1024)(partial(as_rules, parsed={}, box=box))

    def decide(self, call: DecisionInput, session: SessionSnapshot) -> Evaluation:
        if call.spec is PLANNING and call.action is None and not self.closed(session):
            return Evaluation(_PROPOSING, call.arguments, PLANNING)
        if self._central is None:
            return decide(self._local, call, session)
        return decide_under_both(self._local, self._central, call, session)

    def closed(self, session: SessionSnapshot) -> Finding | None:
        """Why a session may do nothing at all. The stop switch works in observe mode too."""
        if self.policy.observe:
            return session.stop
        by_central = self._central and boundaries.of_session(self._central, session)
        return by_central or boundaries.of_session(self._local, session)

    def spec(self, tool: str, in_code: ToolSpec | None) -> ToolSpec:
        """What the code and the policy together say about a tool."""
        return self._local.tool(tool, in_code).spec

    def actions(self, action: Action) -> list[CheckedAction]:
        """An action and all that can be inferred from it, without a decision."""
        return self._local.resolver.action(action)

    def allows_some_host(self) -> bool:
        """Whether any request could go out unasked."""
        rules, policy = self._local.rules.rules, self.policy
        by_rule = any(rule.kind == "fetch" and rule.verdict is Verdict.ALLOW for rule in rules)
        return by_rule or bool(policy.listed_hosts("allow")) or policy.network.unknown == "allow"

    def path_denials(
        self, session: SessionSnapshot, tool: str | None
    ) -> tuple[tuple[str, str], ...]:
        """The kind and pattern of each path that is denied to a session, within one tool."""
        denials = [
            (rule.kind, subject)
            for rule in _unconditional_denials(self._local, session)
            if rule.tool == "*" or (tool and names_tool([rule.tool], tool))
            for subject in spellings(rule.subject)
        ]
        named = {category_name(s) for kind, s in denials if kind == "category" and s != "*"}
        for category, kind in (("file_write", "write"), ("read", "read")):
            if category in named or self._local.categories[category] is Verdict.DENY:
                denials.append((kind, "*"))
        return tuple(denial for denial in denials if denial[0] in ("read", "write"))

    def denies_every_call(
        self, session: SessionSnapshot, tool: str, in_code: ToolSpec | None, *, runs: bool
    ) -> bool:
        """Whether a tool is refused whatever its arguments. `runs` says that it runs a command."""
        if self.policy.observe:
            return False
        outright = {
            rule.id
            for layer in filter(None, (self._local, self._central))
            for rule in _unconditional_denials(layer, session)
            if rule.kind in ("tool", "category")
        }
        for category in _certain_categories(self.spec(tool, in_code), runs):
            call = DecisionInput(tool, {}, "", None, action=Use(category))
            for finding in self.decide(call, session).decision.findings:
                # A read-only integration still lets a command run that only reads.
                spared = category == "shell" and finding.rule == "integration.read_only"
                lasting = finding.rule in outright or finding.rule.startswith(
                    _WHATEVER_THE_ARGUMENTS
                )
                if finding.verdict is Verdict.DENY and lasting and not spared:
                    return True
        return False


def _unconditional_denials(compiled: CompiledPolicy, session: SessionSnapshot) -> list[Rule]:
    sets = (*map(compiled.rules_of, session.agents), *session.rules)
    rules = dict.fromkeys(rule for each in sets for rule in each.rules)
    return [rule for rule in rules if rule.verdict is Verdict.DENY and rule.is_unconditional]


def _certain_categories(spec: ToolSpec, runs: bool) -> list[str | None]:
    """Those that every call of a tool has."""
    certain: list[str | None] = [
        category
        for key, category in _CATEGORY_OF_KEY.items()
        if any(not argument.endswith("?") for argument in spec.names(key))
    ]
    certain += ["shell"] if runs else []
    if spec.category or not certain:
        certain.append(
            spec.category or ("read" if any(map(spec.names, _CATEGORY_OF_KEY)) else None)
        )
    return certain
