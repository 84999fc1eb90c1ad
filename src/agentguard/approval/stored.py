"""Requests that wait in the store, where any process can answer them.

A record goes from `pending` to `answered` to `spent`, or else to `withdrawn`. Each move is one
atomic swap, so of many who race for an answer exactly one gets it.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from agentguard.approval.answers import Answer, Request
from agentguard.approval.refusals import unapproved
from agentguard.core.calls import SessionInfo, ToolCall
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.errors import ApprovalPending
from agentguard.store import grants, records, stops
from agentguard.store.protocol import Store
from agentguard.store.records import Record
from agentguard.store.tenants import tenants_of

_KIND = "approval"
_OPEN = ("pending", "answered")
_POLL_SECONDS = 0.05
# A closed record only makes a replay fail at once. Without it, a person is asked anew.
_KEEP_SECONDS = 7 * 24 * 3600


class Approvals:
    """The requests that wait in a store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def pending(self) -> list[Request]:
        """Those that can still be answered, the most urgent first."""
        found = records.read_all(self._store, _KIND).items()
        waiting = [_request(id, record) for id, record in found if _is(record, "pending")]
        return sorted(waiting, key=lambda request: request.deadline)

    def answer(self, id: str, answer: Answer) -> bool:
        """Answer a request. False if it is unknown, already answered, withdrawn or too late."""
        if not isinstance(answer, Answer):
            raise TypeError(f"expected an Answer such as Answer.ONCE, not {answer!r}")
        moved = False

        def change(record: Record | None) -> Record | None:
            nonlocal moved
            moved = record is not None and _is(record, "pending")
            if record is None or not moved:
                return record
            return {**record, "state": "answered", "answer": asdict(answer)}

        asked = records.update(self._store, _KIND, id, change)
        # At once, since a paused call that was refused may never resume.
        if asked and moved and answer.choice == "never" and not answer.rule:
            for rule in asked["would_deny"]:
                user = asked["session"]["user"]
                grants.put(self._store, rule, "deny", user, answer.seconds, answer.who)
        return moved


class RequestTable(Approvals):
    """The asking side, which only the library uses."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._opened_here: set[str] = set()

    def ask(
        self, request: Request, *, wait: bool, answer: Answer | None, pause_until: datetime | None
    ) -> Answer:
        """`pause_until` is None when the tool is already running, and so cannot pause."""
        if pause_until is None or (wait and answer is None):
            return self._wait(request)
        if answer is None:
            self._open(replace(request, deadline=pause_until))
        elif not self.answer(request.id, answer) and not answer.approves:
            # It outweighs an approval that was given in the store.
            refuse(self._store, request.id, answer)
        if taken := self._take(request.id):
            return taken
        reason = f"The call has not run: it waits for approval. {request.decision.reason}"
        decision = replace(request.decision, reason=reason, rule="approval.pending")
        raise ApprovalPending(decision, request.id, request.call.id, request.session.id)

    def was_asked(self, id: str) -> bool:
        return self._store.get(_KIND, id) is not None

    def withdraw_all(
        self, whose: Callable[[SessionInfo], bool], *, everywhere: bool = False
    ) -> None:
        """Close some sessions' requests, so that no answer from before a stop outlives it."""
        for id in list(self._store.items(_KIND) if everywhere else self._opened_here):
            self._withdraw(id, whose)
        for part in tenants_of(self._store).values() if everywhere else ():
            RequestTable(part).withdraw_stopped()

    def withdraw_stopped(self) -> None:
        """Close the requests of all the sessions that a stop in the store is for."""
        if stopped := stops.in_force(self._store).keys():
            self.withdraw_all(lambda each: bool(stopped & stops.targets(each)), everywhere=True)

    def _wait(self, request: Request) -> Answer:
        self._open(request)
        seen = None
        while True:
            if (revision := self._store.revision()) != seen:
                seen = revision
                if answer := self._take(request.id):
                    return answer
            if request.withdrawn.wait(_POLL_SECONDS):
                self._withdraw(request.id)
                raise unapproved("withdrawn")

    def _open(self, request: Request) -> None:
        _sweep(self._store)
        self._opened_here.add(request.id)
        records.update(self._store, _KIND, request.id, lambda old: old or _record(request))

    def _take(self, id: str) -> Answer | None:
        """Spend the answer, or return None while there is none. Raises if there never will be."""
        record = records.update(
            self._store,
            _KIND,
            id,
            lambda old: _closed(old, "spent") if old and old["state"] == "answered" else old,
        )
        if record is not None and _is(record, "pending"):
            return None
        self._opened_here.discard(id)
        if record is None:
            raise unapproved("changed")
        if record["state"] not in _OPEN:
            raise unapproved(record["state"])
        if not _is(record, "answered"):
            raise unapproved("timeout")
        return Answer(**record["answer"])

    def _withdraw(self, id: str, whose: Callable[[SessionInfo], bool] = lambda _: True) -> None:
        def change(record: Record | None) -> Record | None:
            if record and record["state"] in _OPEN and whose(SessionInfo(**record["session"])):
                self._opened_here.discard(id)
                return _closed(record, "withdrawn")
            return record

        records.update(self._store, _KIND, id, change)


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
            _request(id, record) if record["state"] in _OPEN else None,
            Answer(**record["answer"]) if "answer" in record else None,
        )
        for id, record in records.read_all(store, _KIND).items()
        if "call" in record and record["call"]["id"] == call_id
    ]


