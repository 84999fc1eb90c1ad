"""Adds mounts to a sandbox from outside, which bubblewrap cannot do. It runs as a script.

`link PID FOLDER PATH...` is for a sandbox that is about to start. The kernel tells nobody of an
`open` that it refuses, but it does set a link's access time when the link is followed. So each
hidden file becomes a link to a second link, `FOLDER/N`, which leads to a file that cannot be
opened. Listing a folder reads only the first. bubblewrap has masked the files already, so a
failure here costs only the report.

`cover NAMESPACE ACCESS:PATH...` protects paths in a sandbox that is running.
"""

import ctypes
import fcntl
import os
import stat
import struct
import sys
import time

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR, _NS_GET_USERNS = 428, 429, 442, 0xB701
_CLONE, _NOFOLLOW, _EMPTY_PATH, _RECURSIVE, _EMPTY_PATHS, _HERE = (
    1,
    0x100,
    0x1000,
    0x8000,
    0x44,
    -100,
)
_READ_ONLY_NO_DEVICES = struct.pack("4Q", 1 | 2 | 4, 0, 0, 0)
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _syscall(*arguments: "int | bytes") -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(a) if type(a) is int else a for a in arguments)))


def _await_mounts(pid: str) -> None:
    """bubblewrap gives up its capabilities when it has finished them."""
    while True:
        with open(f"/proc/{pid}/status", "rb") as file:
            if b"\nCapEff:\t0000000000000000" in file.read():
                return
        time.sleep(0.0005)


def _enter(mounts: int) -> None:
    _checked(_libc.setns(fcntl.ioctl(mounts, _NS_GET_USERNS), 0))
    _checked(_libc.setns(mounts, 0))


def _attach(mount: int, target: int) -> None:
    _syscall(_MOVE_MOUNT, mount, b"", target, b"", _EMPTY_PATHS)
    os.close(mount)


def link(pid: str, folder: str, *paths: str) -> None:
    _await_mounts(pid)
    _enter(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY))
    for number, path in enumerate(paths):
        first, second = f"{folder}/.{number}", f"{folder}/{number}"
        os.symlink("denied", second)
        os.utime(second, (0, 0), follow_symlinks=False)
        os.symlink(second, first)
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        _attach(_syscall(_OPEN_TREE, _HERE, first.encode(), _CLONE | _NOFOLLOW), target)
        os.close(target)


def cover(namespace: str, *items: str) -> None:
    _enter(int(namespace))
    for access, _, path in (item.partition(":") for item in items):
        try:
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        mode, mount = os.fstat(target).st_mode, None
        if access == "none" and not (stat.S_ISLNK(mode) or stat.S_ISCHR(mode)):
            mount = _syscall(_OPEN_TREE, _HERE, b"/dev/null", _CLONE)  # It fails on a folder.
        elif access == "read" and not os.statvfs(target).f_flag & os.ST_RDONLY:
            mount = _syscall(_OPEN_TREE, target, b"", _CLONE | _EMPTY_PATH | _RECURSIVE)
        if mount is not None:
            _syscall(_MOUNT_SETATTR, mount, b"", _EMPTY_PATH, _READ_ONLY_NO_DEVICES, 32)
            _attach(mount, target)
        os.close(target)


if __name__ == "__main__":
    (link if sys.argv[1] == "link" else cover)(*sys.argv[2:])
