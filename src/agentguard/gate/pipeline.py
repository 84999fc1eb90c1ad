"""The way of every call, from the top of this file to the bottom.

 1. bind            6. charge
 2. actions         7. audit the decision
 3. decide          8. run
 4. ask             9. filter the result
 5. decide again   10. audit the result

A call that may change the workspace gets a checkpoint after step 3, and a new one after step 5.
Whatever goes wrong before step 8 blocks the call. After step 10 come three variations, which
decide nothing of their own: async calls, generators, and callers that run no body.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, NoReturn

from agentguard.approval.answers import Answer, Approver, Request, audit_fields, unqualified
from agentguard.approval.refusals import unapproved
from agentguard.core.actions import Action
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Finding, Verdict, refusal
from agentguard.core.errors import ApprovalPending, Blocked
from agentguard.core.text import printable, quoted
from agentguard.gate import (
    asking,
    context,
    credentials,
    edits,
    learning,
    marked_files,
    results,
    streams,
)
from agentguard.gate.context import CallState, Frame
from agentguard.gate.signatures import GuardedTool
from agentguard.gate.state import GateState, SessionState
from agentguard.gate.stopping import until_stopped
from agentguard.guards.redaction import redact, redacted
from agentguard.policy.engine import loopback
from agentguard.policy.engine.inputs import DecisionInput

ALLOW, ASK, DENY = Verdict.ALLOW, Verdict.ASK, Verdict.DENY


def run(call: CallState, body: Callable[..., Any]) -> Any:
    """Steps 2 to 10: the filtered result of `body(**checked_arguments)`."""
    with call.session.gate.tracing.call(call.input.tool, call.input.id, call.input.arguments):
        authorize(call)
        return _run(call, body)


def authorize(call: CallState) -> None:
    """Steps 2 to 7. Raises `Blocked` unless the call may run."""
    try:
        _decide(call)
        _checkpoint(call)
        if request := _request_for(call):
            _decide_again(call, request, asking.ask(call.session, call.approver, request))
            _checkpoint(call)
        _charge(call)
    except BaseException as error:
        _block(call, error)
    _admit(call)
    if call.request:
        _conclude(call, None)


# 1. Bind: the call gets its session, its id, and the defaults of the arguments that it left out.


def bind(
    gate: GateState,
    tool: GuardedTool,
    arguments: Mapping[str, Any],
    call_id: str | None = None,
    session: SessionState | None = None,
    approver: Approver | None = None,
) -> CallState:
    if session is not None and session.gate is not gate:
        raise ValueError("that session belongs to another gate")
    session = session or context.current_session(gate)
    if carried := session.carried.get(tool.name):
        # As defaults too, so that a step of a plan need not foresee them.
        tool = replace(tool, defaults={**tool.defaults, **carried})
        arguments = {**arguments, **carried}
    defaulted: Sequence[str] = ()
    if tool.defaults:
        left_out = {name: value for name, value in tool.defaults.items() if name not in arguments}
        arguments, defaulted = {**arguments, **left_out}, list(left_out)
    id = call_id or os.urandom(8).hex()
    undoable = gate.checkpoints.host is not None or tool.name in gate.checkpoints.tools
    input = DecisionInput(tool.name, arguments, id, tool.spec, tool.defaults, defaulted, undoable)
    return CallState(session, input, approver or gate.approver, tool)


def bind_action(session: SessionState, action: Action, under: ToolCall | None) -> CallState:
    """For something that a body has come upon, such as a redirect."""
    if running := context.running_call(session, under):
        approver = asking.approver_inside(running)
        input = running.input._replace(
            arguments=running.evaluation.arguments,
            defaulted=(),
            secrets=running.evaluation.secrets,
            running=True,
            from_public=running.reached_public,
        )
    else:
        approver = session.gate.approver
        under = under or ToolCall("session", {}, os.urandom(8).hex())
        spec = session.gate.tool(under.tool).spec
        input = DecisionInput(under.tool, under.arguments, under.id, spec)
    action, secrets = credentials.without_values(action, session.scrubber())
    input = input._replace(action=action, secrets=input.secrets | secrets)
    return CallState(session, input, approver, under=running)


# 2 and 3. Actions, and decide: both are the engine's, in policy/engine/decide.py.


def _decide(call: CallState, *, again: bool = False) -> None:
    gate = call.session.gate
    with gate.tracing.span("authorization"):
        call.policies, call.snapshot = gate.policies, call.session.snapshot(fresh=again)
        call.evaluation = call.policies.decide(call.input, call.snapshot)
    if not again or call.evaluation.decision.verdict is DENY:
        call.decision = call.evaluation.decision


def _checkpoint(call: CallState) -> None:
    """If one is needed and cannot be taken, the call is decided anew with that reason to ask."""
    if not (call.input.undoable or call.evaluation.spec.confined):
        return
    if call.decision.verdict is DENY and not call.policies.policy.observe:
        return
    if call.checkpoint and call.proposed is not None:  # The approver has changed what it does.
        call.checkpoint.withdraw()
        call.checkpoint = None
    if call.checkpoint is None:
        checkpoints = call.session.gate.checkpoints
        call.checkpoint = checkpoints.wanted(call.policies, call.input, call.evaluation)
    if call.checkpoint:
        call.checkpoint.take(again=call.answer is not None)
        if call.checkpoint.problem and not call.answer:
            call.input = call.input._replace(no_checkpoint=call.checkpoint.problem)
            _decide(call)


# 4. Ask.


def _request_for(call: CallState) -> Request | None:
    """What to put to a person, if anything."""
    verdict = call.decision.verdict
    if call.policies.policy.observe:
        return None
    # A call that paused stays bound to its answer, even if the policy has come to allow it.
    if verdict is ASK or (call.approver is not None and asking.resumes(call)):
        call.shown = asking.request_id(call)
        call.request = asking.request_for(call)
    return call.request


# 5. Decide again: the policy, the session or the files may have changed during the wait.


def _decide_again(call: CallState, request: Request, answer: Answer) -> None:
    call.answer = answer
    call.remembered = call.session.gate.approvals.already_remembered(request)
    if not answer.approves:
        asking.remember(call, request, answer)
        raise asking.refused(answer)
    if problem := request.why_not(answer):
        raise unapproved("unqualified", problem)
    _decide(call, again=True)
    # Compared before any edit, since that is the person's own change.
    is_as_shown = asking.request_id(call) == call.shown
    if changes := request.changes(answer):
        edits.apply(call, changes)
        _decide(call, again=True)
    if (decision := call.evaluation.decision).verdict is DENY:
        told = replace(decision, reason=f"{call.note} {decision.reason}") if call.note else decision
        raise Blocked(told)
    if call.decision.verdict is DENY:  # Only the model's own amount had no room.
        call.decision = decision
    if not is_as_shown:
        raise unapproved("changed")
    if call.evaluation.spec.targets and call.input.action is None and not changes:
        call.remembered += learning.from_answer(call, answer, request.would_allow)
    asking.remember(call, request, answer)


# 6. Charge: limits, the plan's step and the flow rule's marks. Secrets are filled in.


def _charge(call: CallState, *, asked_elsewhere: bool = False) -> None:
    """Only a call that is allowed or approved gets past here, unless the policy only observes."""
    approved = asked_elsewhere or call.answer is not None
    while True:
        evaluation, policy = call.evaluation, call.policies.policy
        decision = evaluation.decision
        passes = decision.verdict is ALLOW or (approved and decision.verdict is ASK)
        if not passes and (not policy.observe or call.snapshot.stop):
            raise Blocked(decision)
        if approved and (problem := unqualified(call.answer, decision, call.session.info.user)):
            raise unapproved("unqualified", problem)
        call.arguments = dict(evaluation.arguments)
        if evaluation.secrets and decision.verdict is not DENY and not asked_elsewhere:
            call.arguments = credentials.filled(evaluation, policy, call.session.memory.secrets)
        has_room = not evaluation.charges or call.reservation.take(evaluation.charges)
        if policy.observe:
            _mark_session(call)
            return
        if has_room and _mark_session(call):
            return
        call.reservation.give_back()
        _decide(call, again=True)  # A parallel call took the last of a limit, or the same step.


def _mark_session(call: CallState) -> bool:
    """Note what the call is about to do. False if a parallel call took its step first."""
    evaluation, before = call.evaluation, call.snapshot
    marks = evaluation.marks
    if before.untrusted:
        learning.from_arguments(call)
    if before.untrusted or before.private or "untrusted" in marks or "private" in marks:
        marked_files.note_writes(call.session.gate.store, evaluation, before)
    if "page" in marks:
        (call.under or call).reached_public |= loopback.may_be_redirected(evaluation)
    if not evaluation.changes(before):
        return True
    step = None if evaluation.step is None else before.plan[evaluation.step].model_dump()
    targets = (checked.target for checked in evaluation.actions if checked.kind != "use")
    name = quoted(redact(f"{call.input.tool} {next(targets, '')}".rstrip()), 100)
    return call.session.memory.charge(evaluation, step, name)


# 7. Audit the decision. A call that cannot be recorded does not run.


def _block(call: CallState, error: BaseException) -> NoReturn:
    _give_up(call, error)
    if not isinstance(error, Exception):  # Cancelled or interrupted.
        _audit_decision(call, "blocked", unapproved("withdrawn").decision)
        raise error
    if isinstance(error, Blocked):
        pending = isinstance(error, ApprovalPending)
        _audit_decision(call, "pending" if pending else "blocked", error.decision)
        raise error from None
    reason = redact(f"The call did not run: the gate failed ({type(error).__name__}: {error}).")
    blocked = Blocked(refusal(f"{reason} Tell the operator.", "gate.error"))
    _audit_decision(call, "blocked", blocked.decision)
    raise blocked from error


def _admit(call: CallState) -> None:
    input, decision = call.input, call.decision
    outcome = "approved" if call.answer else "allowed" if decision.verdict is ALLOW else "observed"
    if outcome == "observed":
        message = "OBSERVE MODE: %s runs, although the verdict is %s. %s"
        shown = (printable(input.tool), decision.verdict, redact(decision.reason))
        logging.getLogger("agentguard").warning(message, *shown)
    try:
        _audit_decision(call, outcome, None)
    except Blocked as unrecorded:
        _give_up(call, unrecorded)
        _audit_decision(call, "blocked", unrecorded.decision)
        raise
    for name in input.defaulted:  # The body supplies its own defaults.
        if call.arguments[name] is input.defaults[name]:
            del call.arguments[name]
    call.started = time.perf_counter()


def _audit_decision(call: CallState, outcome: str, cause: Decision | None) -> None:
    input, gate, whole = call.input, call.session.gate, call.input.action is None
    gate.tracing.decided(call.decision, outcome)
    if gate.recorder.sinks:
        gate.recorder.decision(
            "decision" if whole else "action",
            call.session.audit_fields,
            call.decision,
            outcome,
            cause=cause,
            call_id=input.id,
            tool=input.tool,
            arguments=call.evaluation.arguments if whole else None,
            spec=input.spec if whole else None,
            actions=[(checked.kind, checked.target) for checked in call.evaluation.actions],
            workspace=call.policies.paths.root,
            attrs=redacted(call.snapshot.attrs) if call.snapshot.attrs else None,
            root=call.session.root,
            proposed=call.proposed,
            checkpoint=call.checkpoint and call.checkpoint.id,
            **audit_fields(call.answer, call.remembered) if call.answer else {},
        )


def _give_up(call: CallState, error: BaseException) -> None:
    call.reservation.cancel()
    if call.checkpoint:
        call.checkpoint.withdraw()
    _conclude(call, error)


def _conclude(call: CallState, error: BaseException | None) -> None:
    """Tell the store what became of the request, for whoever answered it."""
    if call.request:
        reason = None if error is None else redact(str(error) or type(error).__name__)
        call.session.gate.approvals.conclude(call.request, reason, call.remembered)


# 8. Run.


def _run(call: CallState, body: Callable[..., Any]) -> Any:
    with _AsBody(call), call.session.gate.tracing.span("dispatch"):
        result = body(**call.arguments)
    if type(result) is CoroutineType:
        return _arun(call, result)
    return _returned(call, result, call.session.closed())


class _AsBody:
    """Whatever runs inside is this call's body. Its failure is handled here, and only here."""

    def __init__(self, call: CallState) -> None:
        self._call = call

    def __enter__(self) -> None:
        call = self._call
        self._token = context.active.set(Frame(call.session, call, context.active.get()))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        context.active.reset(self._token)
        if error is not None and (shown := fail(self._call, error)) is not error:
            raise shown from None


