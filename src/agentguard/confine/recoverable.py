"""A checkpoint around each command that may change the workspace."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from agentguard.approval.answers import Answer
from agentguard.confine.supervise import Job
from agentguard.core.actions import Run
from agentguard.core.calls import ToolCall
from agentguard.core.decision import settle
from agentguard.core.errors import Blocked
from agentguard.core.text import printable
from agentguard.gate import asking, context
from agentguard.gate.api import Session, state_of
from agentguard.gate.checkpointing import CallCheckpoint
from agentguard.gate.state import SessionState
from agentguard.guards.redaction import redact
from agentguard.policy.engine.reasons import without_checkpoint

_TOOL = "command"


@contextmanager
def checkpoint_around(
    face: Session, job: Job, variables: Mapping[str, str | None], notes: list[str]
) -> Iterator[None]:
    """That of the call in progress, or else one of its own. Adds to `notes` if much has gone."""
    call = context.running_call(session := state_of(face))
    checkpoint = call.checkpoint if call else None
    if checkpoint is None or checkpoint.paths is not None:
        checkpoint = _take(session, call, job, variables)
        session.raise_if_closed()
    try:
        yield
    finally:
        notes += checkpoint.end() if checkpoint else ()


def _take(
    session: SessionState,
    call: context.CallState | None,
    job: Job,
    variables: Mapping[str, str | None],
) -> CallCheckpoint | None:
    gate = session.gate
    if not gate.policies.policy.undo.enabled:
        return None
    line = job.command if isinstance(job.command, str) else shlex.join(job.command)
    # With another PATH, for one, `ls` need not be what it seems.
    exports = "".join(f"export {shlex.quote(f'{k}={v}')}\n" for k, v in variables.items() if v)
    run = Run(exports + line, cwd=job.cwd, dialect="cmd" if os.name == "nt" else "bash")
    tool = call.input.tool if call else _TOOL
    if not gate.checkpoints.for_actions(gate.policies, tool, gate.policies.actions(run)):
        return None
    line = redact(scrubber.text(line) if (scrubber := session.scrubber()) else line)
    checkpoint = CallCheckpoint(gate.checkpoints, gate.policies, f"{tool} {line}", None)
    shown = ToolCall(tool, {"command": line}, call.input.id if call else os.urandom(8).hex())
    checkpoint.take()
    if checkpoint.problem:
        _ask(session, call, shown, checkpoint.problem)
        return None
    fields = {"call_id": shown.id, "tool": tool, "arguments": shown.arguments}
    gate.recorder.note("checkpoint", session.audit_fields, **fields, checkpoint=checkpoint.id)
    return checkpoint


def _ask(
    session: SessionState, call: context.CallState | None, shown: ToolCall, problem: str
) -> None:
    """Raises `Blocked` unless a person lets the command run without a checkpoint."""
    policy, decision = session.gate.policies.policy, settle([without_checkpoint(problem)])
    outcome = "blocked"
    try:
        if policy.observe:
            outcome = "observed"
            return
        if not policy.approval.prompts:
            raise Blocked(decision)
        request = asking.new_request(
            session,
            decision,
            can_pause=False,
            id=os.urandom(16).hex(),
            call=shown,
            preview=printable(f"command: {shown.arguments['command']}", keep="\n\t"),
            options=(Answer.ONCE, Answer.DENY),
        )
        approver = asking.approver_inside(call) if call else session.gate.approver
        if not (answer := asking.ask(session, approver, request)).approves:
            raise asking.refused(answer)
        outcome = "approved"
    finally:
        session.record_own_decision(
            decision, shown.tool, shown.id, outcome=outcome, arguments=shown.arguments
        )
