"""What a person can do from the page. Each command is a JSON body, checked before it runs."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from agentguard.approval.answers import Answer, Choice, Request
from agentguard.browser.panel.denials import LearnedDenials
from agentguard.browser.panel.parts import Part, parts_of
from agentguard.browser.panel.state import PanelState
from agentguard.browser.panel.views import steps_of
from agentguard.core.decision import Verdict
from agentguard.core.errors import StoreError
from agentguard.core.text import printable, quoted
from agentguard.guards.domains.entries import normalize_entry
from agentguard.policy.engine.rules import HOST
from agentguard.store import session_grants, stops

_TOO_LATE = (
    "This request no longer waits: it was answered elsewhere, withdrawn, or ran out of time."
)
_GONE = "That entry has been removed already."


class CommandRefused(Exception):
    """A command is well formed, but cannot be executed. Its text is for the person."""


class PanelCommand(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @abstractmethod
    def execute(self, panel: PanelState) -> None: ...


class _OnPart(PanelCommand):
    tenant: str = ""

    def part(self, panel: PanelState) -> Part:
        if (part := parts_of(panel.gate).get(self.tenant)) is None:
            raise CommandRefused(f"This panel has no tenant {quoted(self.tenant)}.")
        return part


class AnswerRequest(_OnPart):
    id: str
    choice: Choice
    note: str = Field("", max_length=2000)
    keep: list[int] | None = None
    """For a plan: the places of the steps to approve."""
    edits: dict[str, str] = {}
    """New values, as typed: text for an argument that is text, and otherwise JSON."""

    def execute(self, panel: PanelState) -> None:
        approvals = self.part(panel).approvals
        if (request := approvals.get(self.id)) is None:
            raise CommandRefused(_TOO_LATE)
        if Answer(self.choice) not in request.options:
            raise CommandRefused(f"This request cannot be answered with `{self.choice}`.")
        if self.edits and self.choice != "once":
            raise CommandRefused("Changed arguments go only with `Allow once`.")
        answer = replace(
            panel.approval,
            choice=self.choice,
            note=self.note.strip() or None,
            steps=self._steps(request),
            arguments={name: self._value(request, name) for name in self.edits} or None,
        )
        # The note may be a condition, as in "not on main", which nothing would enforce.
        if answer.approves and answer.note:
            raise CommandRefused("A note goes only with a refusal. Clear it to approve.")
        if not approvals.answer(self.id, answer):
            raise CommandRefused(request.why_not(answer) or _TOO_LATE)

    def _steps(self, request: Request) -> tuple[int, ...] | None:
        if self.keep is None:
            return None
        kept, places = set(self.keep), set(range(len(steps_of(request))))
        if not kept or not kept <= places:
            raise CommandRefused("Keep at least one of the plan's own steps, or cancel it.")
        return None if kept == places else tuple(sorted(kept))

    def _value(self, request: Request, name: str) -> Any:
        if isinstance(request.call.arguments.get(name, ""), str):
            return self.edits[name]
        try:
            return from_json(self.edits[name], allow_inf_nan=False)
        except ValueError:
            advice = 'Write it as JSON, such as 12.5, true, "text" or ["a", "b"].'
            raise CommandRefused(f"The new {quoted(name)} cannot be read. {advice}") from None


class AddHost(_OnPart):
    host: str = Field(max_length=2000)
    verdict: Literal["allow", "deny"]
    user: str = Field("", max_length=200)

    def execute(self, panel: PanelState) -> None:
        part, host, user = self.part(panel), normalize_entry(self.host), self.user.strip() or None
        rule, grants = f"{HOST}({host})", part.grants.list()
        replaced = [grant for grant in grants if (grant.rule, grant.user) == (rule, user)]
        if self.verdict == "allow":
            others = (grant for grant in grants if grant not in replaced)
            denial = LearnedDenials(others).over(host, user)
            if panel.knows_policy:
                decision = panel.gate.hosts.check(f"https://{host}/")
                denial = decision.reason if decision.verdict is Verdict.DENY else denial
            if denial:
                raise CommandRefused(f"Allowing {quoted(host)} would have no effect. {denial}")
        added = part.grants.add(rule, self.verdict, user=user, by=panel.approval.who)
        fields = {"rule": rule, "verdict": self.verdict, "user": user}
        part.record("grant", outcome="added", **fields, answered_by=panel.approval.who)
        for grant in replaced:
            if grant.id != added:
                RemoveGrant(tenant=self.tenant, id=grant.id).execute(panel)


class RemoveGrant(_OnPart):
    id: str

    def execute(self, panel: PanelState) -> None:
        part = self.part(panel)
        grant = next((each for each in part.grants.list() if each.id == self.id), None)
        if grant is None or not part.grants.revoke(self.id):
            raise CommandRefused(_GONE)
        fields = {"rule": grant.rule, "verdict": grant.verdict.value, "user": grant.user}
        part.record("grant", outcome="revoked", **fields, answered_by=panel.approval.who)


class RemoveSessionGrant(_OnPart):
    id: str

    def execute(self, panel: PanelState) -> None:
        part = self.part(panel)
        grant = next((g for g in session_grants.listed(part.store) if g.id == self.id), None)
        if grant is None or not session_grants.revoke(part.store, self.id):
            raise CommandRefused(_GONE)
        whose = {"session": grant.session.id, "user": grant.session.user}
        fields = {"rule": grant.rule, "verdict": "allow", **whose}
        part.record("grant", outcome="revoked", **fields, answered_by=panel.approval.who)


class StopAll(PanelCommand):
    def execute(self, panel: PanelState) -> None:
        try:
            panel.gate.stop(f"by {panel.approval.who} at the panel", everywhere=True)
        except StoreError as error:
            panel.failed_stop = printable(f"The store failed: {error}.")
            panel.gate.record("stop", outcome="error", error=f"No other program was told: {error}")
            raise
        panel.failed_stop = ""


class GiveUpStop(PanelCommand):
    """A stop that failed has still stopped the panel's own gate."""

    def execute(self, panel: PanelState) -> None:
        if panel.failed_stop:
            panel.failed_stop = ""
            panel.gate.resume()


class LiftStop(_OnPart):
    target: str

    def execute(self, panel: PanelState) -> None:
        part = self.part(panel)
        if self.target in stops.in_force(part.store) and not part.store.get(
            stops.KIND, self.target
        ):
            raise CommandRefused("It is for every tenant. Lift it with `agentguard resume`.")
        if (self.tenant, self.target) == ("", stops.EVERYONE):
            panel.gate.resume(everywhere=True)
            panel.failed_stop = ""
        elif stops.resume(part.store, self.target):
            part.record("resume", reason=f"Only {self.target}.")


COMMANDS: dict[str, type[PanelCommand]] = {
    "answer": AnswerRequest,
    "learn": AddHost,
    "forget": RemoveGrant,
    "forget-for-session": RemoveSessionGrant,
    "stop": StopAll,
    "give-up": GiveUpStop,
    "resume": LiftStop,
}
