"""Which hosts an agent may reach."""

from agentguard.guards.domains.hostlist import HostList as HostList
from agentguard.guards.domains.matcher import DomainMatcher
from agentguard.guards.domains.matcher import Located as Located
from agentguard.guards.domains.suffixes import site_of as site_of

__all__ = ["DomainMatcher"]
