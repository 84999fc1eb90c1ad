"""Verdicts, objections, and the decision that they add up to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NoReturn

from agentguard.core.text import printable


class Verdict(StrEnum):
    """What happens to a call. Each member equals its name in lower case, such as `"ask"`.

    Attributes:
        ALLOW: The call runs.
        ASK: The call runs only with a person's consent.
        DENY: The call does not run.
    """

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


STRICTNESS = {Verdict.ALLOW: 0, Verdict.ASK: 1, Verdict.DENY: 2}


@dataclass(frozen=True, slots=True, init=False)
class Finding:
    """A guard's objection to one action.

    A guard can object but never allow, so a finding whose verdict is `allow` counts for nothing.

    Args:
        verdict: `"deny"` sets a boundary, and `"ask"` requires consent.
        reason: One sentence that says why. The model and the approver both read it.
        rule: A stable id for the cause, such as `"path.protected"`.
        waivable: Whether an allow rule or a grant can give the consent. Otherwise a person is asked
            each time.
        approvers: The roles that may approve. If there are any, the finding is not waivable, and
            the session's own user can never approve.

    Raises:
        ValueError: `verdict` is not one of the three.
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
    """A verdict, with the reason for it.

    Test `allowed` or `verdict`. Using a decision itself as a condition raises `TypeError`, so that
    a denial cannot pass for true.

    Attributes:
        verdict: Whether the call is allowed, needs consent or is denied.
        reason: One line that says why.
        rule: The stable id of the rule that settled it.
        findings: Every objection that was raised.
        layer: Which policy decided, `"central"` or `"local"`. It is None without a central policy.
    """

    verdict: Verdict
    reason: str
    rule: str
    findings: tuple[Finding, ...] = ()
    layer: str | None = None

    @property
    def allowed(self) -> bool:
        """Whether the verdict is `allow`."""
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
