"""What the gate knows about a tool from the program's code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agentguard.core.calls import ToolSpec
from agentguard.policy.categories import category_name

MARK = "__agentguard__"


@dataclass(frozen=True, slots=True)
class GuardedTool:
    name: str
    spec: ToolSpec | None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    required: tuple[str, ...] = ()


def guarded_tool(function: object) -> GuardedTool | None:
    """The name and spec that `@guarded` gave a function, if it did."""
    tool = getattr(function, MARK, None)
    return tool if isinstance(tool, GuardedTool) else None


def normalized(spec: ToolSpec) -> ToolSpec:
    """Refuses a misspelled category, which would otherwise lose a built-in one's protection."""
    if spec.category is None or (name := category_name(spec.category)) == spec.category:
        return spec
    return replace(spec, category=name)
