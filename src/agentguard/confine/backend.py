"""What a back end must do, and what it may leave undone."""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, Protocol

from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.policy.schema.confine import ConfineSettings, Gap

if TYPE_CHECKING:
    from agentguard.confine.layout import Layout
    from agentguard.confine.supervise import Job
    from agentguard.confine.tree import ProcessTree
    from agentguard.confine.upkeep import Upkeep

GAPS: dict[Gap, str] = {
    "protected_files": "hide protected files that lie inside the workspace",
    "read_only_files": "keep files read-only inside the workspace",
    "proxy_port": "stop connections to the proxy's port number on other machines",
    "direct_tcp": "make connections go through the proxy",
    "signals": "stop signals to the user's other processes",
    "truncate": "stop files outside the workspace being emptied",
    "file_metadata": "stop changes to the modes and times of files outside the workspace",
}
"""Each completes the sentence "It cannot ..."."""


class NetworkAccess(Protocol):
    """A back end's handle on the proxy. Each way to open it returns the variables to set."""

    def open(self, listener: socket.socket) -> dict[str, str]: ...
    def open_inside(self, listener: socket.socket) -> dict[str, str]: ...
    def open_later(self, channel: socket.socket, port: int) -> dict[str, str]: ...


class Started(NamedTuple):
    tree: ProcessTree
    watched: Mapping[int, Callable[[], bool]]
    """Descriptors that the back end must answer on while the command runs."""
    sought: Callable[[], Sequence[str]] = tuple
    """Afterwards, the hidden files that the command has tried to reach, as far as is known."""
    linked: Sequence[str] = ()
    """Those of which that can be known, since it sees them as links."""
    upkeep: Upkeep | None = None


class Backend(Protocol):
    name: str

    def fault(self) -> str | None:
        """Why it does not work here, and how to mend that. Tried for real, once."""

    def gaps(self, *, proxy: bool) -> list[Gap]:
        """What it cannot enforce on this machine."""

    def keeper_prefix(self, base: str) -> list[str]:
        """What a shared sandbox's keeper runs under. `base` is the folder of all sandboxes."""

    def start(
        self, job: Job, layout: Layout, network: NetworkAccess | None, stack: ExitStack
    ) -> Started:
        """Start the command confined. `stack` is closed once all its processes have ended."""


def needed_gaps(backend: Backend, layout: Layout, *, proxy: bool) -> dict[Gap, str]:
    """The back end's gaps that this workspace and policy would feel, each with an example."""
    needed: dict[Gap, str] = {}
    for gap in backend.gaps(proxy=proxy):
        if access := {"protected_files": "none", "read_only_files": "read"}.get(gap):
            # Landlock judges connections to sockets by itself.
            paths = [
                p for p, s in layout.protected.items() if s.access == access and s.kind != "socket"
            ]
            if paths:
                needed[gap] = f", such as {quoted(min(paths).removeprefix(layout.workspace + '/'))}"
        else:
            needed[gap] = ""
    return needed


def require_accepted(
    backend: Backend, needed: Mapping[Gap, str], settings: ConfineSettings
) -> None:
    if missing := [gap for gap in needed if gap not in settings.accept_gaps]:
        cannot = "; nor ".join(GAPS[gap] + needed[gap] for gap in missing)
        names = ", ".join(f'"{gap}"' for gap in missing)
        reason = (
            f"Commands cannot be confined: {backend.name} cannot {cannot}. The operator can use"
            f" bubblewrap (see `agentguard doctor`), or add {names} to `confine.accept_gaps`."
        )
        raise Blocked(refusal(reason, "confine.gap"))
