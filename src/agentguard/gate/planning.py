"""Plan mode: a proposal is held to the boundaries, then put to a person."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

from pydantic import ValidationError

from agentguard.approval.answers import PLAN_TOOL, Answer, Request, audit_fields
from agentguard.approval.refusals import unapproved
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Verdict, refusal, settle
from agentguard.core.errors import ApprovalPending, Blocked
from agentguard.core.text import printable, quoted
from agentguard.core.values import fingerprint, plain
from agentguard.gate import asking, context, pipeline
from agentguard.gate.preview import labelled
from agentguard.gate.signatures import MARK, GuardedTool
from agentguard.gate.state import GateState, SessionState
from agentguard.guards.redaction import redact, redacted
from agentguard.policy.active import PLANNING
from agentguard.policy.engine.inputs import Evaluation
from agentguard.policy.schema.categories import SENSITIVE
from agentguard.policy.schema.errors import explain
from agentguard.policy.schema.steps import Step

Steps: TypeAlias = Iterable[Step | Mapping[str, Any]]

MAX_STEPS = 200

_ASKING = Decision(Verdict.ASK, "The agent proposes this plan.", "plan.propose")


def propose(session: SessionState, steps: Steps, call_id: str | None = None) -> tuple[Step, ...]:
    proposal = _Proposal(session, call_id)
    with proposal.auditing():
        proposal.hear(asking.ask(session, proposal.approver, proposal.request(steps)))
    return proposal.adopt()


async def apropose(
    session: SessionState, steps: Steps, call_id: str | None = None
) -> tuple[Step, ...]:
    proposal = _Proposal(session, call_id)
    off_loop = session.gate.off_loop
    with proposal.auditing():
        request = await off_loop(proposal.request, steps)
        await off_loop(proposal.hear, await asking.aask(session, proposal.approver, request))
    return await off_loop(proposal.adopt)


class _Proposal:
    """A plan on its way to becoming the session's."""

    def __init__(self, session: SessionState, call_id: str | None) -> None:
        running = context.running_call(session)
        self.approver = running.approver if running else session.gate.approver
        self._session = session
        self._call_id = call_id or (running.input.id if running else os.urandom(8).hex())
        self._steps: list[Step] = []
        self._dropped: list[Step] = []
        self._request: Request | None = None
        self._answer: Answer | None = None

    def request(self, given: Steps) -> Request:
        evaluations = self._vet(given)
        steps = [step.model_dump() for step in self._steps]
        lines = (
            printable(line, keep="\t")
            for number, (step, each) in enumerate(zip(self._steps, evaluations, strict=True), 1)
            for line in _shown(number, step, each)
        )
        self._request = asking.new_request(
            self._session,
            _ASKING,
            can_pause=True,
            id=fingerprint(self._session.info, self._call_id, steps),
            call=ToolCall(PLAN_TOOL, {"steps": redacted(steps)}, self._call_id),
            preview="\n".join(lines),
            options=(Answer.ONCE, Answer.DENY),
        )
        return self._request

    def hear(self, answer: Answer) -> None:
        self._answer = answer
        if not answer.approves:
            raise asking.refused(answer)
        if answer.arguments:
            raise unapproved("unqualified", "A plan is changed with `steps`, not `arguments`.")
        proposed = self._steps
        # A step that comes back as it was shown stands for the original, with its secrets.
        shown: dict[str, list[Step]] = {}
        for step in proposed:
            shown.setdefault(fingerprint(redacted(step.model_dump())), []).append(step)
        same = {key: steps[0] for key, steps in shown.items() if len({*map(_identity, steps)}) == 1}
        originals = []
        for number, given in enumerate(answer.steps or (), 1):
            # Only its index tells a step from one that differs in nothing but a secret.
            if type(given) is int and 0 <= given < len(proposed):
                originals.append(proposed[given])
            else:
                step = _parsed(number, given)
                originals.append(same.get(fingerprint(step.model_dump()), step))
        self._vet(proposed if answer.steps is None else originals)
        approved = Counter(map(_identity, self._steps))
        for step in proposed:
            approved[_identity(step)] -= 1
            if approved[_identity(step)] < 0:
                self._dropped.append(step)

    def adopt(self) -> tuple[Step, ...]:
        plan, dropped = ([step.model_dump() for step in s] for s in (self._steps, self._dropped))
        self._session.memory.change(lambda record: record | {"plan": plan, "dropped": dropped})
        return tuple(self._steps)

    @contextmanager
    def auditing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            cause = error if isinstance(error, Blocked) else unapproved("withdrawn")
            self._audit(
                "pending" if isinstance(error, ApprovalPending) else "blocked", cause.decision
            )
            raise
        self._audit("approved", None)

    def _vet(self, steps: Steps) -> list[Evaluation]:
        """Take these as the plan's steps, if each stays within the boundaries."""
        session, gate = self._session, self._session.gate
        session.raise_if_closed(fresh=True)
        self._steps = [_parsed(number, step) for number, step in enumerate(steps, 1)]
        if not 0 < len(self._steps) <= MAX_STEPS:
            raise Blocked(refusal(f"A plan has from 1 to {MAX_STEPS} steps.", "plan.invalid"))
        evaluations = []
        for number, step in enumerate(self._steps, 1):
            tool, example = gate.tool(step.tool), step.example()
            if missing := [name for name in tool.required if name not in example]:
                reason = f"Step {number} leaves out `{missing[0]}`. Give its value or a pattern."
                raise Blocked(refusal(reason, "plan.invalid"))
            input = pipeline.bind(gate, tool, example, self._call_id, session).input
            input = input._replace(unsettled=step.patterns)
            evaluations.append(evaluation := gate.policies.decide(input, session.snapshot()))
            for finding in evaluation.decision.findings:
                if finding.verdict is Verdict.DENY and not finding.rule.startswith("plan."):
                    reason = f"Step {number} ({quoted(step.tool)}) can never run. {finding.reason}"
                    raise Blocked(
                        settle([replace(finding, reason=f"{reason} Propose another plan.")])
                    )
        return evaluations

    def _audit(self, outcome: str, cause: Decision | None) -> None:
        if self._request:
            reason = None if cause is None else redact(cause.reason)
            self._session.gate.approvals.conclude(self._request, reason, ())
        self._session.gate.recorder.decision(
            "plan",
            self._session.audit_fields,
            _ASKING if self._request or cause is None else cause,
            outcome,
            cause=cause,
            call_id=self._call_id,
            tool=PLAN_TOOL,
            arguments={"steps": self._steps}
            | ({"dropped": self._dropped} if self._dropped else {}),
            **audit_fields(self._answer) if self._answer else {},
        )


