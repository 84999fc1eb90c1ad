"""`agentguard grants`: the answers that were given for good."""

from __future__ import annotations

import json
from dataclasses import asdict

import click

from agentguard.cli.common.options import existing_store, json_option, store_option
from agentguard.core.text import printable, quoted


@click.group()
def command() -> None:
    """List or revoke remembered answers and learned hosts."""


@command.command("list")
@store_option
@click.option("--user", help="Only this user's.")
@json_option
def list_(store: str | None, user: str | None, as_json: bool) -> None:
    """Show each grant that has not expired."""
    from agentguard.policy import Grants

    grants = [g for g in Grants(existing_store(store)).list() if user in (None, g.user)]
    if as_json:
        click.echo(json.dumps([asdict(grant) for grant in grants], default=lambda t: t.isoformat()))
        return
    for grant in grants:
        until = grant.expires and f"{grant.expires.astimezone():%Y-%m-%d %H:%M}"
        about = {"for": grant.user, "by": grant.by, "until": until}
        details = "".join(f"  {word} {value}" for word, value in about.items() if value)
        click.echo(printable(f"{grant.id}  {grant.verdict:<5}  {grant.rule}{details}"))
    if not grants:
        click.echo("No grants.")


@command.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@store_option
def revoke(ids: tuple[str, ...], store: str | None) -> None:
    """Forget grants. Running gates notice within a second."""
    from agentguard.policy import Grants

    grants = Grants(existing_store(store))
    if missing := [id for id in ids if not grants.revoke(id)]:
        raise click.ClickException(f"There is no grant {', '.join(map(quoted, missing))}.")
    click.echo("Revoked.")
