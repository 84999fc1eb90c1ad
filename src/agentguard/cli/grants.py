"""`agentguard grants`: the answers that were given for good."""

from __future__ import annotations

import json
from dataclasses import asdict

import click

from agentguard.cli.common.options import json_option, store_option
from agentguard.cli.common.tenants import store_parts, tenant_option
from agentguard.core.text import printable, quoted
from agentguard.store.tenants import tenant_of


@click.group()
def command() -> None:
    """List or revoke grants, which are the stored answers of "always" and "never"."""


@command.command("list")
@store_option
@tenant_option
@click.option("--user", help="List only this user's grants.")
@json_option
def list_(store: str | None, tenant: str | None, user: str | None, as_json: bool) -> None:
    """Show each grant that has not expired."""
    from agentguard.policy import Grants

    grants = [
        (tenant_of(part), grant)
        for part in store_parts(store, tenant)
        for grant in Grants(part).list()
        if user in (None, grant.user)
    ]
    if as_json:
        rows = [asdict(grant) | {"tenant": whose} for whose, grant in grants]
        click.echo(json.dumps(rows, default=lambda t: t.isoformat()))
        return
    for whose, grant in grants:
        until = grant.expires and f"{grant.expires.astimezone():%Y-%m-%d %H:%M}"
        about = {"for": grant.user, "of tenant": whose, "by": grant.by, "until": until}
        details = "".join(f"  {word} {value}" for word, value in about.items() if value)
        click.echo(printable(f"{grant.id}  {grant.verdict:<5}  {grant.rule}{details}"))
    if not grants:
        click.echo("No grants.")


@command.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@store_option
@click.option("--tenant", metavar="NAME", help="The tenant that the grants belong to, if any.")
def revoke(ids: tuple[str, ...], store: str | None, tenant: str | None) -> None:
    """Forget grants. Running gates notice within a second."""
    from agentguard.policy import Grants

    # Never in all at once: two tenants' users of one name have grants with the same id.
    named, *tenants = store_parts(store, tenant)
    grants, hint = Grants(named), " For a tenant's, give --tenant." if tenants else ""
    if missing := [id for id in ids if not grants.revoke(id)]:
        raise click.ClickException(f"There is no grant {', '.join(map(quoted, missing))}.{hint}")
    click.echo("Revoked.")
