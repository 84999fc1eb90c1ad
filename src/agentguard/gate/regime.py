"""The policies in force at one time. A swap replaces this as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.guard import Guard
from agentguard.guards.paths import PathSandbox
from agentguard.policy import boundaries
from agentguard.policy.compiled import Compiled
from agentguard.policy.deciding import Assessment, Question, assess
from agentguard.policy.grants import as_rules
from agentguard.policy.model import Policy
from agentguard.policy.standing import Standing

PLANNING = ToolSpec(returns="raw")
"""Marks the gate's own planning tool, which asks a person by itself. Compared by identity."""

_PROPOSING = Decision(Verdict.ALLOW, "Proposing a plan runs nothing.", "plan.propose")


class Regime:
    def __init__(
        self,
        policy: Policy,
        central: Policy | None,
        guards: Sequence[Guard],
        protect: Sequence[str],
    ) -> None:
        self.written = (policy, central)
        self.central = None
        if central is not None:
            from agentguard.policy.tightening import layered

            protect = [*protect, *filter(None, [central._source]), *central.network.include]
            policy, self.central = layered(policy, central, protect)
        self.policy = policy
        self.local = Compiled(policy, guards=guards, protect=protect)
        box = self.local.examiner.paths
        self.paths = PathSandbox(box.root, unsafe_disable=True) if policy.observe else box
        self.hosts = self.local.examiner.hosts
        if self.central is not None:
            from agentguard.policy.central import BothMatchers

            self.hosts = BothMatchers(self.hosts, self.central.examiner.hosts)
        self.remembered = lru_cache(maxsize=1024)(partial(as_rules, box=box))

    def assess(self, question: Question, standing: Standing) -> Assessment:
        if question.spec is PLANNING and question.action is None and not self.closed(standing):
            return Assessment(_PROPOSING, question.arguments, PLANNING)
        if self.central is None:
            return assess(self.local, question, standing)
        from agentguard.policy.central import assess_both

        return assess_both(self.local, self.central, question, standing)

    def closed(self, standing: Standing) -> Finding | None:
        """Why a session may do nothing at all. The stop switch works in observe mode too."""
        if self.policy.observe:
            return standing.stop
        by_central = self.central and boundaries.of_session(self.central, standing)
        return by_central or boundaries.of_session(self.local, standing)
