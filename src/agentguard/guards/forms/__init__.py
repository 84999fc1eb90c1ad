"""Telling a harmless search from every other form."""

from agentguard.guards.forms.classifier import Form, FormClassifier

__all__ = ["Form", "FormClassifier"]
