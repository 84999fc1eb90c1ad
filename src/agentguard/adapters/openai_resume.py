"""What a person answered in a paused run of the OpenAI Agents SDK."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

from agents import RunContextWrapper

from agentguard.adapters.bridge import Bridge, FrameworkCall
from agentguard.approval.stored import paused_calls

_BRIDGE = "_agentguard"


def with_answer(call: FrameworkCall, *, has_own_approval: bool) -> FrameworkCall:
    """The call with its approval, if it has one. The SDK invokes no call that was rejected."""
    context, name = call.context, call.tool.name
    if not context.is_tool_approved(name, call.id):
        return call
    # After `always_approve`, the SDK reports any call as approved, even one that never paused.
    always = context.is_tool_approved(name, f"not {call.id}")
    return replace(call, approved=True, has_own_approval=has_own_approval or bool(always))


def report_rejections(bridge: Bridge, context: RunContextWrapper[Any]) -> None:
    """Have each rejection in this run audited, and its note from the store shown to the model.

    The SDK calls no hook for a rejected call. It only asks the context for the message.
    """
    if _BRIDGE not in vars(context):
        base: Any = type(context)
        context.__class__ = _reporting(base)
    vars(context)[_BRIDGE] = bridge


@cache
def _reporting(base: Any) -> Any:
    """A subclass, since a function set on one context would stay bound to it in the copies."""

    def get_rejection_message(self: Any, tool_name: str, call_id: str, **more: Any) -> str | None:
        own: str | None = base.get_rejection_message(self, tool_name, call_id, **more)
        # The application may ask too, about any call.
        if self.get_approval_status(tool_name, call_id, **more) is not False:
            return own
        bridge: Bridge = vars(self)[_BRIDGE]
        if not bridge.pauses:
            bridge.session(self, call_id)  # The run goes on in the session that it paused in.
            return own
        answers = [each.answer for each in paused_calls(bridge.gate.store, call_id)]
        blocked = bridge.rejected(call_id, self)
        if blocked is None or not any(answer and answer.note for answer in answers):
            return own  # None leaves the wording to the run's `tool_error_formatter`.
        return f"{blocked}\n{own}" if own else str(blocked)

    members = {"get_rejection_message": get_rejection_message, "__module__": base.__module__}
    return type(base.__name__, (base,), members)
