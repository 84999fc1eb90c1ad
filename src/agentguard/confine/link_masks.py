"""Mounts links over hidden files in a sandbox that is about to start. It runs as a script.

The kernel tells nobody of an `open` that it refuses, but it does set a link's access time when the
link is followed. So each file becomes a link to a second link, `FOLDER/N`, which leads to a file
that cannot be opened. Listing a folder reads only the first. bubblewrap has masked the files
already, so a failure here costs only the report.

Arguments: the sandbox's first process, FOLDER, and the paths.
"""

import ctypes
import fcntl
import os
import sys
import time

_OPEN_TREE, _MOVE_MOUNT, _NS_GET_USERNS = 428, 429, 0xB701
_CLONE, _NOFOLLOW, _EMPTY_PATHS, _HERE = 1, 0x100, 0x44, -100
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


def main(pid: str, folder: str, *paths: str) -> None:
    _await_mounts(pid)
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    _checked(_libc.setns(fcntl.ioctl(mounts, _NS_GET_USERNS), 0))
    _checked(_libc.setns(mounts, 0))
    for number, path in enumerate(paths):
        first, second = f"{folder}/.{number}", f"{folder}/{number}"
        os.symlink("denied", second)
        os.utime(second, (0, 0), follow_symlinks=False)
        os.symlink(second, first)
        link = _syscall(_OPEN_TREE, _HERE, first.encode(), _CLONE | _NOFOLLOW)
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        _syscall(_MOVE_MOUNT, link, b"", target, b"", _EMPTY_PATHS)
        os.close(link)
        os.close(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
