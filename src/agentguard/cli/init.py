"""`agentguard init`: write a commented policy to start from."""

from __future__ import annotations

import json
from importlib.resources import files
from string import Template

import click

from agentguard.cli.common.options import Misuse
from agentguard.policy.schema.presets import PRESETS


@click.command()
@click.argument("file", default="agentguard.toml")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default="coding",
    show_default=True,
    help="The preset that the policy starts from.",
)
def command(file: str, preset: str) -> None:
    """Write a commented policy to FILE (by default agentguard.toml; - prints it)."""
    template = files("agentguard.cli").joinpath("starter_policy.toml").read_text(encoding="utf-8")
    text = Template(template).substitute(preset=json.dumps(preset))
    if file == "-":
        click.echo(text, nl=False)
        return
    if file.lower().endswith(".json"):
        raise Misuse("init writes TOML, which can hold comments: choose a name that ends in .toml")
    try:
        with open(file, "x", encoding="utf-8") as policy:
            policy.write(text)
    except OSError as error:
        raise Misuse(f"{file!r} was not written: {error.strerror}") from error
    click.echo(f"Wrote {file}. Try: agentguard check --policy {file} --command 'git status'")
