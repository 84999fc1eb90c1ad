"""What a session's policy asks of a sandbox: its paths, and whether it has a proxy."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from agentguard.confine.backend import (
    Backend,
    needed_gaps,
    require_accepted,
)
from agentguard.confine.layout import Layout, LayoutBuilder, PathLimits
from agentguard.confine.selection import working_backend
from agentguard.confine.toolchains import TOOLCHAINS
from agentguard.gate.api import state_of

if TYPE_CHECKING:
    from agentguard.gate import Gate, Session
    from agentguard.policy import Policy

_KEPT = 8
_builders: dict[object, LayoutBuilder] = {}
_lock = threading.Lock()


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
    # Under Landlock, taking in the repository would open its settings and hooks too.
    can_protect = (
        "read_only_files" in policy.confine.accept_gaps
        or working_backend(policy.confine).name == "bubblewrap"
    )
    return PathLimits(
        readable=policy.confine.readable,
        deny=policy.paths.deny,
        exceptions=policy.paths.exceptions,
        no_reads=tuple(pattern for kind, pattern in denials if kind == "read"),
        no_writes=(*policy.paths.read_only, *(p for kind, p in denials if kind == "write")),
        workspace=policy.workspace,
        expose=policy.confine.expose,
        share_repository=policy.paths.outside != "deny" and can_protect,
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
