"""Deciding under an administrator's policy and the local one.

Every call is decided under both and gets the stricter verdict, so nothing local can loosen it.
"""

from __future__ import annotations

from dataclasses import replace

from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.decision import STRICTNESS, Verdict
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.decide import decide
from agentguard.policy.engine.inputs import DecisionInput, Evaluation, SessionSnapshot


def decide_under_both(
    local: CompiledPolicy, central: CompiledPolicy, call: DecisionInput, session: SessionSnapshot
) -> Evaluation:
    ours, theirs = decide(local, call, session), decide(central, call, session)
    if ours.spec != theirs.spec:
        # The local policy describes the tool too. That may show the central rules more than they
        # saw, and it changes what the body gets, so they judge that as well.
        seen = {key: getattr(ours.spec, key) for key in (*ARGUMENT_KEYS, "dialect", "recursive")}
        spec = replace(call.spec or ToolSpec(), **seen)
        closer = decide(central, call._replace(arguments=ours.arguments, spec=spec), session)
        theirs = _stricter(closer, theirs)._replace(arguments=closer.arguments, spec=theirs.spec)
    both = _stricter(ours, theirs)
    decision = both.decision
    layer = "central" if decision.verdict is theirs.decision.verdict else "local"
    if decision.allowed:  # The central layer only did not object.
        decision, layer = ours.decision, "local"
    returns = theirs.spec.returns or (None if ours.spec.returns == "raw" else ours.spec.returns)
    return both._replace(
        decision=replace(decision, layer=layer),
        arguments=theirs.arguments,
        # Vouching loosens, and both layers read the result, so the local one has no say in it.
        spec=replace(ours.spec, returns=returns, vouches=theirs.spec.vouches),
    )


def _stricter(one: Evaluation, other: Evaluation) -> Evaluation:
    """One evaluation from two. When their verdicts agree, the second gives the reason."""
    lax, strict = sorted(
        (one, other), key=lambda evaluation: STRICTNESS[evaluation.decision.verdict]
    )
    findings = tuple(dict.fromkeys(strict.decision.findings + lax.decision.findings))
    reason = strict.decision.reason
    if lax.decision.verdict is Verdict.ASK is strict.decision.verdict:
        unsaid = {f.rule: f.reason for f in lax.decision.findings if f.reason not in reason}
        reason = " ".join([reason, *(t for t in unsaid.values() if t in lax.decision.reason)])
    return one._replace(
        decision=replace(strict.decision, reason=reason, findings=findings),
        actions=max(one.actions, other.actions, key=len),
        asking=(*one.asking, *other.asking),
        charges=(*one.charges, *other.charges),
        step=other.step if one.step is None else one.step,
        marks=one.marks | other.marks,
        ports=one.ports | other.ports,
        targets=tuple(dict.fromkeys((*one.targets, *other.targets))),
        granted=one.granted or other.granted,
    )