def _returned(call: CallState, result: Any, closed: Finding | None) -> Any:
    if type(result) is GeneratorType:
        step = partial(_next_items, call, results.StreamItems())
        return streams.forward(result, step, partial(_close, call, result))
    if type(result) is AsyncGeneratorType:
        astep = partial(_anext_items, call, results.StreamItems())
        return streams.aforward(result, astep, partial(_audit_result, call, "cancelled"))
    return finish(call, result, closed)


# 9. Filter the result, or the error.


def finish(call: CallState, result: Any, closed: Finding | None) -> Any:
    """Steps 9 and 10 for a result. It is withheld, with `Blocked`, if the session has `closed`."""
    result = _filter(call, result, closed)
    _audit_result(call, "ok")
    return edits.with_note(result, call.note) if call.note else result


def fail(call: CallState, error: BaseException) -> BaseException:
    """Steps 9 and 10 for an error."""
    if not isinstance(error, Exception):
        _audit_result(call, "cancelled")
        return error
    policy, scrubber = call.session.gate.policies.policy, call.session.scrubber()
    error = results.filtered_error(error, call.evaluation, policy, scrubber)
    _audit_result(call, "error", f"{type(error).__name__}: {error}")
    return error


def _filter(call: CallState, result: Any, closed: Finding | None) -> Any:
    if closed:
        _withhold(call, closed.reason, closed.rule)
    gate = call.session.gate
    try:
        with gate.tracing.span("result_filtering"):
            policy, scrubber = gate.policies.policy, call.session.scrubber()
            result = results.filtered(result, call.evaluation, policy, scrubber)
    except Exception as error:
        _withhold(call, f"It could not be filtered ({error}).")
    if call.evaluation.teaches:
        learning.from_result(call, result)
    return result


