"""One policy for what an AI agent may read, write, run and fetch."""

from importlib import import_module as _import_module

from agentguard.core.version import __version__ as __version__

# Not imported from `typing`, which alone would take most of the time that this import may.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentguard.core.actions import Action, Fetch, Read, Run, Submit, Use, Write
    from agentguard.core.calls import Context, ToolCall, ToolSpec
    from agentguard.core.decision import Decision, Finding, Verdict
    from agentguard.core.errors import (
        ApprovalPending,
        Blocked,
        InputTooLarge,
        PolicyError,
        StoreError,
    )
    from agentguard.core.guard import Guard, judge
    from agentguard.gate import Gate, Session, guarded
    from agentguard.guards.domains import DomainMatcher
    from agentguard.guards.forms import FormClassifier
    from agentguard.guards.html import HtmlSanitizer
    from agentguard.guards.paths import PathSandbox
    from agentguard.guards.secrets import SecretScanner
    from agentguard.guards.shell import CommandClassifier
    from agentguard.policy import Policy

_HOMES = {
    "core.actions": ("Action", "Fetch", "Read", "Run", "Submit", "Use", "Write"),
    "core.calls": ("Context", "ToolCall", "ToolSpec"),
    "core.decision": ("Decision", "Finding", "Verdict"),
    "core.errors": ("ApprovalPending", "Blocked", "InputTooLarge", "PolicyError", "StoreError"),
    "core.guard": ("Guard", "judge"),
    "gate": ("Gate", "Session", "guarded"),
    "guards.domains": ("DomainMatcher",),
    "guards.forms": ("FormClassifier",),
    "guards.html": ("HtmlSanitizer",),
    "guards.paths": ("PathSandbox",),
    "guards.secrets": ("SecretScanner",),
    "guards.shell": ("CommandClassifier",),
    "policy": ("Policy",),
}

__all__ = [
    "Action",
    "ApprovalPending",
    "Blocked",
    "CommandClassifier",
    "Context",
    "Decision",
    "DomainMatcher",
    "Fetch",
    "Finding",
    "FormClassifier",
    "Gate",
    "Guard",
    "HtmlSanitizer",
    "InputTooLarge",
    "PathSandbox",
    "Policy",
    "PolicyError",
    "Read",
    "Run",
    "SecretScanner",
    "Session",
    "StoreError",
    "Submit",
    "ToolCall",
    "ToolSpec",
    "Use",
    "Verdict",
    "Write",
    "guarded",
    "judge",
]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still report a misspelled name.

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(_import_module(f"agentguard.{home}"), name)
                return value
        raise AttributeError(f"module 'agentguard' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
