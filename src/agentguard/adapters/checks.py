"""What `check` says about an agent's real tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from agentguard.adapters.bridge import Bridge, FrameworkTool
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate
from agentguard.gate.signatures import guarded_tool
from agentguard.policy.lint import against_tools


def policy_warnings(
    gate: Gate,
    guards: Iterable[Bridge | None],
    tools: Iterable[FrameworkTool],
    unguardable: Mapping[str, str] = {},
) -> list[str]:
    """`guards` has what `guard` left on each part of the agent, or None where it left nothing."""
    plain, guards, tools = Bridge(gate, {}), list(guards), list(tools)
    warnings = []
    if None in guards and not (tools and all(guarded_tool(tool.function) for tool in tools)):
        warnings.append("This is not guarded, or a part of it is not: call guard() on it.")
    if any(guard and guard.gate is not gate for guard in guards):
        warnings.append("This is guarded by another gate than the one that is checked.")
    warnings += (f"The tool {quoted(n)} cannot be guarded: {w}." for n, w in unguardable.items())
    found: dict[str, Any] = {}
    for tool in tools:
        known = plain.known(tool)
        found[known.name] = known.spec, tool.names_at
    for name in (name for guard in guards if guard for name in guard.specs):
        if name not in found:
            warnings.append(f"No tool matches {quoted(name)}, in specs=. {suggestion(name, found)}")
    return list(dict.fromkeys([*warnings, *against_tools(gate.policy, found)]))
