"""What every adapter does between a framework's hook and the gate."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypedDict

from agentguard.adapters.results import unwrap_result, with_note, wrap_result
from agentguard.adapters.schemas import BadArguments, Schema, conformed, defaults_of, fields_at
from agentguard.adapters.sessions import RunOf, RunSessions
from agentguard.adapters.user_messages import UserMessages
from agentguard.approval import Answer, Approver, Request, StoreApprover
from agentguard.approval.answers import audit_fields
from agentguard.approval.stored import PausedCall, paused_calls, refuse
from agentguard.core.calls import SessionInfo, ToolSpec
from agentguard.core.decision import Decision, Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate, Permit, Session, context, edits, learning
from agentguard.gate.api import state_of
from agentguard.gate.asking import refused
from agentguard.gate.signatures import MARK, GuardedTool, guarded_tool
from agentguard.guards.redaction import redact
from agentguard.policy.engine.arguments import verify_spec

Arguments: TypeAlias = dict[str, Any]

DELEGATES = ToolSpec(verdict="allow")
"""For a tool that only hands the work to another agent, whose calls are judged one by one."""
HOSTED = "the model's provider runs it"


class GuardOptions(TypedDict, total=False):
    """The keywords that every adapter's `guard` takes.

    Attributes:
        session: The session that the calls belong to. For an agent that serves many users, give a
            function from the framework's context to a session. By default, it is the active
            session.
        specs: What each tool does, by name. A spec may also come from `@guarded` on the function,
            or from `[tools.NAME]` in the policy. A tool that has none asks. A spec that names a
            wrong argument raises `PolicyError` or, for a tool that is listed only later, blocks its
            calls.
        pause: Whether to ask through the framework's own pause and resume. By default, the gate's
            approver is asked while the call waits.
        unguarded: The names of tools that cannot be intercepted, and may stay all the same. Each is
            noted in the audit.
        trust_user_messages: Whether to give the run's user messages to `Session.trust`. Set it only
            on the agent that the user talks to, and only if you paste no outside text into those
            messages.
    """

    session: Session | Callable[[Any], Session] | None
    specs: Mapping[str, ToolSpec]
    pause: bool
    unguarded: Iterable[str]
    trust_user_messages: bool


@dataclass(frozen=True)
class FrameworkTool:
    """One of a framework's tools."""

    name: str
    schema: Schema | None = None
    function: object = None
    """Its Python function, which may carry a spec from `@guarded`."""
    raw: bool = False
    """Its arguments come as the model sent them, and not yet as its body will get them."""
    spec: ToolSpec | None = None
    """What it does, if it is one of the framework's own."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Those that its schema does not give."""

    def names_at(self, path: list[str]) -> set[str] | None:
        """Its arguments or, given the way to one, that one's fields. None if any name may be."""
        names = fields_at(self.schema or {}, path)
        if names is not None and not path and callable(self.function) and not self.raw:
            # A schema shows a parameter's alias, and validated arguments have its own name.
            return names | inspect.signature(self.function).parameters.keys()
        return names


@dataclass(frozen=True)
class FrameworkCall:
    """One call, as a framework's hook was given it."""

    tool: FrameworkTool
    arguments: Any
    id: str | None = None
    context: Any = None
    """What a `session=` function is given."""
    approved: bool | None = None
    """The answer that the framework's pause has collected, if this is the resume."""
    approver: Approver | None = None
    has_own_approval: bool = False
    """The framework may have paused it for an approval that is not the gate's."""
    with_note: Callable[[Any, str], Any] = with_note
    """How its result tells the model that an approver changed the arguments."""


@dataclass(frozen=True, kw_only=True)
class _LeavesOpen(StoreApprover):
    """Opens a request. An answer that is there already is for the call itself to spend."""

    was_asked: Callable[[str], bool]

    def __call__(self, request: Request) -> Answer:
        if not self.was_asked(request.id):
            super().__call__(request)
        raise ApprovalPending(request.decision, request.id, request.call.id, request.session.id)


