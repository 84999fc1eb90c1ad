"""The policy: its model, its rules, and the order in which a call is decided."""

from agentguard.policy.grants import Grant, Grants
from agentguard.policy.model import Policy
from agentguard.policy.plans import Step

__all__ = ["Grant", "Grants", "Policy", "Step"]
