"""What every adapter does between a framework's hook and the gate."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypedDict

from agentguard.adapters.results import unwrap_result, wrap_result
from agentguard.adapters.schemas import BadArguments, Schema, conformed, defaults_of, is_open
from agentguard.approval import Answer, Approver, Request, StoreApprover
from agentguard.approval.stored import was_asked
from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.decision import Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked, PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.gate import Gate, Session
from agentguard.gate.permit import Permit
from agentguard.gate.redaction import redact
from agentguard.gate.tools import MARK, GuardedTool, guarded_tool

Arguments: TypeAlias = dict[str, Any]

DELEGATES = ToolSpec(verdict="allow")
"""For a tool that only hands the work to another agent, whose calls are judged one by one."""
HOSTED = "the model's provider runs it"


class GuardOptions(TypedDict, total=False):
    """The keywords of every `guard`."""

    session: Session | Callable[[Any], Session] | None
    """Whose calls these are, or a function from the framework's context to that."""
    specs: Mapping[str, ToolSpec]
    """What tools do, by name."""
    pause: bool
    """Ask through the framework's own pause and resume, in place of the gate's approver."""
    unguarded: Iterable[str]
    """Tools that cannot be intercepted, and may stay all the same."""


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

    @property
    def arguments(self) -> list[str] | None:
        """Their names, unless it takes any."""
        return None if not self.schema or is_open(self.schema) else list(self.schema["properties"])


@dataclass(frozen=True)
class FrameworkCall:
    tool: FrameworkTool
    arguments: Any
    id: str | None = None
    context: Any = None
    """What a `session=` function is given."""
    approved: bool | None = None
    """The answer that the framework's pause has collected, if this is the resume."""
    approver: Approver | None = None


