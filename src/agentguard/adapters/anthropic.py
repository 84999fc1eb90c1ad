"""A plain Anthropic tool-use loop. Needs no SDK."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Unpack

from agentguard.adapters.bridge import GuardOptions
from agentguard.adapters.callables import Functions
from agentguard.adapters.loops import CallResult, Loop, ModelCall, part
from agentguard.gate import Gate

__all__ = ["Tools", "check", "guard"]


class Tools(Loop):
    """`run` takes a message or its content, and returns one user message with all the results."""

    def _calls(self, reply: Any) -> Iterator[ModelCall]:
        content = reply if isinstance(reply, list | tuple) else part(reply, "content")
        if not isinstance(content, list | tuple | str):
            raise TypeError(f"expected a message or its content, not a {type(reply).__name__}")
        for block in () if isinstance(content, str) else content:
            if part(block, "type") == "tool_use":
                yield ModelCall(
                    part(block, "id"), str(part(block, "name")), part(block, "input"), ""
                )

    def _messages(self, answers: list[CallResult]) -> list[dict[str, Any]]:
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}
            for call, text, failed in answers
        ]
        return [{"role": "user", "content": results}] if results else []


def guard(functions: Functions, gate: Gate, **options: Unpack[GuardOptions]) -> Tools:
    """Put a list of functions, or a mapping of tool names to them, behind the gate."""
    return Tools(functions, gate, options)


def check(tools: Tools, gate: Gate) -> list[str]:
    """What does not fit between the functions and the policy."""
    return Tools.check(tools, gate)
