"""Plan mode: a proposal is held to the boundaries, then put to a person."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from agentguard.approval.answers import PLAN_TOOL, Answer, Approver, Request
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Verdict, refusal, settle
from agentguard.core.errors import ApprovalPending, Blocked
from agentguard.core.text import printable, quoted
from agentguard.core.values import fingerprint, plain
from agentguard.gate import recording
from agentguard.gate.admission import unrecorded
from agentguard.gate.asking import new_request, refused
from agentguard.gate.preview import labelled
from agentguard.gate.redaction import redact, redacted
from agentguard.gate.regime import PLANNING
from agentguard.gate.tools import MARK, GuardedTool
from agentguard.policy.categories import SENSITIVE
from agentguard.policy.deciding import Assessment
from agentguard.policy.messages import explain
from agentguard.policy.plans import Step

if TYPE_CHECKING:
    from agentguard.gate.gate import Gate
    from agentguard.gate.session import Session

MAX_STEPS = 200

_ASKING = Decision(Verdict.ASK, "The agent proposes this plan.", "plan.propose")


class Proposal:
    """A plan on its way to becoming the session's."""

    def __init__(
        self,
        session: Session,
        steps: Iterable[Step | Mapping[str, Any]],
        call_id: str,
        approver: Approver | None,
    ) -> None:
        self.session = session
        self.approver = approver
        self._given = steps
        self._call_id = call_id
        self._steps: list[Step] = []

    def begin(self) -> Request | None:
        try:
            found = self._vet(self._given)
        except Blocked as blocked:
            self._record(blocked.decision, "blocked", blocked.decision)
            raise
        steps = [step.model_dump() for step in self._steps]
        lines = (
            printable(line, keep="\t")
            for number, (step, each) in enumerate(zip(self._steps, found, strict=True), 1)
            for line in _shown(number, step, each)
        )
        return new_request(
            self.session,
            _ASKING,
            can_pause=True,
            id=fingerprint(self.session._info, self._call_id, steps),
            call=ToolCall(PLAN_TOOL, {"steps": redacted(steps)}, self._call_id),
            preview="\n".join(lines),
            options=(Answer.ONCE, Answer.DENY),
        )

    def end(self, outcome: Answer | Blocked | None) -> tuple[Step, ...]:
        assert outcome is not None
        answer = outcome if isinstance(outcome, Answer) else None
        try:
            if isinstance(outcome, Blocked):
                raise outcome
            if not outcome.approves:
                raise refused(outcome)
            self._vet(self._steps if outcome.steps is None else outcome.steps)
        except Blocked as blocked:
            state = "pending" if isinstance(blocked, ApprovalPending) else "blocked"
            self._record(_ASKING, state, blocked.decision, answer)
            raise
        self._record(_ASKING, "approved", None, answer)
        plan = [step.model_dump() for step in self._steps]
        self.session._memory.change(lambda state: state | {"plan": plan})
        return tuple(self._steps)

    def _vet(self, steps: Iterable[Step | Mapping[str, Any]]) -> list[Assessment]:
        """Take these as the plan's steps, if each stays within the boundaries."""
        gate, standing = self.session.gate, self.session._standing(fresh=True)
        if closed := gate._regime.closed(standing):
            raise Blocked(settle([closed]))
        self._steps = [_parsed(number, step) for number, step in enumerate(steps, 1)]
        if not 0 < len(self._steps) <= MAX_STEPS:
            raise Blocked(refusal(f"A plan has from 1 to {MAX_STEPS} steps.", "plan.invalid"))
        assessed = []
        for number, step in enumerate(self._steps, 1):
            tool, example = gate._tool(step.tool), step.example()
            if missing := [name for name in tool.required if name not in example]:
                reason = f"Step {number} leaves out `{missing[0]}`. Give its value or a pattern."
                raise Blocked(refusal(reason, "plan.invalid"))
            question = gate._question(tool, example, self._call_id)
            question.unsettled = step.patterns
            assessed.append(found := gate._regime.assess(question, standing))
            for finding in found.decision.findings:
                if finding.verdict is Verdict.DENY and finding.rule != "plan.required":
                    reason = f"Step {number} ({quoted(step.tool)}) can never run. {finding.reason}"
                    raise Blocked(
                        settle([replace(finding, reason=f"{reason} Propose another plan.")])
                    )
        return assessed

    def _record(
        self, decision: Decision, outcome: str, cause: Decision | None, answer: Answer | None = None
    ) -> None:
        fields = {"call_id": self._call_id, "tool": PLAN_TOOL}
        steps = plain({"steps": self._steps}, recording.clean)
        fields |= {"arguments": steps, **recording.about_decision(decision, outcome, cause)}
        if answer:
            fields |= {"answer": answer.choice} | (
                {"answered_by": answer.who} if answer.who else {}
            )
        recorder = self.session.gate._recorder
        try:
            (recorder.record if cause is None else recorder.note)("plan", self.session, fields)
        except Exception as error:
            raise unrecorded(error) from error


def _parsed(number: int, step: Step | Mapping[str, Any]) -> Step:
    try:
        # As plain data, which is how it is stored, and a copy that the caller cannot change.
        return Step.model_validate(plain(step, lambda text, _: text))
    except ValidationError as error:
        reason = f"Step {number} is not valid: {redact(explain(error, Step))}"
        raise Blocked(refusal(reason, "plan.invalid")) from None


def _shown(number: int, step: Step, found: Assessment) -> Iterator[str]:
    times = f", up to {step.times} times" if step.times > 1 else ""
    yield f"{number}. {step.tool}{times}" + (f": {redact(step.purpose)}" if step.purpose else "")
    for name, value in redacted(step.arguments).items():
        yield from (f"   {line}" for line in labelled(name, value))
    for name, pattern in redacted(step.patterns).items():
        yield f"   {name}: anything like {pattern}"
    if all(effect.category is None for effect in found.effects):
        yield "   ! Nothing is known about this tool: it may not even exist."
    for category in sorted(SENSITIVE & {effect.category for effect in found.effects}):
        yield f"   ! Sensitive: {category}"
    for finding in (f for effect in found.effects for f in effect.findings):
        yield f"   ! {redact(finding.reason)}"


def plan_tool(gate: Gate, *, asynchronous: bool) -> Callable[..., Any]:
    def propose_plan(steps: list[Step]) -> str:
        try:
            return _approved(gate.current_session.propose(steps))
        except Blocked as blocked:
            return _declined(blocked)

    async def apropose_plan(steps: list[Step]) -> str:
        try:
            return _approved(await gate.current_session.apropose(steps))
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
    gate._tools[PLAN_TOOL] = GuardedTool(PLAN_TOOL, PLANNING)
    setattr(function, MARK, gate._tools[PLAN_TOOL])
    return function


def _approved(steps: tuple[Step, ...]) -> str:
    import json

    listed = json.dumps(redacted([step.model_dump(exclude_defaults=True) for step in steps]))
    return f"Approved. These steps, and no others, may now run: {listed}"


def _declined(blocked: Blocked) -> str:
    if isinstance(blocked, ApprovalPending):
        raise blocked
    return str(blocked)
