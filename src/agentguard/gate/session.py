"""One agent run."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from agentguard.approval.answers import Answer
from agentguard.approval.stored import StoreApprover
from agentguard.core.actions import Action, Fetch, Read, Submit, Write
from agentguard.core.calls import SessionInfo, ToolCall
from agentguard.core.decision import Decision, Finding, Verdict, settle
from agentguard.core.errors import Blocked, PolicyError, StoreError
from agentguard.core.values import fingerprint, map_text
from agentguard.gate import frames, recording
from agentguard.gate.admission import Admission
from agentguard.gate.asking import adrive, drive
from agentguard.gate.memory import Memory
from agentguard.gate.permit import Permit, RunningCall
from agentguard.policy.boundaries import denial
from agentguard.policy.deciding import Question
from agentguard.policy.references import referenced
from agentguard.policy.rules import RuleSet, parse, tool_pattern
from agentguard.policy.standing import Standing
from agentguard.store import stops

if TYPE_CHECKING:
    from agentguard.gate.credentials import Scrubber
    from agentguard.gate.gate import Gate
    from agentguard.gate.planning import Proposal
    from agentguard.policy.plans import Step

A = TypeVar("A", bound=Action)


class Session:
    """An agent and user, with their grants, their plan and what they have seen.

    Made by `Gate.session`. Inside `with`, calls belong to it; elsewhere pass `session=`.
    """

    def __init__(
        self,
        gate: Gate,
        info: SessionInfo,
        *,
        stored: bool = False,
        chat: str | None = None,
        parent: Session | None = None,
        tools: Iterable[str] | None = None,
        deny: Iterable[str] = (),
    ) -> None:
        self.gate = gate
        self._info = info
        self._chat = chat
        self._line: tuple[Session, ...] = (*(parent._line if parent else ()), self)
        key = fingerprint(info.id, info.user) if stored else None
        self._memory: Memory = parent._memory if parent else Memory(gate.store, key)
        self._tools = None if tools is None else tuple(map(tool_pattern, _listed(tools)))
        self._denied = RuleSet(parse(rule, Verdict.DENY, gate.paths) for rule in _listed(deny))
        self._stop: Finding | None = None
        self._cached: tuple[object, Standing] | None = None
        whose = {"session": info.id, "agent": info.agent, "user": info.user, "chat": chat}
        self._for_audit: dict[str, Any] = {key: name for key, name in whose.items() if name}

    @property
    def id(self) -> str:
        return self._info.id

    @property
    def agent(self) -> str | None:
        return self._info.agent

    @property
    def user(self) -> str | None:
        return self._info.user

    @property
    def stopped(self) -> bool:
        """Whether it may do nothing: it or the gate is stopped, or the policy is off or expired."""
        return self._closed() is not None

    @property
    def plan(self) -> tuple[Step, ...]:
        """The approved steps that are left, with `times` counting down."""
        return tuple(step for step in self._standing().plan if step.times)

    @property
    def current_call(self) -> ToolCall | None:
        """The call whose body is running here. Pass it as `call=` from other threads."""
        return permit.call if (permit := self._running()) else None

    def __repr__(self) -> str:
        return f"Session(id={self.id!r}, agent={self.agent!r}, user={self.user!r})"

    def __enter__(self) -> Self:
        frames.active.set(frames.Frame(self, None, frames.active.get()))
        return self

    def __exit__(self, *_: object) -> None:
        if (frame := frames.active.get()) and frame.session is self:
            frames.active.set(frame.outer)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def check(self, action: Action, *, call: ToolCall | None = None) -> Decision:
        """Decide an action under the current call. Runs nothing, asks nobody, writes nothing."""
        question = self._admission(action, call).question
        return self.gate._regime.assess(question, self._standing()).decision

    def require(self, action: A, *, call: ToolCall | None = None) -> A:
        """Decide, ask about and audit what a body has come upon, such as a redirect.

        Returns the action as it was checked, and raises `Blocked` to refuse. The call's own
        approval does not cover it.
        """
        return _checked(action, drive(self._admission(action, call)))

    async def arequire(self, action: A, *, call: ToolCall | None = None) -> A:
        """`require`, without blocking the event loop."""
        return _checked(action, await adrive(self._admission(action, call)))

    def record_refusal(
        self, fetch: Fetch, decision: Decision, *, call: ToolCall | None = None
    ) -> None:
        """Audit a request that the body has refused itself, as after `hosts.check_address`."""
        call = call or self.current_call
        decision = replace(decision, reason=self.scrub(decision.reason))
        self.gate.record(
            "action",
            session=self,
            call_id=call and call.id,
            tool=call and call.tool,
            actions=[{"type": "fetch", "target": self.scrub(f"{fetch.method} {fetch.url}")}],
            **recording.about_decision(decision, "blocked", None),
        )

    def propose(
        self, steps: Iterable[Step | Mapping[str, Any]], *, call_id: str | None = None
    ) -> tuple[Step, ...]:
        """Put a plan to a person, in place of any earlier one. Returns the steps as approved.

        Raises `Blocked` if a step crosses a boundary, or the plan is not approved.
        """
        return drive(self._proposal(steps, call_id))

    async def apropose(
        self, steps: Iterable[Step | Mapping[str, Any]], *, call_id: str | None = None
    ) -> tuple[Step, ...]:
        """`propose`, without blocking the event loop."""
        return await adrive(self._proposal(steps, call_id))

    def stop(self, reason: str | None = None) -> None:
        """End this session and those under it, for good."""
        self._stop = stopped_by("This session", reason)
        with suppress(StoreError):  # It holds in this process all the same.
            self._memory.change(
                lambda state: state | {"stops": {**state["stops"], self.id: reason}}
            )
        self.gate._stopped(self, reason)

    def raise_if_stopped(self) -> None:
        """For a body that has waited: raises `Blocked`, with the reason, if `stopped`."""
        if closed := self._closed():
            raise Blocked(settle([closed]))

    def on_stop(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call back once, on any thread, when it is stopped. Returns the way to cancel that."""
        return self._watch(lambda _: callback())

    def set_secret(self, name: str, value: str) -> None:
        """Give the value of a secret whose source is `session`. It is kept only in memory."""
        secret = self.gate.policy.secrets.get(name)
        if secret is None or secret.source != "session":
            raise PolicyError(f'the policy has no [secrets.{name}] with source = "session"')
        self._memory.secrets[name] = value

    def scrub(self, text: str) -> str:
        """`text` with references in place of the values of the policy's secrets.

        The gate does this to results. A body that cuts or searches text should do it first.
        """
        scrubber = self._scrubber()
        return scrubber.text(text) if scrubber else text

    def record_usage(self, *, input: int, output: int) -> None:
        """Add the tokens of one request to the model. Later audit events carry the total."""
        so_far = self._for_audit.get("tokens", {"input": 0, "output": 0})
        total = {"input": so_far["input"] + input, "output": so_far["output"] + output}
        self._for_audit = self._for_audit | {"tokens": total}
        self.gate._recorder.note("usage", self, {})

    def _running(self) -> Permit | None:
        return next((p for p in frames.running(self.gate) if p._session is self), None)

    def _admission(self, action: Action, call: ToolCall | None) -> Admission:
        permit = (
            call._permit if isinstance(call, RunningCall) else None if call else self._running()
        )
        approver = self.gate._approver
        if permit is None:
            call = call or ToolCall("session", {}, os.urandom(8).hex())
            question = Question(
                call.tool, call.arguments, call.id, self.gate._tool(call.tool).spec, {}
            )
        else:
            found = permit._found
            changes = {"arguments": found.arguments, "secrets": found.secrets, "running": True}
            question = replace(permit._question, defaulted=(), **changes)  # type: ignore[arg-type]
            # A running body cannot take part in a framework's pause.
            if not isinstance(permit._approver, StoreApprover):
                approver = permit._approver
        question.action = action
        if scrubber := self._scrubber():
            # Judged, shown and audited with references in place of the values that the body holds.
            question.action = map_text(action, lambda text, _: scrubber.text(text))
            judged = question.action
            if isinstance(judged, Fetch | Submit):
                judged = replace(judged, details=())
            question.secrets |= referenced(judged)
        return Admission(self, question, approver)

    def _scrubber(self) -> Scrubber | None:
        policy, known = self.gate._regime.policy, self._memory.secrets
        if not policy.secrets and not known:
            return None
        from agentguard.gate.credentials import Scrubber

        return Scrubber(policy, known)

    def _proposal(self, steps: Iterable[Step | Mapping[str, Any]], call_id: str | None) -> Proposal:
        from agentguard.gate.planning import Proposal

        if permit := self._running():
            return Proposal(self, steps, call_id or permit._question.id, permit._approver)
        return Proposal(self, steps, call_id or os.urandom(8).hex(), self.gate._approver)

    def _watch(self, callback: Callable[[Finding], object]) -> Callable[[], None]:
        return self.gate._watch.add(self._closed, callback)

    def _closed(self) -> Finding | None:
        return self.gate._regime.closed(self._standing())

    def _remember(self, rules: tuple[str, ...], answer: Answer) -> None:
        verdict = Verdict.ALLOW if answer.approves else Verdict.DENY
        for rule in rules:
            if answer.choice != "session":
                self.gate.grants.add(
                    rule, verdict, user=self.user, seconds=answer.seconds, by=answer.who
                )
                continue
            text = parse(rule, verdict, self.gate.paths, remembered=True).text
            self._memory.grant(self.id, text, answer.seconds and time.time() + answer.seconds)

    def _standing(self, *, fresh: bool = False) -> Standing:
        """Worked out again only when the store, the gate or its own memory has changed."""
        gate, cached = self.gate, self._cached
        try:
            key = (gate.store.revision(), gate._epoch, self._memory.changes)
            if fresh or cached is None or cached[0] != key:
                cached = self._cached = (key, self._work_out_standing(fresh))
        except Exception as error:
            reason = f"Grants and stops cannot be read, so nothing may run until they can: {error}"
            return Standing(self._info, stop=denial(reason, "store.unavailable"))
        return cached[1]

    def _work_out_standing(self, fresh: bool) -> Standing:
        gate, line = self.gate, self._line
        view, state = gate._shared.view(fresh=fresh), self._memory.read()
        ids = {session.id for session in line}
        own = [(rule, "allow", expires) for id, rule, expires in state["grants"] if id in ids]
        grants = gate._regime.remembered((*view.grants.get(self.user, ()), *own))
        targets = frozenset().union(*(stops.targets(session._info) for session in line))
        stored = (
            stopped_by("This agent", why) for key, why in view.stops.items() if key in targets
        )
        ended = (stopped_by("This session", why) for id, why in state["stops"].items() if id in ids)
        plan: tuple[Step, ...] = ()
        if state["plan"]:
            from agentguard.policy.plans import Step

            plan = tuple(Step.model_construct(**step) for step in state["plan"])
        return Standing(
            session=self._info,
            chat=self._chat,
            agents=tuple(dict.fromkeys(session.agent for session in line)),
            scopes=tuple(session._tools for session in line if session._tools is not None),
            rules=tuple(r for r in (grants, *(session._denied for session in line)) if r.rules),
            stop=next(
                filter(None, (gate._stop, *(session._stop for session in line), *ended, *stored)),
                None,
            ),
            untrusted=state["untrusted"],
            private=state["private"],
            used=state["used"],
            plan=plan,
        )


def stopped_by(what: str, reason: str | None) -> Finding:
    why = f" ({reason})" if reason else ""
    return denial(f"{what} has been stopped{why}. Make no further calls.", "stopped")


def _listed(items: Iterable[str]) -> Iterable[str]:
    return [items] if isinstance(items, str) else items


def _checked(action: A, permit: Permit) -> A:
    effect = next(iter(permit._found.effects), None)
    if effect and effect.host and isinstance(action, Fetch):
        return cast(A, replace(action, url=permit._session.gate.hosts.normalize(action.url)))
    if effect and isinstance(action, Read | Write) and len(effect.paths) == 1 and not action.glob:
        return cast(A, replace(action, path=effect.paths[0]))
    return action
