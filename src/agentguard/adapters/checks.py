"""What `check` says about an agent's real tools."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentguard.adapters.bridge import Bridge, FrameworkTool
from agentguard.adapters.schemas import fields_at
from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate
from agentguard.gate.tools import guarded_tool
from agentguard.policy.rules import names_tool


def policy_warnings(
    gate: Gate,
    guards: Iterable[Bridge | None],
    tools: Iterable[FrameworkTool],
    unguardable: Mapping[str, str] = {},
) -> list[str]:
    """`guards` has what `guard` left on each part of the agent, or None where it left nothing."""
    from agentguard.policy.lint import against_tools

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
        found[known.name] = known.spec, tool.arguments
        warnings += _unknown_fields(gate, known.name, known.spec, tool)
    for name in (name for guard in guards if guard for name in guard.specs):
        if name not in found:
            warnings.append(f"No tool matches {quoted(name)}, in specs=. {suggestion(name, found)}")
    return list(dict.fromkeys([*warnings, *against_tools(gate.policy, found)]))


def _unknown_fields(
    gate: Gate, name: str, in_code: ToolSpec | None, tool: FrameworkTool
) -> Iterator[str]:
    """The policy's own lint knows only the outermost names."""
    layer = gate._regime.local
    spec = layer.tool(name, in_code).spec
    named = [(f"The spec of {quoted(name)}", n) for key in ARGUMENT_KEYS for n in spec.names(key)]
    for rule in (rule for each in (layer.rules, *layer.agents.values()) for rule in each.rules):
        if rule.when and names_tool([rule.tool], name):
            where = f"The rule {quoted(rule.text)}, for {quoted(name)},"
            named += ((where, dotted) for dotted in rule.when.tests)
    for where, dotted in named:
        path = dotted.removesuffix("?").split(".")
        for at, field in enumerate(path[1:], 1):
            real = fields_at(tool.schema or {}, path[:at])
            if real is not None and field not in real:
                yield f"{where} names no real field: {quoted(dotted)}. {suggestion(field, real)}"
                break
