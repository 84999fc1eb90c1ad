"""What goes into a decision, and what comes out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from agentguard.core.actions import Action
from agentguard.core.calls import SessionInfo, ToolSpec
from agentguard.core.decision import Decision, Finding, refusal
from agentguard.core.ledger import Ledger
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.limits import Account, Charge
from agentguard.policy.engine.rules import RuleSet
from agentguard.policy.schema.steps import Step

_NOTHING: Mapping[str, Any] = MappingProxyType({})

UNDECIDED = refusal("The call could not be decided.", "guard.error")

MARKS = ("untrusted", "private", "files", "public")
"""What a session remembers having done, by the call that did it first."""


class DecisionInput(NamedTuple):
    """A call to decide or, with `action`, something that its running body has come upon."""

    tool: str
    arguments: Mapping[str, Any]
    id: str
    spec: ToolSpec | None
    defaults: Mapping[str, Any] = _NOTHING
    defaulted: Sequence[str] = ()
    """The arguments that the caller left out, and that stand here with their defaults."""
    undoable: bool = False
    """The gate takes checkpoints for this tool, even where it is not confined."""
    action: Action | None = None
    secrets: frozenset[str] = frozenset()
    """The secrets that the running body holds."""
    running: bool = False
    from_public: bool = False
    """The running body has made a request to a public host, whose answer may have led to this."""
    unsettled: Collection[str] = ()
    """For a step of a plan: the arguments that are only patterns so far."""
    no_checkpoint: str | None = None
    """Why the checkpoint that the call needs cannot be taken."""


class Target(NamedTuple):
    """Someone or something that a call acts on."""

    argument: str
    kind: str
    value: str
    is_link: bool = False
    """It was found in the call's other text."""
    named: Literal["given", "approved", ""] = ""
    voucher: str | None = None
    """The tool that vouched for it."""


class TargetGrant(NamedTuple):
    """An answer for the session that holds only for the targets of the call that was asked."""

    id: str
    tool: str
    rules: RuleSet
    expires: float | None


class SessionSnapshot(NamedTuple):
    """A session as it stands at one moment."""

    info: SessionInfo
    chat: str | None = None
    agents: tuple[str | None, ...] = (None,)
    """Its agent and those of the sessions above it. A call must pass as each of them."""
    scopes: tuple[tuple[str, ...], ...] = ()
    """Lists of tools, each of which must name the tool."""
    rules: tuple[RuleSet, ...] = ()
    """Grants, and the deny rules that it was started with."""
    stop: Finding | None = None
    untrusted: str | None = None
    """The call that first took in untrusted content."""
    private: str | None = None
    """The call that first read private data."""
    files: str | None = None
    """The call that first read a file."""
    public: str | None = None
    """The call that first read a public page."""
    ports: Collection[int] = ()
    """The ports of this machine that it has used."""
    trust: Callable[[str, str], str | None] = lambda _table, _form: None
    """Where a value came from, if one of the tables in gate/trust.py has it."""
    file_marks: Callable[[str], frozenset[str]] = lambda _: frozenset()
    """What the sessions that wrote a file had read."""
    target_grants: tuple[TargetGrant, ...] = ()
    ledger: Callable[[Account], Ledger] = lambda _: Ledger()
    """What has been spent. Each is read at most once, and only if a call needs it."""
    plan: tuple[Step, ...] = ()
    """The approved steps, with `times` counting down."""
    attrs: Mapping[str, Any] = _NOTHING
    """What the host says about the user: text, numbers, booleans, None, and tuples of those."""
    dropped: tuple[Step, ...] = ()
    """The proposed steps that the person left out."""


class Evaluation(NamedTuple):
    """A decision, with all that the gate needs to ask about the call and to run it."""

    decision: Decision
    arguments: Mapping[str, Any]
    """As checked, which is how the body gets them."""
    spec: ToolSpec = ToolSpec()
    actions: Sequence[CheckedAction] = ()
    asking: Sequence[CheckedAction] = ()
    """The actions that need a person."""
    charges: Sequence[Charge] = ()
    step: int | None = None
    """The step of the plan that the call would use up."""
    marks: frozenset[str] = frozenset()
    """Which of `MARKS` it gives the session, and `page` if it makes any request."""
    ports: frozenset[int] = frozenset()
    targets: Sequence[Target] = ()
    granted: bool = False
    """A remembered answer had a part in it."""
    secrets: frozenset[str] = frozenset()

    def changes(self, session: SessionSnapshot) -> bool:
        """Whether the call gives a session a new mark or port, or uses up a step of its plan."""
        for mark in self.marks:
            if mark in MARKS and not getattr(session, mark):
                return True
        return self.step is not None or bool(self.ports and self.ports.difference(session.ports))

    @property
    def teaches(self) -> bool:
        """Whether the session learns from the call's result where values came from."""
        from_outside = "untrusted" in self.marks or "page" in self.marks
        # With no actions it was never decided here, so an echo of its arguments could not be told.
        return bool(self.actions and (from_outside or self.spec.vouches))
