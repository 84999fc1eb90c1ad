"""The policy's `[browser]` table."""

from agentguard.policy.base import Section


class BrowserSettings(Section):
    """The `[browser]` table."""
