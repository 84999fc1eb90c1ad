"""An HTTP proxy that asks before each request, and dials only the address that it checked."""

from agentguard.confine.proxy.server import Proxy
from agentguard.confine.proxy.upstream import Resolver

__all__ = ["Proxy", "Resolver"]
