"""What has been spent and when, as exact sums over sliding windows."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from decimal import Context, Decimal
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple, Self

from agentguard.core.errors import StoreError

EXACT = Context(prec=120)
"""Our own, since the program may have lowered the precision of the thread's."""

_VERSION = 1
_KEPT_APART = 200
_SLOTS = 100


def total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, Decimal(0))


class Ledger(NamedTuple):
    """Times and amounts, the oldest first. Windows are in seconds, and may be infinite."""

    entries: tuple[tuple[float, Decimal], ...] = ()
    keep: float = 0
    """The longest window that it has served: gates with other policies may share it."""

    @classmethod
    def of(cls, record: Mapping[str, Any] | None) -> Self:
        if record is None:
            return cls()
        if record["version"] != _VERSION:
            raise StoreError(f"a limit's record of version {record['version']} cannot be read")
        entries = tuple((when, Decimal(amount)) for when, amount in record["entries"])
        return cls(entries, record["keep"] or math.inf)

    def record(self) -> dict[str, Any]:
        entries = [[when, str(amount)] for when, amount in self.entries]
        keep = None if self.keep == math.inf else self.keep
        return {"version": _VERSION, "keep": keep, "entries": entries}

    def used(self, window: float, now: float) -> Decimal:
        return total(amount for when, amount in self.entries if now - when < window)

    def frees(self, wanted: Decimal, window: float, now: float) -> float:
        """The time by which `wanted`, and in any case something, will have left the window."""
        for when, amount in self.entries:
            if now - when < window and (wanted := EXACT.subtract(wanted, amount)) <= 0:
                return when + window
        return math.inf

    def plus(self, amount: Decimal, now: float, windows: Collection[float]) -> Ledger:
        """With one more entry, and without those that no window reaches.

        In a busy ledger, entries that lie close together are joined under the latest of their
        times. So it stays small, and room returns a little late but never early.
        """
        spans = sorted({*windows, self.keep} - {0})
        kept = sorted(e for e in (*self.entries, (now, amount)) if now - e[0] < spans[-1])

        def slot(entry: tuple[float, Decimal]) -> tuple[float, float]:
            span = next(each for each in spans if now - entry[0] < each)
            joined = span == math.inf or len(kept) > _KEPT_APART
            return span, entry[0] // (span / _SLOTS) if joined else entry[0]

        groups = (list(group) for _, group in groupby(kept, slot))
        return Ledger(tuple((g[-1][0], total(part for _, part in g)) for g in groups), spans[-1])

    def minus(self, amount: Decimal, spent_at: float, now: float) -> Ledger:
        """Without what `plus` added at `spent_at`."""
        if now - spent_at >= self.keep:  # It may be gone, and the next entry is another call's.
            return self
        entries = list(self.entries)
        for place, (when, there) in enumerate(entries):
            if when >= spent_at:
                left = EXACT.subtract(there, amount)
                entries[place : place + 1] = [(when, left)] if left > 0 else []
                break
        return self._replace(entries=tuple(entries))

    def is_over(self, now: float) -> bool:
        return not self.entries or now - self.entries[-1][0] >= self.keep
