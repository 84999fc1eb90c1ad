"""Gates, sessions and `@guarded`. Each call that they take goes through `pipeline`."""

from agentguard.gate.api import Gate, Permit, Session
from agentguard.gate.decorator import guarded

__all__ = ["Gate", "Permit", "Session", "guarded"]
