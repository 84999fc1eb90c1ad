"""A workbench's bearer token, and the private file that gives it to a client."""

from __future__ import annotations

import json
import os
import re
import secrets
import tempfile
from pathlib import Path

from agentguard.browser.errors import BrowserError
from agentguard.core.text import quoted

_TOKEN = re.compile(r"[\w-]{43}", re.ASCII)
_MAX_FILE = 64 * 1024


def new_token() -> str:
    return secrets.token_urlsafe(32)


def read(path: Path) -> tuple[str, str]:
    """The URL and the token."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            kept = json.loads(file.read(_MAX_FILE))
        if kept["version"] == 1 and _TOKEN.fullmatch(kept["token"]):
            return str(kept["url"]), kept["token"]
    except OSError as error:
        raise BrowserError(f"{quoted(str(path))} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        pass
    raise BrowserError(
        f"{quoted(str(path))} is not a workbench's connection file. It is left as is."
    )


def check_vacant(path: Path) -> None:
    """Only an earlier connection file may be replaced."""
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        read(path)


def write(path: Path, url: str, token: str) -> None:
    """Whole or not at all, since clients poll for it; and only its owner can read it."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".agentguard-")
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                json.dump({"version": 1, "url": url, "token": token}, file, indent=2)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise BrowserError(f"{quoted(str(path))} cannot be written: {error.strerror}.") from None


def regenerate(path: Path) -> None:
    """Put a new token in the file. The workbench that wrote it takes that up."""
    write(path, read(path)[0], new_token())
