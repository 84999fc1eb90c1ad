"""The decision order. Deciding has no side effects, so it may be repeated at will.

1. May this session call this tool at all?
2. Which actions would the call take, and what do the guards make of them?
3. Does the call as a whole pass a limit, misplace a secret or act on an untrusted target?
4. For each action: does it cross a boundary?
5. If not, does it have consent?
6. The strictest objection decides. With none, the call is allowed.
"""

from __future__ import annotations

import os
from dataclasses import replace
from functools import lru_cache
from types import MappingProxyType

from agentguard.core.actions import Run, Write
from agentguard.core.calls import Context, ToolCall
from agentguard.core.decision import Decision, Finding, Verdict, refusal, settle
from agentguard.core.text import quoted
from agentguard.policy.engine import (
    boundaries,
    confined_paths,
    deletions,
    loopback,
    plans,
    secrets,
    surveys,
    targets,
)
from agentguard.policy.engine.actions import CheckedAction, describe, is_whole_command
from agentguard.policy.engine.arguments import BadArgument
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.flow import Flow
from agentguard.policy.engine.inputs import DecisionInput, Evaluation, SessionSnapshot, Target
from agentguard.policy.engine.limits import Charge
from agentguard.policy.engine.matching import RuleMatcher, rule_sets
from agentguard.policy.engine.rules import Rule, RuleSet
from agentguard.policy.schema.categories import SENSITIVE

ALLOW, ASK, DENY = Verdict.ALLOW, Verdict.ASK, Verdict.DENY

_NO_PORTS: frozenset[int] = frozenset()
UNDECIDED = refusal("The call could not be decided.", "guard.error")
_PLANNED = Decision(ALLOW, "A step of the approved plan.", "plan.step")
_ALLOW_ALL = Decision(ALLOW, "The mode is `allow_all`.", "mode.allow_all")
_ALWAYS_ASK = Finding(ASK, "The mode is `always_ask`.", "mode.always_ask")
_AUTOMATIC = {
    name: Decision(ALLOW, reason, f"auto.{name}")
    for name, reason in {
        "read_only_commands": "The command only reads.",
        "workspace_writes": "The write stays inside the workspace.",
        "rebuildable": "The command deletes only what a tool makes again.",
        "confined_commands": "The command runs confined by the kernel.",
    }.items()
}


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


def without_checkpoint(why: str) -> Finding:
    reason = (
        f"This could not be undone, since no checkpoint can be taken: {why}. For a workspace that "
        "is thrown away, the operator can set `undo.enabled = false`."
    )
    return Finding(ASK, reason, "undo.unavailable")


