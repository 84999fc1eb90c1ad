"""A real Chromium behind the gate: a workbench for agents, or a context for your own code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentguard.browser.context import guarded_context
    from agentguard.browser.errors import BrowserError
    from agentguard.browser.workbench import Workbench
else:
    # Loaded on first use, so that the panel works without Playwright and mcp.
    _HOMES = {"BrowserError": "errors", "Workbench": "workbench", "guarded_context": "context"}

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


__all__ = ["BrowserError", "Workbench", "guarded_context"]
