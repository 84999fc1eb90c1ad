"""Commands that empty a database, from `databases.toml`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Sequence
from functools import cache

from agentguard.guards.shell.state import Value

# No tool takes more words than this before the one that says what it is to do.
_REACH = 32
_ENDINGS = (".exe", ".bat", ".cmd", ".phar")


@cache
def _tools() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "databases.toml"), "rb") as file:
        return {name: words for key, words in tomllib.load(file).items() for name in key.split()}


def resets_database(words: Sequence[Value]) -> bool:
    """Whether a command names a known tool, and after it words that empty a database."""
    tools, texts = _tools(), [word.text for word in words[: 2 * _REACH]]
    for at, text in enumerate(texts):
        # As in `bin/rails`, `prisma@5` and `gradlew.bat`.
        name = text.replace("\\", "/").rpartition("/")[2].partition("@")[0].lower()
        if sentence := tools.get(name.rpartition(".")[0] if name.endswith(_ENDINGS) else name):
            # A word with a space in it is a message or a filter, not a run of subcommands.
            rest = " ".join(word.replace(" ", "_") for word in texts[at + 1 : at + _REACH])
            if re.search(rf"(?<!\S){sentence}(?!\S)", rest):
                return True
    return False
