"""Deciding a call. This has no side effects, so it may be repeated at will."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from agentguard.core.actions import Action
from agentguard.core.calls import Context, ToolCall, ToolSpec
from agentguard.core.decision import Decision, Finding, Verdict, settle
from agentguard.policy import boundaries, flow, references
from agentguard.policy.arguments import BadArgument
from agentguard.policy.compiled import Compiled
from agentguard.policy.consent import DISCARDS, Consent
from agentguard.policy.effects import Effect
from agentguard.policy.rules import Rule
from agentguard.policy.standing import Standing

_NO_SPEC = ToolSpec()
_UNDECIDED = settle([boundaries.denial("The call could not be decided.", "guard.error")])


@dataclass(slots=True)
class Question:
    """A call to decide or, with `action`, something that its running body has come upon."""

    tool: str
    arguments: Mapping[str, Any]
    id: str
    spec: ToolSpec | None
    defaults: Mapping[str, Any]
    defaulted: Sequence[str] = ()
    """The arguments that the caller left out, and that stand here with their defaults."""
    action: Action | None = None
    secrets: frozenset[str] = frozenset()
    """The secrets that the running body holds."""
    running: bool = False
    unsettled: Collection[str] = ()
    """For a step of a plan: the arguments that are only patterns so far."""


@dataclass(slots=True)
class Assessment:
    """A decision, with all that the gate needs to ask about the call and to run it."""

    decision: Decision
    arguments: Mapping[str, Any]
    """As checked, which is how the body gets them."""
    spec: ToolSpec = _NO_SPEC
    effects: Sequence[Effect] = ()
    asking: Sequence[Effect] = ()
    budgets: Mapping[str, int] | None = None
    step: int | None = None
    """The step of the plan that the call would use up."""
    untrusted: bool = False
    private: bool = False
    granted: bool = False
    """A remembered answer had a part in it."""
    secrets: frozenset[str] = frozenset()


def assess(compiled: Compiled, question: Question, standing: Standing) -> Assessment:
    """Decide under one policy. Whatever goes wrong on the way denies."""
    try:
        return _assess(compiled, question, standing)
    except BadArgument as error:
        finding = boundaries.denial(f"{error} Correct the call.", "argument.invalid")
    except Exception as error:
        reason = f"The call could not be checked ({type(error).__name__}: {error})."
        finding = boundaries.denial(reason, "guard.error")
    return Assessment(settle([finding]), question.arguments)


def _assess(compiled: Compiled, question: Question, standing: Standing) -> Assessment:
    tool = compiled.tool(question.tool, question.spec)
    closed = boundaries.of_session(compiled, standing) or boundaries.of_tool(
        compiled, tool, standing
    )
    if closed:
        return Assessment(settle([closed]), question.arguments, tool.spec)

    if question.action is None:
        arguments, effects = compiled.examiner.call(tool.declared, question.arguments)
    else:
        arguments, effects = dict(question.arguments), compiled.examiner.action(question.action)
    if compiled.has_guards:
        call = ToolCall(question.tool, MappingProxyType(arguments), question.id)
        compiled.examiner.consult_others(effects, Context(call, standing.session))

    # No plan can foresee what a body comes upon, so that is decided as in mode `ask`.
    mode = "ask" if question.running and compiled.policy.mode == "plan" else compiled.policy.mode
    consent = Consent(compiled, tool, arguments, effects, mode, question.unsettled)
    found = Assessment(_UNDECIDED, arguments, tool.spec, effects, consent.asking)
    if question.action is None:
        _of_whole_call(consent, found, question, standing)
    elif question.secrets:
        consent.objections += references.strays(compiled, effects, question.secrets)

    found.untrusted = flow.takes_in_untrusted(tool.spec, effects)
    found.private = flow.reads_private(compiled, tool.spec, effects)
    if standing.untrusted and (standing.private or found.private):
        consent.flow_from = (standing.untrusted, standing.private or "this call")

    allowance = _weigh(consent, standing)
    if consent.objections or allowance is None:
        found.decision = _settled(compiled, consent.objections)
    else:
        found.decision = allowance
    found.granted = consent.granted
    if not consent.used_plan:
        found.step = None
    return found


def _of_whole_call(
    consent: Consent, found: Assessment, question: Question, standing: Standing
) -> None:
    compiled, tool, arguments = consent.compiled, consent.tool, consent.arguments
    if tool.budgets:
        found.budgets = tool.budgets
        consent.objections += boundaries.of_budgets(tool, standing)
    if tool.declared.no_secrets:
        consent.objections += references.in_plain_text(tool, arguments)
    # Text that is being stored keeps its references as they are.
    elif compiled.policy.secrets and (names := references.referenced(arguments)):
        found.secrets = names
        consent.objections += references.misuses(compiled, tool, consent.effects, names)
    if references.writes_marker(consent.effects, arguments):
        consent.objections.append(references.WRITES_MARKER)
    if standing.plan and compiled.policy.mode == "plan":
        from agentguard.policy.plans import StepMatcher

        fits = StepMatcher(compiled, tool, arguments, consent.effects, question.defaults).fits
        # Exact steps first, so that a call does not use up a pattern that another one needs.
        steps = sorted(enumerate(standing.plan), key=lambda pair: len(pair[1].patterns))
        found.step = next((index for index, step in steps if step.times and fits(step)), None)
        consent.planned = found.step is not None
        if not consent.planned and (own := [s for s in standing.plan if s.tool == tool.name]):
            why = "is used up" if any(map(fits, own)) else "has other arguments"
            consent.unplanned = f"The plan's step for this tool {why}."


def _weigh(consent: Consent, standing: Standing) -> Decision | None:
    """Weigh each effect as each agent in the session's line. Gives the main reason to allow."""
    compiled, name, allowance = consent.compiled, consent.tool.name, None
    for agent in standing.agents:
        own = compiled.agents.get(agent or "*") or compiled.agents.get("*", compiled.rules)
        by_kind = own.for_tool(name)
        for effect in consent.effects:
            rules: list[Rule] = by_kind.get(effect.kind, [])
            for more in standing.rules:
                rules = rules + more.for_tool(name).get(effect.kind, [])
            allowed = consent.weigh(effect, rules)
            if allowed is not None and (allowance is None or _weight(allowed) > _weight(allowance)):
                allowance = allowed
    return allowance


def _weight(allowance: Decision) -> int:
    """What a call reads says less about why it may run than what else it does."""
    return {"category.read": 0, "auto.read_only_commands": 1}.get(allowance.rule, 2)


def _says_little(finding: Finding) -> bool:
    """Of equally strict findings the first is the headline, which should be the most telling."""
    plain = finding.rule in ("category.shell", "category.file_write")
    return plain and not finding.reason.endswith(DISCARDS)


def _settled(compiled: Compiled, objections: list[Finding]) -> Decision:
    decision = settle(sorted(objections, key=_says_little)) if objections else _UNDECIDED
    if decision.verdict is Verdict.ASK and not compiled.policy.approval.prompts:
        reason = f"{decision.reason} This policy asks nobody, so that is denied."
        return replace(decision, verdict=Verdict.DENY, reason=reason)
    return decision
