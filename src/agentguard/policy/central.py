"""An administrator's policy, which lies under the local one.

Every call is decided under both and gets the stricter verdict, so nothing local can loosen it.
"""

from __future__ import annotations

from dataclasses import replace

from agentguard.core.actions import Action
from agentguard.core.calls import ARGUMENT_KEYS, Context, ToolSpec
from agentguard.core.decision import STRICTNESS, Decision, Finding, settle
from agentguard.guards.domains import DomainMatcher, Located
from agentguard.policy.compiled import Compiled
from agentguard.policy.deciding import Assessment, Question, assess
from agentguard.policy.standing import Standing


def assess_both(
    local: Compiled, central: Compiled, question: Question, standing: Standing
) -> Assessment:
    ours, theirs = assess(local, question, standing), assess(central, question, standing)
    if ours.spec != theirs.spec:
        # The local policy describes the tool too. That may show the central rules more than they
        # saw, and it changes what the body gets, so they judge that as well.
        seen = {key: getattr(ours.spec, key) for key in (*ARGUMENT_KEYS, "dialect", "recursive")}
        spec = replace(question.spec or ToolSpec(), **seen)
        closer = assess(central, replace(question, arguments=ours.arguments, spec=spec), standing)
        theirs = replace(_stricter(closer, theirs), arguments=closer.arguments, spec=theirs.spec)
    both = _stricter(ours, theirs)
    layer = "central" if both.decision.verdict is theirs.decision.verdict else "local"
    if both.decision.allowed:  # The central layer only did not object.
        both.decision, layer = ours.decision, "local"
    returns = theirs.spec.returns or (None if ours.spec.returns == "raw" else ours.spec.returns)
    return replace(
        both,
        decision=replace(both.decision, layer=layer),
        arguments=theirs.arguments,
        spec=replace(ours.spec, returns=returns),
    )


def _stricter(one: Assessment, other: Assessment) -> Assessment:
    """One assessment from two. When their verdicts agree, the second gives the reason."""
    lax, strict = sorted((one, other), key=lambda found: STRICTNESS[found.decision.verdict])
    findings = tuple(dict.fromkeys(strict.decision.findings + lax.decision.findings))
    budgets = dict(one.budgets or {})
    for pattern, most in (other.budgets or {}).items():
        budgets[pattern] = min(most, budgets.get(pattern, most))
    return replace(
        one,
        decision=replace(strict.decision, findings=findings),
        effects=max(one.effects, other.effects, key=len),
        asking=[*one.asking, *other.asking],
        budgets=budgets,
        step=other.step if one.step is None else one.step,
        untrusted=one.untrusted or other.untrusted,
        private=one.private or other.private,
        granted=one.granted or other.granted,
    )


class BothMatchers(DomainMatcher):
    """`gate.hosts` under a central policy: a host or an address must pass in both layers."""

    def __init__(self, local: DomainMatcher, central: DomainMatcher) -> None:
        super().__init__()
        self._layers = (central, local)

    def locate(self, url: str) -> Located:
        places = [layer.locate(url) for layer in self._layers]
        return places[0]._replace(finding=_worst([place.finding for place in places]))

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        return _worst([layer.judge(action, context) for layer in self._layers])

    def check_address(self, host: str, address: str, port: int) -> Decision:
        decisions = (layer.check_address(host, address, port) for layer in self._layers)
        return settle(finding for decision in decisions for finding in decision.findings)


def _worst(findings: list[Finding | None]) -> Finding | None:
    decision = settle(findings)
    return next((each for each in decision.findings if each.reason == decision.reason), None)
