"""`Gate`, `Session` and `Permit`: the public faces of the pipeline and its state.

They refer to one another, so they share a file. None of them decides anything.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from inspect import iscoroutinefunction
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar, cast, overload

from agentguard.approval.answers import Approver, Request
from agentguard.approval.approvals import Approvals
from agentguard.audit.events import AuditSink
from agentguard.audit.recorder import Recorder
from agentguard.audit.tracing import OpenTelemetry, Tracing
from agentguard.core.actions import Action, Fetch, Read, Write
from agentguard.core.calls import SessionInfo, ToolCall, ToolSpec
from agentguard.core.decision import Decision, settle
from agentguard.core.errors import Blocked, PolicyError, StoreError
from agentguard.core.guard import Guard
from agentguard.core.text import printable
from agentguard.gate import context, learning, pipeline, planning
from agentguard.gate.context import CallState, Frame, RunningCall
from agentguard.gate.signatures import GuardedTool, normalized
from agentguard.gate.state import NO_SESSION, GateState, SessionState
from agentguard.gate.stopping import stopped_by
from agentguard.guards.domains import DomainMatcher
from agentguard.guards.paths import PathSandbox
from agentguard.policy import Grants, Policy, Step
from agentguard.policy.active import ActivePolicies
from agentguard.policy.engine.inputs import SessionSnapshot
from agentguard.policy.schema.settings import origin_of
from agentguard.store import Store, open_store, stops
from agentguard.store.tenants import TenantStore, tenant_of

StrPath: TypeAlias = str | os.PathLike[str]
A = TypeVar("A", bound=Action)

CENTRAL_VARIABLE = "AGENTGUARD_CENTRAL_POLICY"

_log = logging.getLogger("agentguard")


class Gate:
    """Decides, approves and audits tool calls. Safe across threads.

    With only a policy it writes no file and has no approver, so whatever asks is blocked.
    `central` is an administrator's policy, which `policy` can only tighten; by default, the file
    that AGENTGUARD_CENTRAL_POLICY names. `diagnostics` turns on OpenTelemetry, and
    `"arguments"` adds the redacted arguments to its spans.

    With a `tenant`, its grants, requests, limits, sessions and stops are apart from all others in
    the store. `require_session` blocks a call that is in no session. `on_pending`, sync or async,
    is called once with each new request for approval. If it fails, that is only logged.
    """

    _implicit: ClassVar[bool] = False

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
        tenant: str | None = None,
        require_session: bool = False,
        on_pending: Callable[[Request], object] | None = None,
    ) -> None:
        # First, so that a program which survives a failure here does not get the default policy.
        GateState.any_built |= not self._implicit
        self._guards = _with_method("guards", guards, "judge")
        sinks = _with_method("audit", () if audit is None else audit, "emit")
        if not isinstance(policy, Policy):
            raise TypeError(f"Gate takes a Policy, such as Policy.load(path), not {policy!r}")
        if approver is not None and (not callable(approver) or isinstance(approver, type)):
            raise TypeError(
                f"approver= takes a callable, such as TerminalApprover(), not {approver!r}"
            )
        if on_pending is not None and not callable(on_pending):
            raise TypeError(f"on_pending= takes a function of a request, not {on_pending!r}")
        if diagnostics not in (True, False, "arguments"):
            raise TypeError(f'diagnostics= is True, False or "arguments", not {diagnostics!r}')
        tracing = OpenTelemetry(arguments=diagnostics == "arguments") if diagnostics else Tracing()
        self.store = open_store(store)
        if tenant is not None:
            self.store = part = TenantStore(self.store, tenant)
            part.register()
        self._files = [os.fspath(path) for sink in sinks for path in getattr(sink, "paths", ())]
        self._files += filter(None, [getattr(self.store, "path", None)])
        self._hidden: list[str] = []
        policies = self._compile(policy, central or os.environ.get(CENTRAL_VARIABLE))
        recorder = Recorder(sinks, tracing, tenant_of(self.store))
        self._state = state = GateState(
            policies, self.store, recorder, approver, implicit=self._implicit
        )
        state.on_pending = on_pending
        if require_session:
            state.default_session.stop = NO_SESSION
        self.approvals: Approvals = state.approvals
        self.grants = Grants(self.store)
        for session in (state.default_session, state.misplaced_session):
            session.face = Session(self, session)

    @property
    def policy(self) -> Policy:
        """The policy in force, with whatever a central one has locked."""
        return self._state.policies.policy

    @property
    def paths(self) -> PathSandbox:
        """The policy's sandbox, for a tool's body to open files through."""
        return self._state.policies.paths

    @property
    def hosts(self) -> DomainMatcher:
        """The policy's host lists, for a tool's body to check the address that it dials."""
        return self._state.policies.hosts

    @property
    def current_session(self) -> Session:
        """The active session, or else the gate's default one."""
        return cast(Session, context.current_session(self._state).face)

    def register(
        self, tool: str, spec: ToolSpec, *, defaults: Mapping[str, Any] | None = None
    ) -> None:
        """Say what a tool does, and which values it takes for arguments that are left out."""
        self._state.policies.spec(tool, spec := normalized(spec))  # Raises if the two disagree.
        self._state.tools[tool] = GuardedTool(tool, spec, dict(defaults or {}))

    def spec(self, tool: str) -> ToolSpec:
        """What the code and the policy together say about a tool."""
        return self._state.policies.spec(tool, self._state.tool(tool).spec)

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
        return pipeline.check(self._bind(tool, arguments or {}, call_id, session, spec))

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
        call = self._bind(tool, arguments, call_id, session, spec, approver, function)
        return pipeline.run(call, function)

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
        call = self._bind(tool, arguments, call_id, session, spec, approver, function)
        return await pipeline.arun(call, function)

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
        pipeline.authorize(call := self._bind(tool, arguments, call_id, session, spec, approver))
        return Permit(call)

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
        call = self._bind(tool, arguments, call_id, session, spec, approver)
        await pipeline.aauthorize(call)
        return Permit(call)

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
        attrs: Mapping[str, Any] | None = None,
        task: str | None = None,
    ) -> Session:
        """Start an agent's run. Raises `Blocked` for a user or chat that the policy does not list.

        With an `id`, what it has seen and spent is kept in the store, and the same `id` resumes
        it. `tools` and `deny` narrow it. Under a `parent`, which is the default inside a tool's
        body, it can do nothing that the parent cannot. `attrs` are facts about the user, such as
        a role, for rules to test. A stored session keeps them until others are given. `task`
        is the user's own request, as for `Session.trust`.
        """
        gate = self._state
        user, chat = (None if name is None else str(name) for name in (user, chat))
        bodies = (f.session for f in context.frames() if f.call and f.session.gate is gate)
        above = state_of(parent) if parent else next(bodies, None)
        if above is not None:
            if above.gate is not gate or user not in (None, above.info.user):
                raise ValueError("a sub-session has the same gate and user as its parent")
            agent, user, chat = agent or above.info.agent, above.info.user, above.chat
        info = SessionInfo(id or os.urandom(8).hex(), agent, user)
        state = SessionState(
            gate,
            info,
            stored=bool(id),
            chat=chat,
            parent=above,
            tools=tools,
            deny=deny,
            attrs=attrs,
        )
        # Without the store, since async programs open their sessions on the event loop.
        closed = gate.policies.closed(SessionSnapshot(info, state.chat))
        if closed and closed.rule.startswith("sender."):
            decision = settle([closed])
            gate.recorder.decision("decision", state.audit_fields, decision, "blocked")
            raise Blocked(decision)
        if task is not None:
            learning.from_task(state, task)
        state.face = session = Session(self, state)
        return session

    def plan_tool(self, *, asynchronous: bool = False) -> Callable[..., Any]:
        """`session.propose` as a function, `propose_plan`, to give to the model in plan mode."""
        return planning.plan_tool(self._state, asynchronous=asynchronous)

    def stop(self, reason: str | None = None, *, everywhere: bool = False) -> None:
        """Stop all this gate's sessions or, `everywhere`, all that share its store.

        Raises:
            StoreError: The others could not be told. This gate is stopped all the same.
        """
        state, before = self._state, self._state.stop
        state.stop, state.epoch = stopped_by("The gate", reason), object()
        try:
            if everywhere:
                stops.stop(self.store, reason=reason)
                state.stop = before  # The store holds it now, and any process can lift it.
        finally:
            state.announce_stop(None, reason, everywhere=everywhere)

    def resume(self, *, everywhere: bool = False) -> None:
        """Undo `stop`. Sessions that were stopped one by one stay so."""
        if everywhere:
            stops.resume(self.store)
        self._state.stop, self._state.epoch = None, object()
        self.record("resume")

    def reload(self, policy: Policy | StrPath | None = None) -> None:
        """Swap in another policy or, by default, read the same files again.

        If that raises `PolicyError`, the old policy stays in force.
        """
        current, central = self._state.policies.written
        try:
            policies = self._compile(
                _reread(current) if policy is None else policy, central and _reread(central)
            )
        except PolicyError as error:
            message = f"{error}\nThe previous policy stays in force."
            _log.error("%s", printable(message, keep="\n"))
            self.record("policy", outcome="rejected", reason=message)
            raise PolicyError(message) from None
        for path in self._hidden:
            policies.paths.hide(path)
        self._state.policies, self._state.epoch = policies, object()
        self.record("policy", outcome="loaded")
        self._state.watcher.poll()

    def hide(self, path: StrPath) -> None:
        """Keep the agent from one file, such as a token's, under this and every later policy."""
        self._hidden.append(os.path.abspath(path))
        self.paths.hide(self._hidden[-1])

    def record(self, kind: str, /, *, session: Session | str | None = None, **fields: Any) -> None:
        """Add an event of your own to the audit, redacted. A sink that fails is only logged."""
        if isinstance(session, Session):
            self._state.recorder.note(kind, state_of(session).audit_fields, **fields)
        else:
            self._state.recorder.note(kind, {}, session=session, **fields)

    def span(self, name: str) -> AbstractContextManager[object]:
        """An OpenTelemetry span, `agentguard.NAME`, if diagnostics are on."""
        return self._state.tracing.span(name)

    def _bind(
        self,
        name: str,
        arguments: Mapping[str, Any],
        call_id: str | None,
        session: Session | None,
        spec: ToolSpec | None,
        approver: Approver | None = None,
        function: object = None,
    ) -> CallState:
        gate, given = self._state, state_of(session) if session else None
        return pipeline.bind(
            gate, gate.tool(name, spec, function), arguments, call_id, given, approver
        )

    def _compile(
        self, policy: Policy | StrPath, central: Policy | StrPath | None
    ) -> ActivePolicies:
        policies = ActivePolicies(
            _loaded(policy), _loaded(central) if central else None, self._guards, self._files
        )
        if policies.policy.observe:
            _log.warning("OBSERVE MODE: this gate records its verdicts and enforces none of them.")
        return policies


