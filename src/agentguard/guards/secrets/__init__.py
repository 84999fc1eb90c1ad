"""Finding and redacting credentials and personal numbers in text."""

from agentguard.guards.secrets.scanner import SecretScanner
from agentguard.guards.secrets.span import Secret

__all__ = ["Secret", "SecretScanner"]