class _Evaluator:
    """Takes one call through steps 2 to 6."""

    def __init__(
        self,
        compiled: CompiledPolicy,
        tool: CompiledTool,
        call: DecisionInput,
        session: SessionSnapshot,
    ) -> None:
        self.compiled, self.tool, self.call, self.session = compiled, tool, call, session

        # 2. The actions.
        resolver = compiled.resolver
        if call.action is None:
            self.arguments, self.actions = resolver.call(tool.declared, call.arguments)
        else:
            self.arguments, self.actions = dict(call.arguments), resolver.action(call.action)
        if compiled.has_guards:
            seen = ToolCall(call.tool, MappingProxyType(self.arguments), call.id)
            resolver.consult_others(self.actions, Context(seen, session.info))

        # No plan can foresee what a body comes upon, so that is decided as in mode `ask`.
        mode = compiled.policy.mode
        self.mode = "ask" if call.running and mode == "plan" else mode
        self.targets: list[Target] = []
        if tool.spec.targets and call.action is None:
            root = resolver.paths.root
            self.targets = targets.of_call(tool.declared, self.arguments, session, root)
        self.flow = Flow(
            compiled, tool.spec, call, self.arguments, self.actions, session, self.targets
        )
        self.ports = loopback.ports_of(self.actions) if "page" in self.flow.marks else _NO_PORTS
        self.rules = RuleMatcher(
            call, self.arguments, self.actions, resolver.paths.root, tool.declared, session.attrs
        )
        self.step: int | None = None
        self.charges: list[Charge] = []

    def evaluate(self) -> Evaluation:
        call, tool, compiled, session = self.call, self.tool, self.compiled, self.session

        # 3. The call as a whole.
        if call.action is None:
            names, objections = secrets.of_call(compiled, tool, self.arguments, self.actions)
            if tool.limits:
                self.charges, objections[:0] = boundaries.of_limits(tool, call, self.session)
            if self.session.untrusted:
                objections += targets.objections(tool.name, tool.spec, self.targets, self.session)
        else:
            names, objections = (
                frozenset(),
                secrets.of_running(compiled, self.actions, call.secrets),
            )

        if call.no_checkpoint and call.action is None:
            objections.append(without_checkpoint(call.no_checkpoint))

        # 4 and 5. Each action, as each agent that the session must pass as.
        allowances, asking, generic = [], [], list[Finding]()
        granted = targets.granted(call, self.targets, session) if session.target_grants else ()
        for sets in rule_sets(compiled, self.session):
            for checked in self.actions:
                outcome = self._decide_action(checked, sets + granted)
                if isinstance(outcome, Decision):
                    allowances.append(outcome)
                    continue
                for finding in outcome:
                    (generic if _is_generic(finding, checked) else objections).append(finding)
                if outcome and all(finding.verdict is ASK for finding in outcome):
                    asking.append(checked)

        # 6. Of equally strict objections the first leads, so the most telling come first.
        if objections or generic:
            decision = self._settle(objections, generic)
        else:
            decision = max(allowances, key=_weight) if allowances else UNDECIDED
        return Evaluation(
            decision,
            self.arguments,
            tool.spec,
            self.actions,
            asking,
            charges=self.charges,
            step=self.step,
            marks=self.flow.marks,
            ports=self.ports,
            targets=self.targets,
            granted=self.rules.granted,
            secrets=names,
        )

    def _decide_action(
        self, checked: CheckedAction, sets: tuple[RuleSet, ...]
    ) -> Decision | list[Finding]:
        """The reason to allow an action, or else the objections to it."""
        allowed_by, findings = self.rules.match(checked, sets)
        if findings and checked.confined and "confined_commands" in self.compiled.automatic:
            findings = confined_paths.left_to_ask(checked, findings, self.actions)

        # 4. Boundaries.
        if closed := boundaries.of_action(self.compiled, self.tool, checked):
            findings = [*findings, closed]
        if self.ports and (
            local := loopback.objection(self.compiled, self.call, checked, self.session, sets)
        ):
            findings = [*findings, local]
        if findings and any(finding.verdict is DENY for finding in findings):
            return findings
        if checked.surveys:
            resolver = self.compiled.resolver
            findings = [*surveys.objections(resolver, self.call.tool, checked, sets), *findings]
        if is_whole_command(checked) and not findings:
            return []

        # 5. Consent. An approval for this very call comes first, and is the gate's to apply.
        unwaivable = self._unwaivable(checked, sets)
        if unwaivable or not all(finding.waivable for finding in findings):
            return [*unwaivable, *findings]
        if self.mode == "plan":
            return self._by_plan(checked, allowed_by)
        if allowed_by:
            return allowed_by.allowance
        sensitive = checked.category in SENSITIVE
        if self.mode == "allow_all" and not sensitive:
            return _ALLOW_ALL
        if findings:
            return findings
        if self.tool.spec.verdict == "allow" and not sensitive:
            return self.tool.allowance
        if self.compiled.automatic and (name := self._automatic(checked)):
            return _AUTOMATIC[name]
        if self.compiled.categories.get(checked.category or "") is ALLOW:
            return _by_category(checked.category)
        return [self._by_default(checked)]

    def _unwaivable(self, checked: CheckedAction, sets: tuple[RuleSet, ...]) -> list[Finding]:
        """The questions that nothing remembered could silence."""
        findings = []
        if self.session.untrusted and (leak := self.flow.objection(checked, sets)):
            findings.append(leak)
        if self.mode == "always_ask":
            findings.append(_ALWAYS_ASK)
        if self.tool.spec.verdict == "ask":
            reason = f"The tool {quoted(self.tool.name)} is set to ask."
            findings.append(Finding(ASK, reason, "tool.ask"))
        return findings

    def _by_plan(self, checked: CheckedAction, allowed_by: Rule | None) -> Decision | list[Finding]:
        steps = plans.StepMatcher(self.compiled, self.tool, self.arguments, self.actions, self.call)
        free = allowed_by and not allowed_by.remembered and boundaries.only_reads(checked)
        if allowed_by and free and not steps.matching(self.session.dropped):
            return allowed_by.allowance
        if self.step is None:
            self.step = steps.first_open(self.session)
            if self.step is None:
                return [steps.objection(self.session)]
        return _PLANNED

    def _automatic(self, checked: CheckedAction) -> str | None:
        action, chosen = checked.action, self.compiled.automatic
        if isinstance(action, Run):
            if action.risk == "read_only" and "read_only_commands" in chosen:
                return "read_only_commands"
            confined = checked.confined and "confined_commands" in chosen
            if ("workspace_writes" in chosen or confined) and self._rebuilds(action, checked):
                return "rebuildable"
            if action.discards:
                return None
        elif isinstance(action, Write):
            whole_tree = action.recursive and not action.inferred
            if "workspace_writes" in chosen and not whole_tree and self._in_workspace(checked):
                return "workspace_writes"
        else:
            return None
        return "confined_commands" if checked.confined and "confined_commands" in chosen else None

    def _rebuilds(self, run: Run, checked: CheckedAction) -> bool:
        held = self.compiled.policy.undo.enabled and (checked.confined or self.call.undoable)
        return deletions.only_rebuildable(run, self.compiled.resolver, checkpointed=held)

    def _in_workspace(self, checked: CheckedAction) -> bool:
        box = self.compiled.resolver.paths
        roots = tuple(os.path.join(root, "") for root in (box.root, *box.roots))
        return bool(checked.paths) and all((p + os.sep).startswith(roots) for p in checked.paths)

    def _by_default(self, checked: CheckedAction) -> Finding:
        category = checked.category
        if category is None:
            reason = f"The tool {quoted(self.tool.name)} does not declare what it does."
            return Finding(ASK, reason, "tool.undeclared", waivable=True)
        if _discards(checked):
            reason = f"{describe(checked)} discards work, so it needs approval."
        elif category in SENSITIVE:
            reason = (
                f"{describe(checked)} is sensitive, so it needs approval, or a rule that names it: "
                f"`category({category})`."
            )
        else:
            reason = f"{checked.remark} Running it" if checked.remark else describe(checked)
            reason += " needs approval."
        return Finding(ASK, reason, f"category.{category}", waivable=True)

    def _settle(self, objections: list[Finding], generic: list[Finding]) -> Decision:
        decision = settle(objections + generic)
        if decision.verdict is not ASK:
            return decision
        decision = targets.noting_secrets(decision, self.targets)
        # A yes answers every rule that asked, so each gets its say, once.
        reasons = {decision.rule: decision.reason}
        for finding in objections:
            reasons.setdefault(finding.rule, finding.reason)
        reason = " ".join(dict.fromkeys(reasons.values()))
        if not self.compiled.policy.approval.prompts:
            reason += " This policy asks nobody, so that is denied."
            return replace(decision, verdict=DENY, reason=reason)
        return replace(decision, reason=reason)


def _discards(checked: CheckedAction) -> bool:
    return isinstance(checked.action, Run) and checked.action.discards


def _is_generic(finding: Finding, checked: CheckedAction) -> bool:
    """That something runs or is written says little, unless it throws work away."""
    return finding.rule in ("category.shell", "category.file_write") and not _discards(checked)


def _weight(allowance: Decision) -> int:
    """What a call reads says less about why it may run than what else it does."""
    return {"category.read": 0, "auto.read_only_commands": 1}.get(allowance.rule, 2)


@lru_cache(maxsize=256)
def _by_category(name: str) -> Decision:
    return Decision(ALLOW, f"The category `{name}` is allowed.", f"category.{name}")
