"""A position in a text, which each of the readers moves along."""

import re
from functools import lru_cache

# The readers call `take` so often that the cache in `re` is too slow.
_compiled = lru_cache(maxsize=512)(re.compile)


class LexError(Exception):
    """The text is not valid, or is a corner of its language that is not read."""


class TextCursor:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        """Move past `pattern`, if it matches here."""
        compiled = _compiled(pattern) if isinstance(pattern, str) else pattern
        if found := compiled.match(self.text, self.at):
            self.at = found.end()
        return found