def _withhold(call: CallState, why: str, rule: str = "result.withheld") -> NoReturn:
    _audit_result(call, "withheld", why)
    raise Blocked(refusal(f"The call ran, and its result is withheld. {why}", rule)) from None


# 10. Audit the result, once.


def _audit_result(call: CallState, outcome: str, error: str | None = None) -> None:
    recorder, input = call.session.gate.recorder, call.input
    if call.checkpoint and not call.checkpoint.ended:
        call.checkpoint.end()
    if recorder.sinks and not call.ended:
        seconds = time.perf_counter() - call.started
        recorder.result(call.session.audit_fields, input.tool, input.id, outcome, seconds, error)
    call.ended = True


# Async calls take the same steps, and keep all that may wait off the event loop.


async def arun(call: CallState, body: Callable[..., Any]) -> Any:
    with call.session.gate.tracing.call(call.input.tool, call.input.id, call.input.arguments):
        await aauthorize(call)
        return await _arun(call, body)


async def aauthorize(call: CallState) -> None:
    off_loop = call.session.gate.off_loop
    try:
        await off_loop(_decide, call)
        await _acheckpoint(call)
        if request := await off_loop(_request_for, call):
            answer = await asking.aask(call.session, call.approver, request)
            await off_loop(_concluding, _decide_again, call, request, answer)
            await _acheckpoint(call)
        await off_loop(_concluding, _charge, call)
    except BaseException as error:
        _block(call, error)
    _admit(call)
    if call.request:
        try:
            await off_loop(_conclude, call, None)
        except BaseException as error:
            _block(call, error)


