"""`agentguard suggest`: a narrow policy from an audit log."""

from __future__ import annotations

from typing import Any

import click
import tomli_w

from agentguard.cli.common.audit_show import filters, open_log, records, selected, warn
from agentguard.cli.common.options import policy_option
from agentguard.cli.common.suggestion import Suggestion
from agentguard.policy.schema import files


@click.command()
@click.argument("log")
@policy_option
@filters
def command(log: str, policy: str | None, **chosen: Any) -> None:
    """Print a policy that allows the calls which ran in LOG, and asks about all others.

    With --policy, that file's tools, boundaries and ask rules are kept, and whatever it allowed is
    replaced. Calls that were left out are named on standard error.
    """
    suggestion = Suggestion(files.read(policy) if policy else {}, policy, warn)
    for record in selected(records(open_log(log)), **chosen):
        suggestion.add(record)
    text = tomli_w.dumps(suggestion.policy_keys())
    # A policy is UTF-8, whatever the terminal is.
    click.echo(
        f"# Suggested from an audit log. Read it before you use it.\n{text}".encode(), nl=False
    )
