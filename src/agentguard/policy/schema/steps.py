"""The steps of a plan."""

from __future__ import annotations

from typing import Any

from pydantic import Field, PositiveInt

from agentguard.policy.schema.section import Section


class Step(Section):
    """One tool call of a plan. An argument that it does not name must keep its default."""

    tool: str
    """The name of the tool."""
    arguments: dict[str, Any] = Field({}, description="Arguments whose exact value is known.")
    """The arguments whose exact value is known."""
    patterns: dict[str, str] = Field(
        {},
        description="Globs for the others, such as `src/*.py` for a path, `pytest *` for a "
        "command, `https://example.com/docs/*` for a URL, and `*` for any text.",
    )
    """Globs for the other arguments, such as `src/*.py` for a path or `*` for any text."""
    times: PositiveInt = Field(1, description="How many such calls, at most.")
    """The most calls that the step covers."""
    purpose: str = Field("", description="Why, in a few words, for the person who approves it.")
    """Why the step is needed, for the person who approves the plan."""

    def example(self) -> dict[str, Any]:
        """Make up a call that stands for this step when it is checked against the boundaries.

        Returns:
            The step's arguments, and its patterns with a letter in place of each `*`.
        """
        return {
            **self.arguments,
            **{name: p.replace("*", "x") for name, p in self.patterns.items()},
        }
