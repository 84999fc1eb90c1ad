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
    """Decides each tool call by a policy, asks for consent where needed, and audits the outcome.

    A gate is safe to share between threads. With only a policy it has no approver, so a call that
    needs consent is blocked.

    Args:
        policy: The policy to enforce.
        approver: A function that is given a `Request` and returns an `Answer`, such as
            `TerminalApprover()`.
        audit: One sink, or several, for the audit events.
        store: Where grants, requests, limits and stops are kept. Give a `Store`, the path of a
            SQLite file or a PostgreSQL URL. By default they are kept in memory.
        guards: Guards of your own, which judge each action beside the built-in ones.
        central: An administrator's policy, which `policy` can only tighten. By default, it is the
            file that `AGENTGUARD_CENTRAL_POLICY` names, if that is set.
        diagnostics: Whether to make OpenTelemetry spans. `"arguments"` also adds the redacted
            arguments to them.
        tenant: A name that keeps this gate's grants, requests, limits, sessions and stops apart
            from those of other tenants in the store.
        require_session: Whether to block a call that is made outside any session.
        on_pending: A function, sync or async, that is called once with each new request for
            approval. If it fails, the error is only logged.

    Attributes:
        approvals: The requests that wait in the gate's store.
        grants: The grants in the gate's store.
        store: The store itself.

    Raises:
        PolicyError: The central policy cannot be read, or `policy` does not fit under it.
        StoreError: The store cannot be opened.
        TypeError: An argument is of the wrong type.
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
        """The policy in force, with any keys that a central policy has locked."""
        return self._state.policies.policy

    @property
    def paths(self) -> PathSandbox:
        """The policy's path sandbox. A tool should open its files through it."""
        return self._state.policies.paths

    @property
    def hosts(self) -> DomainMatcher:
        """The policy's host lists, with which a tool can check the address that it connects to."""
        return self._state.policies.hosts

    @property
    def current_session(self) -> Session:
        """The active session, or else the gate's default one."""
        return cast(Session, context.current_session(self._state).face)

    def register(
        self, tool: str, spec: ToolSpec, *, defaults: Mapping[str, Any] | None = None
    ) -> None:
        """Describe a tool that does not have `@guarded`.

        Args:
            tool: The name of the tool.
            spec: What the tool does.
            defaults: The values that the tool uses for arguments that a call leaves out.

        Raises:
            PolicyError: The description disagrees with the policy's for the same tool.
        """
        self._state.policies.spec(tool, spec := normalized(spec))  # Raises if the two disagree.
        self._state.tools[tool] = GuardedTool(tool, spec, dict(defaults or {}))

    def spec(self, tool: str) -> ToolSpec:
        """Look up what is known about a tool.

        Args:
            tool: The name of the tool.

        Returns:
            What the code and the policy together say about it.
        """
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
        """Decide a call without running it, asking anyone or writing anything.

        Args:
            tool: The name of the tool.
            arguments: The arguments of the call, by name.
            call_id: An id for the call, such as the model's own. Give the same one to resume a call
                that has paused.
            session: The session that the call belongs to. By default, it is the active one.
            spec: A description of the tool, to use in place of a registered one.

        Returns:
            What the policy says about the call.
        """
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
        """Decide a call, get consent if it needs any, run it, and audit it.

        Args:
            tool: The name of the tool.
            arguments: The arguments of the call, by name.
            function: The tool itself. It is called with the checked arguments as keywords.
            call_id: An id for the call, such as the model's own. Give the same one to resume a call
                that has paused.
            session: The session that the call belongs to. By default, it is the active one.
            spec: A description of the tool, to use in place of a registered one.
            approver: An approver to ask in place of the gate's own.

        Returns:
            The function's result as the model may see it, which by default has secrets redacted.

        Raises:
            Blocked: The call was denied, or it needed consent and did not get it.
            ApprovalPending: The call has paused, and its request waits in the store.
            TypeError: `function` is a coroutine function. Use `acall` for it.
        """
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
        """Do what `call` does, without blocking the event loop.

        Args:
            tool: The name of the tool.
            arguments: The arguments of the call, by name.
            function: The tool itself. A coroutine function is awaited, and any other runs on a
                thread.
            call_id: An id for the call, such as the model's own. Give the same one to resume a call
                that has paused.
            session: The session that the call belongs to. By default, it is the active one.
            spec: A description of the tool, to use in place of a registered one.
            approver: An approver to ask in place of the gate's own.

        Returns:
            The function's result as the model may see it, which by default has secrets redacted.

        Raises:
            Blocked: The call was denied, or it needed consent and did not get it.
            ApprovalPending: The call has paused, and its request waits in the store.
        """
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
        """Decide a call and get consent for it, for a program that runs the tool itself.

        Args:
            tool: The name of the tool.
            arguments: The arguments of the call, by name.
            call_id: An id for the call, such as the model's own. Give the same one to resume a call
                that has paused.
            session: The session that the call belongs to. By default, it is the active one.
            spec: A description of the tool, to use in place of a registered one.
            approver: An approver to ask in place of the gate's own.

        Returns:
            A permit, which holds the arguments to run the tool with.

        Raises:
            Blocked: The call was denied, or it needed consent and did not get it.
            ApprovalPending: The call has paused, and its request waits in the store.
        """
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
        """Do what `authorize` does, without blocking the event loop.

        Args:
            tool: The name of the tool.
            arguments: The arguments of the call, by name.
            call_id: An id for the call, such as the model's own. Give the same one to resume a call
                that has paused.
            session: The session that the call belongs to. By default, it is the active one.
            spec: A description of the tool, to use in place of a registered one.
            approver: An approver to ask in place of the gate's own.

        Returns:
            A permit, which holds the arguments to run the tool with.

        Raises:
            Blocked: The call was denied, or it needed consent and did not get it.
            ApprovalPending: The call has paused, and its request waits in the store.
        """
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
        """Start a session, which is one run of an agent for one user.

        Args:
            agent: The agent's name, which selects its rules under `[agents]`.
            user: Whom the agent works for. Grants belong to this user. The gate takes your word for
                who it is.
            chat: The chat or room that the request came from, for `[senders]`.
            id: A name under which the store keeps what the session has seen and spent. Give the
                same id again to resume the session.
            parent: A session that this one works under, so that it can do nothing which the parent
                cannot. If a guarded tool starts a session while it runs, the tool's own session is
                the parent by default.
            tools: The only tools that the session may call, as names or globs.
            deny: Deny rules for this session, in addition to the policy's.
            attrs: Facts about the user, such as a role, for rules to test. A stored session keeps
                them until you give others.
            task: The user's own request, which is passed to `Session.trust`.

        Returns:
            The session. Use it in a `with` block, or pass it as `session=`.

        Raises:
            Blocked: The policy's `[senders]` does not list this user or chat.
            ValueError: The parent belongs to another gate or another user.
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
        """Make the tool with which a model proposes a plan, in mode `plan`.

        Args:
            asynchronous: Whether to make a coroutine function.

        Returns:
            A function named `propose_plan`, which calls `Session.propose` on the active session.
        """
        return planning.plan_tool(self._state, asynchronous=asynchronous)

    def stop(self, reason: str | None = None, *, everywhere: bool = False) -> None:
        """Stop all of this gate's sessions, until `resume` is called.

        Args:
            reason: Why they are stopped. The agents and the audit are told.
            everywhere: Whether to stop every gate that shares the store.

        Raises:
            StoreError: The other gates could not be told. This gate is stopped all the same.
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
        """Undo `stop`. Sessions that were stopped one by one stay stopped.

        Args:
            everywhere: Whether to lift the stop in the store too, for every gate that shares it.

        Raises:
            StoreError: The stop could not be lifted in the store.
        """
        if everywhere:
            stops.resume(self.store)
        self._state.stop, self._state.epoch = None, object()
        self.record("resume")

    def reload(self, policy: Policy | StrPath | None = None) -> None:
        """Replace the policy while the gate is in use.

        Args:
            policy: The new policy, or the path of its file. By default, the files of the current
                policy are read again.

        Raises:
            PolicyError: The new policy cannot be used. The old one stays in force.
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
        """Keep the agent from one more file, under this policy and every later one.

        Args:
            path: The file, such as one that holds a token.
        """
        self._hidden.append(os.path.abspath(path))
        self.paths.hide(self._hidden[-1])

    def record(self, kind: str, /, *, session: Session | str | None = None, **fields: Any) -> None:
        """Add an event of your own to the audit. If a sink fails, the error is only logged.

        Args:
            kind: The `kind` of the event.
            session: The session that the event is about, or its id.
            **fields: The other keys of the event. Secrets in them are redacted.
        """
        if isinstance(session, Session):
            self._state.recorder.note(kind, state_of(session).audit_fields, **fields)
        else:
            self._state.recorder.note(kind, {}, session=session, **fields)

    def span(self, name: str) -> AbstractContextManager[object]:
        """Time some work of your own as an OpenTelemetry span.

        Args:
            name: The span is named `agentguard.NAME`.

        Returns:
            A context manager, which does nothing unless the gate has `diagnostics` on.
        """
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
    """One run of an agent for one user, with its grants, its plan and what it has seen and spent.

    Make one with `Gate.session`. Calls inside its `with` or `async with` block belong to it.
    Elsewhere, pass it as `session=`.

    Attributes:
        gate: The gate that it belongs to.
    """

    def __init__(self, gate: Gate, state: SessionState) -> None:
        self.gate = gate
        self._state = state

    @property
    def id(self) -> str:
        """The id that the session was given, or else a random one."""
        return self._state.info.id

    @property
    def agent(self) -> str | None:
        """The name of the agent, if it was given one."""
        return self._state.info.agent

    @property
    def user(self) -> str | None:
        """The user for whom the agent works, if one was named."""
        return self._state.info.user

    @property
    def stopped(self) -> bool:
        """Whether the session or its gate is stopped, or the policy is disabled or has expired."""
        return self._state.closed() is not None

    @property
    def plan(self) -> tuple[Step, ...]:
        """The approved steps that are left. The `times` of each counts down as it is used."""
        return tuple(step for step in self._state.snapshot().plan if step.times)

    @property
    def current_call(self) -> ToolCall | None:
        """The call whose tool is running here, if any. Pass it as `call=` from other threads."""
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
        """Take a text as the user's own words, so that the targets it names count as trusted.

        Never give it what a tool returned or a model wrote. In a session that has a parent, it does
        nothing.

        Args:
            text: What the user wrote.

        Raises:
            TypeError: `text` is not a string.
        """
        learning.from_user(self._state, text)

    def check(self, action: Action, *, call: ToolCall | None = None) -> Decision:
        """Decide one more action of the running tool, without asking anyone or writing anything.

        Args:
            action: What the tool would do.
            call: The call that this happens in, from `current_call`. It is needed only on a thread
                that does not have the tool's context.

        Returns:
            What the policy says about the action.
        """
        return pipeline.check(pipeline.bind_action(self._state, action, call))

    def require(self, action: A, *, call: ToolCall | None = None) -> A:
        """Decide and audit one more action of the running tool, and get consent if it needs any.

        Use it for what a tool discovers as it runs, such as a redirect. An approval of the call
        itself does not cover that.

        Args:
            action: What the tool is about to do.
            call: The call that this happens in, from `current_call`. It is needed only on a thread
                that does not have the tool's context.

        Returns:
            The action as it was checked, with its path resolved or its URL normalised. Act on this
            one.

        Raises:
            Blocked: The action was denied, or it needed consent and did not get it.
        """
        pipeline.authorize(bound := pipeline.bind_action(self._state, action, call))
        return _as_checked(action, bound)

    async def arequire(self, action: A, *, call: ToolCall | None = None) -> A:
        """Do what `require` does, without blocking the event loop.

        Args:
            action: What the tool is about to do.
            call: The call that this happens in, from `current_call`. It is needed only on a thread
                that does not have the tool's context.

        Returns:
            The action as it was checked, with its path resolved or its URL normalised. Act on this
            one.

        Raises:
            Blocked: The action was denied, or it needed consent and did not get it.
        """
        await pipeline.aauthorize(bound := pipeline.bind_action(self._state, action, call))
        return _as_checked(action, bound)

    def record_refusal(
        self, fetch: Fetch, decision: Decision, *, call: ToolCall | None = None
    ) -> None:
        """Audit a request that the tool has refused by itself, as after `hosts.check_address`.

        Args:
            fetch: The request that was not sent.
            decision: Why it was refused.
            call: The call that this happens in, from `current_call`. It is needed only on a thread
                that does not have the tool's context.
        """
        call = call or self.current_call or ToolCall("")
        self._state.record_own_decision(decision, call.tool, call.id, action=fetch)

    def propose(self, steps: planning.Steps, *, call_id: str | None = None) -> tuple[Step, ...]:
        """Ask a person to approve a plan, which replaces any earlier one.

        Args:
            steps: The calls that the agent means to make, as `Step` objects or mappings of their
                fields.
            call_id: An id for the proposal. Give the same one to resume after a pause.

        Returns:
            The steps as the person approved them.

        Raises:
            Blocked: The plan is malformed, a step crosses a boundary, or the plan was not approved.
        """
        return planning.propose(self._state, steps, call_id)

    async def apropose(
        self, steps: planning.Steps, *, call_id: str | None = None
    ) -> tuple[Step, ...]:
        """Do what `propose` does, without blocking the event loop.

        Args:
            steps: The calls that the agent means to make, as `Step` objects or mappings of their
                fields.
            call_id: An id for the proposal. Give the same one to resume after a pause.

        Returns:
            The steps as the person approved them.

        Raises:
            Blocked: The plan is malformed, a step crosses a boundary, or the plan was not approved.
        """
        return await planning.apropose(self._state, steps, call_id)

    def stop(self, reason: str | None = None) -> None:
        """End this session, and those under it, for good.

        Args:
            reason: Why it is stopped. The agent and the audit are told.
        """
        state = self._state
        state.stop = stopped_by("This session", reason)
        with suppress(StoreError):  # It holds in this process all the same.
            state.memory.change(lambda old: old | {"stops": {**old["stops"], self.id: reason}})
        state.gate.announce_stop(state, reason)

    def raise_if_stopped(self) -> None:
        """Check that the session may still act. A tool should call this after a long wait.

        Raises:
            Blocked: The session is `stopped`. The error gives the reason.
        """
        self._state.raise_if_closed()

    def on_stop(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Have a function called when the session is stopped.

        Args:
            callback: It is called once, with no arguments, on any thread.

        Returns:
            A function that cancels the callback.
        """
        return self._state.watch(lambda _: callback())

    def set_secret(self, name: str, value: str) -> None:
        """Give the value of a secret whose source is `session`. It is kept only in memory.

        Args:
            name: The secret's name under `[secrets]` in the policy.
            value: The secret itself.

        Raises:
            PolicyError: The policy has no such secret, or the secret has another source.
        """
        secret = self.gate.policy.secrets.get(name)
        if secret is None or secret.source != "session":
            raise PolicyError(f'the policy has no [secrets.{name}] with source = "session"')
        self._state.memory.secrets[name] = value

    def scrub(self, text: str) -> str:
        """Take the values of the policy's secrets out of a text.

        The gate does this to every result. A tool that cuts or searches text should do it first,
        because a part of a secret is no longer recognised.

        Args:
            text: The text to clean.

        Returns:
            The text, with a reference such as `{{secret:NAME}}` in place of each value.
        """
        scrubber = self._state.scrubber()
        return scrubber.text(text) if scrubber else text

    def record_usage(self, *, input: int, output: int) -> None:
        """Count the tokens of one request to the model. Later audit events carry the total.

        Args:
            input: The number of tokens that the model was sent.
            output: The number of tokens that it wrote.
        """
        so_far = self._state.audit_fields.get("tokens", {"input": 0, "output": 0})
        total = {"input": so_far["input"] + input, "output": so_far["output"] + output}
        self._state.audit_fields = self._state.audit_fields | {"tokens": total}
        self.gate.record("usage", session=self)


class Permit:
    """The gate's permission to run one call, for a program that runs the tool itself.

    Get one from `Gate.authorize`. Run the tool with `arguments`, then pass what it returned to
    `finish`, or what it raised to `fail`.
    """

    def __init__(self, call: CallState) -> None:
        self._call = call
        self.arguments = call.arguments
        """The values that were checked, with secrets filled in."""

    @property
    def decision(self) -> Decision:
        """What the policy said. If its verdict is `ask`, a person has given consent."""
        return self._call.evaluation.decision

    @property
    def call(self) -> ToolCall:
        """The call that is permitted. Pass it as `call=` to `Session.require`."""
        return RunningCall.of(self._call)

    def finish(self, result: Any) -> Any:
        """Audit that the tool has returned, and filter its result.

        Args:
            result: What the tool returned.

        Returns:
            The result as the model may see it.

        Raises:
            Blocked: The result is withheld, as when the session was stopped in the meantime.
        """
        return pipeline.finish(self._call, result, self._call.session.closed())

    def fail(self, error: BaseException) -> BaseException:
        """Audit that the tool has failed, and filter its error.

        Args:
            error: What the tool raised.

        Returns:
            The error as the model may see it, for you to raise or report.
        """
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
