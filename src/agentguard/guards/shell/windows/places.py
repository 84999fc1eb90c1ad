"""Windows paths: where they lead, and which of them must not be deleted."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from agentguard.guards.shell.state import ShellPath, Value, escape

REGISTRY = re.compile(r"(?i)hk(?:lm|cu|cr|cc|u):")
PROVIDER = re.compile(r"(?i)(?:hk(?:lm|cu|cr|cc|u)|env|variable|function|alias|cert):")
"""PowerShell's drives that hold no files."""
SHARE = re.compile(r"\\\\([^\\/@]+)")
DEVICE = re.compile(r"(?i)\\\\\.[\\/](?:physicaldrive|harddisk|globalroot|volume|[a-z]:$)")

_NO_FILE = re.compile(r"(?i)(?:nul|con):?|/dev/null|//\./nul")
_PREFIXES = (
    (r"(?:microsoft\.powershell\.core/)?filesystem::", ""),
    (r"(?:microsoft\.powershell\.core/)?registry::(?:[^/]*)", "HKLM:"),
    (r"/[/?]\?/unc/", "//"),
    (r"(?:/[/?]\?|//\.)/(?=[a-z]:/)", ""),
    (r"//(?:localhost|127\.0\.0\.1)/([a-z])\$", r"\1:"),
    (r"temp:", "~/AppData/Local/Temp/"),
)
_HOMES = ("users", "users/*", "documents and settings", "docume~1")
_SYSTEM = (
    "windows",
    *(f"windows/{name}" for name in ("system32", "syswow64", "winsxs", "boot", "system")),
    "windows/system32/drivers",
    "windows/system32/config",
    "program files",
    "program files (x86)",
    "progra~1",
    "progra~2",
    "programdata",
    "boot",
    "efi",
    "recovery",
    "system volume information",
)
_SCRATCH = re.compile(r"windows/(?:temp|logs|prefetch|softwaredistribution|minidump)(?:/|$)")


def locate(value: Value, folder: str | None) -> ShellPath | None:
    """No file name on Windows holds `*` or `?`, so they are wildcards however they are quoted."""
    path = (value.pattern or value.text).replace("\\", "/")
    if _NO_FILE.fullmatch(path):
        return None
    if ":" in path or path.startswith("/"):
        for prefix, meaning in _PREFIXES:
            path = re.sub(f"(?i)^{prefix}", meaning, path)
    if path.startswith("//"):
        return ShellPath(path.replace("/", "\\"))
    # The file system takes these two for wildcards as well.
    path = path.replace("<", "*").replace(">", "?")
    glob = value.pattern is not None or "*" in path or "?" in path
    if glob and value.pattern is None:
        path = path.replace("[", "[[]")
    if drive := re.match(r"([^/:.]+):(/?)", path):
        rest = path[drive.end() :]
        on_disk = len(drive[1]) == 1 and (drive[2] or rest in ("", "*", "*.*"))
        if not on_disk and not PROVIDER.match(path):
            return ShellPath(value.text, unknown=True)
        return ShellPath(f"{drive[1]}:/{rest}", glob)
    if not re.match(r"/|~(?:/|$)", path):
        if folder is None:
            return ShellPath(value.text, unknown=True)
        path = posixpath.join(escape(folder) if glob else folder, path)
    return ShellPath(path, glob)


def also_matched(pattern: str) -> Iterator[str]:
    """Globs for what a Windows wildcard matches and a POSIX one does not."""
    folder, slash, name = pattern.rpartition("/")
    folder += slash
    if name in ("*", "*.*"):
        yield f"{folder}.[!.]*"
        return
    if folder.endswith("**/"):
        pass  # A search matches a leading dot by itself.
    elif name.startswith("*"):
        yield f"{folder}.{name}"
        name = name.lstrip("*")
    if first := re.match(r"\?|\[[^]]*\]|\.(?<!^\.\.)", name):
        dotted = f"{folder}.{name[first.end() :]}"
        if dotted != pattern and name[first.end() :].strip("*?."):
            yield dotted
    # At the end of a name, `.*` and `?` match nothing too.
    if (short := re.sub(r"(?:\.\*|\?{1,255})$", "", name)) != name and short.strip("*?."):
        yield folder + short
    if hidden := re.search(r"(?:^|(?<=/))\*(?=/)", folder):
        yield f"{folder[: hidden.start()]}.[!.]*{pattern[hidden.end() :]}"


def _below_root(path: str) -> list[str] | None:
    """The names that lead from a drive's root to `path`, if it is absolute."""
    path = re.sub(r"^~(?=/|$)", "c:/users/~", path.lower())
    if not (root := re.match(r"(?:[a-z]:)?/", path)):
        return None
    names = posixpath.normpath("/" + path[root.end() :].lstrip("/")).split("/")
    return [name for name in (name.rstrip(". ") for name in names) if name]


def loss(place: ShellPath) -> str | None:
    """The hazard in deleting `place`, or all that it holds."""
    names = _below_root(place.path)
    if names is None:
        return None
    if place.glob and "**" in names[:-1]:
        names.remove("**")  # A search for some name is no more than that name in the folder.
    while place.glob and names and not names[-1].strip("*."):
        names.pop()
    if not names:
        return "shell.delete_root"
    if any(_is(names, folder, place.glob) for folder in _HOMES):
        return "shell.delete_home"
    if any(_is(names, folder, place.glob) for folder in _SYSTEM):
        return "shell.delete_system"
    inside = names[0] == "windows" and not _SCRATCH.match("/".join(names))
    vital = names[1:2] in (["system32"], ["syswow64"], ["winsxs"], ["boot"])
    return "shell.delete_system" if inside and vital and (place.whole or place.glob) else None


def _is(names: list[str], folder: str, glob: bool) -> bool:
    parts = folder.split("/")
    return len(parts) == len(names) and all(
        part in (name, "*") or (glob and fnmatchcase(part, name))
        for name, part in zip(names, parts, strict=True)
    )


def is_system(place: ShellPath) -> bool:
    names = _below_root(place.path)
    return bool(names and names[0] in _SYSTEM and not _SCRATCH.match("/".join(names)))
