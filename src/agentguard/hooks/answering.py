"""From an agent's payload, through the gate, to the answer in that agent's terms."""

from __future__ import annotations

import os
import time
from typing import Any

from agentguard.adapters.approving import approve_command
from agentguard.approval.answers import who_may_approve
from agentguard.approval.stored import StoreApprover
from agentguard.core.decision import Decision, Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.core.values import fingerprint
from agentguard.gate import Gate, Permit, Session, pipeline
from agentguard.gate.api import state_of
from agentguard.guards.redaction import redact
from agentguard.hooks import own_files
from agentguard.hooks.protocol import Agent, BadPayload, Judged, Payload, agent_named
from agentguard.policy.schema import files
from agentguard.store import records

_KIND = "hook_call"
_VERSION = 1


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


def answer(gate: Gate, name: str, payload: Payload) -> dict[str, Any] | None:
    """What the hook prints for one call. None is no opinion."""
    agent = agent_named(name)
    try:
        session = gate.session(agent=name, id=payload.session)
        call = _judged(agent, payload, session)
        decision = gate.check(call.tool, call.arguments, session=session, spec=call.spec)
        if decision.verdict is not Verdict.ASK or gate.policy.observe:
            permit = _authorize(session, call, payload.id)
        # The agent's own prompt goes to the session's user, who has no role.
        elif not who_may_approve(decision) and (
            output := agent.ask(payload, redact(f"agentguard: {decision.reason}"))
        ):
            _hand_over(session, call, payload.id)
            return output
        else:
            permit = _through_store(session, call, payload.id)
    except ApprovalPending as pending:
        return agent.deny(
            f"{redact(str(pending))} Tell the user, who can run "
            f"`{approve_command(gate.store, pending.id)}`. Then repeat the very same call."
        )
    except Blocked as blocked:
        return agent.deny(redact(str(blocked)))
    # Not `permit.arguments`: a secret that is filled in would land in the agent's transcript.
    return None if gate.policy.observe else agent.allow(payload, permit.call.arguments)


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
    state = state_of(session)
    tool = state.gate.tool(call.tool, call.spec)
    bound = pipeline.bind(state.gate, tool, call.arguments, id, state, approver)
    bound.tool = None  # Not every agent can be made to run an approver's edit.
    pipeline.authorize(bound)
    return Permit(bound)


def _hand_over(session: Session, call: Judged, id: str | None) -> None:
    state = state_of(session)
    tool = state.gate.tool(call.tool, call.spec)
    pipeline.hand_over(pipeline.bind(state.gate, tool, call.arguments, id, state))


def _through_store(session: Session, call: Judged, id: str | None) -> Permit:
    """Leave the question in the store, or spend the answer to an earlier, identical call.

    An approval is bound to a call id, and the agent gives a new one each time. So the first is
    kept until its request is settled.
    """
    store, now = session.gate.store, time.time()
    key = fingerprint(session.id, session.agent, call.tool, call.arguments)
    records.prune(
        store, _KIND, lambda record: record["version"] == _VERSION and record["until"] < now
    )
    until = now + session.gate.policy.approval.pause_timeout
    new = {"version": _VERSION, "id": f"{id or 'call'}-{os.urandom(4).hex()}", "until": until}
    first = records.update(store, _KIND, key, lambda old: old or new) or new
    waits = False
    try:
        return _authorize(session, call, str(first["id"]), approver=StoreApprover(wait=False))
    except ApprovalPending:
        waits = True
        raise
    finally:
        if not waits:
            records.update(store, _KIND, key, lambda old: None if old == first else old)


def _refused(session: Session, payload: Payload, decision: Decision) -> Blocked:
    state_of(session).record_own_decision(
        decision, payload.tool, payload.id, arguments=payload.input
    )
    return Blocked(decision)


def _holds(folder: str, path: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))
