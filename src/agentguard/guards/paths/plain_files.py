"""Reading a file that a command may have tampered with."""

from __future__ import annotations

import errno
import os
import stat


def read_regular(path: str, limit: int = 1 << 20, *, follow: bool = False) -> bytes:
    """The start of a plain file, in whose place a command may have put a link or a pipe."""
    flags = getattr(os, "O_NONBLOCK", 0) | (0 if follow else getattr(os, "O_NOFOLLOW", 0))
    with open(path, "rb", opener=lambda name, usual: os.open(name, usual | flags)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a plain file", path)
        return file.read(min(status.st_size, limit))
