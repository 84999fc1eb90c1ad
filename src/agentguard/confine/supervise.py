"""Watching one command until it ends, is stopped or passes a limit. This confines nothing."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import IO, Any, NamedTuple, TypeAlias

from agentguard.confine.streams import PolledStreams, Streams
from agentguard.confine.system import acts_only_later, windows_program
from agentguard.confine.tree import ProcessGroup, ProcessTree
from agentguard.policy.schema.confine import ConfineSettings

Stream: TypeAlias = int | IO[Any] | None

LINUX, WINDOWS = sys.platform == "linux", sys.platform == "win32"
MEGABYTE = 1024 * 1024
TICK = 0.05
_HOLD = "kill -STOP $$; "


class SandboxHandles(NamedTuple):
    """What one command needs to run in its session's sandbox."""

    folder: str
    """It holds `tmp` and `home`."""
    connection: socket.socket
    listener: socket.socket | None
    """For the command's proxy, on the sandbox's loopback."""
    namespaces: Sequence[int]
    """Empty where the back end has none. Then no process outlives its command."""


@dataclass(kw_only=True)
class Job:
    """A command with its surroundings. Other threads may set `stopped` and add to `signals`."""

    command: str | Sequence[str]
    cwd: str
    env: dict[str, str]
    input: bytes | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    timeout: float
    settings: ConfineSettings
    shared: bool = False
    sandbox: SandboxHandles | None = None
    stopped: bool = False
    signals: list[int] = field(default_factory=list)

    def popen(self, argv: str | Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start in a session of its own, with no terminal to control and no other descriptors."""
        return subprocess.Popen(
            argv,
            bufsize=0,
            stdin=self.stdin if self.input is None else subprocess.PIPE,
            stdout=self.stdout,
            stderr=self.stderr,
            start_new_session=True,
            **{"cwd": self.cwd, "env": self.env, **options},
        )

    def argv(self, prelude: str = "") -> list[str]:
        """Always by way of a shell, so that a missing program is exit code 127 everywhere."""
        if isinstance(self.command, str):
            return [*_shell(), "-c", prelude + self.command]
        return _by_shell(self.command, prelude)

    def popen_held(self, defaults: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        """Start a shell that stops itself before it runs the command. `release` lets it go on."""
        # LD_PRELOAD, BASH_ENV and their like would run code before that, so they are set after.
        late = [name for name in self.env if not acts_only_later(name)]
        env = {name: value for name, value in self.env.items() if name not in late}
        env = {**(defaults or {}), **env}
        if not late:
            return self.popen(self.argv(_HOLD), env=env)
        carried = {
            f"AGENTGUARD_{number}": f"{name}={self.env[name]}"
            for number, name in enumerate(late)
            if name.isidentifier()
        }
        script = "".join(f'export "${name}"; unset {name}; ' for name in carried)
        argv = self.argv() if isinstance(self.command, str) else self.command
        return self.popen(_by_shell(argv, _HOLD + script), env=env | carried)


class ShellState(NamedTuple):
    """Where a command line ended, and the variables that it set or, with None, removed."""

    cwd: str
    exported: dict[str, str | None]


class ExitResult(NamedTuple):
    returncode: int
    stdout: bytes | None
    stderr: bytes | None
    cause: str | None
    """`stopped`, `timeout`, `unprotected`, or the name of the limit that was passed."""
    background: Sequence[str] = ()
    """In a shared sandbox, the processes that outlasted the command: each one's id and name."""
    shell: ShellState | None = None


def _by_shell(argv: Sequence[str], prelude: str) -> list[str]:
    return ["/bin/sh", "-c", prelude + 'exec "$@"', "sh", *argv]


@cache
def _shell() -> tuple[str, ...]:
    bash = system_program("bash")
    return (bash, "--norc") if bash else ("/bin/sh",)


def system_program(name: str) -> str | None:
    """Not by PATH, which often starts with a folder that the agent can write."""
    folders = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")
    paths = (f"{folder}/{name}" for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def discard(process: subprocess.Popen[bytes]) -> None:
    """End a process that never got as far as its command."""
    with process:
        process.kill()


def release(process: subprocess.Popen[bytes], job: Job) -> ProcessTree:
    """Mark a shell that was started from `popen_held`, and let it run the command."""
    try:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        tree = ProcessTree(process, job.settings.max_processes)
        os.kill(process.pid, signal.SIGCONT)
    except BaseException:
        discard(process)
        raise
    return tree


def supervise_unconfined(job: Job) -> ExitResult:
    if LINUX:
        try:
            tree = release(job.popen_held(), job)
        except OSError:  # Inside another sandbox, processes may not take a mark.
            pass
        else:
            return supervise(job, tree)
    if not WINDOWS:
        return supervise(job, ProcessGroup(job.popen(job.argv())))
    command = job.command
    if isinstance(command, str):
        # /d skips the registry's AutoRun, and /s takes off these quotes and no others.
        command = f'"{windows_program("cmd")}" /d /s /c "{command}"'
    return supervise(job, ProcessGroup(job.popen(command)))


def supervise(
    job: Job,
    tree: ProcessGroup,
    watched: Mapping[int, Callable[[], bool]] | None = None,
    holds: Callable[[], bool] = lambda: True,
) -> ExitResult:
    """No process of `tree` is left afterwards, unless the job's sandbox keeps them.

    `watched` maps descriptors to their handlers. It is ended if the sandbox no longer `holds`.
    """
    process = tree.process
    limit = int(job.settings.max_output_mb * MEGABYTE)
    streams = (PolledStreams if LINUX else Streams)(process, job.input, limit)
    background, kept = [], False
    try:
        streams.start(watched or {})
        cause = _watch(job, tree, streams, holds)
        if job.sandbox and not cause and not streams.overflowed:
            background = _left_running(tree)
            kept = bool(background and job.sandbox.namespaces)
    finally:
        if kept:
            process.wait()
        else:
            tree.kill()
        streams.close(discard_more=kept)
    cause = cause or ("max_output_mb" if streams.overflowed else None)
    outputs = streams.output(process.stdout), streams.output(process.stderr)
    return ExitResult(process.returncode, *outputs, cause, background)


def _left_running(tree: ProcessGroup) -> list[str]:
    """A moment's grace, for helpers such as `>(tee log)` that end just after their command."""
    deadline = time.monotonic() + 2 * TICK
    while (names := tree.describe()) and time.monotonic() < deadline:
        time.sleep(TICK / 5)
    return names


def limit_passed(tree: ProcessGroup, settings: ConfineSettings) -> str | None:
    memory_limit = settings.max_memory_mb * MEGABYTE
    processes, memory = tree.usage(memory_limit)
    if processes > settings.max_processes:
        return "max_processes"
    return "max_memory_mb" if memory > memory_limit else None


def _watch(job: Job, tree: ProcessGroup, streams: Streams, holds: Callable[[], bool]) -> str | None:
    now = time.monotonic()
    deadline, next_count = now + job.timeout, now + TICK
    while True:
        streams.wait(max(0, min(deadline, next_count) - now))
        if streams.overflowed or tree.has_ended():
            return None
        if job.stopped:
            return "stopped"
        if (now := time.monotonic()) >= deadline:
            return "timeout"
        if now >= next_count:
            while job.signals:
                tree.send(job.signals.pop(0))
            if limit := limit_passed(tree, job.settings):
                return limit
            if not holds():
                return "unprotected"
            next_count = time.monotonic() + TICK
