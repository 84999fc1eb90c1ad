"""The functions that run a command, shaped like `subprocess.run`.

Imports inside functions keep asyncio and the gate out of start-up, and Linux's modules off other
systems.
"""

from __future__ import annotations

import errno
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from agentguard.confine.explain import limit_note
from agentguard.confine.selection import working_backend
from agentguard.confine.shell_state import recording_shell
from agentguard.confine.supervise import ExitResult, Job, Stream, supervise_unconfined
from agentguard.confine.system import UNCONFINED_VARIABLES, clean_environment
from agentguard.core.decision import Decision, Verdict, refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import printable, suggestion
from agentguard.guards.paths.resolve import within

if TYPE_CHECKING:
    import asyncio

    from agentguard.confine.proxy import Resolver
    from agentguard.gate import Gate, Session
    from agentguard.policy import Policy

Command: TypeAlias = str | Sequence[str | os.PathLike[str]]

DEFAULT_TIMEOUT = 600
PASSED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH")

_gates: list[tuple[Policy, Gate]] = []
_lock = threading.Lock()


class RunOptions(TypedDict, total=False):
    """The keywords of `run`, which describes them."""

    policy: Policy | None
    session: Session | None
    timeout: float | None
    cwd: str | os.PathLike[str] | None
    env: Mapping[str, str | None] | None
    input: str | bytes | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    capture_output: bool
    text: bool
    encoding: str | None
    errors: str | None
    check: bool
    resolver: Resolver | None
    pass_signals: bool
    shared: bool


class Completed(subprocess.CompletedProcess[Any]):
    """The result of a command: a `subprocess.CompletedProcess` that also says what was refused.

    Attributes:
        backend: The back end that confined it, or None if it ran unconfined.
        notes: Sentences for the model on what the sandbox refused or undid. They are also added to
            the end of the captured `stderr`.
        cwd: With `shared=True`, the folder in which a command line ended, if its shell could tell.
        exported: With `shared=True`, the variables that it exported. Give them to the next command
            as `env`.
    """

    backend: str | None = None
    notes: tuple[str, ...] = ()
    cwd: str | None = None
    exported: Mapping[str, str | None] = MappingProxyType({})


def run(command: Command, **options: Unpack[RunOptions]) -> Completed:
    """Run a command while the kernel holds it to the policy's paths, hosts and limits.

    Give either `policy` or `session`. Inside a guarded tool you can leave both out, and the tool's
    session is used.

    Limits: this asks nobody whether the command may run. That is the gate's job, beforehand.

    Args:
        command: A bash command line, or a list of a program and its arguments.
        **options: The keywords below. They are those of `subprocess.run`, except where noted.

    Keyword Args:
        policy: The policy to enforce, with no approver.
        session: The session whose policy to enforce, and whose approver to ask about hosts.
        timeout: The most seconds that it may take. The policy's `confine.timeout` caps it.
        cwd: The folder in which it starts, which is relative to the workspace.
        env: Variables to add to the clean environment. A value of None removes one.
        input: Text or bytes to send to its standard input.
        stdin: Its standard input, which is empty by default. None passes on the caller's.
        stdout: Where its standard output goes.
        stderr: Where its standard error goes.
        capture_output: Whether to capture both streams, which is the default.
        text: Whether to decode the output as text.
        encoding: The encoding of that text, which is UTF-8 by default.
        errors: How to treat bad bytes. By default, they are replaced.
        check: Whether to raise an error if the exit code is not zero.
        resolver: A function from a host name and a port to IP addresses, to use in place of the
            system's DNS.
        pass_signals: Whether to send the signals that this process gets on to the command. This
            works only on the main thread.
        shared: Whether to run in the sandbox that the session's commands share, and to report `cwd`
            and `exported`.

    Returns:
        The exit code, the output, and notes on what was refused.

    Raises:
        Blocked: The policy cannot be enforced on this machine, or the session is stopped.
        subprocess.TimeoutExpired: The command ran out of time.
        subprocess.CalledProcessError: `check` is true, and the command failed.
        TypeError: A keyword is unknown, or there is not exactly one policy or session to use.
    """
    return _Run(command, options, confined=True).wait()


async def arun(command: Command, **options: Unpack[RunOptions]) -> Completed:
    """Do what `run` does, without blocking the event loop. Cancelling it ends the command.

    Args:
        command: A bash command line, or a list of a program and its arguments.
        **options: The keywords of `run`.

    Returns:
        The exit code, the output, and notes on what was refused.

    Raises:
        Blocked: The policy cannot be enforced on this machine, or the session is stopped.
        subprocess.TimeoutExpired: The command ran out of time.
        subprocess.CalledProcessError: `check` is true, and the command failed.
        TypeError: A keyword is unknown, or there is not exactly one policy or session to use.
    """
    return await _Run(command, options, confined=True).await_()


