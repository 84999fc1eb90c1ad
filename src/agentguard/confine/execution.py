"""One confined run, from start to end."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from agentguard.confine import created_paths, explain, shared
from agentguard.confine.backend import Backend, Started
from agentguard.confine.background import BackgroundProcesses
from agentguard.confine.confined import layout_builder, require_enforceable, uses_proxy
from agentguard.confine.git_notes import GitWatch
from agentguard.confine.layout import Layout
from agentguard.confine.relay import Relay, relay_streams
from agentguard.confine.shell_state import ShellRecorder, is_recorded
from agentguard.confine.supervise import ExitResult, Job, supervise
from agentguard.confine.system import PRIVATE_HOME
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.guards.paths.resolve import within

if TYPE_CHECKING:
    import asyncio

    from agentguard.confine.proxy import Resolver
    from agentguard.gate import Session

_SPOILT = (
    "The output is binary data, and is no longer whole, since what looks like a secret was taken"
    " out. To keep such data, have the command itself write it to a file."
)


class ProxyOptions(NamedTuple):
    resolver: Resolver | None
    loop: asyncio.AbstractEventLoop | None


def run_confined(
    job: Job, session: Session, backend: Backend, options: ProxyOptions, notes: list[str]
) -> ExitResult:
    """Adds to `notes` what the model should know. Imports inside are slow and seldom needed."""
    gate, proxy, recorder = session.gate, None, None
    with ExitStack() as stack:
        # 1. Work out what the command may reach.
        builder = layout_builder(session)
        job.env = builder.variables | job.env
        before = created_paths.scan_before(builder, getattr(gate.store, "path", None), stack)
        layout = builder.layout(before)
        require_enforceable(session, backend, layout)
        cleaner = created_paths.CreatedPathCleaner(builder, before)
        git = GitWatch(job.cwd, layout)

        # 2. Start it, with its sandbox, its proxy and the filter on its output.
        with _refusing_on_failure(backend):
            if job.shared:
                job.sandbox = shared.join(session, backend, layout.writable, stack)
                if is_recorded(job):
                    home = f"{job.sandbox.folder}/home"
                    inside = PRIVATE_HOME if job.sandbox.namespaces else home
                    recorder = ShellRecorder(job, home, inside, stack)
        _require_start(job, layout)
        with _refusing_on_failure(backend):
            if uses_proxy(gate, backend):
                from agentguard.confine.network import SessionProxy

                proxy = SessionProxy(session, gate.policy.listed_hosts("allow"), *options, stack)
            scrub, relays = _filter_output(job, session, layout, stack, notes)
            started = backend.start(job, layout, proxy, stack)

        # 3. Watch it to its end, and undo what no mount could prevent.
        try:
            outcome = supervise(job, started.tree, started.watched, partial(_holds, started))
        finally:
            undone = cleaner.clean()
        outcome = outcome._replace(
            stdout=outcome.stdout and scrub(outcome.stdout),
            stderr=outcome.stderr and scrub(outcome.stderr),
            shell=recorder.result() if recorder else None,
        )

        # 4. Say what the sandbox did to it.
        tails = {name: relay.finish() for name, relay in relays.items()}
        stdout, stderr = tails.get("stdout", outcome.stdout), tails.get("stderr", outcome.stderr)
        seen = outcome._replace(stdout=stdout, stderr=stderr)
        refused = proxy.notes if proxy else []
        notes += shared.take_notes(job.sandbox.folder) if job.sandbox else []
        notes += refused
        if not outcome.cause:
            facts = explain.RunFacts(
                backend.name, bool(proxy), bool(refused), started.sought(), started.linked
            )
            notes += explain.likely_causes(job, seen, layout, facts)
        notes += (*undone, *git.notes(started.linked), *explain.background_note(job, outcome))

        # 5. Hand over what it has left running, with all that protects the workspace from it.
        if outcome.background and job.sandbox and started.upkeep:
            refused.clear()
            left = BackgroundProcesses(
                started.tree, started.upkeep, job.sandbox, job.settings, builder, cleaner
            )
            left.start(stack.pop_all(), refused)
    return outcome


def _holds(started: Started) -> bool:
    return not (started.upkeep and started.upkeep.failure(started.tree))


def _require_start(job: Job, layout: Layout) -> None:
    folder, (access, protected) = job.cwd, layout.access(job.cwd)
    if access == "none":
        if protected or not (job.sandbox and job.sandbox.namespaces and within(folder, ["/tmp"])):
            reason = f"A command cannot start in {quoted(folder)}, which it may not read."
            raise Blocked(refusal(f"{reason} Use a folder in the workspace.", "path.outside"))
        folder = job.sandbox.folder + folder
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), job.cwd)


@contextmanager
def _refusing_on_failure(backend: Backend) -> Iterator[None]:
    try:
        yield
    except Blocked:
        raise
    except OSError as error:
        reason = f"The command was not run: {backend.name} could not start it ({error})."
        raise Blocked(refusal(reason, "confine.unavailable")) from error


def _filter_output(
    job: Job, session: Session, layout: Layout, stack: ExitStack, notes: list[str]
) -> tuple[Callable[[bytes], bytes], dict[str, Relay]]:
    """The filter for captured output, and the relays of the streams that are passed on.

    The gate redacts what a tool returns, but never sees a stream.
    """
    if not layout.exposed and not job.shared:
        return bytes, {}
    from agentguard.confine.exposed import scrubber
    from agentguard.guards.secrets import SecretScanner
    from agentguard.guards.secrets.binary import is_binary

    scrub = scrubber(layout.exposed)
    redact = SecretScanner().redact if job.shared and session.gate.policy.redaction.results else str

    def cleaned(change: Callable[[str], str], data: bytes) -> bytes:
        new = os.fsencode(change(os.fsdecode(data)))
        if new != data and is_binary(data) and _SPOILT not in notes:
            notes.append(_SPOILT)
        return new

    relays = relay_streams(job, partial(cleaned, lambda text: redact(session.scrub(scrub(text)))))
    for relay in relays.values():
        stack.callback(relay.finish)
    return partial(cleaned, scrub), relays