class ImplicitGate(Gate):
    """One that the library makes for itself, which does not count as the program's own."""

    _implicit = True


class Session:
    """An agent and user, with their grants, their plan and what they have seen.

    Made by `Gate.session`. Inside `with`, calls belong to it; elsewhere pass `session=`.
    """

    def __init__(self, gate: Gate, state: SessionState) -> None:
        self.gate = gate
        self._state = state

    @property
    def id(self) -> str:
        return self._state.info.id

    @property
    def agent(self) -> str | None:
        return self._state.info.agent

    @property
    def user(self) -> str | None:
        return self._state.info.user

    @property
    def stopped(self) -> bool:
        """Whether it may do nothing: it or the gate is stopped, or the policy is off or expired."""
        return self._state.closed() is not None

    @property
    def plan(self) -> tuple[Step, ...]:
        """The approved steps that are left, with `times` counting down."""
        return tuple(step for step in self._state.snapshot().plan if step.times)

    @property
    def current_call(self) -> ToolCall | None:
        """The call whose body is running here. Pass it as `call=` from other threads."""
        running = context.running_call(self._state)
        return RunningCall.of(running) if running else None

    def __repr__(self) -> str:
        return f"Session(id={self.id!r}, agent={self.agent!r}, user={self.user!r})"

    def __enter__(self) -> Self:
        context.active.set(Frame(self._state, None, context.active.get()))
        self._state.open_blocks.append(None)
        return self

    def __exit__(self, *_: object) -> None:
        if (frame := context.active.get()) and frame.session is self._state:
            context.active.set(frame.outer)
        self._state.leave_block()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def trust(self, text: str) -> None:
        """Take `text` as the user's own words, so that the targets which it names need no prompt.

        Never give it what a tool returned or a model wrote. In a sub-session it does nothing.
        """
        learning.from_user(self._state, text)

    def check(self, action: Action, *, call: ToolCall | None = None) -> Decision:
        """Decide an action under the current call. Runs nothing, asks nobody, writes nothing."""
        return pipeline.check(pipeline.bind_action(self._state, action, call))

    def require(self, action: A, *, call: ToolCall | None = None) -> A:
        """Decide, ask about and audit what a body has come upon, such as a redirect.

        Returns the action as it was checked, and raises `Blocked` to refuse. The call's own
        approval does not cover it.
        """
        pipeline.authorize(bound := pipeline.bind_action(self._state, action, call))
        return _as_checked(action, bound)

    async def arequire(self, action: A, *, call: ToolCall | None = None) -> A:
        """`require`, without blocking the event loop."""
        await pipeline.aauthorize(bound := pipeline.bind_action(self._state, action, call))
        return _as_checked(action, bound)

    def record_refusal(
        self, fetch: Fetch, decision: Decision, *, call: ToolCall | None = None
    ) -> None:
        """Audit a request that the body has refused itself, as after `hosts.check_address`."""
        call = call or self.current_call or ToolCall("")
        self._state.record_own_decision(decision, call.tool, call.id, action=fetch)

    def propose(self, steps: planning.Steps, *, call_id: str | None = None) -> tuple[Step, ...]:
        """Put a plan to a person, in place of any earlier one. Returns the steps as approved.

        Raises `Blocked` if a step crosses a boundary, or the plan is not approved.
        """
        return planning.propose(self._state, steps, call_id)

    async def apropose(
        self, steps: planning.Steps, *, call_id: str | None = None
    ) -> tuple[Step, ...]:
        """`propose`, without blocking the event loop."""
        return await planning.apropose(self._state, steps, call_id)

    def stop(self, reason: str | None = None) -> None:
        """End this session and those under it, for good."""
        state = self._state
        state.stop = stopped_by("This session", reason)
        with suppress(StoreError):  # It holds in this process all the same.
            state.memory.change(lambda old: old | {"stops": {**old["stops"], self.id: reason}})
        state.gate.announce_stop(state, reason)

    def raise_if_stopped(self) -> None:
        """For a body that has waited: raises `Blocked`, with the reason, if `stopped`."""
        self._state.raise_if_closed()

    def on_stop(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call back once, on any thread, when it is stopped. Returns the way to cancel that."""
        return self._state.watch(lambda _: callback())

    def set_secret(self, name: str, value: str) -> None:
        """Give the value of a secret whose source is `session`. It is kept only in memory."""
        secret = self.gate.policy.secrets.get(name)
        if secret is None or secret.source != "session":
            raise PolicyError(f'the policy has no [secrets.{name}] with source = "session"')
        self._state.memory.secrets[name] = value

    def scrub(self, text: str) -> str:
        """`text` with references in place of the values of the policy's secrets.

        The gate does this to results. A body that cuts or searches text should do it first.
        """
        scrubber = self._state.scrubber()
        return scrubber.text(text) if scrubber else text

    def record_usage(self, *, input: int, output: int) -> None:
        """Add the tokens of one request to the model. Later audit events carry the total."""
        so_far = self._state.audit_fields.get("tokens", {"input": 0, "output": 0})
        total = {"input": so_far["input"] + input, "output": so_far["output"] + output}
        self._state.audit_fields = self._state.audit_fields | {"tokens": total}
        self.gate.record("usage", session=self)


class Permit:
    """Leave to run one call, from `Gate.authorize`, for hosts that run the tool themselves.

    Give the tool `arguments`, then pass what it returned to `finish`, or what it raised to `fail`.
    """

    def __init__(self, call: CallState) -> None:
        self._call = call
        self.arguments = call.arguments
        """The values that were checked, with secrets filled in."""

    @property
    def decision(self) -> Decision:
        """What the policy said. If that is `ask`, a person has agreed."""
        return self._call.evaluation.decision

    @property
    def call(self) -> ToolCall:
        return RunningCall.of(self._call)

    def finish(self, result: Any) -> Any:
        """The result as the model may see it. Raises `Blocked` if it is withheld."""
        return pipeline.finish(self._call, result, self._call.session.closed())

    def fail(self, error: BaseException) -> BaseException:
        """The error as the model may see it."""
        return pipeline.fail(self._call, error)


@overload
def state_of(face: Gate) -> GateState: ...
@overload
def state_of(face: Session) -> SessionState: ...
def state_of(face: Gate | Session) -> GateState | SessionState:
    """For the library's own adapters and enforcers."""
    return face._state  # noqa: SLF001


def call_of(permit: Permit) -> CallState:
    """For the library's own adapters."""
    return permit._call  # noqa: SLF001


def active_session() -> Session | None:
    """The innermost session of any gate."""
    frame = context.active.get()
    return frame.session.face if frame else None


def _as_checked(action: A, call: CallState) -> A:
    checked = next(iter(call.evaluation.actions), None)
    if checked and checked.host and isinstance(action, Fetch):
        return cast(A, replace(action, url=call.policies.hosts.normalize(action.url)))
    if checked and isinstance(action, Read | Write) and len(checked.paths) == 1 and not action.glob:
        return cast(A, replace(action, path=checked.paths[0]))
    return action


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
    origin = origin_of(policy)
    return Policy.load(origin.file, **origin.changes) if origin else policy
