"""The way of a call: gates, sessions and `@guarded`."""

from agentguard.gate.decorator import guarded
from agentguard.gate.gate import Gate
from agentguard.gate.permit import Permit
from agentguard.gate.session import Session

__all__ = ["Gate", "Permit", "Session", "guarded"]
