"""An HTTP proxy that asks before each request, and dials only the address that it checked."""

from agentguard.confine.proxy._server import Proxy
from agentguard.confine.proxy._upstream import Resolver

__all__ = ["Proxy", "Resolver"]