class Bridge:
    """A gate, and the options that one `guard` was given."""

    def __init__(
        self,
        gate: Gate,
        options: GuardOptions,
        *,
        can_pause: bool = True,
        run_of: RunOf = lambda _: None,
        user_messages: UserMessages | None = None,
    ) -> None:
        if not isinstance(gate, Gate):
            raise TypeError(f"guard() takes a Gate second, not a {type(gate).__name__}")
        valid = list(GuardOptions.__annotations__)
        for key in options.keys() - set(valid):
            raise TypeError(f"guard() has no option {quoted(key)}. {suggestion(key, valid)}")
        self.gate = gate
        self.is_inherited = False
        self.pauses = options.get("pause", False)
        if self.pauses and not can_pause:
            raise PolicyError(
                "pause=True needs a pause and resume, which this adapter does not have. Give "
                "the gate an approver: a StoreApprover() waits for an answer from elsewhere."
            )
        self._user_messages = user_messages if options.get("trust_user_messages") else None
        if options.get("trust_user_messages") and user_messages is None:
            raise PolicyError(
                "trust_user_messages=True would be ignored, since this adapter never sees the "
                "user's messages. Give them to `gate.session(task=...)` or `session.trust(...)`."
            )
        session = options.get("session")
        if isinstance(session, Session) and session.gate is not gate:
            raise ValueError("that session belongs to another gate")
        self._session = RunSessions(gate, session, run_of) if callable(session) else session
        unguarded = options.get("unguarded", ())
        self._accepted = {unguarded} if isinstance(unguarded, str) else set(unguarded)
        self._reported: set[str] = set()
        self.specs: dict[str, ToolSpec | None] = {}
        for name, spec in options.get("specs", {}).items():
            if not isinstance(spec, ToolSpec):
                raise TypeError(f"specs[{name!r}] must be a ToolSpec, not {spec!r}")
            gate.register(name, spec, defaults=state_of(gate).tool(name).defaults)
            self.specs[name] = state_of(gate).tool(name).spec

    def __deepcopy__(self, memo: object) -> Bridge:
        # Frameworks copy their agents, and a copy of a gate would have budgets of its own.
        return self

    def inherited(self) -> Bridge:
        """The same, for an agent that the guarded one hands work to."""
        heir = copy.copy(self)
        heir.is_inherited = True
        return heir

    def inline(self) -> Bridge:
        """The same, for a call that cannot pause and so asks the gate's approver."""
        other = copy.copy(self)
        other.pauses = False
        return other

    def over(self, earlier: Bridge | None) -> Bridge:
        """Guarding again replaces a guard, but a sub-agent keeps one that it was given itself."""
        return earlier if earlier and self.is_inherited and not earlier.is_inherited else self

    def session(self, context: Any = None, resumed_call: str | None = None) -> Session | None:
        """The session that `session=` names. None leaves it to the gate: the active one."""
        if isinstance(self._session, RunSessions):
            return self._session.get(context, resumed_call)
        return self._session

    @property
    def trusts_user(self) -> bool:
        return self._user_messages is not None

    def hear(self, context: Any, session: Session | None) -> None:
        """Trust what the user has written so far, if the options say so. May write to the store."""
        for text in self._user_messages(context) if self._user_messages else ():
            learning.from_task(state_of(session or self.gate.current_session), text)

    def keep_session(self, call_id: str, context: Any) -> None:
        """For a call that the framework pauses by itself, and may resume as a new run."""
        if isinstance(self._session, RunSessions):
            self._session.note_pause(call_id, self._session.get(context))

    def known(self, tool: FrameworkTool) -> GuardedTool:
        """The name that the policy knows a tool by, its spec and its defaults."""
        decorated = guarded_tool(tool.function)
        known = decorated or state_of(self.gate).tool(tool.name)
        return replace(
            known,
            spec=self.specs.get(known.name) or known.spec or tool.spec,
            defaults={**(defaults_of(tool.schema or {})), **tool.defaults, **known.defaults},
            function=tool.function if callable(tool.function) else known.function,
            conformed=partial(conformed, tool.schema) if tool.raw and tool.schema else None,
        )

    def call(self, call: FrameworkCall, body: Callable[[Arguments], Any]) -> Any:
        """Take a call the whole way. Raises `Blocked`, or `ApprovalPending` to pause."""
        known, options = self._call_options(call)
        note = None

        def run(**checked: Any) -> Any:
            nonlocal note
            note = self._take_note()
            return wrap_result(body(checked), html=self.returns_html(known))

        setattr(run, MARK, known)
        with self._noting_pause(options["session"]):
            result = unwrap_result(self.gate.call(function=run, **options))
        return call.with_note(result, note) if note else result

    async def acall(self, call: FrameworkCall, body: Callable[[Arguments], Awaitable[Any]]) -> Any:
        known, options = await self._acall_options(call)
        note = None

        async def run(**checked: Any) -> Any:
            nonlocal note
            note = self._take_note()
            return wrap_result(await body(checked), html=self.returns_html(known))

        setattr(run, MARK, known)
        with self._noting_pause(options["session"]):
            result = unwrap_result(await self.gate.acall(function=run, **options))
        return call.with_note(result, note) if note else result

    async def authorize(self, call: FrameworkCall) -> Permit:
        """For a framework that runs the tool out of our reach."""
        known, options = await self._acall_options(call)
        return await self.gate.aauthorize(spec=known.spec, **options)

    async def must_pause(self, call: FrameworkCall) -> bool:
        """Whether a call must pause, for a framework that asks beforehand. Opens its request."""
        checked = await self._check(call)
        if not checked or checked[0].verdict is not Verdict.ASK or self.gate.policy.observe:
            return False
        approver = _LeavesOpen(wait=False, was_asked=state_of(self.gate).approvals.was_asked)
        try:
            with self._noting_pause(checked[1]["session"]):
                await self.gate.aauthorize(call_id=call.id, approver=approver, **checked[1])
        except Blocked as blocked:
            return isinstance(blocked, ApprovalPending)
        return False

    async def needs_role(self, call: FrameworkCall) -> bool:
        """Whether a rule says who may approve a call, which a bare yes does not satisfy."""
        checked = await self._check(call)
        return bool(checked and any(finding.approvers for finding in checked[0].findings))

    async def _check(self, call: FrameworkCall) -> tuple[Decision, dict[str, Any]] | None:
        """The decision, and the call as the gate takes it. None if it cannot be put to the gate."""
        known = self.known(call.tool)
        try:
            self.verify([call.tool])
            arguments = {**known.defaults, **_typed(call)}
        except (BadArguments, PolicyError):
            return None
        given: dict[str, Any] = {"tool": known.name, "arguments": arguments, "spec": known.spec}
        given["session"] = self.session(call.context)
        if self.trusts_user:
            await state_of(self.gate).off_loop(self.hear, call.context, given["session"])
        return await state_of(self.gate).off_loop(partial(self.gate.check, **given)), given

    def invalid(self, call: FrameworkCall, problem: BadArguments) -> Blocked:
        """Refuse and audit a call whose arguments the gate cannot be given."""
        reason = f"{redact(str(problem))} Correct the call."
        return self.refused(call, Blocked(refusal(reason, "argument.invalid")))

    def question(self, id: str) -> dict[str, Any]:
        """What to show the person about an open request, as JSON data without secrets."""
        request = self.gate.approvals.get(id)
        return question(request) if request else {"id": id}

    def waiting(self, call_id: str | None, context: Any = None) -> list[Request]:
        """The unanswered requests of one call in this session."""
        found = [request for request in self.gate.approvals.pending() if request.call.id == call_id]
        here = self._whose(self.session(context)) if found else None
        return [each for each in found if each.session == here]

    def rejected(self, call_id: str | None, context: Any = None) -> Blocked | None:
        """Close and audit the request of a call that a person refused in the framework.

        Returns what to tell the model, or None if the call has no open request.
        """
        session = self.session(context, call_id)
        return self._close_refused(self._paused(call_id, session), session)

    def cannot_guard(self, tools: Mapping[str, str]) -> None:
        """Raise for tools that would pass the gate by, each with why, unless they are accepted."""
        if left := {name: why for name, why in tools.items() if name not in self._accepted}:
            raise PolicyError(
                "The gate cannot intercept "
                + "; ".join(f"{quoted(name)} ({why})" for name, why in left.items())
                + f". Remove or replace such tools, or accept it with unguarded={list(left)!r}."
            )
        for name in tools.keys() - self._reported:
            self._reported.add(name)
            self.gate.record("policy", outcome="unguarded", tool=name, reason=tools[name])

    def verify(self, tools: Iterable[FrameworkTool]) -> None:
        """Raise for a spec in `specs=` that names an argument which its tool does not have."""
        for tool in tools if self.specs else ():
            if spec := self.specs.get(self.known(tool).name):
                verify_spec(tool.name, spec, tool.names_at)

    async def _acall_options(self, call: FrameworkCall) -> tuple[GuardedTool, dict[str, Any]]:
        if call.approved is None and not self.trusts_user:  # Nothing else needs the store.
            return self._call_options(call)
        return await state_of(self.gate).off_loop(self._call_options, call)

    def _take_note(self) -> str | None:
        frame = context.innermost(state_of(self.gate))
        return edits.take_note(frame.call if frame else None)

    def _call_options(self, call: FrameworkCall) -> tuple[GuardedTool, dict[str, Any]]:
        try:
            # Again, for a tool that was not there at set-up.
            self.verify([call.tool])
            arguments = _typed(call)
        except PolicyError as error:
            reason = f"The tool's spec is wrong: {error} Tell the operator."
            raise self.refused(call, Blocked(refusal(reason, "spec.invalid"))) from None
        except BadArguments as problem:
            raise self.invalid(call, problem) from None
        known, approver = self.known(call.tool), call.approver
        session = self.session(call.context, None if call.approved is None else call.id)
        self.hear(call.context, session)
        if self.pauses and approver is None:
            approver = StoreApprover(wait=False, answer=self._answer(call, session))
        return known, {
            "tool": known.name,
            "arguments": arguments,
            "call_id": call.id,
            "session": session,
            "approver": approver,
        }

    def _answer(self, call: FrameworkCall, session: Session | None) -> Answer | None:
        """What a resume brings for the gate. Raises a refusal that the gate could not match."""
        if call.approved is None:
            return None
        paused = self._paused(call.id, session)
        requests = [each.request for each in paused if each.request]
        if requests and requests[0].session == self._whose(session):
            # At once, so that it holds even if the arguments have changed.
            for request in () if call.approved else requests:
                refuse(self.gate.store, request.id)
        elif not call.approved or any(p.answer and not p.answer.approves for p in paused):
            raise self._close_refused(paused, session) or self.refused(call, refused(Answer.DENY))
        elif call.has_own_approval and not requests:
            return None
        return Answer.ONCE if call.approved else Answer.DENY

    def _paused(self, call_id: str | None, session: Session | None) -> list[PausedCall]:
        """This session's requests about a call or, if it never made one, those of any other."""
        found, here = paused_calls(self.gate.store, call_id), self._whose(session)
        return [each for each in found if each.session == here] or found

    def _close_refused(self, paused: list[PausedCall], session: Session | None) -> Blocked | None:
        blocked, here = None, self._whose(session)
        for whose, request, given in paused:
            if request is None:
                continue
            refuse(self.gate.store, request.id, close=True)
            answer = given if given and not given.approves else Answer.DENY
            # Among several sessions' calls with this id, a note may be meant for another.
            blocked = refused(answer if whose == here or len(paused) == 1 else Answer.DENY)
            state_of(self.gate).recorder.decision(
                "decision",
                {"session": whose.id}
                | {k: v for k in ("agent", "user") if (v := getattr(whose, k))},
                blocked.decision,
                "blocked",
                call_id=request.call.id,
                tool=request.call.tool,
                arguments=request.call.arguments,
                **audit_fields(answer),
            )
        return blocked

    def _whose(self, session: Session | None) -> SessionInfo:
        session = session or self.gate.current_session
        return SessionInfo(session.id, session.agent, session.user)

    @contextmanager
    def _noting_pause(self, session: Session | None) -> Iterator[None]:
        try:
            yield
        except ApprovalPending as pending:
            if session and isinstance(self._session, RunSessions):
                self._session.note_pause(pending.call_id, session)
            raise

    def returns_html(self, known: GuardedTool) -> bool:
        return (self.gate.spec(known.name).returns or (known.spec and known.spec.returns)) == "html"

    def refused(self, call: FrameworkCall, blocked: Blocked) -> Blocked:
        """Audit the refusal of a call that never reached the gate."""
        session = self.session(call.context) or self.gate.current_session
        state_of(session).record_own_decision(blocked.decision, call.tool.name, call.id)
        return blocked


def question(request: Request) -> dict[str, Any]:
    return {
        "id": request.id,
        "call_id": request.call.id,
        "tool": request.call.tool,
        "arguments": request.call.arguments,
        "reason": request.decision.reason,
        "preview": request.preview,
    }


def wording(question: Mapping[str, Any]) -> str:
    """A question as text, for a framework that shows nothing else."""
    tool, reason, preview = (question.get(key, "") for key in ("tool", "reason", "preview"))
    return f"Allow {quoted(tool)}? {reason}\n{preview}".rstrip()


def _typed(call: FrameworkCall) -> Mapping[str, Any]:
    tool = call.tool
    return conformed(tool.schema or {}, call.arguments) if tool.raw else dict(call.arguments)
