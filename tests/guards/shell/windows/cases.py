"""Helpers. Every command in this folder is only a string: none is ever run."""

from agentguard.core.actions import Fetch, Read, Use, Write
from agentguard.guards.shell import CommandClassifier

classify = CommandClassifier().classify


def lines(text):
    """One command to a line, with `⏎` for a line break within it."""
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


def by_hazard(**groups):
    return [(command, f"shell.{name}") for name, text in groups.items() for command in lines(text)]


def effects(command, dialect):
    """In short: `r:path`, `w:path`, `GET:url` or `use:category`, with `?` if unknown."""
    found = set()
    for action in classify(command, dialect).actions:
        if isinstance(action, Read | Write):
            kind = "w" if isinstance(action, Write) else "r"
            found.add(f"{kind}:{'?' if action.unknown else action.path}")
        elif isinstance(action, Fetch):
            found.add(f"{action.method}:{'?' if action.unknown else action.url}")
        elif isinstance(action, Use):
            found.add(f"use:{action.category}")
    return found
