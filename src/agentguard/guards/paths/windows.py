"""Windows spellings of paths, judged by pure functions that run on any platform."""

from __future__ import annotations

_DEVICES = frozenset(
    ["con", "prn", "aux", "nul", "conin$", "conout$"]
    + [port + digit for port in ("com", "lpt") for digit in "123456789\u00b9\u00b2\u00b3"]
)


def has_drive(path: str) -> bool:
    return path[1:2] == ":" and path[0].isascii() and path[0].isalpha()


def is_absolute(path: str) -> bool:
    """It starts at a drive, a share or a drive's root, so it is nowhere on a POSIX machine."""
    return path.startswith("\\") or (path[1:3] in (":", ":/", ":\\") and has_drive(path))


def is_share(path: str) -> bool:
    """Merely looking at such a path makes Windows log in to the server that it names."""
    return path.replace("\\", "/").startswith("//")


def plain(path: str) -> str:
    """The path that Windows would open: `/` between names, no streams, no trailing dots."""
    parts = (path[2:] if has_drive(path) else path).replace("\\", "/").split("/")
    return "/".join(p if p in (".", "..") else p.partition(":")[0].rstrip(". ") for p in parts)


def fault(path: str) -> str | None:
    """Why Windows would not take `path` for the ordinary file that it seems to name."""
    path = path.replace("\\", "/")
    if path.startswith(("//./", "//?/", "/??/")):
        return "is in the device namespace"
    if has_drive(path):
        path = path[2:]
        if not path.startswith("/"):
            return "depends on the current folder of a drive"
    for part in path.split("/"):
        if ":" in part:
            return "names an alternate data stream"
        if part.partition(".")[0].rstrip(" ").lower() in _DEVICES:
            return "names a device"
        if part.endswith((".", " ")) and part not in (".", ".."):
            return "has a name that ends in a dot or a space"
    return None
