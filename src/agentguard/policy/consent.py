"""The decision order, for one call under one policy."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agentguard.core.actions import Run, Write
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy import boundaries, confined, flow
from agentguard.policy.arguments import BadArgument
from agentguard.policy.categories import SENSITIVE
from agentguard.policy.compiled import Compiled
from agentguard.policy.conditions import Result
from agentguard.policy.effects import Effect, describe, is_whole_command
from agentguard.policy.rules import HOST, Rule
from agentguard.policy.tools import Tool

ALLOW, ASK, DENY = Verdict.ALLOW, Verdict.ASK, Verdict.DENY

_PLANNED = Decision(ALLOW, "A step of the approved plan.", "plan.step")
_ALLOW_ALL = Decision(ALLOW, "The mode is `allow_all`.", "mode.allow_all")
_ALWAYS_ASK = Finding(ASK, "The mode is `always_ask`.", "mode.always_ask")
_AUTOMATIC = {
    name: Decision(ALLOW, reason, f"auto.{name}")
    for name, reason in {
        "read_only_commands": "The command only reads.",
        "workspace_writes": "The write stays inside the workspace.",
        "confined_commands": "The command runs confined by the kernel.",
    }.items()
}
DISCARDS = "discards work, so it needs approval."


@dataclass(slots=True)
class Consent:
    """Takes each effect of a call through the order, and keeps what stands in its way."""

    compiled: Compiled
    tool: Tool
    arguments: Mapping[str, Any]
    effects: list[Effect]
    mode: str
    unsettled: Collection[str] = ()
    """Arguments whose value is not known yet, as in a plan's patterns."""
    planned: bool = False
    unplanned: str = "This is not a step of an approved plan."
    used_plan: bool = False
    flow_from: tuple[str, str] | None = None
    """The calls that took in untrusted content and read private data, if both have happened."""
    objections: list[Finding] = field(default_factory=list)
    asking: list[Effect] = field(default_factory=list)
    granted: bool = False
    _held: dict[Rule, Result] | None = None

    def weigh(self, effect: Effect, rules: list[Rule]) -> Decision | None:
        """The reason to allow an effect. Otherwise None, with its objections added."""
        allowed_by, findings = None, effect.findings
        if rules:
            allowed_by, findings = self._apply(rules, effect)
        if findings and effect.confined and "confined_commands" in self.compiled.automatic:
            findings = confined.left_to_ask(effect, findings, self.effects)

        # 1. Boundaries.
        if closed := boundaries.of_effect(self.compiled, self.tool, effect):
            findings = [*findings, closed]
        if findings and any(finding.verdict is DENY for finding in findings):
            self.objections += findings
            return None
        if is_whole_command(effect) and not findings:
            return None

        # 2. Consent. An approval for this very call comes first, and is the gate's to apply.
        mode = self.mode
        if (firm := self._firm(effect, mode)) or not all(f.waivable for f in findings):
            return self._ask(effect, [*firm, *findings])
        if mode == "plan":
            return self._by_plan(effect, allowed_by)
        if allowed_by:
            return allowed_by.allowance
        sensitive = effect.category in SENSITIVE
        if mode == "allow_all" and not sensitive:
            return _ALLOW_ALL
        if findings:
            return self._ask(effect, findings)
        if self.tool.spec.verdict == "allow" and not sensitive:
            return self.tool.allowance
        if self.compiled.automatic and (name := self._automatic(effect)):
            return _AUTOMATIC[name]
        if self.compiled.categories.get(effect.category or "") is ALLOW:
            return _by_category(effect.category)
        return self._ask(effect, [self._by_default(effect)])

    def _apply(self, rules: list[Rule], effect: Effect) -> tuple[Rule | None, list[Finding]]:
        """The first allow rule that covers an effect, and its findings with the other rules'."""
        allowed_by, caught, findings = None, [], effect.findings
        for rule in rules:
            allowing = rule.verdict is ALLOW
            if allowing and allowed_by and rule.kind != HOST:
                continue
            hit = rule.test(effect)
            if hit is False or (rule.expires is not None and time.time() >= rule.expires):
                continue
            holds = self._holds(rule) if rule.when else True
            if not allowing:
                if holds is not False and not (hit is None and rule.in_sandbox and effect.confined):
                    caught.append(_caught(rule, effect, hit, holds))
            elif hit and holds and rule.kind == HOST:
                self.granted = True
                findings = [f for f in findings if not (f.waivable and f.rule == "host.unknown")]
            elif hit and holds:
                allowed_by = rule
                self.granted |= rule.remembered
        return allowed_by, [*caught, *findings] if caught else findings

    def _holds(self, rule: Rule) -> Result:
        """Worked out once for the call, however many effects it has."""
        held = self._held = self._held or {}
        if rule not in held:
            held[rule] = self._evaluate(rule)
        return held[rule]

    def _evaluate(self, rule: Rule) -> Result:
        assert rule.when
        if self.unsettled and any(name.split(".")[0] in self.unsettled for name in rule.when.tests):
            return False
        root = self.compiled.examiner.paths.root.rstrip(os.sep) + os.sep
        relative = {
            path: path.removeprefix(root).replace(os.sep, "/")
            for effect in self.effects
            for path in effect.paths
        }
        try:
            return rule.when.hold(self.arguments, relative, allowing=rule.verdict is ALLOW)
        except BadArgument:
            return None

    def _firm(self, effect: Effect, mode: str) -> list[Finding]:
        """The questions that nothing remembered could silence."""
        firm = [_ALWAYS_ASK] if mode == "always_ask" else []
        if self.tool.spec.verdict == "ask":
            firm.append(
                Finding(ASK, f"The tool {quoted(self.tool.name)} is set to ask.", "tool.ask")
            )
        if self.flow_from and flow.can_send(self.tool.spec, effect):
            firm.insert(0, flow.objection(effect, *self.flow_from))
        return firm

    def _by_plan(self, effect: Effect, allowed_by: Rule | None) -> Decision | None:
        if allowed_by and not allowed_by.remembered and boundaries.only_reads(effect):
            return allowed_by.allowance
        if self.planned:
            self.used_plan = True
            return _PLANNED
        reason = f"{self.unplanned} Propose a new plan that has it, with `propose_plan`."
        self.objections.append(Finding(DENY, reason, "plan.required"))
        return None

    def _automatic(self, effect: Effect) -> str | None:
        action, chosen = effect.action, self.compiled.automatic
        if isinstance(action, Run):
            if action.risk == "read_only" and "read_only_commands" in chosen:
                return "read_only_commands"
            if action.discards:
                return None
        elif isinstance(action, Write):
            whole_tree = action.recursive and not action.inferred
            if "workspace_writes" in chosen and not whole_tree and self._in_workspace(effect):
                return "workspace_writes"
        else:
            return None
        return "confined_commands" if effect.confined and "confined_commands" in chosen else None

    def _in_workspace(self, effect: Effect) -> bool:
        box = self.compiled.examiner.paths
        roots = tuple(os.path.join(root, "") for root in (box.root, *box.roots))
        return bool(effect.paths) and all(
            (path + os.sep).startswith(roots) for path in effect.paths
        )

    def _by_default(self, effect: Effect) -> Finding:
        if effect.category is None:
            reason = f"The tool {quoted(self.tool.name)} does not declare what it does."
            return Finding(ASK, reason, "tool.undeclared", waivable=True)
        discards = isinstance(effect.action, Run) and effect.action.discards
        if discards:
            reason = f"{describe(effect)} {DISCARDS}"
        elif effect.category in SENSITIVE:
            reason = (
                f"{describe(effect)} is sensitive, so it needs approval, or a rule that names it: "
                f"`category({effect.category})`."
            )
        else:
            reason = f"{effect.remark} Running it" if effect.remark else describe(effect)
            reason += " needs approval."
        return Finding(ASK, reason, f"category.{effect.category}", waivable=True)

    def _ask(self, effect: Effect, findings: list[Finding]) -> Decision | None:
        self.objections += findings
        self.asking.append(effect)
        return None


@lru_cache(maxsize=256)
def _by_category(name: str) -> Decision:
    return Decision(ALLOW, f"The category `{name}` is allowed.", f"category.{name}")


def _caught(rule: Rule, effect: Effect, hit: Result, holds: Result) -> Finding:
    source = f"{'a remembered answer' if rule.remembered else 'the rule'} {quoted(rule.text, 300)}"
    if hit is None:
        reason = f"{describe(effect)} is not spelled out, and may fall under {source}."
        return Finding(ASK, reason, rule.id)
    verb = "is denied by" if rule.verdict is DENY else "needs approval under"
    subject = "This call" if rule.kind == "tool" else describe(effect)
    reason = rule.reason or f"{subject} {verb} {source}."
    if holds is None:
        reason += (
            " (Its condition could not be evaluated: an argument is missing or of another type.)"
        )
    return Finding(rule.verdict, reason, rule.id)
