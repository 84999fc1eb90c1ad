"""The way of a call, up to the moment that it may run: decide, approve, decide again, audit."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.approval.refusals import unapproved
from agentguard.approval.stored import StoreApprover, was_asked
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked
from agentguard.core.text import printable, quoted
from agentguard.core.values import fingerprint
from agentguard.gate import recording
from agentguard.gate.asking import new_request, refused
from agentguard.gate.permit import Permit
from agentguard.gate.redaction import redact, redacted
from agentguard.policy.deciding import Assessment, Question

if TYPE_CHECKING:
    from agentguard.gate.session import Session


class Admission:
    """One call, or one action that a running call has come upon, on its way to a `Permit`."""

    __slots__ = (
        "_answered",
        "_asked_about",
        "_found",
        "_regime",
        "_request",
        "_standing",
        "approver",
        "question",
        "session",
    )

    def __init__(self, session: Session, question: Question, approver: Approver | None) -> None:
        self.session = session
        self.approver = approver
        self.question = question
        self._request: Request | None = None
        self._answered: dict[str, Any] = {}

    def begin(self) -> Request | None:
        verdict = self._decide().decision.verdict
        if verdict is Verdict.DENY or self._regime.policy.observe:
            return None
        try:
            if verdict is Verdict.ASK or self._resumes():
                self._request = self._question_for_a_person()
        except Exception as error:
            self.end(_failed(error))
        return self._request

    def end(self, outcome: Answer | Blocked | None) -> Permit:
        decision = self._found.decision
        try:
            if isinstance(outcome, Blocked):
                # A stop from elsewhere withdraws the request before this process has seen it.
                if outcome.decision.rule == "approval.withdrawn":
                    self.session._standing(fresh=True)
                    self.session.raise_if_stopped()
                raise outcome
            if outcome is not None:
                self._hear(outcome)
            permit = self._admit(approved=outcome is not None)
        except Exception as error:
            blocked = error if isinstance(error, Blocked) else _failed(error)
            if self._found.decision.verdict is Verdict.DENY:
                decision = self._found.decision
            pending = isinstance(blocked, ApprovalPending)
            self._record(decision, "pending" if pending else "blocked", blocked.decision)
            raise blocked from (None if blocked is error else error)
        if outcome is not None:
            self._record(decision, "approved")
        else:
            self._record(decision, "allowed" if decision.verdict is Verdict.ALLOW else "observed")
        return permit

    def _decide(self, *, fresh: bool = False) -> Assessment:
        gate = self.session.gate
        with gate._tracing.span("authorization"):
            self._regime, self._standing = gate._regime, self.session._standing(fresh=fresh)
            self._found = self._regime.assess(self.question, self._standing)
        return self._found

    def _id(self) -> str:
        """Binds an approval to this session, this call, and what it was seen to do."""
        question, found = self.question, self._found
        targets = [effect.target for effect in found.effects]
        return fingerprint(self.session._info, question.id, question.tool, found.arguments, targets)

    def _resumes(self) -> bool:
        """A call that paused stays bound to its answer, even if the policy has come to allow it."""
        approver = self.approver
        if not isinstance(approver, StoreApprover) or self.question.action is not None:
            return False
        may_have_paused = approver.answer is not None or (self._found.granted and not approver.wait)
        return may_have_paused and was_asked(self.session.gate.approvals, self._id())

    def _question_for_a_person(self) -> Request:
        from agentguard.gate.preview import preview
        from agentguard.policy import narrow

        question, found, box = self.question, self._found, self._regime.paths
        allow = narrow.would_allow(found, question.tool, box)
        deny = narrow.would_deny(found, question.tool, box)
        # A rule that holds a secret is neither shown nor stored.
        allow, deny = (
            rules if all(redact(r) == r for r in rules) else () for rules in (allow, deny)
        )
        remember = (Answer.SESSION, Answer.ALWAYS) if allow else ()
        self._asked_about = self._id()
        return new_request(
            self.session,
            found.decision,
            can_pause=question.action is None,
            # A body may come upon one action twice, and each time is a question of its own.
            id=self._asked_about if question.action is None else os.urandom(16).hex(),
            call=ToolCall(question.tool, redacted(found.arguments), question.id),
            preview=preview(question, found, box),
            options=(Answer.ONCE, *remember, Answer.DENY, *((Answer.NEVER,) if deny else ())),
            would_allow=allow,
            would_deny=deny,
        )

    def _hear(self, answer: Answer) -> None:
        assert self._request
        self._answered = {"answer": answer.choice}
        if answer.who:
            self._answered["answered_by"] = answer.who
        if not answer.approves:
            self._remember(answer, self._request.would_deny)
            raise refused(answer)
        waivable = all(finding.waivable for finding in self._found.decision.findings)
        if (again := self._decide(fresh=True).decision).verdict is Verdict.DENY:
            raise Blocked(again)
        if self._id() != self._asked_about:
            raise unapproved("changed")
        if waivable:
            self._remember(answer, self._request.would_allow)

    def _remember(self, answer: Answer, narrow: tuple[str, ...]) -> None:
        rules = (answer.rule,) if answer.rule else narrow
        if rules and answer.choice not in ("once", "deny"):
            self.session._remember(rules, answer)
            self._answered["remembered"] = list(rules)

    def _admit(self, *, approved: bool) -> Permit:
        while True:
            found, policy = self._found, self._regime.policy
            verdict = found.decision.verdict
            passes = verdict is Verdict.ALLOW or (approved and verdict is Verdict.ASK)
            if not passes and (not policy.observe or self._standing.stop):
                raise Blocked(found.decision)
            arguments = found.arguments
            if found.secrets and verdict is not Verdict.DENY:
                from agentguard.gate.credentials import filled

                arguments = filled(found, policy, self.session._memory.secrets)
            if self._charge() or policy.observe:
                return Permit(self.session, self.question, found, arguments, self.approver)
            # A parallel call took the last of a budget, or the same step.
            self._decide(fresh=True)

    def _charge(self) -> bool:
        found, standing = self._found, self._standing
        news = (found.untrusted and not standing.untrusted) or (
            found.private and not standing.private
        )
        if not (news or found.budgets or found.step is not None):
            return True
        step = None if found.step is None else standing.plan[found.step].model_dump()
        targets = (effect.target for effect in found.effects if effect.kind != "use")
        call = quoted(redact(f"{self.question.tool} {next(targets, '')}".rstrip()), 100)
        return self.session._memory.charge(found, step, call)

    def _record(self, decision: Decision, outcome: str, cause: Decision | None = None) -> None:
        gate, question = self.session.gate, self.question
        gate._tracing.decided(question.tool, decision, outcome)
        if outcome == "observed":
            logging.getLogger("agentguard").warning(
                "OBSERVE MODE: %s runs, although the verdict is %s. %s",
                printable(question.tool),
                decision.verdict,
                redact(decision.reason),
            )
        if not gate._recorder.sinks:
            return
        if gate._shared.news:
            gate._record_news()
        try:
            fields = recording.about_call(question, self._found, refused=cause is not None)
            fields["workspace"] = self._regime.paths.root
            fields |= recording.about_decision(decision, outcome, cause) | self._answered
            kind = "decision" if question.action is None else "action"
            gate._recorder.record(kind, self.session, fields)
        except Exception as error:
            if cause is None:
                blocked = unrecorded(error)
                self._record(decision, "blocked", blocked.decision)
                raise blocked from error
            gate._recorder.complain(error)


def unrecorded(error: Exception) -> Blocked:
    reason = f"The call did not run: the audit log could not record it ({redact(str(error))})."
    return Blocked(refusal(f"{reason} Tell the operator.", "audit.failed"))


def _failed(error: Exception) -> Blocked:
    reason = f"The call did not run: the gate failed ({type(error).__name__}: {error})."
    return Blocked(refusal(f"{redact(reason)} Tell the operator.", "gate.error"))
