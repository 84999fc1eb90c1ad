"""The asking side of the requests that wait in the store, where any process can answer them."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agentguard.approval.answers import Answer, Request
from agentguard.approval.approvals import Approvals
from agentguard.approval.refusals import unapproved
from agentguard.approval.request_records import (
    KIND,
    OPEN,
    answered,
    closed,
    is_now,
    pending,
    request_of,
)
from agentguard.core.calls import SessionInfo
from agentguard.core.errors import ApprovalPending, StoreError
from agentguard.store import records, stops
from agentguard.store.protocol import Store
from agentguard.store.records import Record
from agentguard.store.tenants import tenant_of, tenants_of

_POLL_SECONDS = 0.05
# A closed record only makes a replay fail at once. Without it, a person is asked anew.
_KEEP_SECONDS = 7 * 24 * 3600


class RequestTable(Approvals):
    """The asking side, which only the library uses."""

    def __init__(
        self,
        store: Store,
        note: Callable[..., None] | None = None,
        checked_rule: Callable[[str, str], str] | None = None,
    ) -> None:
        super().__init__(store)
        self._note, self._checked_rule = note, checked_rule
        self._opened_here: set[str] = set()
        # By a request's `withdrawn`, since racing calls share an id and only one gets the answer.
        self._taken: WeakKeyDictionary[threading.Event, tuple[str, ...]] = WeakKeyDictionary()

    def ask(
        self,
        request: Request,
        *,
        wait: bool,
        answer: Answer | None,
        pause_until: datetime | None,
        announce: Callable[[Request], None] = lambda _: None,
    ) -> Answer:
        """`pause_until` is None when the tool is already running, and so cannot pause."""
        if pause_until is None or (wait and answer is None):
            return self._wait(request, announce)
        paused = replace(request, deadline=pause_until)
        if answer is None:
            self._open(paused, announce)
        elif not self._answer(request.id, answer)[0] and not answer.approves:
            # It outweighs an approval that was given in the store.
            refuse(self._store, request.id, answer)
        if taken := self._take(paused, announce):
            return taken
        problem = answer and request.why_not(answer)
        reason = (
            f"The call has not run: it waits for approval. {problem or request.decision.reason}"
        )
        decision = replace(request.decision, reason=reason, rule="approval.pending")
        raise ApprovalPending(decision, request.id, request.call.id, request.session.id)

    def was_asked(self, id: str) -> bool:
        return self._store.get(KIND, id) is not None

    def first_release_showed(self, id: str, preview: str) -> bool:
        record = records.read(self._store, KIND, id) or {}
        return "editable" not in record and record.get("preview") == preview

    def was_edited(self, id: str) -> bool:
        record = records.read(self._store, KIND, id)
        return bool(record and is_now(record, "answered") and "arguments" in record["answer"])

    def already_remembered(self, request: Request) -> tuple[str, ...]:
        """What was stored when the answer was given, and may have been revoked since."""
        return self._taken.get(request.withdrawn, ())

    def conclude(self, request: Request, reason: str | None, remembered: tuple[str, ...]) -> None:
        """If the call took its answer from the store, keep whether it ran or why it did not."""
        if request.withdrawn not in self._taken:
            return
        told: Record = {"outcome": "blocked" if reason else "ran", "reason": reason}
        told |= {"remembered": [*remembered]} if remembered else {}

        def change(old: Record | None) -> Record | None:
            # A cancelled call's "blocked" may overtake the thread that says "ran".
            return old | told if old and old.get("outcome") != "blocked" else old

        try:
            records.update(self._store, KIND, request.id, change)
        except StoreError as error:
            logging.getLogger("agentguard").error("A request's outcome was not kept: %s", error)

    def withdraw_all(
        self, whose: Callable[[SessionInfo], bool], *, everywhere: bool = False
    ) -> None:
        """Close some sessions' requests, so that no answer from before a stop outlives it."""
        for id in list(self._store.items(KIND) if everywhere else self._opened_here):
            self._withdraw(id, whose)
        for part in tenants_of(self._store).values() if everywhere else ():
            RequestTable(part).withdraw_stopped()

    def withdraw_stopped(self) -> None:
        """Close the requests of all the sessions that a stop in the store is for."""
        if stopped := stops.in_force(self._store).keys():
            self.withdraw_all(lambda each: bool(stopped & stops.targets(each)), everywhere=True)

    def _wait(self, request: Request, announce: Callable[[Request], None]) -> Answer:
        self._open(request, announce)
        seen = None
        while True:
            if (revision := self._store.revision()) != seen:
                seen = revision
                if answer := self._take(request, announce):
                    return answer
            if request.withdrawn.wait(_POLL_SECONDS):
                self._withdraw(request.id)
                raise unapproved("withdrawn")

    def _open(self, request: Request, announce: Callable[[Request], None]) -> None:
        _sweep(self._store)
        self._opened_here.add(request.id)
        if not records.update(self._store, KIND, request.id, lambda old: old or pending(request)):
            announce(request)

    def _take(self, request: Request, announce: Callable[[Request], None]) -> Answer | None:
        """Spend the answer, or return None while there is none. Raises if there never will be."""
        found = "changed"

        def change(old: Record | None) -> Record | None:
            nonlocal found
            found = old["state"] if old else "changed"
            if old and found in OPEN and not is_now(old, found):
                found = "timeout"
            if old is None or found != "answered":
                return old
            # The policy may have come to need another approver since the request was made.
            if request.why_not(Answer(**old["answer"])):
                found = "reopened"
                return pending(request)
            return closed(old, "spent")

        record = records.update(self._store, KIND, request.id, change)
        if found == "reopened":
            announce(request)
        if found in ("pending", "reopened"):
            return None
        self._opened_here.discard(request.id)
        if record is None or found != "answered":
            raise unapproved(found)
        self._taken[request.withdrawn] = tuple(record.get("remembered", ()))
        return Answer(**record["answer"])

    def _withdraw(self, id: str, whose: Callable[[SessionInfo], bool] = lambda _: True) -> None:
        def change(record: Record | None) -> Record | None:
            if record and record["state"] in OPEN and whose(SessionInfo(**record["session"])):
                self._opened_here.discard(id)
                # One that has run out of time stays so, for whoever asks what became of it.
                expired = {} if is_now(record, record["state"]) else {"outcome": "expired"}
                return closed(record, "withdrawn") | expired
            return record

        records.update(self._store, KIND, id, change)


