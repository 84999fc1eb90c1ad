"""The errors that callers can catch."""

from __future__ import annotations

from typing import Any

from agentguard.core.decision import Decision


class Blocked(PermissionError):
    """A call or an operation was refused. Its text is written for the model to read."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"Blocked ({decision.rule}): {decision.reason}")
        self.decision = decision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision,)


class ApprovalPending(Blocked):
    """The call has not run: it waits in the store. Repeat it with the same ids to resume."""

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
    """Input is past a stated limit of size or depth."""


class StoreError(OSError):
    """The store cannot be opened, read or written."""
