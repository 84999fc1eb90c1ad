"""Verdicts, objections, and the decision that they add up to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NoReturn

from agentguard.core.text import printable


class Verdict(StrEnum):
    """What happens to a call."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


STRICTNESS = {Verdict.ALLOW: 0, Verdict.ASK: 1, Verdict.DENY: 2}


@dataclass(frozen=True, slots=True, init=False)
class Finding:
    """A guard's objection to one action.

    A waivable `ask` gives way to an allow rule or a grant; any other needs a person each time.
    A guard cannot grant, so a finding that says `allow` counts for nothing.
    """

    verdict: Verdict
    reason: str
    rule: str
    waivable: bool
    approvers: tuple[str, ...]
    """If any, only someone with one of these roles may approve, and never the session's user."""

    # Written out, since it takes a verdict as text and holds it as a `Verdict`.
    def __init__(
        self,
        verdict: Verdict | Literal["allow", "ask", "deny"],
        reason: str,
        rule: str,
        waivable: bool = False,
        approvers: Iterable[str] = (),
    ) -> None:
        roles = (approvers,) if isinstance(approvers, str) else tuple(approvers)
        object.__setattr__(self, "verdict", Verdict(verdict))
        # Reasons quote what an agent wrote, and end up in terminals and logs.
        object.__setattr__(self, "reason", printable(reason))
        object.__setattr__(self, "rule", rule)
        object.__setattr__(self, "waivable", waivable and not roles)
        object.__setattr__(self, "approvers", roles)


@dataclass(frozen=True, slots=True)
class Decision:
    """A verdict, with one line that says why and the stable id of the rule that settled it."""

    verdict: Verdict
    reason: str
    rule: str
    findings: tuple[Finding, ...] = ()
    layer: str | None = None
    """`"central"` or `"local"` when a central policy is in force."""

    @property
    def allowed(self) -> bool:
        return self.verdict == Verdict.ALLOW

    def __bool__(self) -> NoReturn:
        raise TypeError("a Decision is neither true nor false: test `.allowed` or `.verdict`")


NO_OBJECTION = Decision(Verdict.ALLOW, "No guard objects.", "no_objection")


def settle(findings: Iterable[Finding | None]) -> Decision:
    """The first of the strictest findings decides. With none, the answer is allow."""
    kept = tuple(dict.fromkeys(f for f in findings if f and f.verdict is not Verdict.ALLOW))
    if not kept:
        return NO_OBJECTION
    worst = max(kept, key=lambda finding: (STRICTNESS[finding.verdict], not finding.waivable))
    return Decision(worst.verdict, worst.reason, worst.rule, kept)


def refusal(reason: str, rule: str) -> Decision:
    """A denial with a single cause."""
    return settle([Finding(Verdict.DENY, reason, rule)])
