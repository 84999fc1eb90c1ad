"""Which hosts an agent may reach."""

from agentguard.guards.domains.matcher import DomainMatcher

__all__ = ["DomainMatcher"]
