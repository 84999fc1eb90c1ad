"""`agentguard confined`: what `hook --confine` turns an agent's command into."""

from __future__ import annotations

import os
from contextlib import suppress

import click

from agentguard.cli.common.options import load_policy, open_gate
from agentguard.cli.exec import REFUSED, run_in_session, say
from agentguard.confine.detached import run_detached
from agentguard.core.errors import Blocked, PolicyError, StoreError
from agentguard.gate.api import CENTRAL_VARIABLE
from agentguard.hooks import launches, own_files
from agentguard.hooks.asking import HostApprover
from agentguard.hooks.protocol import agent_named

_TIMEOUT = 24 * 3600  # The agent has a limit of its own, and may leave a server running.


@click.command(hidden=True)
@click.argument("folder")
@click.argument("name")
@click.argument("line")
def command(folder: str, name: str, line: str) -> None:
    """Run a line that the hook has decided, in its session's sandbox."""
    launch = launches.load(folder, name, line)
    if launch.central:  # An agent may give its commands other variables than its hooks.
        os.environ[CENTRAL_VARIABLE] = launch.central
    for scratch in launch.writable:
        with suppress(OSError):
            os.makedirs(scratch, 0o700, exist_ok=True)

    def work() -> int:
        try:
            policy = load_policy(launch.policy, launch.workspace)
            policy = own_files.opened(policy, launch.writable, launch.readable)
            approver = HostApprover(launch.approved, say)
            approver.gate = gate = open_gate(
                policy, store=launch.store, audit=launch.audit, approver=approver
            )
            session = gate.session(id=launch.session, agent=launch.agent)
            launches.enter_call(session, launch, line)
            return run_in_session(line, session, _TIMEOUT, launch.cwd_file)
        except Blocked as blocked:
            say(blocked.decision.reason)
            if not blocked.decision.rule.startswith("confine."):
                return REFUSED
        except (PolicyError, StoreError, OSError, click.ClickException) as error:
            say(f"The command was not run: {error}")
        say(f"If the agent's own sandbox is on, tell the user: {agent_named(launch.agent).NESTING}")
        return REFUSED

    run_detached(work, failed=REFUSED)
