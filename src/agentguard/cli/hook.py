"""`agentguard hook`: answer a coding agent's question about one tool call."""

from __future__ import annotations

import faulthandler
import gc
import json
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from agentguard.cli.common.options import (
    audit_option,
    hook_store,
    load_policy,
    open_gate,
    store_option,
)
from agentguard.core.text import printable
from agentguard.hooks.protocol import MAX_BYTES, agent_named, read_payload

_BLOCK = 2
"""The one exit code that blocks in all three agents. After any other failure the call runs."""
_SPARE_SECONDS = 10


@click.command()
@click.argument("agent", type=click.Choice(["claude", "codex", "gemini"], case_sensitive=False))
@click.option("--policy", metavar="FILE", required=True, help="The policy file.")
@click.option("--workspace", metavar="FOLDER", help="In place of the policy's, or the project's.")
@store_option
@audit_option
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=20,
    show_default=True,
    metavar="SECONDS",
    help="Block a call that is not decided by then.",
)
@click.option("--settings", is_flag=True, help="Print what to add to the agent's settings.")
def command(agent: str, timeout: float, settings: bool, **given: str | None) -> None:
    """Guard Claude Code, Codex CLI or Gemini CLI.

    The agent runs this before and after each tool call, and gives it the call on standard input.
    """
    if settings:
        _print_settings(agent, _anchored(given, "."), timeout)
        return
    with _blocking_on_failure(timeout):
        # The process lives for one call, and collecting garbage would be much of its time.
        gc.disable()
        if output := _answer(agent, given):
            print(json.dumps(output), flush=True)
        gc.freeze()


def _answer(name: str, given: dict[str, str | None]) -> dict[str, Any] | None:
    from agentguard.hooks import own_files, results
    from agentguard.hooks.answering import answer, workspace_for

    agent = agent_named(name)
    payload = read_payload(sys.stdin.buffer.read(MAX_BYTES + 1), agent)
    # Hooks start wherever the agent has gone with `cd`, and another policy may lie there.
    paths = _anchored(given, os.environ.get(agent.PROJECT_VARIABLE or "", "."))
    workspace = paths.get("workspace") or workspace_for(paths["policy"], agent, payload)
    policy = load_policy(paths["policy"], workspace)
    policy = own_files.opened(policy, *own_files.folders_for(agent, payload))
    gate = open_gate(policy, store=paths.get("store") or hook_store(), audit=paths.get("audit"))
    try:
        if payload.fields["hook_event_name"] == agent.AFTER_EVENT:
            return results.after(gate, name, payload)
        return answer(gate, name, payload)
    finally:
        gate.store.close()


def _anchored(given: dict[str, str | None], folder: str) -> dict[str, str]:
    return {
        key: value
        if key == "store" and "://" in value
        else os.path.abspath(os.path.join(folder, os.path.expanduser(value)))
        for key, value in given.items()
        if value is not None
    }


@contextmanager
def _blocking_on_failure(seconds: float) -> Iterator[None]:
    def give_up() -> None:
        _report(f"no decision after {seconds:g} seconds")
        os._exit(_BLOCK)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    # For a hang that holds the interpreter lock. The settings turn its exit code into a block.
    faulthandler.dump_traceback_later(seconds + _SPARE_SECONDS / 2, exit=True, file=2)
    try:
        yield
    except BaseException as error:
        _report(str(error) or type(error).__name__)
        sys.exit(_BLOCK)
    finally:
        timer.cancel()
        faulthandler.cancel_dump_traceback_later()


def _report(problem: str) -> None:
    text = printable(problem, keep="\n").rstrip(".")
    click.echo(f"Blocked (hook.error): agentguard failed: {text}. Tell the user.", err=True)


def _print_settings(name: str, paths: dict[str, str], timeout: float) -> None:
    agent = agent_named(name)
    load_policy(paths["policy"], paths.get("workspace"))
    # With -E and -P, no module in the project can stand in for ours.
    words = [sys.executable, "-E", "-P", "-m", "agentguard", "hook", name]
    for key, value in {**paths, "timeout": f"{timeout:g}"}.items():
        words += [f"--{key}", value]
    handler = agent.handler(words, math.ceil(timeout) + _SPARE_SECONDS)
    events = (agent.EVENT, agent.AFTER_EVENT)
    hooks = {event: [{"matcher": "*", "hooks": [handler]}] for event in events}
    click.echo(json.dumps({"hooks": hooks}, indent=2))
    click.echo(f"Merge this into {agent.SETTINGS_FILE}.", err=True)
