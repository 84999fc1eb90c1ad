"""The first question: may this ever happen? Nothing that is asked or granted changes these."""

from __future__ import annotations

import time
from collections.abc import Iterator

from agentguard.core.actions import Run
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.categories import READING
from agentguard.policy.compiled import Compiled
from agentguard.policy.effects import Effect, describe, is_whole_command
from agentguard.policy.rules import names_tool
from agentguard.policy.standing import Standing
from agentguard.policy.tools import Tool


def denial(reason: str, rule: str) -> Finding:
    return Finding(Verdict.DENY, reason, rule)


def of_session(compiled: Compiled, standing: Standing) -> Finding | None:
    """Why this session may do nothing at all."""
    policy = compiled.policy
    if standing.stop:
        return standing.stop
    if not policy.enabled:
        return denial("The policy is disabled, so nothing may run.", "policy.disabled")
    if compiled.expires is not None and time.time() >= compiled.expires:
        return denial(f"The policy expired at {policy.expires}.", "policy.expired")
    senders = policy.senders
    if senders.users is not None and standing.session.user not in senders.users:
        return denial("This user is not among the policy's senders.", "sender.user")
    if senders.chats is not None and standing.chat not in senders.chats:
        return denial("This chat is not among the policy's senders.", "sender.chat")
    return None


def of_tool(compiled: Compiled, tool: Tool, standing: Standing) -> Finding | None:
    """Why this session may not call this tool, whatever the arguments."""
    if tool.spec.verdict == "deny":
        return denial(f"The tool {quoted(tool.name)} is denied.", "tool.deny")
    scopes = standing.scopes
    if agents := compiled.policy.agents:
        settings = (agents.get(agent or "*") or agents.get("*") for agent in standing.agents)
        scopes += tuple(each.tools for each in settings if each and each.tools is not None)
    for scope in scopes:
        if not names_tool(scope, tool.name):
            reason = f"The tool {quoted(tool.name)} is outside this agent's scope"
            return denial(f"{reason} ({', '.join(scope) or 'no tools'}).", "scope")
    return None


def of_budgets(tool: Tool, standing: Standing) -> Iterator[Finding]:
    for pattern, most in tool.budgets.items():
        if standing.used.get(pattern, 0) >= most:
            yield spent_budget(pattern, most)


def spent_budget(pattern: str, most: int) -> Finding:
    tools = "" if pattern == "*" else f" to {quoted(pattern)}"
    return denial(f"This session has used its budget of {most} calls{tools}.", f"budget:{pattern}")


def of_effect(compiled: Compiled, tool: Tool, effect: Effect) -> Finding | None:
    category = effect.category
    if category and compiled.categories.get(category) is Verdict.DENY:
        return denial(f"The category `{category}` is denied.", f"category.{category}")
    if tool.read_only_in is None or only_reads(effect) or is_whole_command(effect):
        return None
    if category is None and tool.is_reader:
        return None
    reason = f"{describe(effect)} may change things, and `{tool.read_only_in}` is read-only."
    return denial(reason, "integration.read_only")


def only_reads(effect: Effect) -> bool:
    action = effect.action
    return effect.category in READING or (isinstance(action, Run) and action.risk == "read_only")