class Bridge:
    """A gate, and the options that one `guard` was given."""

    def __init__(self, gate: Gate, options: GuardOptions, *, can_pause: bool = True) -> None:
        if not isinstance(gate, Gate):
            raise TypeError(f"guard() takes a Gate second, not a {type(gate).__name__}")
        valid = list(GuardOptions.__annotations__)
        for key in options.keys() - set(valid):
            raise TypeError(f"guard() has no option {quoted(key)}. {suggestion(key, valid)}")
        self.gate = gate
        self._inherited = False
        self.pauses = options.get("pause", False)
        if self.pauses and not can_pause:
            raise PolicyError(
                "pause=True needs a pause and resume, which this adapter does not have. Give "
                "the gate an approver: a StoreApprover() waits for an answer from elsewhere."
            )
        self._session = options.get("session")
        if isinstance(self._session, Session) and self._session.gate is not gate:
            raise ValueError("that session belongs to another gate")
        unguarded = options.get("unguarded", ())
        self._accepted = {unguarded} if isinstance(unguarded, str) else set(unguarded)
        self._reported: set[str] = set()
        self.specs: dict[str, ToolSpec | None] = {}
        for name, spec in options.get("specs", {}).items():
            if not isinstance(spec, ToolSpec):
                raise TypeError(f"specs[{name!r}] must be a ToolSpec, not {spec!r}")
            gate.register(name, spec, defaults=gate._tool(name).defaults)
            self.specs[name] = gate._tool(name).spec

    def __deepcopy__(self, memo: object) -> Bridge:
        # Frameworks copy their agents, and a copy of a gate would have budgets of its own.
        return self

    def inherited(self) -> Bridge:
        """The same, for an agent that the guarded one hands work to."""
        heir = copy.copy(self)
        heir._inherited = True
        return heir

    def inline(self) -> Bridge:
        """The same, for a call that cannot pause and so asks the gate's approver."""
        other = copy.copy(self)
        other.pauses = False
        return other

    def over(self, earlier: Bridge | None) -> Bridge:
        """Guarding again replaces a guard, but a sub-agent keeps one that it was given itself."""
        return earlier if earlier and self._inherited and not earlier._inherited else self

    def session(self, context: Any = None) -> Session:
        if not callable(self._session):
            return self._session or self.gate.current_session
        session = self._session(context)
        if not isinstance(session, Session):
            raise TypeError(f"the session= function must return a Session, not {session!r}")
        return session

    def known(self, tool: FrameworkTool) -> GuardedTool:
        """The name that the policy knows a tool by, its spec and its defaults."""
        decorated = guarded_tool(tool.function)
        known = decorated or self.gate._tool(tool.name)
        return replace(
            known,
            spec=self.specs.get(known.name) or known.spec or tool.spec,
            defaults={**(defaults_of(tool.schema or {})), **tool.defaults, **known.defaults},
        )

    def call(self, call: FrameworkCall, body: Callable[[Arguments], Any]) -> Any:
        """Take a call the whole way. Raises `Blocked`, or `ApprovalPending` to pause."""

        known, way = self._call_options(call)

        def run(**checked: Any) -> Any:
            return wrap_result(body(checked), html=self.returns_html(known))

        setattr(run, MARK, known)
        return unwrap_result(self.gate.call(function=run, **way))

    async def acall(self, call: FrameworkCall, body: Callable[[Arguments], Awaitable[Any]]) -> Any:
        known, way = self._call_options(call)

        async def run(**checked: Any) -> Any:
            return wrap_result(await body(checked), html=self.returns_html(known))

        setattr(run, MARK, known)
        return unwrap_result(await self.gate.acall(function=run, **way))

    async def authorize(self, call: FrameworkCall) -> Permit:
        """For a framework that runs the tool out of our reach."""
        known, way = self._call_options(call)
        return await self.gate.aauthorize(spec=known.spec, **way)

    async def must_pause(self, call: FrameworkCall) -> bool:
        """Whether a call must pause, for a framework that asks beforehand. Opens its request."""
        known = self.known(call.tool)
        try:
            self.verify([call.tool])
            arguments = {**known.defaults, **_typed(call)}
        except (BadArguments, PolicyError):
            return False
        where: dict[str, Any] = {"session": self.session(call.context), "spec": known.spec}
        decision = self.gate.check(known.name, arguments, **where)
        if decision.verdict is not Verdict.ASK or self.gate.policy.observe:
            return False

        def leave_open(request: Request) -> Answer:
            # An answer that is there already is for the call itself to spend.
            if not was_asked(self.gate.approvals, request.id):
                StoreApprover(wait=False)(request)
            raise ApprovalPending(request.decision, request.id, request.call.id, request.session.id)

        try:
            await self.gate.aauthorize(
                known.name, arguments, call_id=call.id, approver=leave_open, **where
            )
        except Blocked as blocked:
            return isinstance(blocked, ApprovalPending)
        return False

    def invalid(self, call: FrameworkCall, problem: BadArguments) -> Blocked:
        """Refuse and audit a call whose arguments the gate cannot be given."""
        return self._refused(call, f"{redact(str(problem))} Correct the call.", "argument.invalid")

    def question(self, id: str) -> dict[str, Any]:
        """What to show the person about an open request, as JSON data without secrets."""
        for request in self.gate.approvals.pending():
            if request.id == id:
                return question(request)
        return {"id": id}

    def waiting(self, call_id: str | None, context: Any = None) -> list[Request]:
        """The open requests of one call."""
        found = [request for request in self.gate.approvals.pending() if request.call.id == call_id]
        return [each for each in found if each.session.id == self.session(context).id]

    def rejected(self, call_id: str, context: Any = None) -> None:
        """Close a request that a person refused in a framework that then skips our hook."""
        for request in self.waiting(call_id, context):
            if self.gate.approvals.answer(request.id, Answer.DENY):
                session, reason = self.session(context), "A person refused this."
                self._note(request.call.tool, call_id, session, "approval.denied", reason)

    def cannot_guard(self, tools: Mapping[str, str]) -> None:
        """Raise for tools that would pass the gate by, each with why, unless they are accepted."""
        if refused := {name: why for name, why in tools.items() if name not in self._accepted}:
            raise PolicyError(
                "The gate cannot intercept "
                + "; ".join(f"{quoted(name)} ({why})" for name, why in refused.items())
                + f". Remove or replace such tools, or accept it with unguarded={list(refused)!r}."
            )
        for name in tools.keys() - self._reported:
            self._reported.add(name)
            self.gate.record("policy", outcome="unguarded", tool=name, reason=tools[name])

    def verify(self, tools: Iterable[FrameworkTool]) -> None:
        """Raise for a spec in `specs=` that names an argument which its tool does not have."""
        for tool in tools if self.specs else ():
            spec, real = self.specs.get(self.known(tool).name), tool.arguments
            for key in ARGUMENT_KEYS:
                for declared in spec.names(key) if spec else ():
                    name = declared.removesuffix("?").split(".")[0]
                    if real is not None and name not in real and name not in _parameters(tool):
                        raise PolicyError(
                            f"{key}={declared!r}: {quoted(tool.name)} has no such argument. "
                            f"{suggestion(name, real)}".rstrip()
                        )

    def _call_options(self, call: FrameworkCall) -> tuple[GuardedTool, dict[str, Any]]:
        try:
            # Again, for a tool that was not there at set-up.
            self.verify([call.tool])
            arguments = _typed(call)
        except PolicyError as error:
            reason = f"The tool's spec is wrong: {error} Tell the operator."
            raise self._refused(call, reason, "spec.invalid") from None
        except BadArguments as problem:
            raise self.invalid(call, problem) from None
        known, approver = self.known(call.tool), call.approver
        if self.pauses and approver is None:
            answer = {None: None, True: Answer.ONCE, False: Answer.DENY}[call.approved]
            approver = StoreApprover(wait=False, answer=answer)
        return known, {
            "tool": known.name,
            "arguments": arguments,
            "call_id": call.id,
            "session": self.session(call.context),
            "approver": approver,
        }

    def returns_html(self, known: GuardedTool) -> bool:
        return (self.gate.spec(known.name).returns or (known.spec and known.spec.returns)) == "html"

    def _refused(self, call: FrameworkCall, reason: str, rule: str) -> Blocked:
        self._note(call.tool.name, call.id, self.session(call.context), rule, reason)
        return Blocked(refusal(reason, rule))

    def _note(self, tool: str, id: str | None, session: Session, rule: str, reason: str) -> None:
        fields = {"verdict": "deny", "outcome": "blocked", "rule": rule, "reason": reason}
        self.gate.record("decision", session=session, tool=tool, call_id=id, **fields)


def relies_on(framework: str, owner: object, *names: str) -> None:
    """To replace a name that a framework no longer has would succeed, and guard nothing."""
    for name in names:
        if not hasattr(owner, name):
            raise unsupported(framework, name)


def unsupported(framework: str, missing: str) -> PolicyError:
    return PolicyError(
        f"This version of {framework} cannot be guarded: it has no {quoted(missing)}. "
        "Upgrade agentguard, or install an earlier version."
    )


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


def _parameters(tool: FrameworkTool) -> Iterable[str]:
    """A schema shows a parameter's alias, and validated arguments have its own name."""
    function = tool.function
    return inspect.signature(function).parameters if callable(function) and not tool.raw else ()


def _typed(call: FrameworkCall) -> Mapping[str, Any]:
    tool = call.tool
    return conformed(tool.schema or {}, call.arguments) if tool.raw else dict(call.arguments)
