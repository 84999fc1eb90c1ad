"""The guard protocol, and composing guards without a gate."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from agentguard.core.actions import Action
from agentguard.core.calls import Context
from agentguard.core.decision import Decision, Finding, Verdict, settle
from agentguard.core.errors import PolicyError


class Guard(Protocol):
    """The protocol of a guard, which is any object that can object to an action.

    Pass your own in `Gate(guards=[...])`, or to `judge`. A guard that can work out further actions,
    as `CommandClassifier` does, also has a method `infer(action)` that returns them. Every guard
    then judges those actions too.
    """

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        """Judge one action. If this raises an error, the action is denied.

        Args:
            action: A `Read`, `Write`, `Run`, `Fetch`, `Submit` or `Use`.
            context: The call and the session that the action comes from.

        Returns:
            A `Finding` to object, or None if the guard has no objection.
        """


def judge(
    actions: Iterable[Action], guards: Iterable[Guard], *, context: Context | None = None
) -> Decision:
    """Judge some actions with some guards, without a gate or a policy.

    Args:
        actions: The actions to judge. Those that a guard infers from them are judged too.
        guards: The guards to consult.
        context: What the guards are told of the call and the session.

    Returns:
        The decision of the strictest finding, or an allowing one if no guard objects.

    Raises:
        PolicyError: No guard was given.
        TypeError: One of `actions` is not an action.
    """
    guards, stated, context = tuple(guards), tuple(actions), context or Context()
    if not guards:
        raise PolicyError("judge() needs at least one guard: with none it would allow everything")
    for action in stated:
        if not isinstance(action, Action):
            raise TypeError(f"judge() takes actions such as Run(command), not {action!r}")
    inferred, findings = infer(stated, guards)
    findings += [
        finding
        for action in (*stated, *inferred)
        for guard in guards
        if (finding := consult(guard, action, context))
    ]
    return settle(findings)


def infer(actions: Iterable[Action], guards: Iterable[Guard]) -> tuple[list[Action], list[Finding]]:
    """The further actions that guards work out, and a denial for each guard that failed to."""
    inferred: list[Action] = []
    failures: list[Finding] = []
    for guard in guards:
        if method := getattr(guard, "infer", None):
            try:
                for action in actions:
                    inferred += method(action)
            except Exception as error:
                failures.append(failure(guard, error))
    return inferred, failures


def consult(guard: Guard, action: Action, context: Context) -> Finding | None:
    """One guard's objection. A guard that raises, or answers with anything else, denies."""
    try:
        finding: object = guard.judge(action, context)
        if finding is None:
            return None
        if not isinstance(finding, Finding):
            raise TypeError(f"judge() returned {type(finding).__name__}, not a Finding or None")
    except Exception as error:
        return failure(guard, error)
    return None if finding.verdict is Verdict.ALLOW else finding


def failure(guard: object, error: Exception) -> Finding:
    reason = f"The guard {type(guard).__name__} failed ({type(error).__name__}: {error})."
    return Finding(Verdict.DENY, f"{reason} Tell the operator.", "guard.error")
