"""Which calls a step of a plan stands for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from agentguard.core.actions import Run
from agentguard.core.decision import Finding, Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.values import SEQUENCES, fingerprint
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.arguments import BadArgument
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.rules import parse
from agentguard.policy.schema.categories import SENSITIVE
from agentguard.policy.schema.steps import Step


class StepMatcher:
    """Holds one call, as it was checked, against steps."""

    def __init__(
        self,
        compiled: CompiledPolicy,
        tool: CompiledTool,
        arguments: Mapping[str, Any],
        actions: list[CheckedAction],
        defaults: Mapping[str, Any],
    ) -> None:
        self._resolver = compiled.resolver
        self._tool = tool
        self._arguments = arguments
        self._actions = actions
        self._defaults = defaults

    def first_open(self, plan: Sequence[Step]) -> int | None:
        """The place of the step that this call would use up."""
        # Exact steps first, so that a call does not use up a pattern that another one needs.
        steps = sorted(enumerate(plan), key=lambda pair: len(pair[1].patterns))
        return next((place for place, step in steps if step.times and self._fits(step)), None)

    def objection(self, plan: Sequence[Step]) -> Finding:
        reason = "This is not a step of an approved plan."
        if own := [step for step in plan if step.tool == self._tool.name]:
            why = "is used up" if any(map(self._fits, own)) else "has other arguments"
            reason = f"The plan's step for this tool {why}."
        advice = "Propose a new plan that has it, with `propose_plan`."
        return Finding(Verdict.DENY, f"{reason} {advice}", "plan.required")

    def _fits(self, step: Step) -> bool:
        named = step.arguments.keys() | step.patterns.keys()
        if step.tool != self._tool.name or not named <= self._arguments.keys():
            return False
        patterned = {name: self._arguments[name] for name in step.patterns}
        try:
            # Through the same checks, so that `a.txt` equals the absolute path it became.
            planned = {**self._defaults, **step.arguments, **patterned}
            expected, _ = self._resolver.call(self._tool.declared, planned)
            return all(
                fingerprint(expected.get(name)) == fingerprint(value)
                for name, value in self._arguments.items()
            ) and all(self._fits_pattern(name, text) for name, text in step.patterns.items())
        except (BadArgument, PolicyError):
            return False

    def _fits_pattern(self, name: str, pattern: str) -> bool:
        declared, value = self._tool.declared, self._arguments[name]
        values = list(value) if isinstance(value, SEQUENCES) else [value]
        if any(argument.name == name for argument in declared.runs):
            return self._fits_command(pattern)
        if any(argument.name == name for argument, _ in declared.paths):
            covers = self._test(f"read({pattern if '/' in pattern else f'./{pattern}'})")
            return all(covers(e) for e in self._actions if e.target in map(str, values))
        if any(argument.name == name for argument in declared.fetches):
            # A wildcard must not reach from the host into the path, or the other way.
            origin = pattern.split("/")[:3]
            if any(str(url).split("/")[:3] != origin for url in values):
                return False
        return all(fnmatchcase(str(item), pattern) for item in values)

    def _fits_command(self, pattern: str) -> bool:
        """As a `shell(...)` rule would: so not with a second command or a redirect."""
        covers = self._test(f"shell({pattern})")
        return all(
            is_whole_command(checked)
            or not checked.action.inferred
            or (checked.kind == "shell" and covers(checked))
            or (checked.kind == "read" and not checked.findings)
            or checked.category in self._sensitive_in(pattern)
            for checked in self._actions
        )

    def _sensitive_in(self, pattern: str) -> set[str | None]:
        """The categories that the person was shown for this pattern."""
        example = Run(pattern.replace("*", "x"), dialect=self._tool.spec.dialect)
        return {e.category for e in self._resolver.action(example) if e.category in SENSITIVE}

    def _test(self, rule: str) -> Callable[[CheckedAction], bool | None]:
        return parse(rule, Verdict.ALLOW, self._resolver.paths).test
