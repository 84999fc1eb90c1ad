"""What a decision needs to know about the session that makes the call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentguard.core.calls import SessionInfo
from agentguard.core.decision import Finding
from agentguard.policy.rules import RuleSet

if TYPE_CHECKING:
    from agentguard.policy.plans import Step


@dataclass(frozen=True, slots=True)
class Standing:
    """A session as it stands at one moment."""

    session: SessionInfo = field(default_factory=SessionInfo)
    chat: str | None = None
    agents: tuple[str | None, ...] = (None,)
    """Its agent and those of the sessions above it. A call must pass as each of them."""
    scopes: tuple[tuple[str, ...], ...] = ()
    """Lists of tools, each of which must name the tool."""
    rules: tuple[RuleSet, ...] = ()
    """Grants, and the deny rules that it was started with."""
    stop: Finding | None = None
    untrusted: str | None = None
    """The call that first took in untrusted content."""
    private: str | None = None
    """The call that first read private data."""
    used: Mapping[str, int] = field(default_factory=dict)
    """Calls so far, by the budget's pattern."""
    plan: tuple[Step, ...] = ()
    """The approved steps, with `times` counting down."""
