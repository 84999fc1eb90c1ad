"""The server's standard error, on its way to the client's log."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

_MOST_HELD = 2**20
_KEY_MARKER = re.compile(rb"(?i)-[- ](BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY")


@contextmanager
def filtered_stderr(change: Callable[[str], str]) -> Iterator[TextIO]:
    """A file for a child to write to. What arrives goes through `change` to our standard error."""
    source, sink = os.pipe()
    thread = threading.Thread(target=_copy, args=(source, change), daemon=True)
    thread.start()
    try:
        with open(sink, "w") as file:
            yield file
    finally:
        thread.join(2)  # For its last words. A process that it left behind may hold the pipe open.


def _copy(source: int, change: Callable[[str], str]) -> None:
    for piece in _pieces(source):
        # Whatever fails, the pipe is still emptied, or the server would block on it.
        with suppress(Exception):
            sys.stderr.write(change(piece.decode(errors="replace")))
            sys.stderr.flush()


def _pieces(source: int) -> Iterator[bytes]:
    """Whole lines, and a private key's lines together, so that no secret is cut in two."""
    held = b""
    with open(source, "rb", buffering=0) as pipe:
        while chunk := pipe.read(65536):
            held += chunk
            end = held.rfind(b"\n") + 1
            markers = _KEY_MARKER.findall(held, 0, end)
            if len(held) > _MOST_HELD:
                end = end or held.rfind(b" ") + 1 or len(held)
            elif markers and markers[-1].upper() == b"BEGIN":
                continue
            if end:
                yield held[:end]
                held = held[end:]
    yield held
