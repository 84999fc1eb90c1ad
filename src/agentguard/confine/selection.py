"""Choosing a back end."""

from __future__ import annotations

import sys

from agentguard.confine.backend import Backend
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.policy.schema.confine import ConfineSettings


def backends() -> list[Backend]:
    """This system's back ends, best first. Another system's, such as macOS's, belong here."""
    if sys.platform != "linux":
        return []
    # Their modules import what only Linux has.
    from agentguard.confine.bubblewrap import bubblewrap
    from agentguard.confine.landlock import landlock

    return [bubblewrap(), landlock()]


def working_backend(settings: ConfineSettings) -> Backend:
    faults = []
    for backend in backends():
        if settings.backend in ("auto", backend.name):
            if not (fault := backend.fault()):
                return backend
            faults.append(f"{backend.name}: {fault}")
    why = " ".join(faults) or f"There is no back end for this system ({sys.platform})."
    reason = f"Commands cannot be confined here. {why}"
    raise Blocked(refusal(reason, "confine.unavailable"))