def run_unconfined(command: Command, **options: Unpack[RunOptions]) -> Completed:
    """Run a command with only the clean environment and the limits of `run`.

    The command can reach every file and host that the user can.

    Args:
        command: A command line, or a list of a program and its arguments. The line is for bash or,
            on Windows, for cmd.
        **options: The keywords of `run`.

    Returns:
        The exit code and the output.

    Raises:
        Blocked: The session is stopped.
        subprocess.TimeoutExpired: The command ran out of time.
        subprocess.CalledProcessError: `check` is true, and the command failed.
        TypeError: A keyword is unknown, or there is not exactly one policy or session to use.
    """
    return _Run(command, options, confined=False).wait()


async def arun_unconfined(command: Command, **options: Unpack[RunOptions]) -> Completed:
    """Do what `run_unconfined` does, without blocking the event loop.

    The command can reach every file and host that the user can.

    Args:
        command: A command line, or a list of a program and its arguments. The line is for bash or,
            on Windows, for cmd.
        **options: The keywords of `run`.

    Returns:
        The exit code and the output.

    Raises:
        Blocked: The session is stopped.
        subprocess.TimeoutExpired: The command ran out of time.
        subprocess.CalledProcessError: `check` is true, and the command failed.
        TypeError: A keyword is unknown, or there is not exactly one policy or session to use.
    """
    return await _Run(command, options, confined=False).await_()


def check(*, policy: Policy | None = None, session: Session | None = None) -> Decision:
    """Find out whether `run` could enforce a policy on this machine now.

    Args:
        policy: The policy to try.
        session: A session whose policy to try. Inside a guarded tool, you can leave both out.

    Returns:
        A decision that allows if it could. Otherwise its reason says what is missing.

    Raises:
        TypeError: There is not exactly one policy or session to use.
    """
    session = _session_for(policy, session)
    try:
        backend = working_backend(session.gate.policy.confine)
        from agentguard.confine.confined import require_enforceable

        require_enforceable(session, backend)
    except Blocked as blocked:
        return blocked.decision
    return Decision(Verdict.ALLOW, f"Commands are confined by {backend.name}.", "confine.available")


def _session_for(policy: Policy | None, session: Session | None) -> Session:
    from agentguard.gate.api import ImplicitGate, active_session

    if policy is not None and session is not None:
        raise TypeError("give policy= or session=, not both: a session has its own policy")
    if policy is None:
        if found := session or active_session():
            return found
        raise TypeError("outside a guarded call, give policy= or session=")
    with _lock:  # A gate is kept, since what is known of its workspace goes with it.
        for known, gate in _gates:
            if known is policy or known == policy:
                return gate.current_session
        gate = ImplicitGate(policy)
        _gates[:] = [(policy, gate), *_gates[:7]]
    return gate.current_session


