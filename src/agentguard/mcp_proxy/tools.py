"""What the policy makes of the tools that a server lists."""

from __future__ import annotations

from agentguard.adapters.schemas import BadArguments, conformed, defaults_of
from agentguard.core.calls import ToolSpec
from agentguard.core.text import quoted
from agentguard.gate import Session
from agentguard.gate.api import state_of
from agentguard.mcp_proxy.content import Json
from agentguard.mcp_proxy.servers import KnownTool

_LOCAL_READER = ToolSpec(category="read")
_OPEN_READER = ToolSpec(category="search", untrusted=True)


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
    state, runs = state_of(session), bool(known and known.command)
    return state.gate.policies.denies_every_call(state.snapshot(), name, spec, runs=runs)
