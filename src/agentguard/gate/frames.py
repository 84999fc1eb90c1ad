"""Which session is active, and which call is running, in this thread or task."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from agentguard.gate.gate import Gate
    from agentguard.gate.permit import Permit
    from agentguard.gate.session import Session


class Frame(NamedTuple):
    session: Session
    permit: Permit | None
    outer: Frame | None


active: ContextVar[Frame | None] = ContextVar("agentguard", default=None)


def active_session() -> Session | None:
    """The innermost session of any gate."""
    frame = active.get()
    return frame.session if frame else None


def innermost(gate: Gate) -> Frame | None:
    frame = active.get()
    while frame and frame.session.gate is not gate:
        frame = frame.outer
    return frame


def running(gate: Gate) -> Iterator[Permit]:
    """The calls through this gate whose bodies we are in, the innermost first."""
    frame = active.get()
    while frame:
        if frame.permit and frame.session.gate is gate:
            yield frame.permit
        frame = frame.outer