class PausedCall(NamedTuple):
    """What the store knows of a call that has paused."""

    session: SessionInfo
    request: Request | None
    """None once it is closed."""
    answer: Answer | None


def paused_calls(store: Store, call_id: str | None) -> list[PausedCall]:
    """The requests about a call, in whichever session and state."""
    return [
        PausedCall(
            SessionInfo(**record["session"]),
            request_of(id, record, tenant_of(store)) if record["state"] in OPEN else None,
            Answer(**record["answer"]) if "answer" in record else None,
        )
        for id, record in records.read_all(store, KIND).items()
        if "call" in record and record["call"]["id"] == call_id
    ]


def refuse(store: Store, id: str, answer: Answer = Answer.DENY, *, close: bool = False) -> None:
    """Make an open request's answer a refusal. One that it has already keeps its name and note."""

    def change(record: Record | None) -> Record | None:
        if record is None or record["state"] not in OPEN:
            return record
        if "answer" not in record or Answer(**record["answer"]).approves:
            record = answered(record, answer)
        return closed(record, "spent") | {"outcome": "blocked"} if close else record

    records.update(store, KIND, id, change)


def note_other_pause(store: Store, call_id: str) -> None:
    """Remember that a call paused for something other than the gate, which has no say in that."""
    _sweep(store)
    record = {"state": "spent", "deadline": time.time()}
    records.update(store, KIND, f"other:{call_id}", lambda _: record)


def had_other_pause(store: Store, call_id: str | None) -> bool:
    return store.get(KIND, f"other:{call_id}") is not None


@dataclass(frozen=True, kw_only=True)
class StoreApprover:
    """An approver that leaves each request in the gate's store, for someone else to answer.

    Answer it with `gate.approvals`, the `agentguard approvals` command or the panel.

    Attributes:
        wait: Whether the call waits for the answer. If not, it pauses by raising `ApprovalPending`.
        answer: An answer that a framework's own pause has collected. It counts only for a call that
            paused with the very same ids and arguments.
    """

    wait: bool = True
    answer: Answer | None = None

    def __call__(self, request: Request) -> Answer:
        ask = request._ask_in_store  # noqa: SLF001
        if ask is None:
            raise ValueError("a StoreApprover works only as a gate's approver")
        return ask(request, wait=self.wait, answer=self.answer)


def _sweep(store: Store) -> None:
    if records.sweep_is_due(store, KIND):
        oldest = time.time() - _KEEP_SECONDS
        records.prune(store, KIND, lambda record: record["deadline"] < oldest)
