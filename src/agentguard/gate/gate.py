"""The gate: a policy with its guards, approver, store and audit sinks."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from agentguard.approval.answers import Approver
from agentguard.approval.stored import Approvals, withdraw
from agentguard.core.calls import SessionInfo, ToolSpec
from agentguard.core.decision import Decision, Finding, settle
from agentguard.core.errors import Blocked, PolicyError, StoreError
from agentguard.core.guard import Guard
from agentguard.core.text import printable
from agentguard.core.values import plain
from agentguard.gate import frames, recording
from agentguard.gate.admission import Admission
from agentguard.gate.asking import adrive, drive
from agentguard.gate.permit import Permit
from agentguard.gate.regime import Regime
from agentguard.gate.session import Session, stopped_by
from agentguard.gate.shared import Shared
from agentguard.gate.stopping import Watch
from agentguard.gate.tools import GuardedTool, guarded_tool, normalized
from agentguard.gate.tracing import OpenTelemetry, Tracing
from agentguard.policy.deciding import Question
from agentguard.policy.grants import Grants
from agentguard.policy.model import Policy
from agentguard.store import Store, open_store, stops

if TYPE_CHECKING:
    from agentguard.audit import AuditSink
    from agentguard.guards.domains import DomainMatcher
    from agentguard.guards.paths import PathSandbox

StrPath: TypeAlias = str | os.PathLike[str]

CENTRAL_VARIABLE = "AGENTGUARD_CENTRAL_POLICY"

_log = logging.getLogger("agentguard")


class Gate:
    """Decides, approves and audits tool calls. Safe across threads.

    With only a policy it writes no file and has no approver, so whatever asks is blocked.
    `central` is an administrator's policy, which `policy` can only tighten; by default, the file
    that AGENTGUARD_CENTRAL_POLICY names. `diagnostics` turns on OpenTelemetry, and
    `"arguments"` adds the redacted arguments to its spans.
    """

    _any_built: ClassVar[bool] = False
    _counts_as_built: ClassVar[bool] = True

    def __init__(
        self,
        policy: Policy,
        *,
        approver: Approver | None = None,
        audit: AuditSink | Iterable[AuditSink] | None = None,
        store: Store | StrPath | None = None,
        guards: Iterable[Guard] = (),
        central: Policy | StrPath | None = None,
        diagnostics: bool | Literal["arguments"] = False,
    ) -> None:
        # First, so that a program which survives a failure here does not get the default policy.
        Gate._any_built |= self._counts_as_built
        self._guards = _with_method("guards", guards, "judge")
        sinks = _with_method("audit", () if audit is None else audit, "emit")
        if not isinstance(policy, Policy):
            raise TypeError(f"Gate takes a Policy, such as Policy.load(path), not {policy!r}")
        if approver is not None and (not callable(approver) or isinstance(approver, type)):
            raise TypeError(
                f"approver= takes a callable, such as TerminalApprover(), not {approver!r}"
            )
        if diagnostics not in (True, False, "arguments"):
            raise TypeError(f'diagnostics= is True, False or "arguments", not {diagnostics!r}')
        self._approver = approver
        self._tracing = (
            OpenTelemetry(arguments=diagnostics == "arguments") if diagnostics else Tracing()
        )
        self._recorder = recording.Recorder(sinks, self._tracing)
        self.store = open_store(store)
        self.approvals = Approvals(self.store)
        self.grants = Grants(self.store)
        self._files = [os.fspath(path) for sink in sinks for path in getattr(sink, "paths", ())]
        self._files += filter(None, [getattr(self.store, "path", None)])
        self._hidden: list[str] = []
        self._shared = Shared(self.store)
        self._watch = Watch()
        self._tools: dict[str, GuardedTool] = {}
        self._stop: Finding | None = None
        self._epoch = object()
        central = central or os.environ.get(CENTRAL_VARIABLE) or None
        self._regime = self._prepare(policy, central)
        self._default_session = Session(self, SessionInfo())

    @property
    def policy(self) -> Policy:
        """The policy in force, with whatever a central one has locked."""
        return self._regime.policy

    @property
    def paths(self) -> PathSandbox:
        """The policy's sandbox, for a tool's body to open files through."""
        return self._regime.paths

    @property
    def hosts(self) -> DomainMatcher:
        """The policy's host lists, for a tool's body to check the address that it dials."""
        return self._regime.hosts

    @property
    def current_session(self) -> Session:
        """The active session, or else the gate's default one."""
        frame = frames.innermost(self)
        return frame.session if frame else self._default_session

    def register(
        self, tool: str, spec: ToolSpec, *, defaults: Mapping[str, Any] | None = None
    ) -> None:
        """Say what a tool does, and which values it takes for arguments that are left out."""
        self._tools[tool] = GuardedTool(tool, normalized(spec), dict(defaults or {}))

    def spec(self, tool: str) -> ToolSpec:
        """What the code and the policy together say about a tool."""
        return self._regime.local.tool(tool, self._tool(tool).spec).spec

    def check(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        session: Session | None = None,
        spec: ToolSpec | None = None,
    ) -> Decision:
        """Decide a call. Runs nothing, asks nobody and writes nothing."""
        admission = self._admission(self._tool(tool, spec), arguments or {}, call_id, session)
        return self._regime.assess(admission.question, admission.session._standing()).decision

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        function: Callable[..., Any],
        *,
        call_id: str | None = None,
        session: Session | None = None,
        spec: ToolSpec | None = None,
        approver: Approver | None = None,
    ) -> Any:
        """Take a call the whole way, and return the filtered `function(**checked_arguments)`."""
        if iscoroutinefunction(function):
            raise TypeError(f"{tool} is a coroutine function: use `await gate.acall(...)`")
        known = self._tool(tool, spec, function)
        admission = self._admission(known, arguments, call_id, session, approver)
        with self._tracing.call(admission.question):
            return drive(admission)._run(function)

    async def acall(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        function: Callable[..., Any],
        *,
        call_id: str | None = None,
        session: Session | None = None,
        spec: ToolSpec | None = None,
        approver: Approver | None = None,
    ) -> Any:
        """`call`, without blocking the event loop. A sync function runs on a thread."""
        known = self._tool(tool, spec, function)
        admission = self._admission(known, arguments, call_id, session, approver)
        with self._tracing.call(admission.question):
            return await (await adrive(admission))._arun(function)

    def authorize(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        call_id: str | None = None,
        session: Session | None = None,
        spec: ToolSpec | None = None,
        approver: Approver | None = None,
    ) -> Permit:
        """The first half of `call`, for a host that runs the tool itself."""
        return drive(self._admission(self._tool(tool, spec), arguments, call_id, session, approver))

    async def aauthorize(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        call_id: str | None = None,
        session: Session | None = None,
        spec: ToolSpec | None = None,
        approver: Approver | None = None,
    ) -> Permit:
        """`authorize`, without blocking the event loop."""
        known = self._tool(tool, spec)
        return await adrive(self._admission(known, arguments, call_id, session, approver))

    def session(
        self,
        *,
        agent: str | None = None,
        user: str | None = None,
        chat: str | None = None,
        id: str | None = None,
        parent: Session | None = None,
        tools: Iterable[str] | None = None,
        deny: Iterable[str] = (),
    ) -> Session:
        """Start an agent's run. Raises `Blocked` for a user or chat that the policy does not list.

        With an `id`, what it has seen and spent is kept in the store, and the same `id` resumes
        it. `tools` and `deny` narrow it. Under a `parent`, which is the default inside a tool's
        body, it can do nothing that the parent cannot.
        """
        user, chat = (None if name is None else str(name) for name in (user, chat))
        parent = parent or next((permit._session for permit in frames.running(self)), None)
        if parent is not None:
            if parent.gate is not self or user not in (None, parent.user):
                raise ValueError("a sub-session has the same gate and user as its parent")
            agent, user, chat = agent or parent.agent, parent.user, parent._chat
        info = SessionInfo(id or os.urandom(8).hex(), agent, user)
        session = Session(
            self, info, stored=bool(id), chat=chat, parent=parent, tools=tools, deny=deny
        )
        if (closed := session._closed()) and closed.rule.startswith("sender."):
            decision = settle([closed])
            self._recorder.note(
                "decision", session, recording.about_decision(decision, "blocked", None)
            )
            raise Blocked(decision)
        return session

    def plan_tool(self, *, asynchronous: bool = False) -> Callable[..., Any]:
        """`session.propose` as a function, `propose_plan`, to give to the model in plan mode."""
        from agentguard.gate.planning import plan_tool

        return plan_tool(self, asynchronous=asynchronous)

    def stop(self, reason: str | None = None, *, everywhere: bool = False) -> None:
        """Stop all this gate's sessions or, `everywhere`, all that share its store."""
        if everywhere:
            stops.stop(self.store, reason=reason)
        else:
            self._stop = stopped_by("The gate", reason)
        self._stopped(None, reason, everywhere=everywhere)

    def resume(self, *, everywhere: bool = False) -> None:
        """Undo `stop`. Sessions that were stopped one by one stay so."""
        if everywhere:
            stops.resume(self.store)
        self._stop, self._epoch = None, object()
        self._recorder.note("resume", None, {})

    def reload(self, policy: Policy | StrPath | None = None) -> None:
        """Swap in another policy or, by default, read the same files again.

        If that raises `PolicyError`, the old policy stays in force.
        """
        current, central = self._regime.written
        try:
            regime = self._prepare(
                _reread(current) if policy is None else policy, central and _reread(central)
            )
        except PolicyError as error:
            message = f"{error}\nThe previous policy stays in force."
            _log.error("%s", printable(message, keep="\n"))
            self.record("policy", outcome="rejected", reason=message)
            raise PolicyError(message) from None
        for path in self._hidden:
            regime.paths.hide(path)
        self._regime, self._epoch = regime, object()
        self.record("policy", outcome="loaded")
        self._watch.poll()

    def hide(self, path: StrPath) -> None:
        """Keep the agent from one file, such as a token's, under this and every later policy."""
        self._hidden.append(os.path.abspath(path))
        self.paths.hide(self._hidden[-1])

    def record(self, kind: str, /, *, session: Session | str | None = None, **fields: Any) -> None:
        """Add an event of your own to the audit, redacted. A sink that fails is only logged."""
        if isinstance(session, str):
            session, fields = None, {"session": session, **fields}
        given = {key: value for key, value in fields.items() if value is not None}
        self._recorder.note(kind, session, plain(given, recording.clean))

    def span(self, name: str) -> AbstractContextManager[object]:
        """An OpenTelemetry span, `agentguard.NAME`, if diagnostics are on."""
        return self._tracing.span(name)

    def _prepare(self, policy: Policy | StrPath, central: Policy | StrPath | None) -> Regime:
        regime = Regime(
            _loaded(policy), _loaded(central) if central else None, self._guards, self._files
        )
        if regime.policy.observe:
            _log.warning("OBSERVE MODE: this gate records its verdicts and enforces none of them.")
        return regime

    def _tool(
        self, name: str, spec: ToolSpec | None = None, function: object = None
    ) -> GuardedTool:
        known = guarded_tool(function) or self._tools.get(name) or GuardedTool(name, None)
        defaults = known.defaults
        if callable(function) and not guarded_tool(function):
            from agentguard.gate.signatures import Signature

            with suppress(ValueError, TypeError):  # Some built-in functions have no signature.
                defaults = {**defaults, **Signature(function).defaults}
        return GuardedTool(name, normalized(spec) if spec else known.spec, defaults, known.required)

    def _question(
        self, tool: GuardedTool, arguments: Mapping[str, Any], call_id: str | None
    ) -> Question:
        defaulted = [name for name in tool.defaults if name not in arguments]
        if defaulted:
            arguments = {**arguments, **{name: tool.defaults[name] for name in defaulted}}
        call_id = call_id or os.urandom(8).hex()
        return Question(tool.name, arguments, call_id, tool.spec, tool.defaults, defaulted)

    def _admission(
        self,
        tool: GuardedTool,
        arguments: Mapping[str, Any],
        call_id: str | None = None,
        session: Session | None = None,
        approver: Approver | None = None,
    ) -> Admission:
        if session is not None and session.gate is not self:
            raise ValueError("that session belongs to another gate")
        question = self._question(tool, arguments, call_id)
        return Admission(session or self.current_session, question, approver or self._approver)

    def _record_news(self) -> None:
        with suppress(IndexError):
            while self._shared.news:
                kind, target, reason = self._shared.news.popleft()
                self.record(kind, target=target, reason=reason)

    def _stopped(
        self, session: Session | None, reason: str | None, *, everywhere: bool = False
    ) -> None:
        self._epoch = object()
        self._watch.poll()
        self.record("stop", session=session, reason=reason)

        def under(asker: SessionInfo) -> bool:
            return not session or session.id in session._memory.lines.get(asker.id, [asker.id])

        # The stop itself holds without the store.
        with suppress(StoreError):
            withdraw(
                self.approvals,
                under,
                everywhere=everywhere,
            )


class ImplicitGate(Gate):
    """One that the library makes for itself, which does not count as the program's own."""

    _counts_as_built = False


def _with_method(option: str, given: Any, method: str) -> tuple[Any, ...]:
    many = isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(given, method)
    items = tuple(given) if many else (given,)
    for item in items:
        if isinstance(item, type) or not callable(getattr(item, method, None)):
            raise TypeError(
                f"{option}= takes objects with the method {method}(), not a {type(item).__name__}"
            )
    return items


def _loaded(policy: Policy | StrPath) -> Policy:
    return policy if isinstance(policy, Policy) else Policy.load(policy)


def _reread(policy: Policy) -> Policy:
    return Policy.load(policy._source, **policy._changes) if policy._source else policy
