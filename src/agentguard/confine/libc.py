"""The few calls that Python's `os` lacks, or has only when built against a recent C library."""

from __future__ import annotations

import ctypes
import os
from functools import cache

_MEMFD_CREATE, _MFD_CLOEXEC = {"x86_64": 319, "aarch64": 279}, 1
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434


@cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(*arguments: int | bytes | None) -> int:
    """Whole numbers go as `long`: the kernel reads all of each register."""
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    return checked(libc().syscall(*words))


def memory_file(content: bytes) -> int:
    """The descriptor of a new file that has no name, closed on exec."""
    descriptor = syscall(_MEMFD_CREATE[os.uname().machine], b"agentguard", _MFD_CLOEXEC)
    os.pwrite(descriptor, content, 0)
    return descriptor


def pidfd_open(pid: int) -> int:
    """A descriptor that becomes readable when the process ends. It needs Linux 5.3."""
    return syscall(_PIDFD_OPEN, pid, 0)


def pidfd_send_signal(descriptor: int, number: int) -> None:
    """To the process that the descriptor was opened for, whoever has its id by now."""
    syscall(_PIDFD_SEND_SIGNAL, descriptor, number, None, 0)
