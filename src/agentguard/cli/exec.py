"""`agentguard exec`: run one command confined."""

from __future__ import annotations

import subprocess
import sys

import click

from agentguard.cli._options import (
    audit_option,
    load_policy,
    open_gate,
    policy_option,
    store_option,
    workspace_option,
)
from agentguard.core.errors import Blocked
from agentguard.core.text import printable

TIMED_OUT, REFUSED = 124, 125


@click.command(context_settings={"allow_interspersed_args": False})
@policy_option
@workspace_option
@store_option
@audit_option
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="End the command after this long. 600 by default, and at most the policy's.",
)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    policy: str | None,
    workspace: str | None,
    store: str | None,
    audit: str | None,
    timeout: float | None,
    words: tuple[str, ...],
) -> None:
    """Run a command with the policy's paths and hosts enforced by the kernel.

    Streams, signals and the exit code pass through. It exits with 124 after a timeout, and with
    125 if the command cannot be confined or is stopped. For a pipeline, use `bash -c '...'`.
    """
    from agentguard import confine

    gate = open_gate(load_policy(policy, workspace), store=store, audit=audit)
    try:
        result = confine.run(
            words,
            session=gate.current_session,
            cwd=_start(gate.paths.root, gate.paths.roots + gate.paths.read_only_roots),
            timeout=timeout,
            stdin=None,
            capture_output=False,
            pass_signals=True,
        )
    except Blocked as blocked:
        code, notes = REFUSED, [blocked.decision.reason]
    except subprocess.TimeoutExpired as error:
        notes = [*getattr(error, "__notes__", ()), f"Timed out after {error.timeout:g} seconds."]
        code = TIMED_OUT
    else:
        code, notes = result.returncode, list(result.notes)
    for note in notes:
        click.echo(f"agentguard: {printable(note)}", err=True)
    sys.exit(code if code >= 0 else 128 - code)


def _start(workspace: str, others: tuple[str, ...]) -> str:
    """The current folder if the policy covers it."""
    from pathlib import Path

    here = Path.cwd()
    return str(here) if any(map(here.is_relative_to, (workspace, *others))) else workspace
