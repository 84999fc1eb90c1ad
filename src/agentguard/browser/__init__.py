"""A real Chromium behind the gate: a workbench for agents, or a context for your own code."""

from typing import TYPE_CHECKING

from agentguard.browser.errors import BrowserError

if TYPE_CHECKING:
    from agentguard.browser.context import guarded_context
    from agentguard.browser.workbench import Workbench


def __getattr__(name: str) -> object:
    # Imported on first use, so that the panel works without Playwright and mcp.
    if name == "Workbench":
        from agentguard.browser.workbench import Workbench

        return Workbench
    if name == "guarded_context":
        from agentguard.browser.context import guarded_context

        return guarded_context
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["BrowserError", "Workbench", "guarded_context"]
