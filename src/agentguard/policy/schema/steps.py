"""The steps of a plan."""

from __future__ import annotations

from typing import Any

from pydantic import Field, PositiveInt

from agentguard.policy.schema.section import Section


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
