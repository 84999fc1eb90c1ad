"""What a person sees of a page, as small and inert HTML or Markdown."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentguard.guards.html.page import SanitizedPage
    from agentguard.guards.html.sanitizer import HtmlSanitizer
else:
    # Loaded on first use, since the form classifier needs only the parser.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.sanitizer"), name)


__all__ = ["HtmlSanitizer", "SanitizedPage"]
