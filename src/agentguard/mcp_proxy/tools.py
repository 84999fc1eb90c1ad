"""What the policy makes of the tools that a server lists."""

from __future__ import annotations

from agentguard.adapters.schemas import BadArguments, conformed, defaults_of
from agentguard.core.actions import Use
from agentguard.core.calls import ToolCall, ToolSpec
from agentguard.core.decision import Verdict
from agentguard.core.text import quoted
from agentguard.gate import Session
from agentguard.mcp_proxy.content import Json
from agentguard.mcp_proxy.servers import KnownTool

_LOCAL_READER = ToolSpec(category="read")
_OPEN_READER = ToolSpec(category="search", untrusted=True)
_CATEGORIES = {"reads": "read", "writes": "file_write", "runs": "shell", "fetches": "fetch"}
_LASTING = ("tool.deny", "scope", "category.", "integration.read_only")


def by_hints(tool: Json) -> ToolSpec | None:
    """What a tool does, if its server is to be believed."""
    hints = tool.get("annotations")
    if not isinstance(hints, dict) or hints.get("readOnlyHint") is not True:
        return None
    # One that reaches the outside world can still bring instructions in, and carry data out.
    return _LOCAL_READER if hints.get("openWorldHint") is False else _OPEN_READER


def typed(tool: Json, arguments: object) -> Json:
    """The arguments as the server will read them, with its defaults spelled out."""
    schema = tool.get("inputSchema") or {}
    values, names = conformed(schema, arguments), schema.get("properties", {})
    folded = {name.casefold(): name for name in names}
    for name in values.keys() - names.keys():
        # Servers in Go would take `Path` for `path`, and the policy would not.
        if meant := folded.get(name.casefold()):
            raise BadArguments(f"The argument {quoted(name)} must be spelled {quoted(meant)}.")
    defaults = {name: value for name, value in defaults_of(schema).items() if value is not None}
    return defaults | values


def is_denied(session: Session, name: str, spec: ToolSpec | None, known: KnownTool | None) -> bool:
    """Whether the policy refuses every call of a tool, whatever its arguments."""
    gate = session.gate
    if gate.policy.observe:
        return False
    layers = [layer for layer in (gate._regime.local, gate._regime.central) if layer]
    merged = layers[0].tool(name, spec).spec
    needed: list[str | None] = [
        category
        for key, category in _CATEGORIES.items()
        if any(not argument.endswith("?") for argument in merged.names(key))
    ]
    needed += ["shell"] if known and known.command else []
    if merged.category or not needed:
        needed.append(merged.category or ("read" if any(map(merged.names, _CATEGORIES)) else None))
    rules = [rule for layer in layers for rule in layer.rules.rules]
    rules += (rule for layer in layers for own in layer.agents.values() for rule in own.rules)
    rules += (rule for own in session._standing().rules for rule in own.rules)
    outright = {rule.id for rule in rules if not rule.when and rule.kind in ("tool", "category")}
    for category in needed:
        for finding in session.check(Use(category), call=ToolCall(name)).findings:
            # A read-only integration still lets a command run that only reads.
            spared = category == "shell" and finding.rule == "integration.read_only"
            lasting = finding.rule in outright or finding.rule.startswith(_LASTING)
            if finding.verdict is Verdict.DENY and lasting and not spared:
                return True
    return False
