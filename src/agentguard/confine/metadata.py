"""Modes, owners and times, which Landlock does not guard.

The seccomp filter hands those calls to the parent. The parent opens the file, sees where it really
is, and makes the change through that descriptor, so nothing can be swapped after the check.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from agentguard.confine.libc import checked, libc
from agentguard.confine.seccomp import numbers
from agentguard.guards.paths.resolve import within

_RECEIVE, _SEND, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x80082102
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
_OWN_DESCRIPTOR = re.compile(rb"/(?:proc/self|proc/thread-self|dev)/fd/([0-9]+)")


def answer(listener: int, writable: Sequence[str]) -> bool:
    """Carry out or refuse one waiting call."""
    notice = bytearray(_NOTICE.size)
    with suppress(FileNotFoundError, InterruptedError):  # its process has been killed
        fcntl.ioctl(listener, _RECEIVE, notice)
        ticket, pid, _, number, _, _, *arguments = _NOTICE.unpack(notice)
        name = next(name for name, known in numbers().items() if known == number)
        error = 0
        try:
            with ExitStack() as stack:
                folder, address, flags, values = _in_general_form(name, arguments)
                caller = _CallingProcess(pid, stack)
                file = caller.open(ctypes.c_int(folder).value, address, flags)
                times = caller.read(values[0], 32) if name == "utimensat" and values[0] else None
                # Only now is it sure that `pid` was the caller all along.
                fcntl.ioctl(listener, _STILL_WAITING, struct.pack("Q", ticket))
                _change(name, f"/proc/self/fd/{file}", values, times, writable)
        except OSError as failure:
            error = failure.errno or errno.EPERM
        fcntl.ioctl(listener, _SEND, _ANSWER.pack(ticket, 0, -error, 0))
    return True


def _in_general_form(name: str, given: list[int]) -> tuple[int, int, int, list[int]]:
    """A folder's descriptor, the address of a path in it, flags, and the new values."""
    if name in ("fchmod", "fchown"):
        return given[0], 0, 0, given[1:]
    if name in ("chmod", "chown", "lchown"):
        return AT_FDCWD, given[0], AT_SYMLINK_NOFOLLOW * (name == "lchown"), given[1:]
    flags = {"fchmodat": 0, "fchownat": given[4], "utimensat": given[3]}[name]
    return given[0], given[1], flags, given[2:]


def _change(
    name: str, file: str, values: list[int], times: bytes | None, writable: Sequence[str]
) -> None:
    """With no more authority than the command has, even if the parent is root."""
    status = os.stat(file)
    if status.st_uid != os.geteuid() or not within(os.readlink(file), writable):
        raise PermissionError(errno.EPERM, file)
    if name == "utimensat":
        checked(libc().utimensat(AT_FDCWD, file.encode(), times, 0))
    elif "chmod" in name:
        os.chmod(file, values[0] & 0o7777)
    else:
        user, group = (ctypes.c_int(value).value for value in values[:2])
        groups = (-1, status.st_gid, os.getegid(), *os.getgroups())
        if user not in (-1, status.st_uid) or group not in groups:
            raise PermissionError(errno.EPERM, file)
        os.chown(file, -1, group)


class _CallingProcess:
    def __init__(self, pid: int, stack: ExitStack) -> None:
        self._proc, self._stack = f"/proc/{pid}", stack

    def read(self, address: int, size: int) -> bytes:
        if address >= 1 << 62:
            raise OSError(errno.EFAULT, "no such address")
        return os.pread(self._hold(f"{self._proc}/mem", os.O_RDONLY), size, address)

    def open(self, folder: int, address: int, flags: int) -> int:
        path = self.read(address, 4096).partition(b"\0")[0] if address else b""
        if own := _OWN_DESCRIPTOR.fullmatch(path):
            return self._hold(f"{self._proc}/fd/{own[1].decode()}", os.O_PATH)
        place = "root" if path[:1] == b"/" else "cwd" if folder == AT_FDCWD else f"fd/{folder}"
        start = self._hold(f"{self._proc}/{place}", os.O_PATH)
        if not path and (flags & AT_EMPTY_PATH or not address):
            return start
        follow = os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW else 0
        return self._hold(path, os.O_PATH | follow, start)

    def _hold(self, path: str | bytes, flags: int, folder: int | None = None) -> int:
        descriptor = os.open(path, flags, dir_fd=folder)
        self._stack.callback(os.close, descriptor)
        return descriptor
