"""The answering side of the requests that wait in a store."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentguard.approval import request_records
from agentguard.approval.answers import PLAN_TOOL, Answer, Request, audit_fields
from agentguard.approval.request_records import KIND, OPEN, is_now, request_of
from agentguard.store import grants, records
from agentguard.store.protocol import Store
from agentguard.store.records import Record
from agentguard.store.tenants import tenant_of


@dataclass(frozen=True)
class Outcome:
    """What has become of a request, as far as the store knows.

    Its `state` is one of these:

    - `waiting`: nobody has answered yet.
    - `answered`: there is an answer, which the call has not yet taken up.
    - `ran`: the gate let the call run. Whether the tool succeeded is in the audit log.
    - `blocked`: it was refused, or was denied after its approval.
    - `expired` or `withdrawn`: time ran out, or the call stopped waiting. It did not run.
    - `unknown`: there is no such request, or its call ended just as it took the answer.

    Attributes:
        state: How far the request has come.
        answer: The `choice` of the answer, if there is one.
        who: Who answered.
        remembered: The rules that were stored as grants because of the answer.
        reason: Why the call was blocked.
        edited: The names of the arguments that the answer changed.
    """

    state: Literal["waiting", "answered", "ran", "blocked", "expired", "withdrawn", "unknown"]
    answer: str | None = None
    who: str | None = None
    remembered: tuple[str, ...] = ()
    reason: str | None = None
    edited: tuple[str, ...] = ()


class Approvals:
    """The requests for approval that wait in a store.

    Prefer `gate.approvals`, which also audits each answer. Every method raises `StoreError` if the
    store cannot be used.

    Args:
        store: The store in which the requests wait.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tenant = tenant_of(store)
        self._note: Callable[..., None] | None = None
        self._checked_rule: Callable[[str, str], str] | None = None

    def pending(self, *, user: str | None = None) -> list[Request]:
        """List the requests that can still be answered.

        Args:
            user: List only the requests from this user's sessions.

        Returns:
            The requests, with the nearest deadline first.
        """
        waiting = [
            request_of(id, record, self._tenant)
            for id, record in records.read_all(self._store, KIND).items()
            if is_now(record, "pending")
            and (user is None or record["session"]["user"] == str(user))
        ]
        return sorted(waiting, key=lambda request: request.deadline)

    def get(self, id: str) -> Request | None:
        """Look up one request.

        Args:
            id: The id of the request.

        Returns:
            The request, or None if it is unknown or can no longer be answered.
        """
        record = records.read(self._store, KIND, id)
        return (
            request_of(id, record, self._tenant) if record and is_now(record, "pending") else None
        )

    def answer(self, id: str, answer: Answer) -> bool:
        """Answer a request.

        The grant from an "always" or a "never" is stored at once, since the call may never resume.

        Args:
            id: The id of the request.
            answer: What the person said.

        Returns:
            Whether the answer was accepted. It is not if the request is unknown, already answered,
            withdrawn or expired. Nor is it if the answer does not qualify: the request then goes on
            waiting, and `Request.why_not` gives the reason.

        Raises:
            PolicyError: The answer's `rule` cannot be read.
        """
        request, problem, remembered = self._answer(id, answer)
        if request and self._note:
            session = request.session
            whose = {"session": session.id, "agent": session.agent, "user": session.user}
            self._note(
                "answer",
                {key: name for key, name in whose.items() if name},
                call_id=request.call.id,
                tool=request.call.tool,
                arguments={**request.call.arguments, **(answer.arguments or {})},
                proposed=request.call.arguments if answer.arguments else None,
                rule=request.decision.rule,
                outcome="rejected" if problem else "accepted",
                error=problem,
                **audit_fields(answer, remembered),
            )
        return request is not None and problem is None

    def outcome(self, id: str) -> Outcome:
        """Find out what has become of a request.

        Args:
            id: The id of the request.

        Returns:
            What the store knows. It keeps that for a week after the request's deadline.
        """
        record = records.read(self._store, KIND, id)
        if record is None:
            return Outcome("unknown")
        state: Any = record["state"]
        if state in OPEN and time.time() >= record["deadline"]:
            state = "expired"
        state = record.get("outcome") or {"pending": "waiting", "spent": "unknown"}.get(
            state, state
        )
        given = request_records.given(record)
        remembered, edited = tuple(record.get("remembered", ())), tuple(given.get("edited", ()))
        return Outcome(
            state, given.get("choice"), given.get("who"), remembered, record.get("reason"), edited
        )

    def _answer(
        self, id: str, answer: Answer
    ) -> tuple[Request | None, str | None, tuple[str, ...]]:
        """The request if it was waiting, why the answer does not qualify, and what was stored."""
        if not isinstance(answer, Answer):
            raise TypeError(f"expected an Answer such as Answer.ONCE, not {answer!r}")
        if answer.rule and self._checked_rule:
            answer = replace(answer, rule=self._checked_rule(answer.rule, _verdict(answer)))
        request: Request | None = None
        problem, rules = None, tuple[str, ...]()

        def change(record: Record | None) -> Record | None:
            nonlocal request, problem, rules
            if record is None or not is_now(record, "pending"):
                request = None
                return record
            request = request_of(id, record, self._tenant)
            if problem := request.why_not(answer):
                return record
            rules = self._lasting_rules(request, answer)
            return request_records.answered(record, answer)

        asked = records.update(self._store, KIND, id, change) or {}
        if request is None or problem or not rules:
            return request, problem, ()
        for rule in rules:
            # A workbench's request names the rules that it shares with the others.
            user = None if rule in asked.get("shared", ()) else request.session.user
            grants.put(self._store, rule, _verdict(answer), user, answer.seconds, answer.who)
        # Only now: a call that finds no such mark stores the rules itself.
        records.update(self._store, KIND, id, lambda old: old and old | {"remembered": [*rules]})
        return request, None, rules

    def _lasting_rules(self, request: Request, answer: Answer) -> tuple[str, ...]:
        if answer.choice not in ("always", "never") or request.call.tool == PLAN_TOOL:
            return ()
        if answer.approves and not request.can_remember(answer):
            return ()
        if not answer.rule:
            return request.would_allow if answer.approves else request.would_deny
        # Without a gate a rule cannot be checked here, and is left to the call.
        return (answer.rule,) if self._checked_rule else ()


def _verdict(answer: Answer) -> str:
    return "allow" if answer.approves else "deny"
