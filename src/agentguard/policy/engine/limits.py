"""Limits and budgets: what a call would spend, and whether there is room for it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from agentguard.core.decision import Finding, Verdict
from agentguard.core.ledger import EXACT, Ledger, total
from agentguard.core.text import quoted
from agentguard.core.values import SEQUENCES
from agentguard.policy.engine.arguments import BadArgument, values_at
from agentguard.policy.schema.limits import LimitSettings, is_amount, seconds_in
from agentguard.policy.schema.settings import PolicySettings

_PLAIN_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


class Account(NamedTuple):
    """Names a ledger. It has no `max` or `window`, so that changing those forgets nothing."""

    tool: str
    sum: str | None
    per: str
    whose: str | None


class Limit(NamedTuple):
    settings: LimitSettings
    id: str
    seconds: float


class Charge(NamedTuple):
    """What one call would take under one limit."""

    limit: Limit
    account: Account
    amount: Decimal

    def left(self, ledger: Ledger, now: float) -> Decimal:
        """Below zero if `max` has been lowered since."""
        return EXACT.subtract(self.limit.settings.max, ledger.used(self.limit.seconds, now))


def limits_of(policy: PolicySettings) -> Iterator[Limit]:
    for tool, most in policy.budgets.items():
        settings = LimitSettings.model_construct(tool=tool, max=Decimal(most), per="session")
        yield Limit(settings, f"budget:{tool}", math.inf)
    for each in policy.limits:
        id = f"limit:{each.tool}" + (f".{each.sum}" if each.sum else "")
        yield Limit(each, id, seconds_in(each.window) if each.window else math.inf)


def charges(
    limit: Limit, arguments: Mapping[str, Any], user: str | None, agents: Sequence[str | None]
) -> list[Charge]:
    """A sub-session spends as its own agent and as each one above it."""
    settings = limit.settings
    amount = _amount(arguments, settings.sum) if settings.sum else Decimal(1)
    owners = {"user": [user], "agent": agents}.get(settings.per, [None])
    return [
        Charge(limit, Account(settings.tool, settings.sum, settings.per, whose), amount)
        for whose in owners
    ]


def objections(
    wanted: Sequence[Charge], ledger_of: Callable[[Account], Ledger], now: float
) -> Iterator[Finding]:
    for charge in wanted:
        ledger = ledger_of(charge.account)
        if charge.amount > charge.left(ledger, now):
            yield Finding(Verdict.DENY, _reason(charge, ledger, now), charge.limit.id)


def _amount(arguments: Mapping[str, Any], name: str) -> Decimal:
    """A list counts item by item, so that one item cannot offset another."""
    numbers = [
        _number(item)
        for value in values_at(arguments, name.split("."))
        for item in (value if isinstance(value, SEQUENCES) else [value])
    ]
    if not numbers or not all(map(is_amount, numbers)):
        raise BadArgument(
            f"The argument {quoted(name)} counts towards a limit, so it must be given, as a "
            "finite number that is zero or more."
        )
    return total(numbers)


def _number(value: object) -> Decimal:
    if isinstance(value, float):
        return Decimal(float.__repr__(value))  # 0.1 as it was written, not as it is held.
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        return Decimal(value)
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return Decimal(value)
    return Decimal("NaN")


def _reason(charge: Charge, ledger: Ledger, now: float) -> str:
    settings, seconds, left = charge.limit.settings, charge.limit.seconds, charge.left(ledger, now)
    most = _shown(settings.max)
    what = f"{most} of {quoted(settings.sum)} in calls" if settings.sum else f"{most} calls"
    tools = "" if settings.tool == "*" else f" to {quoted(settings.tool)}"
    whose = "Everyone together" if settings.per == "all" else f"This {settings.per}"
    within = f" in any {settings.window}" if settings.window else ""
    reason = f"{whose} has a limit of {what}{tools}{within}, and {_shown(max(left, Decimal(0)))}"
    reason += (
        f" is left. This call needs {_shown(charge.amount)}." if settings.sum else " are left."
    )
    if charge.amount > settings.max:
        return f"{reason} It will never fit."
    if seconds == math.inf:
        return f"{reason} No more will come."
    first = ledger.frees(Decimal(0), seconds, now)
    enough = ledger.frees(EXACT.subtract(charge.amount, left), seconds, now)
    later = f", and enough for this call at {_time(enough, now)}" if enough > first else ""
    return f"{reason} More comes at {_time(first, now)}{later}."


def _shown(number: Decimal) -> str:
    return f"{number.normalize(EXACT):f}"


def _time(when: float, now: float) -> str:
    """With the wait too, since a model seldom knows what time it is."""
    wait = math.ceil(when - now)
    hours, minutes = divmod(math.ceil(wait / 60), 60)
    words = f"{wait} s" if wait < 120 else f"{hours} h {minutes} min".removeprefix("0 h ")
    return f"{datetime.fromtimestamp(math.ceil(when), UTC):%Y-%m-%d %H:%M:%S} UTC (in {words})"
