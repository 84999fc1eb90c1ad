"""What a gate and its sessions hold. `Gate` and `Session` are the public faces of these."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, ClassVar, TypeVar

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.approval.stored import RequestTable
from agentguard.audit.recorder import Recorder
from agentguard.core.actions import Action, target_of
from agentguard.core.attributes import checked_attrs
from agentguard.core.calls import SessionInfo, ToolSpec
from agentguard.core.decision import Decision, Finding, Verdict, settle
from agentguard.core.errors import Blocked, StoreError
from agentguard.core.values import fingerprint
from agentguard.gate import marked_files
from agentguard.gate.checkpointing import Checkpoints
from agentguard.gate.credentials import Scrubber
from agentguard.gate.memory import SessionMemory
from agentguard.gate.signatures import GuardedTool, Signature, guarded_tool, normalized
from agentguard.gate.spending import Accounts
from agentguard.gate.stopping import StopWatcher, stopped_by
from agentguard.gate.store_cache import StoreCache
from agentguard.policy.active import ActivePolicies
from agentguard.policy.engine.boundaries import denial
from agentguard.policy.engine.inputs import SessionSnapshot, TargetGrant
from agentguard.policy.engine.rules import RuleSet, parse, tool_pattern
from agentguard.policy.grants import Grants, checked_rule
from agentguard.policy.schema.steps import Step
from agentguard.store import MemoryStore, Store, stops

T = TypeVar("T")

_OTHER_GATE = denial(
    "This tool belongs to one gate, and was called inside a session of another, whose user and "
    "limits it cannot see. Tell the operator: open a session of the tool's own gate, or leave "
    "gate= out of @guarded so that the tool follows the active session.",
    "session.other_gate",
)
NO_SESSION = denial(
    "This call is in no session, and the gate requires one. Tell the operator: make it inside "
    "`with gate.session(...)`, or pass session= where a thread or a framework loses that.",
    "session.required",
)


class GateState:
    any_built: ClassVar[bool] = False
    """Whether the program has built a gate of its own."""

    def __init__(
        self,
        policies: ActivePolicies,
        store: Store,
        recorder: Recorder,
        approver: Approver | None,
        *,
        implicit: bool,
    ) -> None:
        self.policies = policies
        self.store = store
        self.recorder = recorder
        self.tracing = recorder.tracing
        self.approver = approver
        self.on_pending: Callable[[Request], object] | None = None
        self.implicit = implicit
        """The library made it for itself."""
        self.approvals = RequestTable(store, recorder.note, checked_rule)
        self.cache = StoreCache(store, recorder)
        self.checkpoints = Checkpoints(policies.own_files)
        self.watcher = StopWatcher()
        self.tools: dict[str, GuardedTool] = {}
        self.stop: Finding | None = None
        self.epoch = object()
        """Replaced whenever something outside the store changes what sessions may do."""
        self.default_session = SessionState(self, SessionInfo())
        self.default_session.root = os.urandom(8).hex()
        self.misplaced_session = SessionState(self, SessionInfo())
        """Stands in, and refuses everything, where only another gate's session is active."""
        self.misplaced_session.stop = _OTHER_GATE

    def tool(self, name: str, spec: ToolSpec | None = None, function: object = None) -> GuardedTool:
        """What the program's code says about a tool."""
        known = guarded_tool(function) or self.tools.get(name) or GuardedTool(name, None)
        if callable(function) and not guarded_tool(function):
            with suppress(ValueError, TypeError):  # Some built-in functions have no signature.
                defaults = {**known.defaults, **Signature(function).defaults}
                known = replace(known, defaults=defaults, function=function)
        return replace(known, name=name, spec=normalized(spec) if spec else known.spec)

    async def off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        """For whatever may wait for the store, which must not hold up the event loop."""
        import asyncio  # Slow to load, and sync programs do without it.

        if isinstance(getattr(self.store, "shared", self.store), MemoryStore):
            return work(*arguments)
        return await asyncio.to_thread(work, *arguments)

    def announce_stop(
        self, session: SessionState | None, reason: str | None, *, everywhere: bool = False
    ) -> None:
        """End what waits or runs under a session that has been stopped, or under all."""
        self.epoch = object()
        self.watcher.poll()
        self.recorder.note("stop", session.audit_fields if session else {}, reason=reason)

        def is_under(asker: SessionInfo) -> bool:
            return not session or session.info.id in session.memory.ancestors.get(
                asker.id, [asker.id]
            )

        with suppress(StoreError):  # The stop itself holds without the store.
            self.approvals.withdraw_all(is_under, everywhere=everywhere)


