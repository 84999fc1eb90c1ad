"""`agentguard sanitize`: what a person sees of a page."""

from __future__ import annotations

import json
from typing import BinaryIO, Literal

import click

from agentguard.cli.common.options import Misuse


@click.command()
@click.argument("file", type=click.File("rb"), metavar="FILE|-")
@click.option("--url", help="The page's address. With it, links become absolute.")
@click.option("--markdown", is_flag=True, help="Print Markdown in place of HTML.")
@click.option("--json", "as_json", is_flag=True, help="Print both forms, and what was removed.")
@click.option("--open-details", is_flag=True, help="Keep the content of closed <details>.")
@click.option("--page", type=click.IntRange(min=1), help="Print only this part of the result.")
@click.option(
    "--page-size",
    type=click.IntRange(min=200),
    help="The most characters in a part.  [default: 20000]",
)
def command(
    file: BinaryIO,
    url: str | None,
    markdown: bool,
    as_json: bool,
    open_details: bool,
    page: int | None,
    page_size: int | None,
) -> None:
    """Print a page without its scripts, styles, secrets and hidden text.

    The result is UTF-8. If content is missing, a line on standard error says so.
    """
    from agentguard.guards.html import HtmlSanitizer
    from agentguard.guards.html.parser import MAX_SIZE

    paged = bool(page or page_size)
    if as_json and (markdown or paged):
        raise click.UsageError("--json prints the whole page in both forms; leave out the rest.")
    try:
        result = HtmlSanitizer(open_details=open_details).sanitize(file.read(MAX_SIZE + 1), url)
    except (OSError, ValueError) as error:
        raise Misuse(str(error)) from error
    if as_json:
        names = ("html", "markdown", "removed", "notice")
        click.echo(json.dumps({name: getattr(result, name) for name in names}))
        return
    text = result.markdown if markdown else result.html
    if paged:
        form: Literal["html", "markdown"] = "markdown" if markdown else "html"
        parts, page = result.pages(page_size or 20_000, format=form), page or 1
        if page > len(parts):
            raise Misuse(f"There is no part {page}: the last is {len(parts)}.")
        text = parts[page - 1]
        click.echo(f"Part {page} of {len(parts)}.", err=True)
    click.echo(text.encode())
    if result.notice:
        hint = " --open-details keeps collapsed sections." * ("collapsed" in result.removed)
        click.echo(result.notice + hint, err=True)
