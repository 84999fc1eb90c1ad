"""Answers that were given for good: each user's grants and learned hosts."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeAlias

from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError, StoreError
from agentguard.guards.paths import PathSandbox
from agentguard.policy.engine.rules import Rule, RuleSet, parse
from agentguard.store import records
from agentguard.store.grants import KIND, put
from agentguard.store.protocol import Store

Remembered: TypeAlias = tuple[str, str, float | None]
"""A rule, its verdict, and the time at which it expires."""

_MAX_PARSED = 200_000


@dataclass(frozen=True, kw_only=True)
class Grant:
    """An answer of "always" or "never" that is remembered in the store.

    Attributes:
        id: The id by which it can be revoked.
        rule: What it covers. For a host, the rule is `host(NAME)`.
        verdict: `allow` for "always", and `deny` for "never".
        user: The user whose sessions it applies to.
        by: Who gave it.
        expires: When it ends, or None if it lasts until it is revoked.
    """

    id: str
    rule: str
    verdict: Verdict
    user: str | None
    by: str | None
    expires: datetime | None


class Grants:
    """The grants in a store, as in `gate.grants`. Each applies only to the user it was given for.

    Every method raises `StoreError` if the store cannot be used.

    Args:
        store: The store that keeps them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def list(self) -> list[Grant]:
        """List the grants of all users.

        Returns:
            Those that have not expired, the oldest first.
        """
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
        """Store a grant, as if a person had answered "always" or "never".

        Args:
            rule: What it covers, such as `send_email` or `category(messaging)`.
            verdict: `"allow"` or `"deny"`.
            user: The user whose sessions it applies to. None means the sessions that have no user.
            seconds: How long it lasts. By default, it lasts until it is revoked.
            by: Who gave it.

        Returns:
            The id of the grant.

        Raises:
            PolicyError: The rule cannot be read, the verdict is `ask`, or `seconds` is out of
                range.
        """
        if Verdict(verdict) is Verdict.ASK:
            raise PolicyError("a grant allows or denies: it cannot ask")
        if seconds is not None and not 0 < seconds < 1e10:
            raise PolicyError(f"a grant cannot last for {seconds!r} seconds")
        return put(self._store, checked_rule(rule, verdict), verdict, user, seconds, by)

    def revoke(self, id: str) -> bool:
        """Remove a grant.

        Args:
            id: The id of the grant.

        Returns:
            False if there is no grant with that id.
        """
        return records.update(self._store, KIND, id, lambda _: None) is not None


def checked_rule(rule: str, verdict: str) -> str:
    """Raises `PolicyError` for a rule that could not be remembered."""
    return parse(rule, Verdict(verdict), PathSandbox("."), remembered=True).text


def as_rules(
    remembered: Iterable[Remembered], parsed: dict[Remembered, Rule], box: PathSandbox
) -> RuleSet:
    """`parsed` keeps the rules from call to call, so that a new grant costs the parse of one."""
    if len(parsed) > _MAX_PARSED:
        parsed.clear()
    rules = []
    for grant in remembered:
        text, verdict, expires = grant
        if (rule := parsed.get(grant)) is None:
            try:
                rule = parse(text, Verdict(verdict), box, remembered=True)
            except PolicyError as error:
                if verdict == Verdict.ALLOW:  # Safe to pass over, as a denial is not.
                    continue
                raise StoreError(f"a stored denial cannot be read; revoke it: {error}") from error
            rule.expires, parsed[grant] = expires, rule
        rules.append(rule)
    return RuleSet(rules)
