"""The built-in categories of action, and what each does by default."""

from __future__ import annotations

import re

from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted

READING = frozenset({"read", "fetch", "search"})
SENSITIVE = frozenset(
    {"system_change", "software_install", "database_delete", "messaging", "publishing"}
)
"""Allowed only by a rule, grant, step or setting that names them."""

DEFAULTS: dict[str, Verdict] = {
    **dict.fromkeys(sorted(READING), Verdict.ALLOW),
    **dict.fromkeys(("file_write", "shell", "network_write", "form_submit"), Verdict.ASK),
    **dict.fromkeys(("browser_control", "browser_eval"), Verdict.ASK),
    **dict.fromkeys(("desktop_control", "android_privileged"), Verdict.ASK),
    **dict.fromkeys(sorted(SENSITIVE), Verdict.ASK),
    **dict.fromkeys(("skill_mutation", "payment"), Verdict.DENY),
}

LOCAL = frozenset({"read", "file_write", "system_change", "database_delete", "skill_mutation"})
"""Those that send nothing off the machine. Any other might, the user's own too."""


_OTHER_WORDS = {
    **dict.fromkeys(("write", "writes", "edit"), "file_write"),
    **dict.fromkeys(("run", "bash", "exec", "command", "commands"), "shell"),
    **dict.fromkeys(("network", "http"), "fetch"),
    "file_read": "read",
    "submit": "form_submit",
}


def category_name(text: str) -> str:
    """A built-in category or the user's own. A near miss of a built-in one is taken for a typo."""
    name = re.sub(r"[- ]", "_", text.strip().lower())
    if name in DEFAULTS:
        return name
    if not re.fullmatch(r"\w[\w.]*", name):
        raise PolicyError(f"{quoted(text)} is not a category: use letters, digits and `_`")
    from difflib import SequenceMatcher  # It would add to the start of every hook.

    for known in DEFAULTS:
        alike = sorted(name) == sorted(known) or SequenceMatcher(None, name, known).ratio() >= 0.88
        if alike or _OTHER_WORDS.get(name) == known:
            raise PolicyError(
                f"unknown category {quoted(text)}. Did you mean `{known}`? "
                "A category of your own needs another name."
            )
    return name
