"""What a rewritten command needs in order to start confined, kept in a file of its own.

The command only names the file. So it stays short enough to read in a prompt, no database
password reaches the model, and an agent that is set to trust it can run nothing that a hook has
not decided.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentguard.core.errors import PolicyError
from agentguard.core.values import fingerprint
from agentguard.gate import Session, context, pipeline
from agentguard.gate.api import state_of
from agentguard.guards.paths.state_folder import state_path

PYTHON = (sys.executable, "-E", "-P", "-m", "agentguard")
"""With -E and -P, no module in the project can stand in for ours."""

_VERSION = 1
_KEEP_SECONDS = 2 * 24 * 3600


class Launch(NamedTuple):
    """The hook's own options, and what it has worked out from its input."""

    agent: str
    session: str
    policy: str
    central: str | None
    workspace: str
    store: str
    audit: str | None
    writable: list[str]
    readable: list[str]
    tool: str = ""
    call_id: str | None = None
    approved: tuple[str, ...] = ()
    """The rules for the hosts that the command names, if a person is asked about it."""
    cwd_file: str | None = None
    line: str = ""
    """A fingerprint of the command that was decided."""


def prefix() -> list[str]:
    """The words that each rewritten command starts with. No option can follow them."""
    return [*PYTHON, "confined", str(_folder()), "--"]


def command_for(launch: Launch, line: str, *, keep_folder: bool) -> str:
    """A line for sh, bash or zsh. With `keep_folder`, that shell follows a `cd` in `line`."""
    folder, then, launch = _folder(), "", launch._replace(line=fingerprint(line))
    if keep_folder and re.search(r"\b(cd|pushd|popd)\b", line):
        launch = launch._replace(cwd_file=(file := str(folder / f"{os.urandom(6).hex()}.cwd")))
        # The folder may exist only inside the sandbox.
        then = f' && {{ cd "$(cat {shlex.quote(file)})" 2>/dev/null || true; }}'
    return shlex.join([*prefix(), _save(launch, folder), line]) + then


def load(folder: str, name: str, line: str) -> Launch:
    """Raises `PolicyError` unless a hook of this version has saved one for `line`."""
    with suppress(FileNotFoundError, ValueError):
        if name.isalnum():
            fields = json.loads(Path(folder, f"{name}.json").read_bytes())
            if fields.pop("version") == _VERSION and fields["line"] == fingerprint(line):
                return Launch(**fields)
    raise PolicyError("No hook has prepared this command. Make the call again, in its plain form.")


def enter_call(session: Session, launch: Launch, line: str) -> None:
    """Make the rest of this process the body of the call that the hook has decided.

    Rules about its tool then hold for the command's files and hosts, and events carry its id.
    """
    state, arguments = state_of(session), {"command": line}
    call = pipeline.bind(state.gate, state.gate.tool(launch.tool), arguments, launch.call_id, state)
    call.evaluation = call.evaluation._replace(arguments=arguments)
    context.active.set(context.Frame(state, call, None))


def _save(launch: Launch, folder: Path) -> str:
    name = fingerprint(_VERSION, list(launch))[:16]
    file = folder / f"{name}.json"
    try:
        os.utime(file)
    except FileNotFoundError:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if name.startswith("0"):  # Now and then, since it looks at every file.
            _remove_old(folder)
        draft = folder / f"{name}.{os.getpid()}"
        draft.write_text(json.dumps({"version": _VERSION, **launch._asdict()}))
        draft.replace(file)
    return name


def _remove_old(folder: Path) -> None:
    for file in folder.iterdir():
        with suppress(OSError):
            if file.stat().st_mtime < time.time() - _KEEP_SECONDS:
                file.unlink()


def _folder() -> Path:
    return Path(state_path(".launches"))
