"""What the subcommands share."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from agentguard.approval import Approver
    from agentguard.audit import AuditSink
    from agentguard.core.guard import Guard
    from agentguard.gate import Gate
    from agentguard.policy import Policy
    from agentguard.store import Store


class Misuse(click.ClickException):
    """The command could not do its job. Exit codes 1 and 3 are left for verdicts."""

    exit_code = 2


policy_option = click.option(
    "--policy", metavar="FILE", help="The policy file. Without one, the defaults apply."
)
workspace_option = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False),
    help="The folder that the agent works in, in place of the policy's.",
)
store_option = click.option(
    "--store",
    metavar="FILE|URL",
    envvar="AGENTGUARD_STORE",
    show_envvar=True,
    help="The SQLite file or PostgreSQL URL that keeps grants, requests for approval and stops.",
)
role_option = click.option(
    "--role",
    "roles",
    multiple=True,
    help="A role that you hold, for a rule that has `approvers`. Repeat it for several.",
)
audit_option = click.option("--audit", metavar="FILE", help="Append audit events to this log.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def load_policy(path: str | None, workspace: str | None = None) -> Policy:
    """The policy that `--policy` and `--workspace` describe."""
    from agentguard.policy import Policy

    changes = {} if workspace is None else {"workspace": workspace}
    return Policy(**changes) if path is None else Policy.load(path, **changes)


def hook_store() -> str:
    """The store of a hook that is given no `--store`."""
    from agentguard.guards.paths.state_folder import state_path  # Slow to load for `--help`.

    return state_path("hooks.db")


def existing_store(location: str | None) -> Store:
    """The store that `--store` names. A mistyped path must not become a new, empty one."""
    from agentguard.store import open_store

    if not location and os.path.isfile(hook_store()):
        location = hook_store()
        click.echo(f"No --store is given, so this is about the hooks' store, {location}.", err=True)
    if not location:
        raise Misuse("Name the gate's store with --store, or in AGENTGUARD_STORE.")
    if "://" not in location and not os.path.isfile(os.path.expanduser(location)):
        raise Misuse(f"There is no store at {location!r}. Give the path that the gate uses.")
    store = open_store(location)
    click.get_current_context().call_on_close(store.close)
    return store


def open_gate(
    policy: Policy,
    *,
    store: Store | str | None = None,
    audit: str | None = None,
    approver: Approver | None = None,
    sinks: Iterable[AuditSink] = (),
    guards: Iterable[Guard] = (),
) -> Gate:
    """A gate for `--store` and `--audit`. AGENTGUARD_AUDIT_KEY keys the log's chain."""
    from agentguard.gate import Gate

    if audit is not None and "://" in audit:
        if not audit.startswith(("postgresql://", "postgres://")):
            raise Misuse("--audit takes a file or a postgresql:// URL.")
        with extra("postgres"):
            from agentguard.audit.postgres import PostgresSink

        sinks = [PostgresSink(audit), *sinks]
    elif audit is not None:
        from agentguard.audit import JsonlSink

        try:
            sinks = [JsonlSink(audit, key=os.environ.get("AGENTGUARD_AUDIT_KEY") or None), *sinks]
        except OSError as error:
            raise Misuse(f"the audit log cannot be opened: {error}") from error
    return Gate(policy, store=store, audit=sinks, approver=approver, guards=guards)


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an optional part: says what to install when one is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Misuse(
            f"{error.name} is not installed. This command needs the `{name}` extra: "
            f'in a checkout of agentguard, run pip install ".[{name}]"'
        ) from error
