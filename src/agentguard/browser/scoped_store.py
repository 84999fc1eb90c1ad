"""One workbench's part of a store that others use too."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from agentguard.core.errors import StoreError
from agentguard.core.values import fingerprint
from agentguard.policy.engine.rules import HOST
from agentguard.store import grants, stops
from agentguard.store.records import Record
from agentguard.store.tenants import TenantStore

_OWNER = "workbench:"
_REQUESTS = "approval"


def owner_of(name: str, connection: Path) -> str:
    """Names often repeat, but two workbenches cannot have one connection file."""
    return f"{_OWNER}{name}-{fingerprint(str(connection.expanduser().resolve()))[:8]}"


class ScopedStore(TenantStore):
    """A tenant that shares its learned hosts, and whose operator is the whole store's.

    Its other grants, its requests and its stop are stored as those of the user `tenant`, so that
    one panel shows every workbench's. What the operator stores for no user reaches it too.
    """

    def get(self, kind: str, key: str) -> str | None:
        return self._shown(kind, self._find(kind, key)[1])

    def items(self, kind: str) -> dict[str, str]:
        found = {}
        for key, text in self.shared.items(self._own(kind)).items():
            if (shown := self._shown(kind, text)) is None:
                continue
            name = stops.EVERYONE if kind == stops.KIND else key.partition(".")[0]
            if key == self._own_key(kind, name):
                found[name] = shown
            elif not key.startswith(f"user:{_OWNER}"):
                found.setdefault(key, shown)
        return found

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        place, stored = self._find(kind, key)
        if self._shown(kind, stored) != old:
            return False
        if new is not None and not _is_host(kind, new):
            if place != (own := self._own_key(kind, key)):
                place, stored = own, None
            if place != key or kind == _REQUESTS:
                new = _with_user(kind, new, lambda user: user or self.tenant)
            if kind == _REQUESTS and old is None:
                new = _sharing_hosts(new)
        return super().swap(kind, place, stored, new)

    def discard(self, kind: str, stale: Mapping[str, str], /) -> None:
        for key, text in stale.items():
            self.swap(kind, key, text, None)

    def _own(self, kind: str) -> str:
        return kind if kind in (grants.KIND, _REQUESTS, stops.KIND) else super()._own(kind)

    def _own_key(self, kind: str, key: str) -> str:
        if (kind, key) == (stops.KIND, stops.EVERYONE):
            return f"user:{self.tenant}"
        return f"{key}.{self.tenant[-8:]}" if kind == grants.KIND else key

    def _find(self, kind: str, key: str) -> tuple[str, str | None]:
        """Where a record is stored, and its text there. Our own comes first."""
        own = self._own_key(kind, key)
        if own != key and (text := super().get(kind, own)) is not None:
            return own, text
        return key, super().get(kind, key)

    def _shown(self, kind: str, text: str | None) -> str | None:
        """A record as this workbench sees it: None if it is another's."""
        if text is None or kind not in (grants.KIND, _REQUESTS):
            return text
        whose = _whose(kind, _parsed(text))
        if (user := whose.get("user")) == self.tenant:
            return _with_user(kind, text, lambda _: None)
        if kind == _REQUESTS and whose:  # Its stop would withdraw the requests of other gates.
            return None
        return None if user and user.startswith(_OWNER) else text


def _parsed(text: str) -> Record:
    try:
        return dict(json.loads(text))
    except ValueError as error:
        raise StoreError(f"a record in the store is damaged: {error}") from error


def _whose(kind: str, record: Record) -> Record:
    """The part of a record that names its user. A closed request has none."""
    return record if kind == grants.KIND else record.get("session", {})


def _with_user(kind: str, text: str, change: Callable[[str | None], str | None]) -> str:
    part = _whose(kind, record := _parsed(text))
    part["user"] = change(part.get("user"))
    return json.dumps(record)


def _sharing_hosts(request: str) -> str:
    """An operator's "always" is stored from outside this view, so the request must say it."""
    record = _parsed(request)
    rules = [*record.get("would_allow", ()), *record.get("would_deny", ())]
    return json.dumps(record | {"shared": [rule for rule in rules if rule.startswith(f"{HOST}(")]})


def _is_host(kind: str, text: str) -> bool:
    return kind == grants.KIND and bool(_parsed(text)["rule"].startswith(f"{HOST}("))
