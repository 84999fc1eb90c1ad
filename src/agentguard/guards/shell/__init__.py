"""Telling what a command line would do, without running it."""

from agentguard.guards.shell.classifier import CommandClassifier
from agentguard.guards.shell.report import Classification

__all__ = ["Classification", "CommandClassifier"]
