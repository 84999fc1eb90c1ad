"""Which hosts an agent may reach."""

from agentguard.guards.domains._addresses import reach_of as reach_of
from agentguard.guards.domains._entries import normalize_entry as normalize_entry
from agentguard.guards.domains._hostlist import HostList as HostList
from agentguard.guards.domains._matcher import DomainMatcher
from agentguard.guards.domains._matcher import Located as Located
from agentguard.guards.domains._suffixes import site_of as site_of

__all__ = ["DomainMatcher"]
