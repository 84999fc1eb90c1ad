"""The policy: what the operator wrote, in `schema`, and how calls are decided, in `engine`."""

from agentguard.policy.grants import Grant, Grants
from agentguard.policy.policy import Policy
from agentguard.policy.schema.steps import Step

__all__ = ["Grant", "Grants", "Policy", "Step"]
