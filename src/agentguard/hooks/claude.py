"""Claude Code's `PreToolUse` hook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentguard.adapters import claude_tools
from agentguard.hooks.protocol import Judged, Payload, posix_command

EVENT = "PreToolUse"
SETTINGS_FILE = "~/.claude/settings.json"
PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"


def judged(payload: Payload) -> Judged:
    arguments = claude_tools.judged(payload.tool, payload.input, payload.cwd)
    return Judged(payload.tool, arguments, claude_tools.SPECS.get(payload.tool))


def allow(payload: Payload, checked: Mapping[str, Any]) -> dict[str, Any] | None:
    if claude_tools.is_left_to_claude(payload.fields):
        return None
    updated = payload.input | claude_tools.updated_input(payload.tool, payload.input, checked)
    return _output("allow") if updated == payload.input else _output("allow", updatedInput=updated)


def deny(reason: str) -> dict[str, Any]:
    return _output("deny", permissionDecisionReason=reason)


def ask(payload: Payload, reason: str) -> dict[str, Any] | None:
    if not claude_tools.can_ask(payload.fields):
        return None
    return _output("ask", permissionDecisionReason=reason)


def handler(words: list[str], seconds: int) -> dict[str, Any]:
    # On Windows too, it runs hooks with bash.
    command = posix_command(words)
    return {"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}


def _output(decision: str, **more: Any) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": EVENT, "permissionDecision": decision, **more}}
