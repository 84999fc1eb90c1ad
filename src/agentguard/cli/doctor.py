"""`agentguard doctor`: what this machine can enforce."""

from __future__ import annotations

import os
import sys

import click

from agentguard.cli.common.options import load_policy, policy_option, workspace_option
from agentguard.core.text import printable
from agentguard.guards.paths.resolve import within


@click.command()
@policy_option
@workspace_option
def command(policy: str | None, workspace: str | None) -> None:
    """Try each way of confining commands, and say what it can enforce here.

    Exits with 1 if commands cannot be confined under the policy.
    """
    # Here, so that `agentguard --help` need not load them.
    from agentguard import confine
    from agentguard.confine.backend import GAPS
    from agentguard.confine.cures import bubblewrap_cures
    from agentguard.confine.selection import backends
    from agentguard.confine.self_test import self_test
    from agentguard.confine.supervise import system_program

    loaded, broken = load_policy(policy, workspace), False
    for backend in backends():
        if fault := backend.fault():
            cures = (
                bubblewrap_cures(system_program("bwrap")) if backend.name == "bubblewrap" else []
            )
            lines = [f"{backend.name}: not available. {printable(fault)}", *cures]
            click.echo("\n".join(lines) + "\n")
            continue
        results = self_test(backend)
        held = all(results.values())
        broken |= not held
        click.echo(f"{backend.name}: {'works' if held else 'FAILED its trial'}")
        for claim, holds in results.items():
            click.echo(f"  {'ok    ' if holds else 'FAILED'} {claim}")
        for gap in backend.gaps(proxy=True):
            click.echo(f"  gap    {gap}: it cannot {GAPS[gap]}")
        if backend.gaps(proxy=True):
            click.echo(
                "  A policy that needs one of these is refused, unless `confine.accept_gaps` names"
                " it.\n  bubblewrap closes them all."
            )
        click.echo()
    decision = confine.check(policy=loaded)
    subject = f"The policy {policy}" if policy else "The default policy"
    click.echo(printable(f"{subject}, in {loaded.workspace}: {decision.reason}"))
    if within(os.path.realpath(confine.__file__), [os.path.realpath(loaded.workspace)]):
        click.echo(
            "agentguard is installed inside the workspace, where a command can change it."
            " Install it elsewhere, as with `uv tool install` or `pipx install`."
        )
    sys.exit(0 if decision.allowed and not broken else 1)
