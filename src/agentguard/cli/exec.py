"""`agentguard exec`: run one command confined."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import click

from agentguard import PathSandbox, confine
from agentguard.approval import StoreApprover
from agentguard.cli.common.options import (
    audit_option,
    load_policy,
    open_gate,
    policy_option,
    store_option,
    workspace_option,
)
from agentguard.confine import shared
from agentguard.confine.commands import Command
from agentguard.confine.detached import run_detached
from agentguard.confine.selection import working_backend
from agentguard.core.errors import Blocked
from agentguard.core.text import printable, quoted
from agentguard.gate.api import Session, state_of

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
    help="End the command after this many seconds. The default is 600, and the policy's "
    "`confine.timeout` caps it.",
)
@click.option("-c", "line", metavar="LINE", help="A bash command line, in place of COMMAND.")
@click.option(
    "--session",
    "session_id",
    metavar="ID",
    help="Run in the sandbox that all commands of this session share, and redact the output.",
)
@click.option("--agent", metavar="NAME", help="The agent whose rules apply.")
@click.option(
    "--cwd-file",
    type=click.Path(dir_okay=False),
    help="With --session and -c: write the folder in which the line ended to this file.",
)
@click.option("--end", is_flag=True, help="End the session's sandbox, and run nothing.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1)
def command(
    policy: str | None,
    workspace: str | None,
    store: str | None,
    audit: str | None,
    timeout: float | None,
    line: str | None,
    session_id: str | None,
    agent: str | None,
    cwd_file: str | None,
    end: bool,
    words: tuple[str, ...],
) -> None:
    """Run a command with the policy's paths and hosts enforced by the kernel.

    Streams, signals and the exit code pass through. It exits with 124 after a timeout, and with
    125 if the command cannot be confined or is stopped. With --session and --store, a host that
    the policy asks about waits for an answer in the store.
    """
    if [bool(words), line is not None, end].count(True) != 1:
        raise click.UsageError("Give a command after `--`, or a line with -c, or --end.")
    if session_id == "" or ((end or cwd_file) and not session_id):
        raise click.UsageError("Name the session with --session.")
    loaded = load_policy(policy, workspace)

    def work() -> int:
        approver = StoreApprover() if session_id and store else None
        gate = open_gate(loaded, store=store, audit=audit, approver=approver)
        try:
            named = session_id or agent
            session = gate.session(id=session_id, agent=agent) if named else gate.current_session
            if end:
                end_sandbox(session)
                return 0
            return run_in_session(words if line is None else line, session, timeout, cwd_file)
        except Blocked as blocked:
            say(blocked.decision.reason)
            return REFUSED

    if session_id and not end and sys.platform == "linux":
        run_detached(work, failed=REFUSED)
    sys.exit(work())


def end_sandbox(session: Session) -> None:
    shared.end(session, working_backend(session.gate.policy.confine))


def run_in_session(
    command: Command, session: Session, timeout: float | None, cwd_file: str | None
) -> int:
    """The exit code, as a shell would give it. Raises `Blocked` if the command is refused."""
    code, notes = _run(command, session, timeout, cwd_file)
    for note in notes:
        say(note)
    return code if code >= 0 else 128 - code


def _run(
    command: Command, session: Session, timeout: float | None, cwd_file: str | None
) -> tuple[int, list[str]]:
    paths = session.gate.paths
    start = _start(paths, os.getcwd())
    if start != os.getcwd():
        say(f"This folder is outside the sandbox, so the command starts in {quoted(start)}.")
    try:
        result = confine.run(
            command,
            session=session,
            cwd=start,
            timeout=timeout,
            stdin=None,
            capture_output=False,
            pass_signals=True,
            shared=state_of(session).stored,
        )
    except subprocess.TimeoutExpired as error:
        notes = [*getattr(error, "__notes__", ()), f"Timed out after {error.timeout:g} seconds."]
        return TIMED_OUT, notes
    if cwd_file:
        Path(cwd_file).write_bytes(os.fsencode(result.cwd or start))
        # Unless told, a model would go on as if there, and its `rm -r *` would hit the workspace.
        if result.cwd and _start(paths, result.cwd) != result.cwd:
            say(f"The next command does not start in {quoted(result.cwd)}. Give it its own `cd`.")
    # The command's messages were not seen here, so no cause can be named. Scripts are spared.
    if 0 < result.returncode < 128 and not result.notes and sys.stderr.isatty():
        return result.returncode, [_REMINDER]
    return result.returncode, list(result.notes)


def say(note: str) -> None:
    click.echo(f"agentguard: {printable(note)}", err=True)


def _start(paths: PathSandbox, folder: str) -> str:
    """`folder` if the policy covers it, and otherwise the workspace."""
    from agentguard.guards.paths.resolve import within

    covered = within(folder, (paths.root, *paths.roots, *paths.read_only_roots))
    return folder if covered else paths.root
