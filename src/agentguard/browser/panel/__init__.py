"""A local page on which a person answers requests, watches the audit and stops agents."""

from agentguard.browser.panel.feed import Feed
from agentguard.browser.panel.panel import Panel

__all__ = ["Feed", "Panel"]
