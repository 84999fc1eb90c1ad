"""Which calls a step of a plan stands for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from agentguard.core.actions import Run
from agentguard.core.decision import Finding, Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.core.values import SEQUENCES, fingerprint
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.arguments import BadArgument
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.inputs import DecisionInput, SessionSnapshot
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
        call: DecisionInput,
    ) -> None:
        self._resolver = compiled.resolver
        self._tool = tool
        self._arguments = arguments
        self._actions = actions
        self._call = call

    def first_open(self, session: SessionSnapshot) -> int | None:
        """The place of the step that this call would use up."""
        dropped = self.matching(session.dropped) + self._respelled(session.dropped)
        # Exact steps first, so that a call does not use up a pattern that another one needs.
        for place, step in sorted(enumerate(session.plan), key=lambda pair: len(pair[1].patterns)):
            if step.times and self._fits(step) and all(_narrows(step, each) for each in dropped):
                return place
        return None

    def matching(self, steps: Sequence[Step]) -> list[Step]:
        return [step for step in steps if self._fits(step)]

    def objection(self, session: SessionSnapshot) -> Finding:
        own = [step for step in session.plan if step.tool == self._tool.name]
        fitting, dropped = self.matching(own), self.matching(session.dropped)
        dropped += self._respelled(session.dropped) if fitting else []
        if dropped and (not fitting or any(step.times for step in fitting)):
            reason = "The person left this step out of the plan. Go on without it."
            return Finding(Verdict.DENY, reason, "plan.dropped")
        reason = "This is not a step of an approved plan."
        if own and self._call.action is None:
            why = "is used up" if fitting else f"has {self._difference(own)}"
            reason = f"The plan's step for this tool {why}."
        advice = "Propose a new plan that has it, with `propose_plan`."
        return Finding(Verdict.DENY, f"{reason} {advice}", "plan.required")

    def _respelled(self, dropped: Sequence[Step]) -> list[Step]:
        """A dropped command holds as a deny rule would: in any spelling, and with more words."""
        found = []
        for step, argument in product(dropped, self._tool.declared.runs):
            line = step.patterns.get(argument.name) or step.arguments.get(argument.name)
            if step.tool != self._tool.name or not isinstance(line, str):
                continue
            longer = f"{line.removesuffix(' *')} *"
            patterns = dict.fromkeys(self._arguments, "*") | {argument.name: longer}
            wider = step.model_copy(update={"patterns": patterns})
            for text, like in ((line, step), (longer, wider)):
                with suppress(PolicyError):  # A line of several commands makes no rule.
                    catches = parse(f"shell({text})", Verdict.DENY, self._resolver.paths).test
                    found += [like] if any(map(catches, self._actions)) else []
        return found

    def _difference(self, steps: Sequence[Step]) -> str:
        """What sets the nearest step apart from this call."""
        names = min(map(self._differing, steps), key=len)
        return f"other arguments ({', '.join(map(quoted, names))})"

    def _fits(self, step: Step) -> bool:
        is_call = self._call.action is None and step.tool == self._tool.name
        return is_call and not self._differing(step)

    def _differing(self, step: Step) -> list[str]:
        """The arguments in which this call is not the step."""
        named = [*step.arguments, *step.patterns]
        if missing := [name for name in named if name not in self._arguments]:
            return missing
        patterned = {name: self._arguments[name] for name in step.patterns}
        try:
            # Through the same checks, so that `a.txt` equals the absolute path it became.
            planned = {**self._call.defaults, **step.arguments, **patterned}
            expected, _ = self._resolver.call(self._tool.declared, planned)
            return [
                name
                for name, value in self._arguments.items()
                if fingerprint(expected.get(name)) != fingerprint(value)
                or (name in step.patterns and not self._fits_pattern(name, step.patterns[name]))
            ]
        except (BadArgument, PolicyError):
            return [*self._arguments] or ["*"]

    def _fits_pattern(self, name: str, pattern: str) -> bool:
        declared, value = self._tool.declared, self._arguments[name]
        values = list(value) if isinstance(value, SEQUENCES) else [value]
        if any(argument.name == name for argument in declared.runs):
            return self._fits_command(pattern)
        if any(argument.name == name for argument in declared.sql):
            # A wildcard must not bring in a second statement, or another table.
            example = self._resolver.sql(pattern.replace("*", "1"), declared.database)
            shown = [checked.action for checked in example]
            if any(e.kind == "sql" and e.action not in shown for e in self._actions):
                return False
        if any(argument.name == name for argument, _ in declared.paths):
            covers = self._test(f"read({pattern if '/' in pattern else f'./{pattern}'})")
            given = set(map(str, values))
            return all(covers(e) for e in self._actions if e.target in given or e.link in given)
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
        example = Run(pattern.replace("*", "x"), dialect=self._tool.declared.shell)
        return {e.category for e in self._resolver.action(example) if e.category in SENSITIVE}

    def _test(self, rule: str) -> Callable[[CheckedAction], bool | None]:
        return parse(rule, Verdict.ALLOW, self._resolver.paths).test


def _narrows(approved: Step, dropped: Step) -> bool:
    """Of two steps that fit one call, the narrower is the one that the person meant."""
    return all(
        name in dropped.patterns and fnmatchcase(pattern, dropped.patterns[name])
        for name, pattern in approved.patterns.items()
    )
