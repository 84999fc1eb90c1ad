"""Each tenant's own part of a shared store.

A tenant's records are of kinds of their own, `KIND@TENANT`. So nothing that is built on the
store protocol needs to know of tenants, and reading one's records never reads another's.
"""

from __future__ import annotations

from collections.abc import Mapping

from agentguard.store import records, stops
from agentguard.store.protocol import Store

_KIND = "tenant"
_MAX_LENGTH = 200


class TenantStore:
    """A `Store` that holds only one tenant's records, and sees the stops that are for all."""

    def __init__(self, shared: Store, tenant: str) -> None:
        if not isinstance(tenant, str):
            raise TypeError(f"a tenant is named by a string, not by {tenant!r}")
        if not 0 < len(tenant) <= _MAX_LENGTH or not tenant.isprintable() or not tenant.strip():
            raise ValueError(f"a tenant's name is 1 to {_MAX_LENGTH} printable characters")
        self.shared: Store = shared.shared if isinstance(shared, TenantStore) else shared
        self.tenant = tenant
        self.path = getattr(shared, "path", None)

    def register(self) -> None:
        """Let the operator's commands find it: the protocol cannot list kinds."""
        records.update(self.shared, _KIND, self.tenant, lambda old: old or {"version": 1})

    def get(self, kind: str, key: str) -> str | None:
        return self.shared.get(self._own(kind), key)

    def items(self, kind: str) -> dict[str, str]:
        own = self.shared.items(self._own(kind))
        if kind != stops.KIND:
            return own
        # It sees these stops, and cannot lift them.
        return {k: v for k, v in self.shared.items(kind).items() if stops.crosses_tenants(k)} | own

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        return self.shared.swap(self._own(kind), key, old, new)

    def discard(self, kind: str, stale: Mapping[str, str], /) -> None:
        records.discard(self.shared, self._own(kind), stale)

    def revision(self) -> int:
        return self.shared.revision()

    def close(self) -> None:
        self.shared.close()

    def _own(self, kind: str) -> str:
        return f"{kind}@{self.tenant}"


def tenants_of(store: Store) -> dict[str, TenantStore]:
    """The part of each tenant that has used a store, by name."""
    return {name: TenantStore(store, name) for name in sorted(store.items(_KIND))}


def tenant_of(store: Store) -> str | None:
    return store.tenant if isinstance(store, TenantStore) else None
