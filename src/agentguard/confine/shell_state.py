"""Learning where a command line ended, and what it exported, without changing its text."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress

from agentguard.confine.supervise import ExitResult, Job, ShellState
from agentguard.guards.paths.plain_files import read_regular

_MAX_BYTES = 1 << 20
# The shell's own, and those that would change how the next line is read or make it run more.
_NOT_CARRIED = "_ PWD SHLVL BASH_ENV ENV SHELLOPTS BASHOPTS CDPATH GLOBIGNORE IFS PS4"
_SCRIPT = """unset BASH_ENV
command -p env -0 >| {before}
trap {at_exit} EXIT
"""
_AT_EXIT = (
    """{{ set +eux; {{ printf '%s\\0' "$(pwd -P)"; command -p env -0; }} >| {after}; }} 2>&-"""
)


def is_recorded(job: Job) -> bool:
    line = isinstance(job.command, str) and os.name == "posix"
    return job.shared and line and "BASH_ENV" not in job.env


def recording_shell(job: Job, run: Callable[[Job], ExitResult]) -> ExitResult:
    """For a command that has no sandbox."""
    if not is_recorded(job):
        return run(job)
    with tempfile.TemporaryDirectory(prefix="agentguard-") as folder, ExitStack() as stack:
        recorder = ShellRecorder(job, folder, folder, stack)
        return run(job)._replace(shell=recorder.result())


class ShellRecorder:
    """`home` is the sandbox's home folder, and `home_inside` the name that commands know it by."""

    def __init__(self, job: Job, home: str, home_inside: str, stack: ExitStack) -> None:
        name = f".shell-{os.urandom(8).hex()}"
        self._path, inside = f"{home}/{name}", f"{home_inside}/{name}"
        at_exit = shlex.quote(_AT_EXIT.format(after=shlex.quote(f"{inside}.after")))
        with open(self._path, "x", encoding="utf-8") as file:
            file.write(_SCRIPT.format(before=shlex.quote(f"{inside}.before"), at_exit=at_exit))
        stack.callback(self._remove)
        job.env["BASH_ENV"] = inside

    def result(self) -> ShellState | None:
        """None if the shell was killed, or replaced by `exec`."""
        before, after = self._entries(".before"), self._entries(".after")
        self._remove()
        if not before or not after or not os.path.isabs(after[0]):
            return None
        old, new = _variables(before), _variables(after[1:])
        changed = {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
        return ShellState(after[0], changed)

    def _entries(self, ending: str) -> list[str]:
        with suppress(OSError):
            if len(data := read_regular(self._path + ending, _MAX_BYTES)) < _MAX_BYTES:
                return os.fsdecode(data).split("\0")[:-1]
        return []

    def _remove(self) -> None:
        for ending in ("", ".before", ".after"):
            with suppress(OSError):
                os.unlink(self._path + ending)


def _variables(entries: list[str]) -> dict[str, str]:
    pairs = (entry.partition("=")[::2] for entry in entries)
    return {
        name: value
        for name, value in pairs
        if name.isidentifier() and name not in _NOT_CARRIED.split()
    }