class SessionState:
    face: Any
    """The `Session` that the program holds."""

    def __init__(
        self,
        gate: GateState,
        info: SessionInfo,
        *,
        stored: bool = False,
        chat: str | None = None,
        parent: SessionState | None = None,
        tools: Iterable[str] | None = None,
        deny: Iterable[str] = (),
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.gate = gate
        self.info = info
        self.chat = chat
        self.stored = stored
        """It was given an id, by which it can be resumed."""
        self.carried: dict[str, dict[str, str]] = {}
        """By tool, the arguments that its earlier calls have set for the next, such as a folder."""
        self.open_blocks: list[None] = []
        """An item for each `with` block that it is in. A list, since threads share it."""
        self.on_end: list[Callable[[], object]] = []
        """Each is called once, when the last of those blocks is left."""
        self.lineage: tuple[SessionState, ...] = (*(parent.lineage if parent else ()), self)
        """The sessions above it, the outermost first, and then itself."""
        self.root: str | None = (parent.root or parent.info.id) if parent else None
        """For replay: the session whose memory it has, where its own id does not say."""
        key = fingerprint(info.id, info.user) if stored else None
        self.memory: SessionMemory = parent.memory if parent else SessionMemory(gate.store, key)
        self.accounts = Accounts(gate.store, self.memory)
        self.attrs: Mapping[str, Any] | None = parent.attrs if parent else None
        """None if the host gave none, so that a stored session goes by those that it has kept."""
        if attrs is not None and parent is None:
            self.attrs = checked_attrs(attrs)
            self.memory.keep_attrs(self.attrs)
        elif attrs and parent and checked_attrs(attrs).items() - parent.snapshot().attrs.items():
            raise ValueError("a sub-session has the same attributes as its parent")
        self.tools = None if tools is None else tuple(map(tool_pattern, _listed(tools)))
        denied = tuple(_listed(deny))
        self.denied = RuleSet(parse(rule, Verdict.DENY, gate.policies.paths) for rule in denied)
        given = frozenset((self.attrs or {}).items())
        self.opened_with = (info.agent, info.user, chat, parent, self.tools, denied, given)
        """Equal for sessions that differ only in their id."""
        self.heard: set[str] = set()
        """Fingerprints of the tasks that it has been given."""
        self.stop: Finding | None = None
        whose = {"session": info.id, "agent": info.agent, "user": info.user, "chat": chat}
        self.audit_fields: dict[str, Any] = {key: name for key, name in whose.items() if name}
        self._cached: tuple[object, SessionSnapshot] | None = None

    def snapshot(self, *, fresh: bool = False) -> SessionSnapshot:
        """Taken anew only when the store, the gate or its own memory has changed."""
        gate, cached = self.gate, self._cached
        try:
            key = (gate.store.revision(), gate.epoch, self.memory.changes)
            if fresh or cached is None or cached[0] != key:
                cached = self._cached = (key, self._take_snapshot(fresh))
        except Exception as error:
            reason = f"Grants and stops cannot be read, so nothing may run until they can: {error}"
            return SessionSnapshot(self.info, stop=denial(reason, "store.unavailable"))
        return cached[1]

    def closed(self) -> Finding | None:
        """Why it may do nothing at all."""
        return self.gate.policies.closed(self.snapshot())

    def raise_if_closed(self, *, fresh: bool = False) -> None:
        if closed := self.gate.policies.closed(self.snapshot(fresh=fresh)):
            raise Blocked(settle([closed]))

    def watch(self, callback: Callable[[Finding], object]) -> Callable[[], None]:
        """Call back once when it closes. Returns the way to cancel that."""
        return self.gate.watcher.add(self.closed, callback)

    def leave_block(self) -> None:
        with suppress(IndexError):
            self.open_blocks.pop()
            while not self.open_blocks:
                self.on_end.pop()()

    def scrubber(self) -> Scrubber | None:
        policy, known = self.gate.policies.policy, self.memory.secrets
        return Scrubber(policy, known) if policy.secrets or known else None

    def remember(self, answer: Answer, offered: tuple[str, ...]) -> tuple[str, ...]:
        """Keep an answer that is for more than one call. Returns the rules that were kept."""
        if answer.choice in ("once", "deny"):
            return ()
        rules = (answer.rule,) if answer.rule else offered
        verdict = Verdict.ALLOW if answer.approves else Verdict.DENY
        for rule in rules:
            if answer.choice == "session":
                text = parse(rule, verdict, self.gate.policies.paths, remembered=True).text
                expires = answer.seconds and time.time() + answer.seconds
                self.memory.grant("grants", self.info, [text, expires], text, answer.who)
            else:
                grants, user = Grants(self.gate.store), self.info.user
                grants.add(rule, verdict, user=user, seconds=answer.seconds, by=answer.who)
        return rules

    def record_own_decision(
        self,
        decision: Decision,
        tool: str | None,
        call_id: str | None = None,
        *,
        outcome: str = "blocked",
        arguments: Mapping[str, Any] | None = None,
        action: Action | None = None,
    ) -> None:
        """Audit what an adapter or enforcer has decided on grounds of its own."""
        if scrubber := self.scrubber():
            decision = replace(decision, reason=scrubber.text(decision.reason))
        actions = None
        if action is not None:
            kind, target = type(action).__name__.lower(), target_of(action)
            actions = [(kind, scrubber.text(target) if scrubber else target)]
        with suppress(Blocked):  # The caller has settled it, whether or not the sink works.
            self.gate.recorder.decision(
                "decision" if action is None else "action",
                self.audit_fields,
                decision,
                outcome,
                call_id=call_id or None,
                tool=tool or None,
                arguments=arguments,
                actions=actions,
            )

    def _take_snapshot(self, fresh: bool) -> SessionSnapshot:
        gate, lineage = self.gate, self.lineage
        shared, record = gate.cache.snapshot(fresh=fresh), self.memory.read()
        ids = {session.info.id for session in lineage}
        infos = [session.info for session in lineage]
        own = [(rule, "allow", end) for rule, end in self.memory.grants(record, "grants", infos)]
        grants = gate.policies.remembered((*shared.grants.get(self.info.user, ()), *own))
        targets = frozenset().union(*(stops.targets(session.info) for session in lineage))
        in_force = (
            gate.stop,
            *(session.stop for session in lineage),
            *(stopped_by("This session", why) for id, why in record["stops"].items() if id in ids),
            *(stopped_by("This agent", why) for key, why in shared.stops.items() if key in targets),
        )
        attrs = checked_attrs(record["attrs"]) if self.attrs is None else self.attrs
        return SessionSnapshot(
            info=self.info,
            chat=self.chat,
            agents=tuple(dict.fromkeys(session.info.agent for session in lineage)),
            scopes=tuple(session.tools for session in lineage if session.tools is not None),
            rules=tuple(r for r in (grants, *(session.denied for session in lineage)) if r.rules),
            stop=next(filter(None, in_force), None),
            untrusted=record["untrusted"],
            private=record["private"],
            files=record["files"],
            public=record["public"],
            ports=record["ports"],
            trust=self.memory.trust.reader(record["trust"], attrs),
            file_marks=lru_cache(256)(partial(marked_files.marks_of, gate.store)),
            target_grants=tuple(
                TargetGrant(
                    grant,
                    tool,
                    gate.policies.remembered(tuple((r, "allow", None) for r in rules)),
                    end,
                )
                for grant, tool, rules, end in self.memory.grants(record, "target_grants", infos)
            ),
            ledger=cache(self.accounts.read),
            plan=tuple(Step.model_construct(**step) for step in record["plan"]),
            attrs=attrs,
            dropped=tuple(Step.model_construct(**step) for step in record["dropped"]),
        )


def _listed(items: Iterable[str]) -> Iterable[str]:
    return [items] if isinstance(items, str) else items