async def _acheckpoint(call: CallState) -> None:
    import asyncio  # Slow to load, and sync programs do without it.

    if call.input.undoable or call.evaluation.spec.confined:
        await asyncio.to_thread(_checkpoint, call)


def _concluding(step: Callable[..., None], call: CallState, *more: Any) -> None:
    """For a step on a thread, so that its failure leaves no work on the store to the event loop."""
    try:
        step(call, *more)
    except Exception as error:
        _conclude(call, error)
        call.request = None
        raise


async def _arun(call: CallState, body: Callable[..., Any] | Awaitable[Any]) -> Any:
    try:
        if closed := await _aclosed(call):
            _audit_result(call, "cancelled")
            raise Blocked(refusal(f"The call did not run. {closed.reason}", closed.rule))
    except BaseException as error:
        if isinstance(body, CoroutineType):
            body.close()
        else:
            _give_up(call, error)
        raise
    started = _started(body, call.arguments) if callable(body) else body
    return await _ashown(_returned, call, await _await_as_body(call, started))


async def _ashown(show: Callable[..., Any], call: CallState, result: Any) -> Any:
    closed = await _aclosed(call)
    if call.evaluation.teaches:  # That may write to the store.
        return await call.session.gate.off_loop(show, call, result, closed)
    return show(call, result, closed)


