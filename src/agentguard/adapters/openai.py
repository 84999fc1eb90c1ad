"""A plain OpenAI tool-call loop, on Chat Completions or Responses. Needs no SDK."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Unpack

from agentguard.adapters.bridge import GuardOptions
from agentguard.adapters.callables import Functions
from agentguard.adapters.loops import CallResult, Loop, ModelCall, part
from agentguard.gate import Gate

__all__ = ["Tools", "check", "guard"]


class Tools(Loop):
    """Guarded functions that answer the tool calls in OpenAI's replies. Make one with `guard`.

    From Chat Completions, `run` takes a completion, its message or its tool calls. From Responses,
    it takes a response or its output.
    """

    def _calls(self, reply: Any) -> Iterator[ModelCall]:
        if choices := part(reply, "choices"):
            reply = part(choices[0], "message")
        if part(reply, "role") or part(reply, "tool_calls") is not None:
            reply = part(reply, "tool_calls")
        elif (output := part(reply, "output")) is not None:
            reply = output
        if not isinstance(reply, list | tuple | None):
            raise TypeError(f"expected a model's reply or its calls, not a {type(reply).__name__}")
        for item in reply or ():
            if function := part(item, "function"):
                id, kind = part(item, "id"), "chat"
            elif part(item, "type") == "function_call":
                id, kind, function = part(item, "call_id"), "responses", item
            else:
                continue
            yield ModelCall(id, str(part(function, "name")), part(function, "arguments"), kind)

    def _messages(self, answers: list[CallResult]) -> list[dict[str, Any]]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": text}
            if call.kind == "chat"
            else {"type": "function_call_output", "call_id": call.id, "output": text}
            for call, text, _ in answers
        ]


def guard(functions: Functions, gate: Gate, **options: Unpack[GuardOptions]) -> Tools:
    """Put functions behind the gate, for a loop of your own over OpenAI's API.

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
