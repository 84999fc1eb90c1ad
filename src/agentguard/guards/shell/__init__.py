"""Telling what a command line would do, without running it."""

from agentguard.guards.shell.classifier import Classification, CommandClassifier

__all__ = ["Classification", "CommandClassifier"]
