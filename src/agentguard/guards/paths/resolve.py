"""Following a path to where it leads.

`os.path.realpath` is not used on POSIX. Before Python 3.13 it stops resolving at a loop of links,
so that `loop/../link/file` seems to stay in a folder that it leaves.
"""

from __future__ import annotations

import errno
import os
import sys
import unicodedata
from collections.abc import Iterable
from stat import S_IFDIR, S_IFLNK
from typing import NamedTuple

WINDOWS = os.name == "nt"
MAX_LINKS = 40
_KIND = 0o170000
_LOOK = os.O_PATH | os.O_NOFOLLOW if sys.platform == "linux" else 0


class Resolved(NamedTuple):
    path: str
    kind: int
    """The file type bits of what is there, or 0 for nothing."""
    aliases: tuple[str, ...] = ()
    """How the path read before each link was followed."""
    link: str | None = None
    """Where the last name itself lies, if it is a link."""
    shared: bool = False
    """What is there has more than one hard link."""


def _already_resolved(path: str) -> Resolved | None:
    """Linux can say at once, at any depth, that a path exists and is its own real name."""
    try:
        descriptor = os.open(path, _LOOK)  # Opens no device and waits for no pipe.
        try:
            real, status = os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    kind = status.st_mode & _KIND
    if real != path or kind == S_IFLNK:
        return None
    return Resolved(path, kind, (), None, status.st_nlink > 1)


def _resolve_posix(path: str) -> Resolved:
    """Resolve an absolute path, which need not exist. Raises OSError if that cannot be done."""
    if _LOOK and (found := _already_resolved(path)):
        return found
    pending = path.split("/")[::-1]
    here, kind, link, status = "", 0, None, None
    aliases: tuple[str, ...] = ()
    while pending:
        name = pending.pop()
        if not name or name == ".":
            continue
        step = here.rpartition("/")[0] if name == ".." else f"{here}/{name}"
        try:
            status = os.lstat(step or "/")
            kind = status.st_mode & _KIND
        except (FileNotFoundError, NotADirectoryError):
            kind = 0
        if kind != S_IFLNK:
            here = step
            continue
        if len(aliases) == MAX_LINKS:
            raise OSError(errno.ELOOP, "it goes through a loop of links")
        if here.startswith("/proc/"):
            raise OSError(errno.EINVAL, "it leads somewhere else for each process")
        aliases += (os.path.normpath("/".join([step, *reversed(pending)])),)
        if link is None and all(rest in ("", ".") for rest in pending):
            link = step
        target = os.readlink(step)
        pending += target.split("/")[::-1]
        here, kind = "" if target.startswith("/") else here, S_IFDIR
    shared = status is not None and status.st_nlink > 1
    return Resolved(here or "/", kind if here else S_IFDIR, aliases, link, shared)


def _resolve_windows(path: str) -> Resolved:
    """Windows applies `..` before it follows links, and `realpath` also undoes short names."""
    spelled = os.path.abspath(path)
    real = os.path.realpath(spelled)
    try:
        status = os.stat(real)
        kind, shared = status.st_mode & _KIND, status.st_nlink > 1
    except (FileNotFoundError, NotADirectoryError):
        kind, shared = 0, False
    folder, name = os.path.split(spelled)
    link = os.path.join(os.path.realpath(folder), name) if os.path.islink(spelled) else None
    return Resolved(real, kind, () if real == spelled else (spelled,), link, shared)


resolve = _resolve_windows if WINDOWS else _resolve_posix


def absolute(path: str, start: str) -> str:
    """`path` from `start`, with `~` expanded and `..` left for the resolver."""
    if path.startswith("~"):
        path = os.path.expanduser(path)
    if WINDOWS:
        return os.path.join(start, path)
    return path if path.startswith("/") else f"{start.rstrip('/')}/{path}"


def slashed(path: str) -> str:
    """An absolute path as `/a/b/`, so that a test of its start respects whole names."""
    if WINDOWS:
        path = "/" + path.replace("\\", "/").lstrip("/")
    return path if path.endswith("/") else path + "/"


def comparable(path: str) -> str:
    """`slashed`, and equal for two spellings that the platform always takes as the same."""
    return slashed(path).lower() if WINDOWS else slashed(path)


def within(path: str, folders: Iterable[str]) -> bool:
    """Whether `path` is one of `folders`, or lies in one. All are absolute; no link is followed."""
    return comparable(path).startswith(tuple(map(comparable, folders)))


def is_narrow(folder: str) -> bool:
    """Whether it is absolute, and does not hold the home folder or all its programs' data."""
    home, real = os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder)
    broad = (home, f"{home}/.local/share", f"{home}/.config")
    return os.path.isabs(folder) and not any(within(path, [real]) for path in broad)


def fold(text: str) -> str:
    """Equal for names that a case-insensitive file system may take as the same."""
    if text.isascii():
        return text.lower()
    # HFS+ also passes over invisible formatting characters.
    visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", visible).casefold())
