"""`agentguard exec`: run one command confined."""

from __future__ import annotations

import os
import subprocess
import sys

import click

from agentguard.cli.common.options import (
    audit_option,
    load_policy,
    open_gate,
    policy_option,
    store_option,
    workspace_option,
)
from agentguard.core.errors import Blocked
from agentguard.core.text import printable, quoted

TIMED_OUT, REFUSED = 124, 125
_REMINDER = (
    "The command ran confined: outside and protected files look missing or forbidden,"
    " and read-only ones busy."
)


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
    from agentguard import confine  # Here, so that `agentguard --help` need not load it.

    gate = open_gate(load_policy(policy, workspace), store=store, audit=audit)
    start = _start(gate.paths.root, gate.paths.roots + gate.paths.read_only_roots)
    if start != os.getcwd():
        _say(f"This folder is outside the sandbox, so the command starts in {quoted(start)}.")
    try:
        result = confine.run(
            words,
            session=gate.current_session,
            cwd=start,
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
        # The command's messages were not seen here, so no cause can be named. Scripts are spared.
        if 0 < code < 128 and not notes and sys.stderr.isatty():
            notes = [_REMINDER]
    for note in notes:
        _say(note)
    sys.exit(code if code >= 0 else 128 - code)


def _say(note: str) -> None:
    click.echo(f"agentguard: {printable(note)}", err=True)


def _start(workspace: str, others: tuple[str, ...]) -> str:
    """The current folder if the policy covers it."""
    from agentguard.guards.paths.resolve import within

    return here if within(here := os.getcwd(), (workspace, *others)) else workspace
