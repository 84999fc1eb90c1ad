"""Telling a person how to answer a request that waits in a store."""

from __future__ import annotations

import shlex

_SHORT_ID = 12


def approve_command(store: object, id: str) -> str:
    # A database's URL may hold its password.
    place = str(getattr(store, "path", None) or "URL")
    return shlex.join(["agentguard", "approvals", "approve", id[:_SHORT_ID], "--store", place])
