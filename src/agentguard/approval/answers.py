"""The question that a gate puts to a person, and the answers to it."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from agentguard.core.calls import SessionInfo, ToolCall
from agentguard.core.decision import Decision

Choice: TypeAlias = Literal["once", "session", "always", "deny", "never"]

PLAN_TOOL = "propose_plan"
"""A request about this tool is about a plan, whose steps are in `call.arguments["steps"]`."""


@dataclass(frozen=True)
class Answer:
    """What a person said. Use a constant, or add to it: `Answer("deny", note="use staging")`."""

    choice: Choice
    _: KW_ONLY
    who: str | None = None
    note: str | None = None
    """Passed on to the model with a refusal."""
    seconds: float | None = None
    """How long to remember it. By default, until the session ends or it is revoked."""
    rule: str | None = None
    """Remember this rule, such as a whole tool or `category(NAME)`, in place of the narrow ones."""
    steps: tuple[Mapping[str, Any], ...] | None = None
    """For a plan: the steps to approve in place of those proposed."""

    ONCE: ClassVar[Answer]
    SESSION: ClassVar[Answer]
    ALWAYS: ClassVar[Answer]
    DENY: ClassVar[Answer]
    NEVER: ClassVar[Answer]

    def __post_init__(self) -> None:
        if self.choice not in get_args(Choice):
            raise ValueError(f"an answer is one of {get_args(Choice)}, not {self.choice!r}")
        if self.seconds is not None and not self.seconds > 0:
            raise ValueError(f"seconds must be more than zero, not {self.seconds!r}")

    @property
    def approves(self) -> bool:
        return self.choice in ("once", "session", "always")


Answer.ONCE = Answer("once")
Answer.SESSION = Answer("session")
Answer.ALWAYS = Answer("always")
Answer.DENY = Answer("deny")
Answer.NEVER = Answer("never")


@dataclass(frozen=True, kw_only=True)
class Request:
    """One call that waits for a person. All of it is redacted; `preview` is also safe to print."""

    id: str
    """Names this session, call and arguments, and nothing else."""
    call: ToolCall
    session: SessionInfo
    decision: Decision
    preview: str
    options: tuple[Answer, ...]
    """An answer that is not offered counts for this call only."""
    deadline: datetime
    would_allow: tuple[str, ...] = ()
    """The rules that `SESSION` and `ALWAYS` would remember."""
    would_deny: tuple[str, ...] = ()
    """The rules that `NEVER` would remember."""
    withdrawn: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)
    """Set when the call no longer waits, so that a prompt can close."""
    _ask_in_store: Callable[..., Answer] | None = field(default=None, repr=False, compare=False)
    """How a `StoreApprover` reaches the store of the gate that asks."""

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline.timestamp() - time.time())


Approver: TypeAlias = Callable[[Request], Answer | Awaitable[Answer]]