def _parsed(number: int, step: object) -> Step:
    try:
        # As plain data, which is how it is stored, and a copy that the caller cannot change.
        return Step.model_validate(plain(step, lambda text, _: text))
    except ValidationError as error:
        reason = f"Step {number} is not valid: {redact(explain(error, Step))}"
        raise Blocked(refusal(reason, "plan.invalid")) from None


def _identity(step: Step) -> str:
    return fingerprint(step.tool, step.arguments, step.patterns)


def _shown(number: int, step: Step, evaluation: Evaluation) -> Iterator[str]:
    times = f", up to {step.times} times" if step.times > 1 else ""
    yield f"{number}. {step.tool}{times}" + (f": {redact(step.purpose)}" if step.purpose else "")
    for name, value in redacted(step.arguments).items():
        yield from (f"   {line}" for line in labelled(name, value))
    for name, pattern in redacted(step.patterns).items():
        yield f"   {name}: anything like {pattern}"
    if all(checked.category is None for checked in evaluation.actions):
        yield "   ! Nothing is known about this tool: it may not even exist."
    for category in sorted(SENSITIVE & {checked.category for checked in evaluation.actions}):
        yield f"   ! Sensitive: {category}"
    for finding in (f for checked in evaluation.actions for f in checked.findings):
        yield f"   ! {redact(finding.reason)}"


def plan_tool(gate: GateState, *, asynchronous: bool) -> Callable[..., Any]:
    def propose_plan(steps: list[Step]) -> str:
        try:
            return _approved(propose(context.current_session(gate), steps))
        except Blocked as blocked:
            return _declined(blocked)

    async def apropose_plan(steps: list[Step]) -> str:
        try:
            return _approved(await apropose(context.current_session(gate), steps))
        except Blocked as blocked:
            return _declined(blocked)

    function: Callable[..., Any] = apropose_plan if asynchronous else propose_plan
    function.__name__ = function.__qualname__ = PLAN_TOOL
    function.__annotations__ = {"steps": list[Step], "return": str}
    function.__doc__ = (
        "Propose the tool calls that you need, for a person to approve. Only approved steps can "
        "run, each only as often as approved. A new plan replaces the old one.\n\n"
        "Args:\n    steps: The calls, each with all its arguments, given exactly or as patterns.\n"
    )
    gate.tools[PLAN_TOOL] = GuardedTool(PLAN_TOOL, PLANNING)
    setattr(function, MARK, gate.tools[PLAN_TOOL])
    return function


def _approved(steps: tuple[Step, ...]) -> str:
    listed = json.dumps(redacted([step.model_dump(exclude_defaults=True) for step in steps]))
    return f"Approved. These steps, and no others, may now run: {listed}"


def _declined(blocked: Blocked) -> str:
    if isinstance(blocked, ApprovalPending):
        raise blocked
    return str(blocked)
