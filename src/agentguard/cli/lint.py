"""`agentguard lint`: find what a policy probably gets wrong."""

from __future__ import annotations

import click

from agentguard.core.text import printable


@click.command()
@click.argument("file", required=False)
@click.option("--policy", metavar="FILE", help="The policy file, as another way to give FILE.")
@click.option("--central", is_flag=True, help="Check it as an administrator's central policy.")
def command(file: str | None, policy: str | None, central: bool) -> None:
    """Load a policy, and warn of rules that never apply or that allow too much.

    Exits with 0 if it is clean, 1 with warnings, and 2 if it does not load.
    """
    from agentguard.policy import Policy
    from agentguard.policy.lint import lint

    if not (path := file or policy):
        raise click.UsageError("Name the policy file.")
    warnings = lint(Policy.load(path), central=central)
    for line in warnings or ["no problems found"]:
        click.echo(printable(f"{path}: {line}"))
    raise SystemExit(1 if warnings else 0)
