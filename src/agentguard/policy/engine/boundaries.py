"""The first question: may this ever happen? Nothing that is asked or granted changes these."""

from __future__ import annotations

import time

from agentguard.core.actions import Run
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.engine import limits
from agentguard.policy.engine.actions import CheckedAction, describe, is_whole_command
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.inputs import DecisionInput, SessionSnapshot
from agentguard.policy.engine.rules import names_tool
from agentguard.policy.schema.categories import READING


def denial(reason: str, rule: str) -> Finding:
    return Finding(Verdict.DENY, reason, rule)


def of_session(compiled: CompiledPolicy, session: SessionSnapshot) -> Finding | None:
    """Why this session may do nothing at all."""
    if session.stop or compiled.is_open_to_all:
        return session.stop
    policy = compiled.policy
    if not policy.enabled:
        return denial("The policy is disabled, so nothing may run.", "policy.disabled")
    if compiled.expires is not None and time.time() >= compiled.expires:
        return denial(f"The policy expired at {policy.expires}.", "policy.expired")
    senders = policy.senders
    if senders.users is not None and session.info.user not in senders.users:
        return denial("This user is not among the policy's senders.", "sender.user")
    if senders.chats is not None and session.chat not in senders.chats:
        return denial("This chat is not among the policy's senders.", "sender.chat")
    return None


def of_tool(
    compiled: CompiledPolicy, tool: CompiledTool, session: SessionSnapshot
) -> Finding | None:
    """Why this session may not call this tool, whatever the arguments."""
    if tool.spec.verdict == "deny":
        return denial(f"The tool {quoted(tool.name)} is denied.", "tool.deny")
    scopes = session.scopes
    if compiled.agents:
        agents = compiled.policy.agents
        settings = (agents.get(agent or "*") or agents.get("*") for agent in session.agents)
        scopes += tuple(each.tools for each in settings if each and each.tools is not None)
    for scope in scopes:
        if not names_tool(scope, tool.name):
            reason = f"The tool {quoted(tool.name)} is outside this agent's scope"
            return denial(f"{reason} ({', '.join(scope) or 'no tools'}).", "scope")
    return None


def of_limits(
    tool: CompiledTool, call: DecisionInput, session: SessionSnapshot
) -> tuple[list[limits.Charge], list[Finding]]:
    """What a call would spend, and the limits that have no room for it."""
    charges = [
        charge
        for limit in tool.limits
        if (limit.settings.sum or "").split(".")[0] not in call.unsettled
        for charge in limits.charges(limit, call.arguments, session.info.user, session.agents)
    ]
    return charges, list(limits.objections(charges, session.ledger, time.time()))


def of_action(
    compiled: CompiledPolicy, tool: CompiledTool, checked: CheckedAction
) -> Finding | None:
    category = checked.category
    if category in compiled.denied_categories:
        return denial(f"The category `{category}` is denied.", f"category.{category}")
    if tool.read_only_in is None or only_reads(checked) or is_whole_command(checked):
        return None
    if category is None and tool.is_reader:
        return None
    reason = f"{describe(checked)} may change things, and `{tool.read_only_in}` is read-only."
    return denial(reason, "integration.read_only")


def only_reads(checked: CheckedAction) -> bool:
    action = checked.action
    return checked.category in READING or (isinstance(action, Run) and action.risk == "read_only")