def refuse(store: Store, id: str, answer: Answer = Answer.DENY, *, close: bool = False) -> None:
    """Make an open request's answer a refusal. One that it has already keeps its name and note."""

    def change(record: Record | None) -> Record | None:
        if record is None or record["state"] not in _OPEN:
            return record
        if close:
            return _closed(record, "spent")
        if "answer" in record and not Answer(**record["answer"]).approves:
            return record
        return {**record, "state": "answered", "answer": asdict(answer)}

    records.update(store, _KIND, id, change)


def note_other_pause(store: Store, call_id: str) -> None:
    """Remember that a call paused for something other than the gate, which has no say in that."""
    _sweep(store)
    record = {"state": "spent", "deadline": time.time()}
    records.update(store, _KIND, f"other:{call_id}", lambda _: record)


def had_other_pause(store: Store, call_id: str | None) -> bool:
    return store.get(_KIND, f"other:{call_id}") is not None


@dataclass(frozen=True, kw_only=True)
class StoreApprover:
    """Leaves each request in the gate's store, for `gate.approvals` or the command line.

    With `wait=False` the call raises `ApprovalPending` in place of waiting. `answer` delivers
    what a framework's own pause collected: it counts only for a call that paused with the very
    same ids and arguments.
    """

    wait: bool = True
    answer: Answer | None = None

    def __call__(self, request: Request) -> Answer:
        ask = request._ask_in_store  # noqa: SLF001
        if ask is None:
            raise ValueError("a StoreApprover works only as a gate's approver")
        return ask(request, wait=self.wait, answer=self.answer)


def _sweep(store: Store) -> None:
    if records.sweep_is_due(store, _KIND):
        oldest = time.time() - _KEEP_SECONDS
        records.prune(store, _KIND, lambda record: record["deadline"] < oldest)


def _is(record: Record, state: str) -> bool:
    return bool(record["state"] == state and time.time() < record["deadline"])


def _closed(record: Record, state: str) -> Record:
    """Without the arguments, but still told from another session's call with the same id."""
    whose = {"call": {"id": record["call"]["id"]}, "session": record["session"]}
    return {"state": state, "deadline": record["deadline"], **whose}


def _record(request: Request) -> Record:
    return {
        "state": "pending",
        "deadline": request.deadline.timestamp(),
        "call": asdict(request.call),
        "session": asdict(request.session),
        "decision": asdict(request.decision),
        "preview": request.preview,
        "options": [option.choice for option in request.options],
        "would_allow": request.would_allow,
        "would_deny": request.would_deny,
    }


def _request(id: str, record: Record) -> Request:
    decision = record["decision"]
    findings = tuple(Finding(**finding) for finding in decision["findings"])
    return Request(
        id=id,
        call=ToolCall(**record["call"]),
        session=SessionInfo(**record["session"]),
        decision=Decision(**{**decision, "verdict": Verdict.ASK, "findings": findings}),
        preview=record["preview"],
        options=tuple(Answer(choice) for choice in record["options"]),
        deadline=datetime.fromtimestamp(record["deadline"], UTC),
        would_allow=tuple(record["would_allow"]),
        would_deny=tuple(record["would_deny"]),
    )
