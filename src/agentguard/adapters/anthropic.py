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
    """Guarded functions that answer the tool calls in Anthropic's replies. Make one with `guard`.

    `run` takes a message or its content, and returns one user message with all the results.
    """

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
    """Put functions behind the gate, for a loop of your own over Anthropic's API.

    Args:
        functions: A list of functions, or a mapping of tool names to them.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        An object whose `run` answers the tool calls of a reply.

    Raises:
        PolicyError: A spec does not fit its tool.
        ValueError: Two tools have the same name.
    """
    return Tools(functions, gate, options)


def check(tools: Tools, gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    Args:
        tools: What `guard` returned.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return Tools.check(tools, gate)
