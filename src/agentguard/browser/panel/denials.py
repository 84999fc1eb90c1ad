"""What outweighs a learned entry that allows a host."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.domains.entries import parse_entry
from agentguard.guards.domains.hostlist import HostList
from agentguard.policy.engine.rules import HOST
from agentguard.policy.grants import Grant

_ABOUT_HOSTS = re.compile(rf"(?:{HOST}|fetch)\((.*)\)")


class LearnedDenials:
    def __init__(self, grants: Iterable[Grant]) -> None:
        self._hosts: dict[str | None, list[str]] = {}
        for grant in grants:
            if grant.verdict is Verdict.DENY and (about := _ABOUT_HOSTS.fullmatch(grant.rule)):
                self._hosts.setdefault(grant.user, []).append(about[1])
        self._list_of = cache(lambda user: HostList(self._hosts.get(user, ()), allowing=False))

    def over(self, host: str, user: str | None) -> str | None:
        """In words, the denial that leaves nothing of an entry for this user."""
        if "*" in self._hosts.get(user, ()):
            return "It falls under the grant that denies every host."
        try:
            entry, denied = parse_entry(host), self._list_of(user)
        except PolicyError:  # The page must still list an unreadable entry, so that it can go.
            return None
        # No entry has port 0, so a denial of one port does not count against all of them.
        port = entry.port or 0
        if entry.network is None:
            found = denied.catching(entry.host, port)
        else:
            found = denied.covering_address(entry.network[0], port)
            wider = found and parse_entry(found).network
            found = found if wider and wider.num_addresses >= entry.network.num_addresses else None
        return found and f"It falls under the grant that denies {quoted(found)}."
