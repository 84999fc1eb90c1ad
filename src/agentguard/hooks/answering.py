"""From an agent's payload, through the gate, to the answer in that agent's terms."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Any

from agentguard.approval.answers import who_may_approve
from agentguard.approval.stored import StoreApprover
from agentguard.core.decision import Decision, Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.core.guard import Guard
from agentguard.core.values import fingerprint
from agentguard.gate import Gate, Permit, Session, pipeline
from agentguard.gate.api import state_of
from agentguard.gate.context import CallState
from agentguard.guards.paths.resolve import within
from agentguard.guards.redaction import redact
from agentguard.hooks import launches, own_files
from agentguard.hooks.asking import how_to_approve, lasting_id
from agentguard.hooks.outside import OutsideCommands
from agentguard.hooks.protocol import Agent, BadPayload, Judged, Payload, agent_named
from agentguard.policy import Policy
from agentguard.policy.engine import suggested_rules
from agentguard.policy.engine.inputs import Evaluation
from agentguard.policy.schema import files


def workspace_for(policy_file: str, agent: Agent, payload: Payload) -> str | None:
    """The project's folder for a policy that serves many projects, and otherwise None."""
    if "workspace" in files.read(policy_file):
        return None
    variable = agent.PROJECT_VARIABLE
    started = os.environ.get(variable) if variable else payload.cwd
    beside = os.path.realpath(os.path.dirname(policy_file))
    if _holds(beside, started or payload.cwd) and not _holds(beside, os.path.expanduser("~")):
        return None
    if not started:
        raise PolicyError(
            f"{variable} is not set, so the project's folder is not known. "
            "Give --workspace, or set `workspace` in the policy."
        )
    return started


def confining_guards(name: str, payload: Payload, policy: Policy) -> list[Guard]:
    """What a gate needs besides the policy, if the agent's commands are confined."""
    tools = agent_named(name).SHELL_TOOLS
    if payload.tool not in tools:
        return []
    from agentguard.hooks.own_rules import OwnRules  # Other calls do without it.

    return [OutsideCommands(policy.confine.outside), OwnRules(name, payload, policy.workspace)]


def answer(
    gate: Gate, name: str, payload: Payload, launch: launches.Launch | None = None
) -> dict[str, Any] | None:
    """What the hook prints for one call. None is no opinion.

    With `launch`, commands are confined, and the gate must have the `confining_guards`.
    """
    agent = agent_named(name)
    try:
        session = gate.session(agent=name, id=payload.session)
        call = _judged(agent, payload, session)
        evaluation = None
        if launch and call.tool in agent.SHELL_TOOLS and not gate.policy.observe:
            call, evaluation = inside_or_outside(session, call)
        output = _consent(agent, payload, session, call)
    except ApprovalPending as pending:
        advice = how_to_approve(gate, pending.id)
        return agent.deny(f"{redact(str(pending))} {advice} Then repeat the very same call.")
    except Blocked as blocked:
        return agent.deny(redact(str(blocked)))
    if not (launch and evaluation and evaluation.spec.confined):
        return output
    approved = suggested_rules.for_hosts(evaluation, call.tool, gate.paths)
    launch = launch._replace(tool=call.tool, call_id=payload.id, approved=approved)
    only_reads = all(
        each.kind == "read" or getattr(each.action, "risk", "") in (None, "read_only")
        for each in evaluation.actions
    )
    wrap = partial(launches.command_for, launch)
    return agent.rewritten(payload, output, wrap, only_reads=only_reads)


def inside_or_outside(session: Session, call: Judged) -> tuple[Judged, Evaluation]:
    """The call as it would run, confined if it can be, and what the policy says about it."""
    spec = call.spec
    if spec and spec.dialect == "bash" and call.arguments.get("command"):
        inside = call._replace(spec=replace(spec, confined=True))
        evaluation = evaluate(session, inside)
        outside = OutsideCommands(session.gate.policy.confine.outside)
        if not any(outside.lists(each.action) for each in evaluation.actions):
            return inside, evaluation
    return call, evaluate(session, call)


def _consent(
    agent: Agent, payload: Payload, session: Session, call: Judged
) -> dict[str, Any] | None:
    """The agent's `allow` or `ask`. Raises `Blocked` for a call that may not run."""
    observes = session.gate.policy.observe
    decision = pipeline.prepare(_bind(session, call, payload.id))
    if decision.verdict is not Verdict.ASK or observes:
        permit = _authorize(session, call, payload.id)
    # The agent's own prompt goes to the session's user, who has no role.
    elif not who_may_approve(decision) and (
        output := agent.ask(payload, redact(f"agentguard: {decision.reason}"))
    ):
        pipeline.hand_over(_bind(session, call, payload.id))
        return output
    else:
        # Leave the question in the store, or spend the answer to an earlier, identical call.
        key = fingerprint(session.id, session.agent, call.tool, call.arguments)
        with lasting_id(session.gate, key, f"{payload.id or 'call'}-{os.urandom(4).hex()}") as id:
            permit = _authorize(session, call, id, approver=StoreApprover(wait=False))
    # Not `permit.arguments`: a secret that is filled in would land in the agent's transcript.
    return None if observes else agent.allow(payload, permit.call.arguments)


def _judged(agent: Agent, payload: Payload, session: Session) -> Judged:
    try:
        call = own_files.with_consent(agent, payload, agent.judged(payload))
    except BadPayload as problem:
        decision = refusal(f"The call cannot be checked: {problem}.", "argument.invalid")
        raise _refused(session, payload, decision) from None
    if call.spec and call.spec.runs:
        # The model words it anew when it repeats a call that has been approved.
        call.arguments.pop("description", None)
    return call


def _authorize(
    session: Session, call: Judged, id: str | None, approver: StoreApprover | None = None
) -> Permit:
    bound = _bind(session, call, id)
    bound.approver = approver
    bound.tool = None  # Not every agent can be made to run an approver's edit.
    pipeline.authorize(bound)
    return Permit(bound)


def _bind(session: Session, call: Judged, id: str | None) -> CallState:
    state = state_of(session)
    return pipeline.bind(
        state.gate, state.gate.tool(call.tool, call.spec), call.arguments, id, state
    )


def evaluate(session: Session, call: Judged) -> Evaluation:
    """Changes nothing."""
    bound = _bind(session, call, None)
    return bound.policies.decide(bound.input, bound.session.snapshot())


def _refused(session: Session, payload: Payload, decision: Decision) -> Blocked:
    state_of(session).record_own_decision(
        decision, payload.tool, payload.id, arguments=payload.input
    )
    return Blocked(decision)


def _holds(folder: str, path: str) -> bool:
    return within(os.path.realpath(path), [folder])
