"""What a person can do from the page. Each command is a JSON body, checked before it runs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agentguard.approval.answers import Answer, Choice, Request
from agentguard.approval.terminal import account_name
from agentguard.browser.panel.views import steps_of
from agentguard.core.decision import Verdict
from agentguard.core.text import quoted
from agentguard.gate import Gate
from agentguard.guards.domains.entries import normalize_entry
from agentguard.policy.engine.rules import HOST
from agentguard.store import stops

_TOO_LATE = (
    "This request no longer waits: it was answered elsewhere, withdrawn, or ran out of time."
)


class CommandRefused(Exception):
    """A command is well formed, but cannot be executed. Its text is for the person."""


class PanelCommand(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", str_strip_whitespace=True)

    @abstractmethod
    def execute(self, gate: Gate) -> None: ...


class AnswerRequest(PanelCommand):
    id: str
    choice: Choice
    note: str = Field("", max_length=2000)
    keep: list[int] | None = None
    """For a plan: the places of the steps to approve. The steps themselves come from the store."""

    def execute(self, gate: Gate) -> None:
        request = gate.approvals.get(self.id)
        if request is None:
            raise CommandRefused(_TOO_LATE)
        if Answer(self.choice) not in request.options:
            raise CommandRefused(f"This request cannot be answered with `{self.choice}`.")
        answer = Answer(self.choice, who=_who(), note=self.note or None, steps=self._steps(request))
        # The note may be a condition, as in "not on main", which nothing would enforce.
        if answer.approves and answer.note:
            raise CommandRefused("A note goes only with a refusal. Clear it to approve.")
        if not gate.approvals.answer(self.id, answer):
            raise CommandRefused(request.why_not(answer) or _TOO_LATE)

    def _steps(self, request: Request) -> tuple[Mapping[str, Any], ...] | None:
        if self.keep is None:
            return None
        kept, places = set(self.keep), set(range(len(steps_of(request))))
        if not kept or not kept <= places:
            raise CommandRefused("Keep at least one of the plan's own steps, or cancel it.")
        if kept == places:
            return None
        return tuple(request.call.arguments["steps"][place] for place in sorted(kept))


class AddHost(PanelCommand):
    host: str = Field(max_length=2000)
    verdict: Literal["allow", "deny"]
    user: str = Field("", max_length=200)

    def execute(self, gate: Gate) -> None:
        host, user = normalize_entry(self.host), self.user or None
        decision = gate.hosts.check(f"https://{host}/")
        if self.verdict == "allow" and decision.verdict is Verdict.DENY:
            raise CommandRefused(
                f"Allowing {quoted(host)} here would have no effect. {decision.reason}"
            )
        rule = f"{HOST}({host})"
        added = gate.grants.add(rule, self.verdict, user=user, by=_who())
        _record(gate, "added", rule, self.verdict, user)
        for grant in gate.grants.list():
            if (grant.rule, grant.user) == (rule, user) and grant.id != added:
                RemoveGrant(id=grant.id).execute(gate)


class RemoveGrant(PanelCommand):
    id: str

    def execute(self, gate: Gate) -> None:
        grant = next((each for each in gate.grants.list() if each.id == self.id), None)
        if grant is None or not gate.grants.revoke(self.id):
            raise CommandRefused("That entry has been removed already.")
        _record(gate, "revoked", grant.rule, grant.verdict.value, grant.user)


class StopAll(PanelCommand):
    def execute(self, gate: Gate) -> None:
        gate.stop(f"by {_who()}", everywhere=True)


class LiftStop(PanelCommand):
    model_config = ConfigDict(str_strip_whitespace=False)

    target: str

    def execute(self, gate: Gate) -> None:
        if self.target == stops.EVERYONE:
            gate.resume(everywhere=True)
        elif stops.resume(gate.store, self.target):
            gate.record("resume", reason=f"Only {self.target}.")


COMMANDS: dict[str, type[PanelCommand]] = {
    "answer": AnswerRequest,
    "learn": AddHost,
    "forget": RemoveGrant,
    "stop": StopAll,
    "resume": LiftStop,
}


def _who() -> str:
    return f"{account_name()} at the panel"


def _record(gate: Gate, outcome: str, rule: str, verdict: str, user: str | None) -> None:
    gate.record("grant", outcome=outcome, rule=rule, verdict=verdict, user=user, answered_by=_who())
