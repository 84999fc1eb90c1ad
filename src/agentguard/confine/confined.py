"""From a session's policy to a confined run: plan, start, supervise, clean up and explain."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from agentguard.confine import created_paths
from agentguard.confine.backend import (
    Backend,
    NetworkAccess,
    Started,
    needed_gaps,
    require_accepted,
)
from agentguard.confine.explain import likely_causes
from agentguard.confine.layout import Layout, LayoutBuilder, PathLimits
from agentguard.confine.supervise import ExitResult, Job, supervise
from agentguard.confine.system import TOOLCHAINS
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.gate.api import state_of

if TYPE_CHECKING:
    import asyncio

    from agentguard.confine.proxy import Resolver
    from agentguard.gate import Gate, Session
    from agentguard.policy import Policy

_KEPT = 8
_builders: dict[object, LayoutBuilder] = {}
_lock = threading.Lock()


class ProxyOptions(NamedTuple):
    resolver: Resolver | None
    loop: asyncio.AbstractEventLoop | None


def layout_builder(session: Session) -> LayoutBuilder:
    paths, state, call = session.gate.paths, state_of(session), session.current_call
    denials = state.gate.policies.path_denials(state.snapshot(), call.tool if call else None)
    key = (paths, paths.protected_files, denials, *map(os.environ.get, ("HOME", *TOOLCHAINS)))
    with _lock:
        if (builder := _builders.pop(key, None)) is None:
            builder = LayoutBuilder(paths, _limits(session.gate.policy, denials), os.environ)
        _builders[key] = builder
        if len(_builders) > _KEPT:
            del _builders[next(iter(_builders))]
    return builder


def _limits(policy: Policy, denials: tuple[tuple[str, str], ...]) -> PathLimits:
    return PathLimits(
        readable=policy.confine.readable,
        deny=policy.paths.deny,
        exceptions=policy.paths.exceptions,
        no_reads=tuple(pattern for kind, pattern in denials if kind == "read"),
        no_writes=(*policy.paths.read_only, *(p for kind, p in denials if kind == "write")),
        workspace=policy.workspace,
    )


def uses_proxy(gate: Gate, backend: Backend) -> bool:
    policy, state = gate.policy, state_of(gate)
    if policy.confine.network != "auto":
        return policy.confine.network == "proxy"
    # A person who can allow a host must be asked, unless the proxy would itself open a gap.
    asks = policy.network.unknown == "ask" and policy.approval.prompts and state.approver
    if asks and backend.name == "bubblewrap":
        return True
    return state.policies.allows_some_host()


def require_enforceable(session: Session, backend: Backend, layout: Layout | None = None) -> None:
    gate = session.gate
    if layout is None:
        builder = layout_builder(session)
        layout = builder.layout(builder.scanner.scan()[0])
    needed = needed_gaps(backend, layout, proxy=uses_proxy(gate, backend))
    require_accepted(backend, needed, gate.policy.confine)


def _start(
    backend: Backend, job: Job, layout: Layout, proxy: NetworkAccess | None, stack: ExitStack
) -> Started:
    try:
        return backend.start(job, layout, proxy, stack)
    except Blocked:
        raise
    except OSError as error:
        reason = f"The command was not run: {backend.name} could not start it ({error})."
        raise Blocked(refusal(reason, "confine.unavailable")) from error


def run_confined(
    job: Job,
    session: Session,
    backend: Backend,
    options: ProxyOptions,
    note: Callable[[str], object],
) -> ExitResult:
    gate, proxy = session.gate, None
    builder = layout_builder(session)
    job.env = builder.variables | job.env
    with ExitStack() as stack:
        before = created_paths.scan_before(builder, getattr(gate.store, "path", None), stack)
        layout = builder.layout(before)
        require_enforceable(session, backend, layout)
        if layout.access(job.cwd)[0] == "none":
            reason = f"A command cannot start in {quoted(job.cwd)}, which it may not read."
            raise Blocked(refusal(f"{reason} Use a folder in the workspace.", "path.outside"))
        cleaner = created_paths.CreatedPathCleaner(builder, before)
        if uses_proxy(gate, backend):
            # asyncio and h11 are slow to import.
            from agentguard.confine.network import SessionProxy

            proxy = SessionProxy(session, gate.policy.listed_hosts("allow"), *options, stack)
        started = _start(backend, job, layout, proxy, stack)
        try:
            outcome = supervise(job, *started)
        finally:
            undone = cleaner.clean()
    refused = proxy.notes if proxy else []
    causes = []
    if not refused and not outcome.cause:
        causes = likely_causes(job, outcome, layout, backend=backend.name, proxy=bool(proxy))
    for line in (*refused, *causes, *undone):
        note(line)
    return outcome
