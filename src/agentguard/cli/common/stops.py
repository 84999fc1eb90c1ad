"""What `stop` and `resume` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from agentguard.store import Store, stops
from agentguard.store.tenants import tenant_of

F = TypeVar("F", bound=Callable[..., Any])


def target_options(function: F) -> F:
    for name in ("user", "agent", "session"):
        function = click.option(f"--{name}", help=f"Act only on this {name}.")(function)
    return function


def described(key: str, part: Store) -> str:
    return f"{key} of the tenant {tenant}" if (tenant := tenant_of(part)) else key


def target(only: dict[str, str | None]) -> str:
    named = [f"{kind}:{name}" for kind, name in only.items() if name is not None]
    if len(named) > 1:
        raise click.UsageError("Give at most one of --session, --agent and --user.")
    return named[0] if named else stops.EVERYONE
