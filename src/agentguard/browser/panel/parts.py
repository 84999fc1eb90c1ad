"""The parts of a store that a panel works on: the gate's own, and each tenant's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentguard.approval.stored import RequestTable
from agentguard.gate import Gate
from agentguard.policy.grants import Grants, checked_rule
from agentguard.store.tenants import TenantStore, tenants_of


class Part:
    """One tenant's records or, with the name "", those of the panel's own gate."""

    def __init__(self, gate: Gate, tenant: str) -> None:
        self.tenant = tenant
        self.store = TenantStore(gate.store, tenant) if tenant else gate.store
        self.approvals = RequestTable(self.store, self._note, checked_rule)
        self.grants = Grants(self.store)
        self._gate = gate

    def record(self, kind: str, **fields: Any) -> None:
        self._gate.record(kind, tenant=self.tenant or None, **fields)

    def _note(self, kind: str, whose: Mapping[str, Any], **fields: Any) -> None:
        self.record(kind, **whose, **fields)


def parts_of(gate: Gate) -> dict[str, Part]:
    """By tenant. A tenant's own gate has no others under it."""
    return {tenant: Part(gate, tenant) for tenant in ("", *tenants_of(gate.store))}