class _Run:
    def __init__(self, command: Command, options: RunOptions, *, confined: bool) -> None:
        for name in options.keys() - RunOptions.__optional_keys__:
            hint = "A string is run by the shell, and a list is not." if name == "shell" else None
            hint = hint or suggestion(name, RunOptions.__optional_keys__)
            raise TypeError(f"unexpected keyword argument {name!r}. {hint}")
        self._command, self._options, self._confined = command, options, confined
        self._session = _session_for(options.get("policy"), options.get("session"))
        self._encoding = options.get("encoding") or "utf-8"
        self._job = self._make_job()

    def _make_job(self) -> Job:
        options, gate = self._options, self._session.gate
        settings, given = gate.policy.confine, self._command
        command = given if isinstance(given, str) else [os.fsdecode(word) for word in given]
        changes = options.get("env") or {}
        extra = {name: value for name, value in changes.items() if value is not None}
        if not isinstance(command, str) and not command:
            raise ValueError("the command is an empty list")
        if any("\0" in name + value or "=" in name or not name for name, value in extra.items()):
            raise ValueError("illegal environment variable")
        cwd = os.path.join(gate.paths.root, options.get("cwd") or "")
        # A folder in the sandbox's own /tmp is looked for once that is known.
        own_tmp = self._confined and options.get("shared") and within(cwd, ["/tmp"])
        cwd = os.path.realpath(cwd, strict=not own_tmp)
        if not own_tmp and not os.path.isdir(cwd):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), cwd)
        names = (*settings.env, *(() if self._confined else UNCONFINED_VARIABLES.split()))
        timeouts = [t for t in (options.get("timeout"), settings.timeout) if t is not None]
        if not all(seconds >= 0 for seconds in timeouts):
            raise ValueError(f"timeout takes a number of seconds, not {timeouts[0]!r}")
        data = options.get("input")
        captured = subprocess.PIPE if options.get("capture_output", True) else None
        return Job(
            command=command,
            cwd=cwd,
            env={k: v for k, v in clean_environment(names).items() if k not in changes} | extra,
            input=data.encode(self._encoding) if isinstance(data, str) else data,
            stdin=options.get("stdin", subprocess.DEVNULL),
            stdout=options.get("stdout", captured),
            stderr=options.get("stderr", captured),
            timeout=min(timeouts, default=DEFAULT_TIMEOUT),
            settings=settings,
            shared=options.get("shared", False),
        )

    async def await_(self) -> Completed:
        import asyncio
        import contextvars
        from concurrent.futures import ThreadPoolExecutor

        # A thread of its own: long commands would fill the loop's pool, which the proxy needs.
        loop, pool = asyncio.get_running_loop(), ThreadPoolExecutor(1, "agentguard-command")
        running = loop.run_in_executor(pool, contextvars.copy_context().run, self.wait, loop)
        pool.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self._stop()
            with suppress(Exception):
                await running
            raise

    def wait(self, loop: asyncio.AbstractEventLoop | None = None) -> Completed:
        job, result = self._job, Completed(self._command, 0)
        notes: list[str] = []
        with ExitStack() as stack:
            stack.callback(self._session.on_stop(self._stop))
            self._session.raise_if_stopped()
            backend = working_backend(job.settings) if self._confined else None
            from agentguard.confine.recoverable import checkpoint_around

            variables = self._options.get("env") or {}
            stack.enter_context(checkpoint_around(self._session, job, variables, notes))
            if self._options.get("pass_signals"):
                self._pass_signals(stack)
            if backend:
                from agentguard.confine.execution import ProxyOptions, run_confined

                network = ProxyOptions(self._options.get("resolver"), loop)
                outcome = run_confined(job, self._session, backend, network, notes)
                result.backend = backend.name
            else:
                outcome = recording_shell(job, supervise_unconfined)
        if outcome.shell:
            result.cwd, result.exported = outcome.shell
        result.notes = tuple(map(printable, (*limit_note(job, outcome), *notes)))
        return self._finish(result, outcome)

    def _stop(self) -> None:
        self._job.stopped = True

    def _pass_signals(self, stack: ExitStack) -> None:
        for name in PASSED_SIGNALS:
            if (number := getattr(signal, name, None)) and signal.getsignal(
                number
            ) != signal.SIG_IGN:
                previous = signal.signal(number, lambda got, _: self._job.signals.append(got))
                stack.callback(signal.signal, number, previous)

    def _finish(self, result: Completed, outcome: ExitResult) -> Completed:
        if outcome.cause == "stopped":
            self._session.raise_if_stopped()
            raise Blocked(refusal("The command was stopped.", "stopped"))
        stdout, stderr = outcome.stdout, outcome.stderr
        said = "".join(f"agentguard: {note}\n" for note in result.notes)
        if stderr is not None:
            stderr = self._with_notes(stderr, said)
        elif stdout is not None and self._job.stderr == subprocess.STDOUT:
            stdout = self._with_notes(stdout, said)
        result.stdout, result.stderr = self._decoded(stdout), self._decoded(stderr)
        if outcome.cause == "timeout":
            error = subprocess.TimeoutExpired(
                result.args, self._job.timeout, result.stdout, result.stderr
            )
            for note in result.notes:
                error.add_note(note)
            raise error
        # Output that was cut short must not pass for a success.
        result.returncode = outcome.returncode or (1 if outcome.cause else 0)
        if self._options.get("check"):
            result.check_returncode()
        return result

    def _with_notes(self, output: bytes, said: str) -> bytes:
        gap = "\n" if said and output and not output.endswith(b"\n") else ""
        return output + (gap + said).encode(self._encoding, "replace") if said else output

    def _decoded(self, output: bytes | None) -> str | bytes | None:
        options = self._options
        if output is None or not any(map(options.get, ("text", "encoding", "errors"))):
            return output
        text = output.decode(self._encoding, options.get("errors") or "replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")
