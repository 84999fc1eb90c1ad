"""Reserving what a call spends under its limits, and giving that back if it does not run.

Each account is one record, which is checked and changed in one atomic swap. A session's own
accounts are in its memory, and the others in the store.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

from agentguard.core.errors import StoreError
from agentguard.core.ledger import Ledger
from agentguard.core.values import fingerprint
from agentguard.gate.memory import SessionMemory
from agentguard.policy.engine.limits import Account, Charge
from agentguard.store import records
from agentguard.store.protocol import Store
from agentguard.store.records import Record

_KIND = "limit"


class Accounts:
    """The ledgers that one session's calls are charged to."""

    def __init__(self, store: Store, memory: SessionMemory) -> None:
        self._store, self._memory = store, memory

    def read(self, account: Account) -> Ledger:
        if account.per == "session":
            return _in_session(self._memory.read(), account)
        return Ledger.of(records.read(self._store, _KIND, fingerprint(*account)))

    def change(self, account: Account, change: Callable[[Ledger], Ledger | None]) -> bool:
        """False if `change` declined, by returning None."""
        new: Ledger | None = None

        def in_session(state: Record) -> Record:
            nonlocal new
            if (new := change(_in_session(state, account))) is None:
                return state
            return state | {"spent": state["spent"] | {_name(account): new.record()}}

        def in_store(old: Record | None) -> Record | None:
            nonlocal new
            return old if (new := change(Ledger.of(old))) is None else new.record()

        if account.per == "session":
            self._memory.change(in_session)
        else:
            # First, so that a failure here leaves no charge that nobody knows of.
            if records.sweep_is_due(self._store, _KIND):
                records.prune(self._store, _KIND, lambda old: Ledger.of(old).is_over(time.time()))
            records.update(self._store, _KIND, fingerprint(*account), in_store)
        return new is not None


class Reservation:
    """What one call has taken."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._taken: list[tuple[Account, Decimal, float]] = []
        self._cancelled = False

    def take(self, charges: Sequence[Charge]) -> bool:
        """All of them or, if one has no room, none."""
        by_account: dict[Account, list[Charge]] = {}
        for charge in charges:
            by_account.setdefault(charge.account, []).append(charge)
        fits = False
        try:
            fits = all(self._take(same) for same in by_account.values() if same[0].amount)
        finally:
            if not fits or self._cancelled:
                self.give_back()
        return fits

    def cancel(self) -> None:
        """The call will not run. That covers what a thread is still taking for it."""
        self._cancelled = True
        self.give_back()

    def give_back(self) -> None:
        """What the store will not take back stays spent."""
        while self._taken:
            try:
                account, amount, when = self._taken.pop()
                less = partial(Ledger.minus, amount=amount, spent_at=when, now=time.time())
                self._accounts.change(account, less)
            except IndexError:  # The other thread took the last.
                return
            except StoreError as error:
                message = "A call that did not run still counts towards a limit: %s"
                logging.getLogger("agentguard").error(message, error)

    def _take(self, charges: list[Charge]) -> bool:
        """Limits that share an account are charged once."""
        account, amount, now = charges[0].account, charges[0].amount, 0.0

        def charged(ledger: Ledger) -> Ledger | None:
            nonlocal now
            now = time.time()
            if any(amount > charge.left(ledger, now) for charge in charges):
                return None
            return ledger.plus(amount, now, [charge.limit.seconds for charge in charges])

        if fits := self._accounts.change(account, charged):
            self._taken.append((account, amount, now))
        return fits


def _name(account: Account) -> str:
    return f"{account.tool} {account.sum}" if account.sum else account.tool


def _in_session(state: Record, account: Account) -> Ledger:
    name = _name(account)
    if name not in state["spent"] and (calls := state.get("used", {}).get(name)):
        return Ledger(((0, Decimal(calls)),))  # As the first release stored a budget.
    return Ledger.of(state["spent"].get(name))
