"""Changes to the system's own folders and devices."""

from __future__ import annotations

import os
import posixpath
import re
from fnmatch import fnmatchcase

from agentguard.guards.shell.call import Call
from agentguard.guards.shell.state import Place

_SYSTEM = [
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/media",
    "/mnt",
    "/opt",
    "/proc",
    "/run",
    "/sbin",
    "/snap",
    "/srv",
    "/sys",
    "/usr",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/sbin",
    "/usr/share",
    "/var",
    "/var/lib",
    "/var/log",
    "/boot/efi",
    "/boot/grub",
    "/lib/modules",
    "/etc/ssh",
    "/etc/systemd",
    "/etc/pam.d",
    "/applications",
    "/library",
    "/system",
    "/volumes",
    "/private",
    "/private/etc",
    "/private/var",
    "/nix",
    "/nix/store",
]
_HOMES = ("/home", "/root", "/users")
_HOME = r"/(?:home|users)/[^/]+"
# Windows drives as WSL, Cygwin and Git Bash show them.
_DRIVE = r"(?:(?:/mnt|/cygdrive)/[a-z]|/[cd])(?=/|$)|[a-z]:"
_ON_DRIVE = r"/(?:windows(?:/system32)?|program files(?: \(x86\))?|programdata)"
_DEVICE = (
    r"/dev/(?:(?:[shv]|xv)d[a-z*?\[]|nvme|mmcblk|r?disk|md[\d/*]|dm-|mapper/|loop[\d*]|nbd|mtd"
    r"|block/|root$|k?mem$|port$|a?da\d|zd\d|dasd|vg)|/proc/sysrq-trigger"
)
_SETTINGS = (
    r"/(?:private/)?(?:etc|boot|s?bin|lib(?:32|64)?|sys|proc/sys|system|library|var/spool/cron"
    r"|usr/(?:local/)?(?:s?bin|lib(?:64|exec)?|share|include))(?:/|$)"
)


def inspect(call: Call, place: Place, change: str) -> None:
    path = "/" + posixpath.normpath(place.path.rstrip("\r").replace("\\", "/")).lower().lstrip("/")
    path = path[1:] if path[2:3] == ":" else path
    if re.match(_SETTINGS, path):
        call.use("system_change")
    if change == "write" or len(path) > 1024:
        if re.match(_DEVICE, path):
            call.destroys("shell.write_device")
        return
    # `folder/*` empties the folder, with or without recursion.
    emptied = re.sub(r"(?:/\.?\*+(?:\.\*)?|/\.\[[!^]\.\]\*)+$", "", path) if place.glob else path
    if (place.whole or emptied != path) and (hazard := _hazard(emptied or "/", place.glob)):
        if change == "delete":
            call.destroys(hazard)
        elif place.whole and hazard != "shell.delete_home":
            call.destroys("shell.system_permissions")


def _hazard(path: str, glob: bool) -> str | None:
    def among(folders: tuple[str, ...] | list[str]) -> bool:
        if not glob:
            return path in folders
        return any(f.count("/") == path.count("/") and fnmatchcase(f, path) for f in folders)

    if drive := re.match(_DRIVE, path):
        path = path[drive.end() :] or "/"
    if path == "/":
        return "shell.delete_root"
    if among((*_HOMES, os.path.expanduser("~").lower().rstrip("/"))) or re.fullmatch(_HOME, path):
        return "shell.delete_home"
    if among(_SYSTEM) or (drive and re.fullmatch(_ON_DRIVE, path)):
        return "shell.delete_system"
    return None
