"""`agentguard undo`: take back what an agent's calls did to the workspace."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import click

from agentguard.checkpoints import history
from agentguard.checkpoints.database import CheckpointError, file_for
from agentguard.checkpoints.history import Checkpoint, History, matters
from agentguard.checkpoints.planning import Plan
from agentguard.checkpoints.trees import LEFT_OUT, Change, git_folder_of, kind_of
from agentguard.checkpoints.undo import Undo, undone
from agentguard.cli.common.options import Misuse
from agentguard.core.text import printable

_MAX_LINES = 40
_RUNS_LATER = re.compile(r"/(config[^/]*|commondir|hooks/.*(?<!\.sample))\Z")
"""What is named even inside a repository, whose other paths are only counted."""


@click.command()
@click.option(
    "--workspace",
    type=click.Path(file_okay=False),
    help="The workspace. By default, it is the nearest folder from here upwards that has "
    "checkpoints.",
)
@click.option("--list", "listing", is_flag=True, help="List the checkpoints, and change nothing.")
@click.option("--to", metavar="ID", help="Take back every call from this checkpoint on.")
@click.option("--overwrite", is_flag=True, help="Restore files that were changed again since, too.")
@click.option("--yes", is_flag=True, help="Do not ask before changing files.")
def command(
    workspace: str | None, listing: bool, to: str | None, overwrite: bool, yes: bool
) -> None:
    """Take back the last call that changed the workspace.

    It shows what would change, and asks. What anyone else has changed since is kept. Exits with
    1 if you decline or if something could not be taken back, and with 2 on misuse.
    """
    if listing and (to is not None or overwrite):
        raise click.UsageError("--list takes neither --to nor --overwrite.")
    if to is not None and not to.strip():
        raise click.UsageError("--to takes the id of a checkpoint, which --list shows.")
    root = _workspace(workspace)
    try:
        if listing:
            with history.opened(root) as past:
                _list(past)
        elif not _undo(root, to, overwrite, yes):
            sys.exit(1)
    except CheckpointError as error:
        raise Misuse(printable(f"Cannot undo: {error}.")) from None


def _workspace(given: str | None) -> str:
    start = Path(os.path.realpath(os.path.expanduser(given or ".")))
    for folder in (start,) if given else (start, *start.parents):
        if os.path.exists(file_for(str(folder))):
            return str(folder)
    hint = "Check that it is" if given else "Use --workspace to give"
    raise Misuse(
        printable(
            f"There are no checkpoints for {start}. {hint} the agent's workspace, "
            "and run this as the same user as the agent."
        )
    )


def _undo(root: str, to: str | None, overwrite: bool, yes: bool) -> bool:
    """Whether all was taken back."""
    with history.opened(root) as past:
        shown = Undo(past, to, overwrite=overwrite)
    for each in shown.passed_over:
        _say("This call seems to have been refused, so what changed after it stays:")
        _say(f"  {_title(each)}")
        _say(f"If it did run: agentguard undo --to {each.id}")
        _say("")
    if shown.plan is None:
        _say(f"No call is left to undo in {root}. --list shows what else has changed.")
        return True
    _show(shown.plan, root, resumes=shown.resumes)
    # The lock is not held meanwhile, or the agent would wait for the answer too.
    if shown.plan.steps and not yes and not _confirmed():
        _say("Nothing was changed.")
        return False
    with history.opened(root) as past:
        undo = Undo(past, to, overwrite=overwrite)
        if (plan := undo.plan) is None or plan.steps != shown.plan.steps:
            raise CheckpointError("the workspace has changed meanwhile. Run this again")
        own, failed = undo.carry_out(plan)
    _lines(f"  failed    {path}: {why}" for path, why in failed.items())
    lost = any(kind_of(change.old) != "rebuildable" and change.old for change in plan.left_out)
    whole = not (failed or plan.conflicts or lost)
    if not plan.steps:
        _say("Nothing was changed.")
    else:
        done = "Undone" if whole else "Undone in part"
        _say(f"{done}. To take this back: agentguard undo --to {own.id}")
    if plan.conflicts and not overwrite and not undo.resumes:
        _say(
            f"To replace what was kept: agentguard undo --to {plan.checkpoints[-1].id} --overwrite"
        )
    return whole


def _confirmed() -> bool:
    try:
        return click.confirm("Go ahead?")
    except click.Abort:
        click.echo()
        if not sys.stdin.isatty():
            _say("There is nobody to answer. To go ahead unasked, add --yes.")
        return False


def _show(plan: Plan, root: str, *, resumes: bool) -> None:
    _say(f"In {root}, this {'finishes an undo that was cut short' if resumes else 'takes back'}:")
    _lines(f"  {_title(each)}" for each in plan.checkpoints)
    if any(each.kind == "call" and each.state != "ended" for each in plan.checkpoints):
        _say("The end of a call was not seen, so changes that others made after it may be below.")
    _say("")
    sources = set(plan.moves.values())
    inside: dict[str, int] = {}
    lines = []
    for step in plan.steps:
        if (repository := git_folder_of(step.path)) and not _RUNS_LATER.search(step.path):
            inside[repository] = inside.get(repository, 0) + 1
        elif step.path in plan.moves:
            lines.append(f"  move back {_name(step)}, from {plan.moves[step.path]}")
        elif step.path not in sources:
            verb = "delete" if not step.new else "revert" if step.old else "restore"
            lines.append(f"  {verb:<9} {_name(step)}")
    # What would be lost comes first, so that it is not among the lines that are cut.
    _lines(sorted(lines, key=lambda line: line.startswith("  restore")))
    _lines(f"  revert    {path}/ ({_count(n, 'path')})" for path, n in inside.items())
    _lines(f"  conflict  {path} {why}" for path, why in sorted(plan.conflicts.items()))
    _lines(f"  left out  {_left_out(change)}" for change in plan.left_out)
    _say("")


def _left_out(change: Change) -> str:
    why = LEFT_OUT[kind_of(change.old) or kind_of(change.new) or ""]
    return f"{change.path} ({why}) {'cannot be restored' if change.old else 'stays'}"


def _list(past: History) -> None:
    past.catch_up(now := past.scan())
    checkpoints = list(past.newest_first())
    gone, rows = undone(checkpoints), 0
    for each in checkpoints:
        paths = {git_folder_of(c.path) or c.path for c in past.changes(each) if matters(c)}
        if paths:
            state = ", undone" * (each.id in gone) + ", end not seen" * (each.state != "ended")
            _say(f"{_title(each)}  ({_count(len(paths), 'path')}{state})")
            rows += 1
    if not rows:
        _say(f"Nothing has changed in {past.root} since its first checkpoint.")
    if left_out := [c for c in past.trees.changes(None, now) if kind_of(c.new) in LEFT_OUT]:
        _say("\nLeft out of checkpoints:")
        left_out.sort(key=lambda change: kind_of(change.new) == "rebuildable")
        _lines(f"  {path} ({LEFT_OUT[kind_of(new) or '']})" for path, _, new in left_out)


def _title(checkpoint: Checkpoint) -> str:
    what = {"between": "changes outside any call", "undo": f"undo, {checkpoint.label}"}
    when = datetime.fromtimestamp(checkpoint.time).strftime("%Y-%m-%d %H:%M:%S")
    return f"{checkpoint.id}  {when}  {printable(what.get(checkpoint.kind, checkpoint.label))}"


def _name(step: Change) -> str:
    return (step.path or ".") + "/" * (kind_of(step.new or step.old) in ("folder", "rebuildable"))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _lines(lines: Iterable[str]) -> None:
    listed = list(lines)
    for line in listed[:_MAX_LINES]:
        click.echo(printable(line))
    if len(listed) > _MAX_LINES:
        click.echo(f"  ... and {len(listed) - _MAX_LINES:,} more")


def _say(text: str) -> None:
    click.echo("\n" * text.startswith("\n") + printable(text.removeprefix("\n")))
