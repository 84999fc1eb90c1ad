"""The two drivers. They only wait: what comes before and after is written once, in a `Passage`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.approval.refusals import unapproved
from agentguard.core.decision import Decision, settle
from agentguard.core.errors import Blocked
from agentguard.gate.redaction import redact

if TYPE_CHECKING:
    from agentguard.approval.waiting import Wait
    from agentguard.gate.session import Session

T_co = TypeVar("T_co", covariant=True)


class Passage(Protocol[T_co]):
    """Something that may need a person halfway."""

    session: Session
    approver: Approver | None

    def begin(self) -> Request | None:
        """Decide. Returns the question, if there is one."""

    def end(self, outcome: Answer | Blocked | None) -> T_co:
        """Go on from the answer, or from why there is none. Raises `Blocked` to refuse."""


def drive(passage: Passage[T_co]) -> T_co:
    if (request := passage.begin()) is None:
        return passage.end(None)
    with _waiting(passage, request) as wait:
        outcome = wait.block()
    return passage.end(outcome)


async def adrive(passage: Passage[T_co]) -> T_co:
    if (request := passage.begin()) is None:
        return passage.end(None)
    with _waiting(passage, request) as wait:
        outcome = await wait.suspend()
    return passage.end(outcome)


def new_request(session: Session, decision: Decision, *, can_pause: bool, **parts: Any) -> Request:
    gate, now = session.gate, datetime.fromtimestamp(time.time(), UTC)
    settings = gate.policy.approval
    session._memory.lines[session.id] = {each.id for each in session._line}
    findings = tuple(replace(each, reason=redact(each.reason)) for each in decision.findings)
    return Request(
        session=session._info,
        decision=replace(decision, reason=redact(decision.reason), findings=findings),
        deadline=now + timedelta(seconds=settings.timeout),
        _approvals=gate.approvals,
        _pause_until=now + timedelta(seconds=settings.pause_timeout) if can_pause else None,
        **parts,
    )


def refused(answer: Answer) -> Blocked:
    note = f"Their note: {answer.note}" if answer.note else "Do not try it another way."
    return unapproved("denied", note)


@contextmanager
def _waiting(passage: Passage[object], request: Request) -> Iterator[Wait]:
    from agentguard.approval.waiting import Wait

    session = passage.session
    wait = Wait(passage.approver or _nobody, request)
    unwatch = session._watch(lambda finding: wait.settle(Blocked(settle([finding]))))
    try:
        with session.gate.span("approval_wait"):
            yield wait
    except BaseException:
        # Cancelled or interrupted: the audit still learns that the call did not run.
        with suppress(Blocked):
            passage.end(unapproved("withdrawn"))
        raise
    finally:
        unwatch()


def _nobody(request: Request) -> Answer:
    raise unapproved("no_approver", request.decision.reason)
