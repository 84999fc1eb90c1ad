"""`--tenant`, for the commands that work on a store."""

from __future__ import annotations

import click

from agentguard.cli.common.options import Misuse, existing_store
from agentguard.core.text import quoted, suggestion
from agentguard.store import Store
from agentguard.store.tenants import tenants_of

tenant_option = click.option(
    "--tenant", metavar="NAME", help="Act only on this tenant's part of the store."
)


def store_parts(location: str | None, tenant: str | None) -> list[Store]:
    """The part of the store that `--tenant` names or, without it, the store and then every part."""
    parts = tenants_of(store := existing_store(location))
    if tenant is None:
        return [store, *parts.values()]
    if tenant not in parts:
        hint = suggestion(tenant, parts)
        raise Misuse(f"No gate has used this store as the tenant {quoted(tenant)}. {hint}".rstrip())
    return [parts[tenant]]
