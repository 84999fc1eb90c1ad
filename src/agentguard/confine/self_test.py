"""Trying a back end for real, on a temporary folder and a socket of our own."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from agentguard.confine.backend import Backend
from agentguard.confine.commands import run
from agentguard.core.errors import Blocked
from agentguard.gate.api import ImplicitGate
from agentguard.policy import Policy

_LASTS = "keeps a sandbox for a session"


def self_test(backend: Backend) -> dict[str, bool]:
    """Each claim that the back end makes, and whether it held."""
    gaps = backend.gaps(proxy=False)
    with (
        tempfile.TemporaryDirectory(prefix="agentguard-") as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        outside, workspace = Path(folder, "outside"), Path(folder, "workspace")
        workspace.mkdir()
        for file in (outside, workspace / ".env", workspace / ".envrc"):
            file.write_text("kept")
        policy = Policy(workspace=workspace, confine={"backend": backend.name, "accept_gaps": gaps})

        def works(*command: str) -> bool:
            try:
                return run(command, policy=policy, timeout=30).returncode == 0
            except (Blocked, OSError, subprocess.TimeoutExpired):
                return False

        python = [os.path.realpath(sys.executable), "-I", "-S", "-c"]
        if not works("sh", "-c", "echo x > file && cat file") or not works(
            *python, "import socket"
        ):
            return {"runs commands that read and write the workspace": False}
        connect = f"import socket; socket.create_connection({listener.getsockname()}, 5)"
        results = {
            "runs commands that read and write the workspace": True,
            "stops reads outside it": not works("cat", str(outside)),
            "stops writes outside it": not works("sh", "-c", 'echo x >> "$0"', str(outside)),
            "stops direct connections": not works(*python, connect),
        }
        with (
            ImplicitGate(policy).session() as session,
            suppress(Blocked, subprocess.TimeoutExpired),
        ):
            results[_LASTS] = False
            lines = ('touch "$TMPDIR/file"', 'test -e "$TMPDIR/file"')
            done = [run(line, session=session, shared=True, timeout=30) for line in lines]
            results[_LASTS] = done[-1].returncode == 0
        if "protected_files" not in gaps:
            results["hides protected files"] = not works("cat", ".env")
        if "read_only_files" not in gaps:
            results["keeps read-only files so"] = not works("sh", "-c", "echo x >> .envrc")
        if "signals" not in gaps:
            # In another namespace, the same id names another process.
            here = f'test "$(readlink /proc/self/ns/pid)" = "{os.readlink("/proc/self/ns/pid")}"'
            probe = f"{here} && kill -0 {os.getpid()}"
            results["stops signals to other processes"] = not works("sh", "-c", probe)
        return results
