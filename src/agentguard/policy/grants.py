"""Answers that were given for good: each user's grants and learned hosts."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError, StoreError
from agentguard.guards.paths import PathSandbox
from agentguard.policy.engine.rules import RuleSet, parse
from agentguard.store import records
from agentguard.store.grants import KIND, put
from agentguard.store.protocol import Store


@dataclass(frozen=True, kw_only=True)
class Grant:
    """A remembered "always" or "never". A learned host has the rule `host(NAME)`."""

    id: str
    rule: str
    verdict: Verdict
    user: str | None
    by: str | None
    expires: datetime | None


class Grants:
    """The grants in a store. Each serves only the user that it was given for."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def list(self) -> list[Grant]:
        """All that have not expired, the oldest first."""
        stored = sorted(records.read_all(self._store, KIND).items(), key=lambda r: r[1]["time"])
        return [
            Grant(
                id=id,
                rule=record["rule"],
                verdict=Verdict(record["verdict"]),
                user=record["user"],
                by=record["by"],
                expires=record["expires"] and datetime.fromtimestamp(record["expires"], UTC),
            )
            for id, record in stored
            if record["expires"] is None or record["expires"] > time.time()
        ]

    def add(
        self,
        rule: str,
        verdict: Verdict | str = Verdict.ALLOW,
        *,
        user: str | None = None,
        seconds: float | None = None,
        by: str | None = None,
    ) -> str:
        """Remember a rule, such as `send_email` or `category(messaging)`. Returns its id."""
        if Verdict(verdict) is Verdict.ASK:
            raise PolicyError("a grant allows or denies: it cannot ask")
        if seconds is not None and not 0 < seconds < 1e10:
            raise PolicyError(f"a grant cannot last for {seconds!r} seconds")
        return put(self._store, checked_rule(rule, verdict), verdict, user, seconds, by)

    def revoke(self, id: str) -> bool:
        """Forget a grant. False if there is none with that id."""
        return records.update(self._store, KIND, id, lambda _: None) is not None


def checked_rule(rule: str, verdict: str) -> str:
    """Raises `PolicyError` for a rule that could not be remembered."""
    return parse(rule, Verdict(verdict), PathSandbox("."), remembered=True).text


def as_rules(remembered: Iterable[tuple[str, str, float | None]], box: PathSandbox) -> RuleSet:
    """From a rule, a verdict and the time at which it expires."""
    rules = []
    for text, verdict, expires in remembered:
        try:
            rules.append(parse(text, Verdict(verdict), box, remembered=True))
            rules[-1].expires = expires
        except PolicyError as error:
            # An allowance that cannot be read is safe to pass over. A denial is not.
            if verdict != Verdict.ALLOW:
                raise StoreError(f"a stored denial cannot be read; revoke it: {error}") from error
    return RuleSet(rules)
