"""Questions that wait in the store until the model tries again."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from agentguard.adapters.approving import approve_command
from agentguard.approval.answers import Answer, Request
from agentguard.core.decision import refusal
from agentguard.core.errors import ApprovalPending, Blocked
from agentguard.core.values import fingerprint
from agentguard.gate import Gate
from agentguard.gate.api import state_of
from agentguard.store import records

_KIND = "hook_call"
_VERSION = 1
_POLL_SECONDS = 0.2
_SPARE_SECONDS = 1


@contextmanager
def lasting_id(gate: Gate, key: str, new_id: str) -> Iterator[str]:
    """The id of the first question under `key`, which is kept for as long as that is pending.

    An approval is bound to an id, and a repeated call or connection comes with a new one.
    """
    store, now = gate.store, time.time()
    records.prune(
        store, _KIND, lambda record: record["version"] == _VERSION and record["until"] < now
    )
    new = {"version": _VERSION, "id": new_id, "until": now + gate.policy.approval.pause_timeout}
    first = records.update(store, _KIND, key, lambda old: old or new) or new
    waits = False
    try:
        yield str(first["id"])
    except ApprovalPending:
        waits = True
        raise
    finally:
        if not waits:
            records.update(store, _KIND, key, lambda old: None if old == first else old)


def how_to_approve(gate: Gate, id: str) -> str:
    return f"Tell the user, who can run `{approve_command(gate.store, id)}`."


class HostApprover:
    """Asks about the hosts that one confined command wants.

    A connection waits for `approval.timeout`. The user may hear of it only from the model, so the
    question then stays in the store, for the next command. An answer holds for all of a command.

    Args:
        approved: The rules that the person's yes to the command itself stands for.
        say: Writes a line where the command's errors go.
    """

    gate: Gate

    def __init__(self, approved: Collection[str], say: Callable[[str], None]) -> None:
        self._approved, self._say = set(approved), say
        self._answers: dict[str, Answer] = {}
        self._deadlines: dict[str, float] = {}

    def __call__(self, request: Request) -> Answer:
        if request.would_allow and self._approved.issuperset(request.would_allow):
            return Answer("once", who="whoever approved the command")
        about = request.would_allow or request.preview
        key = fingerprint(request.session.id, request.session.agent, about)
        while key not in self._answers:
            try:
                self._answers[key] = self._take_answer(key, request)
            except ApprovalPending as pending:
                self._pause(key, request, pending.id)
        return self._answers[key]

    def _take_answer(self, key: str, request: Request) -> Answer:
        seconds = self.gate.policy.approval.pause_timeout
        until = datetime.fromtimestamp(time.time() + seconds, UTC)
        with lasting_id(self.gate, key, request.id) as id:
            table = state_of(self.gate).approvals
            return table.ask(replace(request, id=id), wait=False, answer=None, pause_until=until)

    def _pause(self, key: str, request: Request, id: str) -> None:
        advice = f"{request.decision.reason} {how_to_approve(self.gate, id)}"
        if key not in self._deadlines:
            self._deadlines[key] = request.deadline.timestamp() - _SPARE_SECONDS
            self._say(f"The command waits for approval. {advice}")
        if time.time() >= self._deadlines[key] or request.withdrawn.wait(_POLL_SECONDS):
            raise Blocked(refusal(f"{advice} Then run the command again.", "approval.pending"))
