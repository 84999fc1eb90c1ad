"""The question that a gate puts to a person, and the answers to it."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from agentguard.core.calls import SessionInfo, ToolCall
from agentguard.core.decision import Decision
from agentguard.core.text import quoted
from agentguard.core.values import plain, texts

Choice: TypeAlias = Literal["once", "session", "always", "deny", "never"]

PLAN_TOOL = "propose_plan"
"""A request about this tool is about a plan, whose steps are in `call.arguments["steps"]`."""


@dataclass(frozen=True)
class Answer:
    """What a person said to a request for approval.

    Use a constant such as `Answer.ONCE`, or add details, as in `Answer("deny", note="use
    staging")`.

    Attributes:
        choice: `"once"`, `"session"`, `"always"`, `"deny"` or `"never"`, as the constants below
            describe.
        who: The name of the person who answered.
        roles: That person's roles, for a rule that has `approvers`. The gate takes your word for
            both the name and the roles.
        arguments: New values for some of the call's arguments. An approval that changes any counts
            for this call only.
        note: A message for the model, which is passed on with a refusal.
        seconds: How long the grant lasts. By default, it lasts until the session ends or it is
            revoked.
        rule: A rule to grant, such as a whole tool or `category(NAME)`, in place of the narrow ones
            that the request offers.
        steps: The steps to approve, if the request is for a plan. A number stands for the proposed
            step at that index.
        ONCE: Run this call, and remember nothing.
        SESSION: Run this call, and grant the request's `would_allow` for this session.
        ALWAYS: Run this call, and store `would_allow` as a grant for this user.
        DENY: Refuse this call, and remember nothing.
        NEVER: Refuse this call, and store `would_deny` as a grant for this user.

    Raises:
        ValueError: `choice` is unknown, or `seconds` is not a positive, finite number.
        TypeError: `arguments` is not a mapping.
    """

    choice: Choice
    _: KW_ONLY
    who: str | None = None
    roles: Iterable[str] = ()
    arguments: Mapping[str, Any] | None = None
    note: str | None = None
    seconds: float | None = None
    rule: str | None = None
    steps: tuple[Mapping[str, Any] | int, ...] | None = None

    ONCE: ClassVar[Answer]
    SESSION: ClassVar[Answer]
    ALWAYS: ClassVar[Answer]
    DENY: ClassVar[Answer]
    NEVER: ClassVar[Answer]

    def __post_init__(self) -> None:
        if self.choice not in get_args(Choice):
            raise ValueError(f"an answer is one of {get_args(Choice)}, not {self.choice!r}")
        if self.seconds is not None and not 0 < self.seconds < 1e10:
            raise ValueError(f"seconds must be more than zero, and finite, not {self.seconds!r}")
        if not isinstance(self.arguments, Mapping | None):
            raise TypeError(f"arguments= takes new values by name, not {self.arguments!r}")
        roles = (self.roles,) if isinstance(self.roles, str) else tuple(self.roles or ())
        object.__setattr__(self, "roles", roles)

    @property
    def approves(self) -> bool:
        """Whether the answer lets the call run."""
        return self.choice in ("once", "session", "always")


Answer.ONCE = Answer("once")
Answer.SESSION = Answer("session")
Answer.ALWAYS = Answer("always")
Answer.DENY = Answer("deny")
Answer.NEVER = Answer("never")


@dataclass(frozen=True, kw_only=True)
class Request:
    """A call that waits for a person's consent. The gate gives one to its approver.

    Secrets are redacted in all of it.

    Attributes:
        id: An id that stands for this session, this call and these arguments, and nothing else.
        call: The tool and its arguments.
        session: The `id`, `agent` and `user` of the call's session.
        tenant: The tenant of the gate that asks, if it has one.
        decision: The decision that asks. Its reason gives that of every rule that asked.
        preview: The text to show the person. It has every argument, a diff for a write and each
            action of a command, and is safe to print.
        options: The answers to offer. An answer that is not offered counts for this call only.
        deadline: When the request expires.
        would_allow: The rules that `Answer.SESSION` and `Answer.ALWAYS` would grant.
        would_deny: The rules that `Answer.NEVER` would store.
        editable: Whether an approval may change the arguments.
        withdrawn: An event that is set when the call no longer waits, so that a prompt can close.
    """

    id: str
    call: ToolCall
    session: SessionInfo
    tenant: str | None = None
    decision: Decision
    preview: str
    options: tuple[Answer, ...]
    deadline: datetime
    would_allow: tuple[str, ...] = ()
    would_deny: tuple[str, ...] = ()
    editable: bool = False
    withdrawn: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)
    _ask_in_store: Callable[..., Answer] | None = field(default=None, repr=False, compare=False)
    """How a `StoreApprover` reaches the store of the gate that asks."""

    @property
    def seconds_left(self) -> float:
        """The seconds until the deadline, or zero if it has passed."""
        return max(0.0, self.deadline.timestamp() - time.time())

    @property
    def approvers(self) -> tuple[tuple[str, ...], ...]:
        """The roles of each rule that names some. Whoever approves needs one role from each."""
        return _approvers(self.decision)

    def why_not(self, answer: Answer) -> str | None:
        """Check whether an answer would count. A refusal always does.

        Args:
            answer: The answer that someone means to give.

        Returns:
            The reason why it would not count, or None if it would.
        """
        if not answer.approves:
            return None
        if problem := unqualified(answer, self.decision, self.session.user):
            return problem
        for name, value in self.changes(answer).items():
            if not self.editable:
                return "The arguments of this request cannot be changed."
            if name not in self.call.arguments:
                return f"The call has no argument {quoted(str(name))} to change."
            if any("[REDACTED:" in text for text in texts(value)):
                return f"The new {quoted(name)} holds a marker that stands for a hidden secret."
        return None

    def changes(self, answer: Answer) -> dict[str, Any]:
        """Find the arguments that an answer really changes.

        Args:
            answer: An answer, which may have `arguments`.

        Returns:
            The new values by name. A value that comes back as it was shown, perhaps redacted, is
            left out.
        """
        shown, given = self.call.arguments, answer.arguments or {}
        return {k: v for k, v in given.items() if k not in shown or _data(v) != shown[k]}

    def can_remember(self, answer: Answer) -> bool:
        """Check whether an approval may become a grant.

        Args:
            answer: The approval.

        Returns:
            False if it changes the arguments, or if a rule needs consent at every call.
        """
        return not self.changes(answer) and all(each.waivable for each in self.decision.findings)

    def to_dict(self) -> dict[str, Any]:
        """Convert the request for a queue, a chat message or a web page.

        Returns:
            Its attributes, except `withdrawn`, and its `approvers`, as plain JSON data.
        """
        fields = ("id", "tenant", "call", "session", "decision", "approvers", "preview", "editable")
        data: dict[str, Any] = _data({name: getattr(self, name) for name in fields})
        return data | {
            "options": [option.choice for option in self.options],
            "deadline": self.deadline.isoformat(),
            "would_allow": [*self.would_allow],
            "would_deny": [*self.would_deny],
        }


Approver: TypeAlias = Callable[[Request], Answer | Awaitable[Answer]]
"""A function, sync or async, that puts a `Request` to a person and returns their `Answer`.

