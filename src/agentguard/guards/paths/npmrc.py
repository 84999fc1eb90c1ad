"""An `.npmrc` without its credentials."""

from __future__ import annotations

import os
import re
from functools import lru_cache

_SETTING = re.compile(r"\s*([^\s=;#][^=]*?)\s*=\s*(.*?)\s*")
_CREDENTIAL = re.compile(
    r"(?i)_auth|token|pass|secret|credential|(?:^|[:_-])(?:key|cert|otp)$|user"
)
_FROM_VARIABLE = re.compile(r"""["']?\$\{\w+\??\}["']?""")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_PROSE = re.compile(r"\s*(?:[;#][^=]*)?")


@lru_cache(maxsize=32)
def without_credentials(content: bytes) -> bytes:
    """The same bytes, if it has none. Empty, if no setting is left."""
    from agentguard.guards.secrets import SecretScanner  # It is slow to import.

    kept, any_setting = [], False
    for line in os.fsdecode(content).splitlines(keepends=True):
        line = _USER_IN_URL.sub("", line)
        if setting := _SETTING.fullmatch(line):
            safe = not _CREDENTIAL.search(setting[1]) or _FROM_VARIABLE.fullmatch(setting[2])
        else:
            safe = _PROSE.fullmatch(line)
        if safe and not SecretScanner().find(line):
            kept.append(line)
            any_setting |= bool(setting)
    return os.fsencode("".join(kept)) if any_setting else b""
