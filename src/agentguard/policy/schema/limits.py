"""`[[limits]]`: how much may be spent, by whom, in how long."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from agentguard.policy.schema.section import Keyword, Section

UNITS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
MAX_DIGITS = 40
"""On either side of the point, so that sums are exact at a fixed precision."""

_WINDOW = re.compile(r"\s*([0-9]{1,7}(?:\.[0-9]+)?)\s*([wdhms])\s*")


def seconds_in(window: str) -> float:
    # Not in upper case, where `1M` may well mean a month.
    if not (found := _WINDOW.fullmatch(window)) or not float(found[1]):
        raise ValueError(
            f'a window is a number above zero with s, m, h, d or w, such as "1d", not {window!r}'
        )
    return float(found[1]) * UNITS[found[2]]


def is_amount(number: Decimal) -> bool:
    if not number.is_finite() or number < 0:
        return False
    return number.adjusted() < MAX_DIGITS and int(number.as_tuple().exponent) >= -MAX_DIGITS


def _window(text: str) -> str:
    seconds_in(text)
    return text.strip()


def _amount(number: Decimal) -> Decimal:
    if not is_amount(number):
        raise ValueError(f"must be zero or more, with at most {MAX_DIGITS} digits")
    return number


class LimitSettings(Section):
    """A limit on the number of calls, or on the sum of one of their arguments."""

    tool: str = Field(
        description="The tool's name, or a glob. The tools that match a glob share the limit."
    )
    sum: Annotated[str, Field(pattern=r"^[^.?]+(\.[^.?]+)*$")] | None = Field(
        None,
        description="The argument to add up, or a field such as `lines.price`. A list counts item "
        "by item. Without this key, calls are counted.",
    )
    max: Annotated[Decimal, AfterValidator(_amount)] = Field(
        description="The most that may be spent. A call that would pass it is denied, and no "
        "approval lifts that."
    )
    per: Annotated[Literal["user", "agent", "session", "all"], Keyword] = Field(
        default="all",
        description="Who has a limit of their own. `all` means the whole tenant. Sessions without "
        "a user count as one user.",
    )
    window: Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_window)] | None = (
        Field(
            None,
            description="The time over which spending counts, as a number with `s`, `m`, `h`, "
            "`d` or `w`, such as `1d`. Without it, what is spent never returns.",
        )
    )
