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
    Misuse,
    audit_option,
    hook_store,
    load_policy,
    open_gate,
    store_option,
)
from agentguard.core.text import printable
from agentguard.core.values import fingerprint
from agentguard.hooks.protocol import END_EVENT, MAX_BYTES, agent_named, read_payload

_BLOCK = 2
"""The one exit code that blocks in all three agents. After any other failure the call runs."""
_SPARE_SECONDS = 10


@click.command()
@click.argument("agent", type=click.Choice(["claude", "codex", "gemini"], case_sensitive=False))
@click.option("--policy", metavar="FILE", required=True, help="The policy file.")
@click.option(
    "--workspace",
    metavar="FOLDER",
    help="Use this one workspace, in place of the policy's or the project's.",
)
@store_option
@audit_option
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=20,
    show_default=True,
    metavar="SECONDS",
    help="Block a call that is not decided within this many seconds.",
)
@click.option(
    "--confine/--no-confine",
    default=None,
    help="Run commands in the sandbox. For Claude and Gemini, --settings adds this wherever it "
    "can work, unless you give --no-confine.",
)
@click.option("--settings", is_flag=True, help="Print what to add to the agent's settings.")
def command(
    agent: str, timeout: float, confine: bool | None, settings: bool, **given: str | None
) -> None:
    """Guard Claude Code, Codex CLI or Gemini CLI.

    The agent runs this before and after each tool call, and gives it the call on standard input.
    Without --store, what each session has seen and spent is kept with the grants in hooks.db in
    your state folder, such as ~/.local/state/agentguard.
    """
    if settings:
        _print_settings(agent, _anchored(given, "."), timeout, confine)
        return
    with _blocking_on_failure(timeout):
        if confine and sys.platform != "linux":
            raise Misuse("--confine works only on Linux")
        # The process lives for one call, and collecting garbage would be much of its time.
        gc.disable()
        # Looking for pydantic's plugins reads the metadata of every installed package.
        os.environ["PYDANTIC_DISABLE_PLUGINS"] = "true"
        if output := _answer(agent, given, timeout, confine=bool(confine)):
            print(json.dumps(output), flush=True)
        gc.freeze()


def _answer(
    name: str, given: dict[str, str | None], seconds: float, *, confine: bool
) -> dict[str, Any] | None:
    # Here, so that a failure to load them blocks the call.
    from agentguard.gate.api import CENTRAL_VARIABLE, state_of
    from agentguard.gate.checkpointing import Host
    from agentguard.hooks import answering, own_files
    from agentguard.hooks.launches import Launch

    agent = agent_named(name)
    payload = read_payload(sys.stdin.buffer.read(MAX_BYTES + 1), agent)
    # Hooks start wherever the agent has gone with `cd`, and another policy may lie there.
    paths = _anchored(given, os.environ.get(agent.PROJECT_VARIABLE or "", "."))
    file, store, audit = paths["policy"], paths.get("store") or hook_store(), paths.get("audit")
    workspace = paths.get("workspace") or answering.workspace_for(file, agent, payload)
    folders = own_files.folders_for(agent, payload)
    policy = own_files.opened(load_policy(file, workspace), *folders)
    guards = answering.confining_guards(name, payload, policy) if confine else []
    gate = open_gate(policy, store=store, audit=audit, guards=guards)
    central = (central := os.environ.get(CENTRAL_VARIABLE)) and os.path.abspath(central)
    launch = Launch(name, payload.session, file, central, policy.workspace, store, audit, *folders)
    # Gemini gives a call no id. Two checkpoints, before and after a prompt, must fit in the time.
    key = fingerprint(payload.session, payload.tool, payload.id or payload.input.get("command"))
    state_of(gate).checkpoints.host = Host(key, seconds * 0.4)
    try:
        if payload.fields["hook_event_name"] == END_EVENT:
            from agentguard.cli.exec import end_sandbox  # Slow to load.

            # After these the agent goes on, and so do its background commands.
            if payload.fields.get("reason") not in ("clear", "resume"):
                end_sandbox(gate.session(agent=name, id=payload.session))
            return None
        if payload.fields["hook_event_name"] in agent.AFTER_EVENTS:
            from agentguard.hooks import results  # Not needed before a call.

            return results.after(gate, name, payload)
        return answering.answer(gate, name, payload, launch if confine else None)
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


def _print_settings(name: str, paths: dict[str, str], timeout: float, confine: bool | None) -> None:
    from agentguard.hooks.settings import settings_for  # Not needed for a call.

    load_policy(paths["policy"], paths.get("workspace"))
    options = [word for key, value in paths.items() for word in (f"--{key}", value)]
    options += ["--timeout", f"{timeout:g}"]
    remarks = []
    if confine is not False and (fault := _confinement_fault(paths["policy"])):
        if confine:
            raise Misuse(fault)
        remarks.append(f"Commands will run unconfined. {fault}")
    elif confine is None and name == "codex":  # It takes a further step, which cannot be checked.
        remarks.append(
            "Keep Codex's sandbox on: commands run in it. Ours, which also hides protected files, "
            "does not nest with it. To choose ours, print the settings with --confine."
        )
    elif confine is not False:
        options.append("--confine")
    settings, steps = settings_for(name, options, math.ceil(timeout) + _SPARE_SECONDS)
    click.echo(json.dumps(settings, indent=2))
    click.echo("\n".join([*steps, *remarks]), err=True)


def _confinement_fault(policy_file: str) -> str | None:
    import tempfile  # Not needed for a call.

    from agentguard import confine

    # The project is not known yet. Nearly every one has a protected file.
    with tempfile.TemporaryDirectory() as project:
        open(os.path.join(project, ".env"), "x").close()
        decision = confine.check(policy=load_policy(policy_file, project))
    return None if decision.allowed else decision.reason