If it raises an error, or has not answered by the request's deadline, the call is blocked.
"""


def who_may_approve(decision: Decision) -> str | None:
    """In words, if the decision's rules name roles."""
    roles = " and ".join(" or ".join(map(quoted, each)) for each in _approvers(decision))
    return f"someone with the role {roles}, other than the session's user" if roles else None


def unqualified(answer: Answer | None, decision: Decision, user: str | None) -> str | None:
    """Why an approval does not satisfy the rules' `approvers`. None stands for a host's own."""
    if not (wanted := who_may_approve(decision)):
        return None
    who = str(answer.who).strip() if answer and answer.who is not None else ""
    if not answer or not who:
        problem = "The answer does not say who gave it"
    elif user is not None and who.casefold() == user.strip().casefold():
        problem = f"{quoted(who)} is that user"
    elif not all({*roles} & {*answer.roles} for roles in _approvers(decision)):
        problem = f"{quoted(who)} has no such role"
    else:
        return None
    return f"This must be approved by {wanted}. {problem}."


def audit_fields(answer: Answer, remembered: tuple[str, ...] = ()) -> dict[str, Any]:
    return {
        "answer": answer.choice,
        "answered_by": answer.who,
        "roles": [*answer.roles] or None,
        "remembered": [*remembered] or None,
    }


def _approvers(decision: Decision) -> tuple[tuple[str, ...], ...]:
    return tuple(dict.fromkeys(each.approvers for each in decision.findings if each.approvers))


def _data(value: object) -> Any:
    return plain(value, lambda text, _: text)
