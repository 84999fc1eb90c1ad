"""Putting a question to a person, and waiting for the answer."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from agentguard.approval.answers import PLAN_TOOL, Answer, Approver, Request
from agentguard.approval.refusals import unapproved
from agentguard.approval.stored import StoreApprover
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Verdict, settle
from agentguard.core.errors import Blocked
from agentguard.core.values import fingerprint
from agentguard.gate.context import CallState
from agentguard.gate.preview import change_of, preview
from agentguard.gate.state import SessionState
from agentguard.guards.redaction import redact, redacted
from agentguard.policy.engine import suggested_rules, targets
from agentguard.store.tenants import tenant_of

if TYPE_CHECKING:
    from agentguard.approval.waiting import Wait


def ask(session: SessionState, approver: Approver | None, request: Request) -> Answer:
    """A person's answer. Raises `Blocked`, with the cause, if there is none."""
    with _waiting(session, approver, request) as wait:
        outcome = wait.block()
    return _answer(session, outcome)


async def aask(session: SessionState, approver: Approver | None, request: Request) -> Answer:
    with _waiting(session, approver, request) as wait:
        outcome = await wait.suspend()
    return await session.gate.off_loop(_answer, session, outcome)


def request_id(call: CallState, *, with_file: bool = True) -> str:
    """Binds an approval to this session, this call, what it was seen to do, and a diff's file."""
    input, evaluation = call.input, call.evaluation
    targets = [checked.target for checked in evaluation.actions]
    change = change_of(input, evaluation, call.policies.paths) if with_file else None
    shown = [] if change is None or change.current is None else [change.current]
    parts = (call.session.info, input.id, input.tool, evaluation.arguments, targets, *shown)
    return fingerprint(*parts)


def resumes(call: CallState) -> bool:
    """Whether this repeats a call that paused."""
    approver, input = call.approver, call.input
    if (
        not isinstance(approver, StoreApprover)
        or input.action is not None
        or input.tool == PLAN_TOOL
    ):
        return False
    if call.decision.verdict is Verdict.DENY:
        # Its approver may have lowered an amount for which there is no room any more.
        over = call.decision.rule.startswith("limit:")
        return over and call.session.gate.approvals.was_edited(request_id(call))
    if approver.answer is not None:
        return True
    # Its own answer may have been "always", which now allows it.
    may_have_paused = call.evaluation.granted and not approver.wait
    return may_have_paused and call.session.gate.approvals.was_asked(request_id(call))


def approver_inside(running: CallState) -> Approver | None:
    """Who is asked from a running body, which cannot take part in a framework's pause."""
    pauses = isinstance(running.approver, StoreApprover)
    return running.session.gate.approver if pauses else running.approver


def request_for(call: CallState) -> Request:
    input, evaluation, box = call.input, call.evaluation, call.policies.paths
    # A yes settles the questions about its targets, so those do not stand in a grant's way.
    others = targets.once_approved(evaluation)
    allow = suggested_rules.would_allow(others, input.tool, box)
    deny = suggested_rules.would_deny(evaluation, input.tool, box)
    # A rule that holds a secret is neither shown nor stored.
    allow, deny = (rules if all(redact(r) == r for r in rules) else () for rules in (allow, deny))
    remember: tuple[Answer, ...] = (Answer.SESSION, Answer.ALWAYS) if allow else ()
    if others is not evaluation and all(each.waivable for each in others.decision.findings):
        remember = (Answer.SESSION,)
    text = preview(input, evaluation, box) + targets.what_a_yes_keeps(evaluation)
    return new_request(
        call.session,
        evaluation.decision,
        can_pause=input.action is None,
        # A body may come upon one action twice, and each time is a question of its own.
        id=_stored_id(call, text) if input.action is None else os.urandom(16).hex(),
        call=ToolCall(input.tool, redacted(evaluation.arguments), input.id),
        preview=text,
        options=(Answer.ONCE, *remember, Answer.DENY, *((Answer.NEVER,) if deny else ())),
        would_allow=allow,
        would_deny=deny,
        editable=call.tool is not None,
    )


def _stored_id(call: CallState, text: str) -> str:
    """The first release left the file out of an id. Its request holds for the same diff."""
    if isinstance(call.approver, StoreApprover):
        old = request_id(call, with_file=False)
        if old != call.shown and call.session.gate.approvals.first_release_showed(old, text):
            return old
    return call.shown


def new_request(
    session: SessionState, decision: Decision, *, can_pause: bool, **parts: Any
) -> Request:
    gate, now = session.gate, datetime.fromtimestamp(time.time(), UTC)
    settings = gate.policies.policy.approval
    session.memory.ancestors[session.info.id] = {each.info.id for each in session.lineage}
    findings = tuple(replace(each, reason=redact(each.reason)) for each in decision.findings)
    pause_until = now + timedelta(seconds=settings.pause_timeout) if can_pause else None
    return Request(
        session=session.info,
        tenant=tenant_of(gate.store),
        decision=replace(decision, reason=redact(decision.reason), findings=findings),
        deadline=now + timedelta(seconds=settings.timeout),
        _ask_in_store=partial(gate.approvals.ask, pause_until=pause_until),
        **parts,
    )


def refused(answer: Answer) -> Blocked:
    note = f"Their note: {answer.note}" if answer.note else "Do not try it another way."
    return unapproved("denied", note)


def remember(call: CallState, request: Request, answer: Answer) -> None:
    """Keep an answer that is for more than one call, unless that was done when it was given."""
    offered = request.would_allow if answer.approves else request.would_deny
    if not call.remembered and (not answer.approves or request.can_remember(answer)):
        call.remembered = call.session.remember(answer, offered)


@contextmanager
def _waiting(session: SessionState, approver: Approver | None, request: Request) -> Iterator[Wait]:
    from agentguard.approval.waiting import Wait  # It loads asyncio, which is slow.

    gate = session.gate
    on_pending = gate.on_pending if approver else None
    # A function may hand its requests to a `StoreApprover`, and then sees them again on resume.
    if on_pending and not isinstance(approver, StoreApprover):
        on_pending = partial(_if_new, gate.approvals.was_asked, on_pending)
    wait = Wait(approver or _nobody, request, on_pending)
    unwatch = session.watch(lambda finding: wait.settle(Blocked(settle([finding]))))
    try:
        with session.gate.tracing.span("approval_wait"):
            yield wait
    finally:
        unwatch()


def _if_new(
    was_asked: Callable[[str], bool], on_pending: Callable[[Request], object], request: Request
) -> object:
    return None if was_asked(request.id) else on_pending(request)


def _answer(session: SessionState, outcome: Answer | Blocked) -> Answer:
    if isinstance(outcome, Answer):
        return outcome
    # A stop from elsewhere withdraws the request before this process has seen the stop.
    if outcome.decision.rule == "approval.withdrawn":
        session.raise_if_closed(fresh=True)
    raise outcome


def _nobody(request: Request) -> Answer:
    raise unapproved("no_approver", request.decision.reason)