async def _aclosed(call: CallState) -> Finding | None:
    try:
        return await call.session.gate.off_loop(call.session.closed)
    except BaseException as error:
        raise fail(call, error) from None


async def _started(body: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    import asyncio  # Slow to load, and sync programs do without it.

    if iscoroutinefunction(body):
        return await body(**arguments)
    result = await asyncio.to_thread(body, **arguments)
    return await result if isawaitable(result) else result


async def _await_as_body(call: CallState, body: Awaitable[Any]) -> Any:
    with _AsBody(call), call.session.gate.tracing.span("dispatch"):
        return await until_stopped(
            body, call.session.watch, partial(_audit_result, call, "cancelled")
        )


# A generator has yet to run when it is returned, so each item takes steps 8 and 9 in turn.


def _next_items(call: CallState, items: results.StreamItems, resume: Callable[[], Any]) -> Any:
    if closed := call.session.closed():
        _withhold(call, closed.reason, closed.rule)
    try:
        with _AsBody(call), call.session.gate.tracing.span("dispatch"):
            item = resume()
    except Exception as error:
        item = streams.failed(error)
    return _filter_items(call, item, call.session.closed(), items)


async def _anext_items(
    call: CallState, items: results.StreamItems, resume: Callable[[], Awaitable[Any]]
) -> Any:
    if closed := await _aclosed(call):
        _withhold(call, closed.reason, closed.rule)
    try:
        item = await _await_as_body(call, resume())
    except Exception as error:
        item = streams.failed(error)
    return await _ashown(partial(_filter_items, items=items), call, item)


def _close(call: CallState, source: GeneratorType[Any, Any, Any]) -> None:
    _audit_result(call, "cancelled")
    with _AsBody(call), call.session.gate.tracing.span("dispatch"):
        source.close()


def _filter_items(
    call: CallState, item: Any, closed: Finding | None, items: results.StreamItems
) -> list[Any]:
    policy, scrubber = call.session.gate.policies.policy, call.session.scrubber()
    try:
        ready = items.ready(item, call.evaluation, policy, scrubber)
    except Exception as error:
        _withhold(call, f"It could not be filtered ({error}).")
    shown = [_filter(call, each, closed) for each in ready]
    if isinstance(item, streams.End):
        shown.append(item._replace(value=finish(call, item.value, closed)))
    return shown


# Some of the steps alone, for callers that run no body.


def check(call: CallState) -> Decision:
    """Steps 2 and 3 alone, which change nothing."""
    return call.session.gate.policies.decide(call.input, call.session.snapshot()).decision


def prepare(call: CallState) -> Decision:
    """Steps 2 and 3 with the checkpoint, whose failure is one more reason to ask."""
    _decide(call)
    _checkpoint(call)
    return call.decision


def hand_over(call: CallState) -> None:
    """Steps 2, 3, 6 and 7, for a host that asks by itself and never tells us the answer.

    The call is charged as if it ran, so that a yes slips past neither a limit nor the flow rule.
    """
    try:
        prepare(call)
        # A port counts as used only once the call is known to have run.
        call.session.memory.await_ports(call.input.id, call.evaluation.ports)
        call.evaluation = call.evaluation._replace(ports=frozenset())
        _charge(call, asked_elsewhere=True)
    except BaseException as error:
        _block(call, error)
    _audit_decision(call, "pending", call.decision)


def assume_ran(call: CallState, result: Any = None, *, limits: bool = True) -> None:
    """Leave the session as it would be after the call, for policy tests and replay."""
    _decide(call)
    if limits:
        call.reservation.take(call.evaluation.charges)
    _mark_session(call)
    if result is not None and call.evaluation.teaches:
        learning.from_result(call, result)
