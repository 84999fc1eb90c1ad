"""The policy's `[confine]` table."""

from agentguard.policy.base import Section


class ConfineSettings(Section):
    """The `[confine]` table."""
