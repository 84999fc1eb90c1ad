"""An HTTP proxy that asks before each request, and dials only the address that it checked."""

from agentguard.confine.proxy.dialling import Resolver
from agentguard.confine.proxy.server import Proxy

__all__ = ["Proxy", "Resolver"]
