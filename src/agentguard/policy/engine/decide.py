"""The decision order. Deciding has no side effects, so it may be repeated at will.

1. May this session call this tool at all?
2. Which actions would the call take, and what do the guards make of them?
3. Does the call as a whole pass a limit, misplace a secret, act on an untrusted target, or lack
   the checkpoint that it needs?
4. For each action: does it cross a boundary?
5. If not, does it have consent?
6. The strictest objection decides. With none, the call is allowed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

from agentguard.core.calls import Context, ToolCall
from agentguard.core.decision import Decision, Finding, Verdict, refusal, settle
from agentguard.policy.engine import (
    automatic,
    boundaries,
    confined_paths,
    flow,
    loopback,
    plans,
    reasons,
    secrets,
    surveys,
    targets,
)
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.arguments import BadArgument
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.inputs import (
    UNDECIDED,
    DecisionInput,
    Evaluation,
    SessionSnapshot,
    Target,
)
from agentguard.policy.engine.limits import Charge
from agentguard.policy.engine.matching import RuleMatcher
from agentguard.policy.engine.rules import Rule, RuleSet
from agentguard.policy.schema.categories import SENSITIVE

ALLOW, ASK, DENY = Verdict.ALLOW, Verdict.ASK, Verdict.DENY


def decide(compiled: CompiledPolicy, call: DecisionInput, session: SessionSnapshot) -> Evaluation:
    """Decide under one policy. Whatever goes wrong on the way denies."""
    try:
        # 1. The session and the tool.
        tool = compiled.tool(call.tool, call.spec)
        closed = boundaries.of_session(compiled, session)
        if closed := closed or boundaries.of_tool(compiled, tool, session):
            return Evaluation(settle([closed]), call.arguments, tool.spec)
        return _Evaluator(compiled, tool, call, session).evaluate()
    except BadArgument as error:
        decision = refusal(f"{error} Correct the call.", "argument.invalid")
    except Exception as error:
        reason = f"The call could not be checked ({type(error).__name__}: {error})."
        decision = refusal(reason, "guard.error")
    return Evaluation(decision, call.arguments)


class _Evaluator:
    """Takes one call through steps 2 to 6."""

    # What most calls leave as it is. `Evaluation` explains each.
    targets: Sequence[Target] = ()
    ports: frozenset[int] = frozenset()
    secret_names: frozenset[str] = frozenset()
    charges: Sequence[Charge] = ()
    step: int | None = None

    def __init__(
        self,
        compiled: CompiledPolicy,
        tool: CompiledTool,
        call: DecisionInput,
        session: SessionSnapshot,
    ) -> None:
        self.compiled, self.tool, self.call, self.session = compiled, tool, call, session

        # 2. The actions, and what follows from them.
        resolver, root = compiled.resolver, compiled.resolver.paths.root
        if call.action is None:
            arguments, actions = resolver.call(tool.declared, call.arguments)
            if tool.spec.targets:
                self.targets = targets.of_call(tool.declared, arguments, session, root)
        else:
            arguments, actions = dict(call.arguments), resolver.action(call.action)
        if compiled.has_guards:
            seen = ToolCall(call.tool, MappingProxyType(arguments), call.id)
            resolver.consult_others(actions, Context(seen, session.info))
        self.arguments, self.actions = arguments, actions
        self.marks = flow.marks_of(compiled, tool.spec, call, actions, session)
        if "page" in self.marks:
            self.ports = loopback.ports_of(actions)
        self.rules = RuleMatcher(call, arguments, actions, root, tool.declared, session.attrs)

    def evaluate(self) -> Evaluation:
        compiled, session = self.compiled, self.session
        objections = self._of_whole_call()
        generic: list[Finding] = []
        asking: list[CheckedAction] = []
        allowed: Decision | None = None

        # 4 and 5. Each action, as each agent that the session must pass as.
        sets = session.rules
        if session.target_grants:
            sets += targets.granted(self.call, self.targets, session)
        for agent in session.agents:
            own = (compiled.rules_of(agent), *sets)
            for checked in self.actions:
                outcome = self._of_action(checked, own)
                if isinstance(outcome, Decision):
                    allowed = outcome if allowed is None else reasons.more_telling(allowed, outcome)
                    continue
                for finding in outcome:
                    is_generic = reasons.is_generic(finding, checked)
                    (generic if is_generic else objections).append(finding)
                if outcome and all(finding.verdict is ASK for finding in outcome):
                    asking.append(checked)

        # 6. Any objection outweighs every reason to allow.
        if objections or generic:
            decision = self._settle(objections, generic)
        else:
            decision = UNDECIDED if allowed is None else allowed
        return Evaluation(
            decision,
            self.arguments,
            self.tool.spec,
            self.actions,
            asking,
            self.charges,
            self.step,
            self.marks,
            self.ports,
            self.targets,
            self.rules.granted,
            self.secret_names,
        )

    def _of_whole_call(self) -> list[Finding]:
        """Step 3. What a running body comes upon has passed this already, but for its secrets."""
        compiled, tool, call, session = self.compiled, self.tool, self.call, self.session
        if call.action is not None:
            return secrets.of_running(compiled, self.actions, call.secrets)
        objections: list[Finding] = []
        if tool.limits:
            self.charges, objections = boundaries.of_limits(tool, call, session)
        if tool.declared.no_secrets:  # Text that is being stored keeps its references as they are.
            objections += secrets.in_plain_text(tool, self.arguments)
        elif compiled.has_secrets:
            self.secret_names = secrets.referenced(self.arguments)
            objections += secrets.of_call(compiled, tool, self.actions, self.secret_names)
        if secrets.writes_marker(self.actions, self.arguments):
            objections.append(secrets.WRITES_MARKER)
        if session.untrusted:
            objections += targets.objections(tool.name, tool.spec, self.targets, session)
        if call.no_checkpoint:
            objections.append(reasons.without_checkpoint(call.no_checkpoint))
        return objections

    def _of_action(
        self, checked: CheckedAction, sets: tuple[RuleSet, ...]
    ) -> Decision | list[Finding]:
        """The reason to allow an action, or else the objections to it."""
        compiled, tool, call, session = self.compiled, self.tool, self.call, self.session

        # 4. Boundaries: the rules' and guards' objections, and those that no rule can lift.
        allowed_by, findings = self.rules.match(checked, sets)
        if findings and checked.confined and "confined_commands" in compiled.automatic:
            findings = confined_paths.left_to_ask(checked, findings, self.actions)
        if closed := boundaries.of_action(compiled, tool, checked):
            findings.append(closed)
        if self.ports and (local := loopback.objection(compiled, call, checked, session, sets)):
            findings.append(local)
        if findings and any(finding.verdict is DENY for finding in findings):
            return findings
        if checked.surveys:  # Only now, since it searches the disk.
            findings[:0] = surveys.objections(compiled.resolver, call.tool, checked, sets)
        if not findings and is_whole_command(checked):
            return []

        # 5. Consent. An approval for this very call comes first, and is the gate's to apply.
        # Next come the questions that nothing remembered can silence.
        mode, questions = compiled.mode, []
        if session.untrusted and (leak := self._flow.objection(checked, sets)):
            questions.append(leak)
        if mode == "always_ask":
            questions.append(reasons.ALWAYS_ASK)
        if tool.spec.verdict == "ask":
            questions.append(reasons.tool_asks(tool.name))
        if questions or (findings and not all(finding.waivable for finding in findings)):
            return questions + findings

        # A plan, a rule, a grant or `allow_all` also waives what is left of the findings.
        # No plan can foresee what a body comes upon, so that is decided as in mode `ask`.
        if mode == "plan" and not call.running:
            return self._by_plan(checked, allowed_by)
        if allowed_by:
            return allowed_by.allowance
        category = checked.category
        if mode == "allow_all" and category not in SENSITIVE:
            return reasons.ALLOW_ALL
        if findings:
            return findings

        # Nothing objects, so the defaults speak: the tool's, the mode's, then the category's.
        if tool.spec.verdict == "allow" and category not in SENSITIVE:
            return tool.allowance
        if mode == "auto":
            unprompted = automatic.allowance(compiled, checked, call.undoable)
            if unprompted is not None:
                return unprompted
        if category and compiled.categories.get(category) is ALLOW:
            return reasons.category_allows(category)
        return [reasons.needs_approval(tool.name, checked)]

    @cached_property
    def _flow(self) -> flow.Flow:
        return flow.Flow(
            self.compiled,
            self.tool.spec,
            self.call,
            self.arguments,
            self.actions,
            self.session,
            self.targets,
            self.marks,
        )

    def _by_plan(self, checked: CheckedAction, allowed_by: Rule | None) -> Decision | list[Finding]:
        steps = plans.StepMatcher(self.compiled, self.tool, self.arguments, self.actions, self.call)
        free = allowed_by and not allowed_by.remembered and boundaries.only_reads(checked)
        if allowed_by and free and not steps.matching(self.session.dropped):
            return allowed_by.allowance
        if self.step is None:
            self.step = steps.first_open(self.session)
            if self.step is None:
                return [steps.objection(self.session)]
        return reasons.PLANNED

    def _settle(self, objections: list[Finding], generic: list[Finding]) -> Decision:
        """Of equally strict objections the first leads, so the generic ones come last."""
        decision = settle(objections + generic)
        if decision.verdict is not ASK:
            return decision
        decision = targets.noting_secrets(decision, self.targets)
        decision = reasons.with_each_rule(decision, objections)
        if not self.compiled.policy.approval.prompts:
            reason = f"{decision.reason} This policy asks nobody, so that is denied."
            return replace(decision, verdict=DENY, reason=reason)
        return decision
