"""The state of one call, and which session and call are active in this thread or task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.core.calls import SessionInfo, ToolCall
from agentguard.gate.checkpointing import CallCheckpoint
from agentguard.gate.signatures import GuardedTool
from agentguard.gate.spending import Reservation
from agentguard.gate.state import GateState, SessionState
from agentguard.policy.engine.inputs import UNDECIDED, DecisionInput, Evaluation, SessionSnapshot

_NOT_EVALUATED = Evaluation(UNDECIDED, {})


class CallState:
    """One call, or one action that a body has come upon. The pipeline fills it in step by step."""

    snapshot = SessionSnapshot(SessionInfo())
    arguments: dict[str, Any]
    """What the body gets: the checked values, with secrets filled in."""
    shown: str
    """A fingerprint of what a person was asked about."""
    started: float

    def __init__(
        self,
        session: SessionState,
        input: DecisionInput,
        approver: Approver | None,
        tool: GuardedTool | None = None,
        under: CallState | None = None,
    ) -> None:
        self.tool = tool
        """None if the arguments are not the gate's to change."""
        self.under = under
        """For an action, the call whose body came upon it."""
        self.session = session
        self.input = input
        self.approver = approver
        self.policies = session.gate.policies
        self.evaluation = _NOT_EVALUATED
        """The latest."""
        self.decision = UNDECIDED
        """The one to audit: the first, which a person may have seen, or else a later denial."""
        self.request: Request | None = None
        self.answer: Answer | None = None
        self.proposed: Mapping[str, Any] | None = None
        """The model's own arguments, if the approver has changed them."""
        self.note: str | None = None
        """What the model has yet to be told about that."""
        self.remembered: tuple[str, ...] = ()
        self.checkpoint: CallCheckpoint | None = None
        self.claimed = False
        """Whether a `@guarded` function has taken it for its own, and so will not decide again."""
        self.ended = False
        self.reached_public = False
        """Whether it, or its body since, has made a request to a public host."""

    @property
    def reservation(self) -> Reservation:
        """Made on first use, and only once, although a cancelled call's thread may be racing."""
        made: Reservation = vars(self).setdefault(
            "_reservation", Reservation(self.session.accounts)
        )
        return made


@dataclass(frozen=True, slots=True)
class RunningCall(ToolCall):
    """A call that can lead back to its state from a thread that has no context."""

    state: CallState | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, call: CallState) -> RunningCall:
        return cls(call.input.tool, call.evaluation.arguments, call.input.id, call)


class Frame(NamedTuple):
    session: SessionState
    call: CallState | None
    outer: Frame | None


active: ContextVar[Frame | None] = ContextVar("agentguard", default=None)


def frames() -> Iterator[Frame]:
    """The sessions and bodies that we are in, of any gate, the innermost first."""
    frame = active.get()
    while frame:
        yield frame
        frame = frame.outer


def innermost(gate: GateState) -> Frame | None:
    frame = active.get()
    while frame and frame.session.gate is not gate:
        frame = frame.outer
    return frame


def current_session(gate: GateState) -> SessionState:
    if active.get() is None:
        return gate.default_session
    if frame := innermost(gate):
        return frame.session
    # The default session would lose the user, budgets and marks that the caller meant to apply.
    if not gate.implicit and any(f.session is not f.session.gate.default_session for f in frames()):
        return gate.misplaced_session
    return gate.default_session


def running_call(session: SessionState, given: ToolCall | None = None) -> CallState | None:
    """The call that `given` stands for or, without it, the one whose body we are in."""
    if given is not None:
        return given.state if isinstance(given, RunningCall) else None
    return next((f.call for f in frames() if f.call and f.session is session), None)
