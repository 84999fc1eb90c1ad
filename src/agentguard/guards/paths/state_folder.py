"""Where agentguard keeps its own files for this user."""

from __future__ import annotations

import os


def state_path(name: str) -> str:
    """Tools and commands are kept out only if `names.SECRET` lists `agentguard/NAME`."""
    from platformdirs import user_state_dir  # Most programs do without it.

    return os.path.join(user_state_dir("agentguard", appauthor=False), name)
