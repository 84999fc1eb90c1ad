"""Reaching a resolved path without following a link, however the tree changes meanwhile.

Each folder is opened from the one before, so a link swapped in after the check is an error and
not a detour. Windows has no such calls: there the checked path is used as it is.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentguard.core.decision import settle
from agentguard.core.errors import Blocked
from agentguard.guards.paths.rules import denial

BY_DESCRIPTOR = os.open in os.supports_dir_fd
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_LIST = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | _NO_FOLLOW
_PASS = _LIST | getattr(os, "O_PATH", 0)  # Passing through needs no right to list.
_NO_WAIT = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)


def _step(name: str, flags: int, folder: int | None, path: str) -> int:
    try:
        return os.open(name, flags | _NO_FOLLOW, 0o666, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.EMLINK) or (
            error.errno == errno.ENOTDIR and not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode)
        ):
            why = "changed while it was being opened. Try again."
            raise Blocked(settle([denial(path, why, "changed")])) from None
        raise


@contextmanager
def parent(path: str) -> Iterator[tuple[int | None, str]]:
    """The open folder that holds `path`, and the name in it."""
    if not BY_DESCRIPTOR:
        yield None, path
        return
    *folders, name = path.split("/")[1:]
    here = os.open("/", _PASS)
    try:
        for folder in folders:
            above, here = here, _step(folder, _PASS, here, path)
            os.close(above)
        yield here, name or "."
    except OSError as error:
        if error.filename in (*folders, name) and error.filename2 is None:
            error.filename = path
        raise
    finally:
        os.close(here)


def open_file(path: str, flags: int) -> int:
    # Opening a pipe would wait for its other end, so the type is looked at first.
    with parent(path) as (folder, name):
        descriptor = _step(name, flags | _NO_WAIT, folder, path)
    try:
        if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            why = "is a device, a pipe or a socket, not a file."
            raise Blocked(settle([denial(path, why, "special")]))
        if _NO_WAIT:
            os.set_blocking(descriptor, True)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def entries(path: str) -> list[tuple[str, bool]]:
    """The names in a folder, in order, each with whether it is a folder and not a link to one."""
    if not BY_DESCRIPTOR:
        return _scan(path)
    with parent(path) as (folder, name):
        descriptor = _step(name, _LIST, folder, path)
    try:
        return _scan(descriptor)
    finally:
        os.close(descriptor)


def _scan(folder: int | str) -> list[tuple[str, bool]]:
    with os.scandir(folder) as found:
        return sorted((entry.name, _is_folder(entry)) for entry in found)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_dir(follow_symlinks=False):
        return False
    # A Windows junction is a link that calls itself a folder.
    return BY_DESCRIPTOR or not getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0)


def kind(path: str) -> int:
    with parent(path) as (folder, name):
        return stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode)


def make_folder(path: str) -> None:
    with parent(path) as (folder, name):
        os.mkdir(name, dir_fd=folder)


def rename(source: str, target: str) -> None:
    with parent(source) as (old_folder, old), parent(target) as (new_folder, new):
        os.replace(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)


def replace(path: str, data: bytes) -> None:
    old, attributes = None, {}
    # Opened for writing, since a rename would also replace a file that is marked read-only.
    with suppress(FileNotFoundError), open(path, "r+b", opener=open_file) as file:
        old, attributes = os.fstat(file.fileno()), _attributes(file.fileno())
    draft = os.path.join(os.path.dirname(path), f".agentguard-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=open_file) as file:
            if old:
                _inherit(file.fileno(), old, attributes)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        rename(draft, path)
    except BaseException:
        with suppress(OSError):
            remove(draft, recursive=False)
        raise


def _attributes(descriptor: int) -> dict[str, bytes]:
    """Extended attributes, access lists among them. Like setuid, capabilities end with a write."""
    if sys.platform == "linux":
        with suppress(OSError):
            kept = (name for name in os.listxattr(descriptor) if name != "security.capability")
            return {name: os.getxattr(descriptor, name) for name in kept}
    return {}


def _inherit(descriptor: int, old: os.stat_result, attributes: dict[str, bytes]) -> None:
    if sys.platform == "linux":
        for name, value in attributes.items():
            with suppress(OSError):
                os.setxattr(descriptor, name, value)
    if os.name == "posix":
        with suppress(PermissionError):
            os.fchown(descriptor, old.st_uid, old.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & 0o777)


def remove(path: str, *, recursive: bool) -> None:
    with parent(path) as (folder, name):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
        elif recursive:
            import shutil  # It loads three compression libraries, which would slow each start.

            shutil.rmtree(name, dir_fd=folder)  # It descends by descriptors too.
        else:
            os.rmdir(name, dir_fd=folder)
