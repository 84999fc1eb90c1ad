"""Which rules apply to a call, and what they say about each of its actions."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.engine.actions import CheckedAction, describe
from agentguard.policy.engine.arguments import BadArgument, DeclaredArguments
from agentguard.policy.engine.comparisons import Result, all_of, any_of
from agentguard.policy.engine.inputs import DecisionInput
from agentguard.policy.engine.rules import HOST, Rule, RuleSet


class RuleMatcher:
    """Holds the actions of one call against rules."""

    def __init__(
        self,
        call: DecisionInput,
        arguments: Mapping[str, Any],
        actions: list[CheckedAction],
        root: str,
        declared: DeclaredArguments,
        attrs: Mapping[str, Any],
    ) -> None:
        self._declared = declared
        self._call = call
        self._arguments = arguments
        self._actions = actions
        self._root = root
        self._attrs = attrs
        self._held: dict[Rule, Result] = {}
        self.granted = False
        """Whether a remembered answer has allowed anything."""

    def match(
        self, checked: CheckedAction, sets: tuple[RuleSet, ...]
    ) -> tuple[Rule | None, list[Finding]]:
        """The first allow rule that covers an action, and the rules' and guards' objections."""
        allowed_by, caught, findings = None, [], checked.findings
        near: list[Rule] = []
        for rules in sets:
            near += rules.about(self._call.tool, checked) if rules.rules else ()
        for rule in near:
            allowing = rule.verdict is Verdict.ALLOW
            if allowing and allowed_by and rule.kind != HOST:
                continue
            hit = rule.test(checked)
            if hit is False or (rule.expires is not None and time.time() >= rule.expires):
                continue
            holds = self._condition_holds(rule)
            if not allowing:
                left_to_kernel = hit is None and rule.in_sandbox and checked.confined
                if holds is not False and not left_to_kernel:
                    caught.append(_objection(rule, checked, hit, holds))
            elif hit and holds and rule.kind == HOST:
                self.granted = True
                findings = [f for f in findings if not (f.waivable and f.rule == "host.unknown")]
            elif hit and holds:
                allowed_by = rule
                self.granted |= rule.remembered
        return allowed_by, [*caught, *findings]

    def _condition_holds(self, rule: Rule) -> Result:
        if rule.is_unconditional:
            return True
        if rule not in self._held:  # Once for the call, however many actions it has.
            try:
                self._held[rule] = self._tested(rule, allowing=rule.verdict is Verdict.ALLOW)
            except BadArgument:
                self._held[rule] = None
        return self._held[rule]

    def _tested(self, rule: Rule, *, allowing: bool) -> Result:
        attrs, unsettled = self._attrs, self._call.unsettled
        held = rule.session.hold(attrs, attrs, {}, allowing=allowing) if rule.session else True
        if rule.when is None or held is False:
            return held
        if unsettled and any(name.split(".")[0] in unsettled for name in rule.when.tests):
            return False
        relative = {
            path: path.removeprefix(self._root.rstrip(os.sep) + os.sep).replace(os.sep, "/")
            for checked in self._actions
            for path in checked.paths
        }
        if held and not relative:
            return rule.when.hold(self._arguments, attrs, relative, allowing=allowing)
        each = [rule.when.hold(one, attrs, relative, allowing=allowing) for one in self._readings()]
        return all_of([held, all_of(each) if allowing else any_of(each)])

    def _readings(self) -> list[Mapping[str, Any]]:
        """The arguments as they are and, if they name links, with what those lead to."""
        targets = {each.target: each.leads_to for each in self._actions if each.leads_to}
        if not targets:
            return [self._arguments]
        followed = dict(self._arguments)
        for argument, _ in self._declared.paths:
            argument.replace(followed, lambda path: targets.get(os.fspath(path), path))
        return [self._arguments, followed]


def _objection(rule: Rule, checked: CheckedAction, hit: Result, holds: Result) -> Finding:
    source = f"{'the grant' if rule.remembered else 'the rule'} {quoted(rule.text, 300)}"
    if hit is None:
        reason = f"{describe(checked)} is not spelled out, and may fall under {source}."
        return Finding(Verdict.ASK, reason, rule.id, approvers=rule.approvers)
    verb = "is denied by" if rule.verdict is Verdict.DENY else "needs approval under"
    subject = "This call" if rule.kind == "tool" else describe(checked)
    reason = rule.reason or f"{subject} {verb} {source}."
    if holds is None:
        reason += " (Its condition could not be evaluated: a value is missing or unclear.)"
    return Finding(rule.verdict, reason, rule.id, approvers=rule.approvers)
