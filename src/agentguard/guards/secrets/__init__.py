"""Finding and redacting credentials and personal numbers in text."""

from agentguard.guards.secrets._scanner import SecretScanner
from agentguard.guards.secrets._span import Secret

__all__ = ["Secret", "SecretScanner"]
