"""Telling what a command line would do, without running it."""

from typing import TYPE_CHECKING

from agentguard.guards.shell.report import Classification

if TYPE_CHECKING:
    from agentguard.guards.shell.classifier import CommandClassifier

__all__ = ["Classification", "CommandClassifier"]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still report a misspelled name.

    def __getattr__(name):
        if name != "CommandClassifier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # Some 40 modules, which reading a policy's `shell(...)` rules does without.
        from agentguard.guards.shell.classifier import CommandClassifier

        return CommandClassifier
