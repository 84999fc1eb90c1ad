"""The steps of a plan, and which calls each one stands for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field, PositiveInt

from agentguard.core.actions import Run
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.values import SEQUENCES, fingerprint
from agentguard.policy.arguments import BadArgument
from agentguard.policy.base import Section
from agentguard.policy.categories import SENSITIVE
from agentguard.policy.compiled import Compiled
from agentguard.policy.effects import Effect, is_whole_command
from agentguard.policy.rules import parse
from agentguard.policy.tools import Tool


class Step(Section):
    """One tool call of a plan. An argument that it does not name must keep its default."""

    tool: str
    arguments: dict[str, Any] = Field({}, description="Arguments whose exact value is known.")
    patterns: dict[str, str] = Field(
        {},
        description="Globs for the others, such as `src/*.py` for a path, `pytest *` for a "
        "command, `https://example.com/docs/*` for a URL, and `*` for any text.",
    )
    times: PositiveInt = Field(1, description="How many such calls, at most.")
    purpose: str = Field("", description="Why, in a few words, for the person who approves it.")

    def example(self) -> dict[str, Any]:
        """Arguments that stand for all the step's calls when it is held to the boundaries."""
        return {
            **self.arguments,
            **{name: p.replace("*", "x") for name, p in self.patterns.items()},
        }


class StepMatcher:
    """Holds one call, as it was checked, against steps."""

    def __init__(
        self,
        compiled: Compiled,
        tool: Tool,
        arguments: Mapping[str, Any],
        effects: list[Effect],
        defaults: Mapping[str, Any],
    ) -> None:
        self._examiner = compiled.examiner
        self._tool = tool
        self._arguments = arguments
        self._effects = effects
        self._defaults = defaults

    def fits(self, step: Step) -> bool:
        named = step.arguments.keys() | step.patterns.keys()
        if step.tool != self._tool.name or not named <= self._arguments.keys():
            return False
        patterned = {name: self._arguments[name] for name in step.patterns}
        try:
            # Through the same checks, so that `a.txt` equals the absolute path it became.
            planned = {**self._defaults, **step.arguments, **patterned}
            expected, _ = self._examiner.call(self._tool.declared, planned)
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
            return all(covers(e) for e in self._effects if e.target in map(str, values))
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
            is_whole_command(effect)
            or not effect.action.inferred
            or (effect.kind == "shell" and covers(effect))
            or (effect.kind == "read" and not effect.findings)
            or effect.category in self._sensitive_in(pattern)
            for effect in self._effects
        )

    def _sensitive_in(self, pattern: str) -> set[str | None]:
        """The categories that the person was shown for this pattern."""
        example = Run(pattern.replace("*", "x"), dialect=self._tool.spec.dialect)
        return {e.category for e in self._examiner.action(example) if e.category in SENSITIVE}

    def _test(self, rule: str) -> Callable[[Effect], bool | None]:
        return parse(rule, Verdict.ALLOW, self._examiner.paths).test
