"""Opening the server's socket."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentguard.channel.connection import LOOPBACK, Address


@contextmanager
def listen(
    path: str | os.PathLike[str] | None, port: int
) -> Iterator[tuple[socket.socket, Address]]:
    """A bound socket and its address: an owner-only unix socket at `path`, or else loopback."""
    if path is None:
        with socket.create_server((LOOPBACK, port)) as listener:
            yield listener, listener.getsockname()[1]
        return
    if not hasattr(socket, "AF_UNIX"):
        raise OSError("this system has no unix sockets")
    file = Path(path).absolute()
    if file.is_socket() and _abandoned(file):
        file.unlink()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(file))
        try:
            file.chmod(0o600)
            listener.listen()
            yield listener, str(file)
        finally:
            file.unlink(missing_ok=True)


def _abandoned(file: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(file))
        except ConnectionRefusedError:
            return True
    return False
