"""Claude Agent SDK: hooks that judge built-in, custom and MCP tools, and filter their results."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Any, Unpack

from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkCall, FrameworkTool, GuardOptions
from agentguard.adapters.checks import policy_warnings
from agentguard.adapters.claude_tools import (
    SPECS,
    can_ask,
    is_left_to_claude,
    judged,
    spec_for,
    updated_input,
)
from agentguard.adapters.results import map_values, unwrap_result, wrap_result
from agentguard.core.errors import Blocked, PolicyError
from agentguard.gate import Gate, Permit, edits
from agentguard.gate.api import call_of

__all__ = ["acheck", "check", "guard"]

_MAX_OPEN_CALLS = 1024
"""A call that the CLI drops after our hook is never heard of again, so the oldest are forgotten."""
_SPARE_SECONDS = 30


def guard(
    agent: ClaudeAgentOptions, gate: Gate, **options: Unpack[GuardOptions]
) -> ClaudeAgentOptions:
    """Add the gate's hooks to the options of a Claude agent, in place.

    With `pause=True`, a request for consent goes to the options' `can_use_tool`, which must be set.
    A `session=` function is given the hook's input.

    Args:
        agent: The `ClaudeAgentOptions`.
        gate: The gate that decides each call.
        **options: The keywords of `GuardOptions`, such as `specs` and `session`.

    Returns:
        The same options.

    Raises:
        PolicyError: `pause` is set without `can_use_tool`.
        TypeError: `agent` is of another type.
    """
    if not isinstance(agent, ClaudeAgentOptions):
        raise TypeError(f"guard() takes ClaudeAgentOptions, not a {type(agent).__name__}")
    bridge = Bridge(
        gate, options, run_of=lambda data: data.get("session_id"), user_messages=_user_messages
    )
    can_use_tool = agent.can_use_tool
    if isinstance(earlier := getattr(can_use_tool, "__self__", None), _Hooks):
        can_use_tool = earlier.can_use_tool
    if bridge.pauses and can_use_tool is None:
        raise PolicyError("pause=True asks through `can_use_tool`: set that in the options first.")
    ours, hooks = _Hooks(bridge, can_use_tool), dict(agent.hooks or {})
    timeout = gate.policy.approval.timeout + _SPARE_SECONDS
    # Without "block", a hook that fails counts as no objection.
    added: Any = {
        "PreToolUse": HookMatcher(hooks=[ours.before], timeout=timeout, on_failure="block"),
        "PostToolUse": HookMatcher(hooks=[ours.after]),
        "PostToolUseFailure": HookMatcher(hooks=[ours.failed]),
    }
    if bridge.trusts_user:
        added["UserPromptSubmit"] = HookMatcher(hooks=[ours.prompted])
    hooks = {event: [each for each in old if not _hooks_of(each)] for event, old in hooks.items()}
    for event, matcher in added.items():
        hooks[event] = [*hooks.get(event, ()), matcher]
    agent.hooks = hooks
    agent.can_use_tool = ours.ask if can_use_tool else None
    return agent


def check(agent: ClaudeAgentOptions, gate: Gate) -> list[str]:
    """Look for mistakes in how the tools and the policy fit together.

    MCP servers that only the CLI connects to are left out.

    Args:
        agent: The `ClaudeAgentOptions`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem, such as a rule that names no tool, or a part that is not
        guarded. The list is empty if all is well.
    """
    return asyncio.run(acheck(agent, gate))


async def acheck(agent: ClaudeAgentOptions, gate: Gate) -> list[str]:
    """Do what `check` does, inside a running event loop.

    Args:
        agent: The `ClaudeAgentOptions`, after `guard`.
        gate: The gate whose policy to compare the tools with.

    Returns:
        A sentence for each problem. The list is empty if all is well.
    """
    from mcp import Client

    tools = [FrameworkTool(name, spec=spec) for name, spec in SPECS.items()]
    unseen = []
    servers: Any = agent.mcp_servers if isinstance(agent.mcp_servers, dict) else {}
    for name, server in servers.items():
        if server.get("type") != "sdk":
            unseen.append(f"mcp__{name}__")
            continue
        async with Client(server["instance"]) as client:
            listed = (await client.list_tools()).tools
        tools += [FrameworkTool(f"mcp__{name}__{tool.name}", tool.input_schema) for tool in listed]
    ours = filter(None, map(_hooks_of, (agent.hooks or {}).get("PreToolUse", ())))
    warnings = policy_warnings(gate, [next((each.bridge for each in ours), None)], tools)
    return [warning for warning in warnings if not any(prefix in warning for prefix in unseen)]


class _Hooks:
    def __init__(self, bridge: Bridge, can_use_tool: Any) -> None:
        self.can_use_tool = can_use_tool
        self.bridge = bridge
        self._open: dict[str, tuple[Any, Permit | None]] = {}
        """By call id: the first hook's input and, unless it waits for a person, the permit."""

    async def prompted(self, data: Any, id: str | None, context: object) -> Any:
        await asyncio.to_thread(self.bridge.hear, data, self.bridge.session(data))
        return {}

    async def before(self, data: Any, id: str | None, context: object) -> Any:
        output: Arguments
        try:
            output = await self._decided(data)
        except Exception as error:
            output = {"permissionDecision": "deny", "permissionDecisionReason": _reason(error)}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else {}

    async def ask(self, tool: str, given: Arguments, context: ToolPermissionContext) -> Any:
        result = await self.can_use_tool(tool, given, context)
        id = context.tool_use_id or ""
        data, permit = self._open.get(id, ({"tool_name": tool, "tool_use_id": id}, None))
        if not isinstance(result, PermissionResultAllow):
            _did_not_run(permit)
            blocked = self.bridge.rejected(id, data) if permit is None else None
            return replace(result, message=f"{result.message}\n{blocked}") if blocked else result
        final = given if result.updated_input is None else result.updated_input
        if permit is not None and final == given:
            return result
        _did_not_run(permit)
        try:
            # A reviewer's edit is a call like any other.
            data = {**data, "tool_input": final}
            call = replace(_call(data), approved=True, has_own_approval=permit is not None)
            permit = await self._admit(data, call)
        except Exception as error:
            return PermissionResultDeny(message=_reason(error))
        return replace(result, updated_input=updated_input(tool, final, permit.arguments))

    async def after(self, data: Any, id: str | None, context: object) -> Any:
        _, permit = self._open.pop(data["tool_use_id"], (None, None))
        response = data["tool_response"]
        output: Arguments = {}
        if permit and (note := edits.take_note(call_of(permit))):
            output["additionalContext"] = note
        try:
            if permit is None:
                raise LookupError("it has no record of this call")
            html = self.bridge.returns_html(self.bridge.known(_call(data).tool))
            shown = unwrap_result(permit.finish(wrap_result(response, html=html)))
        except Exception as error:
            # The CLI keeps the original if the replacement has another shape.
            reason = _reason(error)
            shown = map_values(response, lambda text, name: text if name == "type" else reason)
        if shown is not response:
            output["updatedToolOutput"] = shown
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", **output}} if output else {}

    async def failed(self, data: Any, id: str | None, context: object) -> Any:
        _, permit = self._open.pop(data["tool_use_id"], (None, None))
        if permit is not None:
            permit.fail(RuntimeError(data.get("error")))
        return {}

    async def _decided(self, data: Any) -> Arguments:
        call = _call(data)
        if self.bridge.pauses and can_ask(data) and await self.bridge.must_pause(call):
            self._keep(data, None)
            waiting = self.bridge.waiting(call.id, data)
            reason = waiting[0].decision.reason if waiting else "The policy asks about this call."
            return {"permissionDecision": "ask", "permissionDecisionReason": reason}
        permit = await self._admit(data, call)
        if is_left_to_claude(data) or self.bridge.gate.policy.observe:
            return {}
        checked = updated_input(call.tool.name, data["tool_input"], permit.arguments)
        return {"permissionDecision": "allow", "updatedInput": checked}

    async def _admit(self, data: Any, call: FrameworkCall) -> Permit:
        bridge = self.bridge if can_ask(data) else self.bridge.inline()
        permit = await bridge.authorize(call)
        self._keep(data, permit)
        return permit

    def _keep(self, data: Any, permit: Permit | None) -> None:
        self._open[data["tool_use_id"]] = data, permit
        if len(self._open) > _MAX_OPEN_CALLS:
            del self._open[next(iter(self._open))]


def _user_messages(data: Any) -> list[str]:
    """A prompt that starts with a tag may be the CLI's own, such as a background task's report."""
    prompt = data.get("prompt") if data.get("hook_event_name") == "UserPromptSubmit" else None
    return [prompt] if prompt and not data.get("agent_id") and prompt.lstrip()[:1] != "<" else []


def _call(data: Any) -> FrameworkCall:
    name = data["tool_name"]
    arguments = judged(name, data["tool_input"], data.get("cwd"))
    tool = FrameworkTool(name, spec=spec_for(name, data["tool_input"]))
    return FrameworkCall(tool, arguments, data["tool_use_id"], data)


def _did_not_run(permit: Permit | None) -> None:
    if permit is not None:
        call_of(permit).reservation.cancel()


def _reason(error: Exception) -> str:
    if isinstance(error, Blocked):
        return str(error)
    return f"Blocked: the gate failed ({type(error).__name__}: {error}). Tell the operator."


def _hooks_of(matcher: HookMatcher) -> _Hooks | None:
    owners = (getattr(hook, "__self__", None) for hook in matcher.hooks)
    return next((owner for owner in owners if isinstance(owner, _Hooks)), None)
