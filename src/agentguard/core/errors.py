"""The errors that callers can catch."""

from __future__ import annotations

from typing import Any

from agentguard.core.decision import Decision


class Blocked(PermissionError):
    """A call or an operation was refused. The error's text is written for the model to read.

    Args:
        decision: The decision that refused it, which the error keeps as `decision`.
    """

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"Blocked ({decision.rule}): {decision.reason}")
        self.decision = decision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision,)


class ApprovalPending(Blocked):
    """The call has not run, because its request for approval waits in the store.

    To resume, repeat the call with the same session id, call id and arguments. Each argument below
    is also an attribute of the error.

    Args:
        decision: The decision that says why the call waits.
        id: The id of the request, for `Approvals.answer`.
        call_id: The id of the call.
        session_id: The id of the call's session.
    """

    def __init__(self, decision: Decision, id: str, call_id: str, session_id: str) -> None:
        super().__init__(decision)
        self.id = id
        self.call_id = call_id
        self.session_id = session_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision, self.id, self.call_id, self.session_id)


class PolicyError(ValueError):
    """A policy, or a guard's settings, cannot be used as written."""


class InputTooLarge(ValueError):
    """The input is past a stated limit of size or depth."""


class StoreError(OSError):
    """The store cannot be opened, read or written."""
