"""Changes to the system's own folders and devices."""

from __future__ import annotations

import os
import posixpath
import re
from fnmatch import fnmatchcase

from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.state import ShellPath

_SYSTEM = """
/bin /boot /dev /etc /lib /lib32 /lib64 /media /mnt /opt /proc /run /sbin /snap /srv /sys /usr /var
/usr/bin /usr/include /usr/lib /usr/lib64 /usr/libexec /usr/sbin /usr/share /usr/local
/usr/local/bin /usr/local/lib /var/lib /var/log /boot/efi /boot/grub /lib/modules /etc/ssh
/etc/systemd /etc/pam.d /nix /nix/store
/applications /library /system /volumes /private /private/etc /private/var
"""
# A machine does not start, or lets nobody log in, once these have other owners or modes.
_VITAL = ("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/usr/bin", "/var")
_HOMES = ("/home", "/root", "/users")
_HOME = r"/(?:home|users)/[^/]+"
# Windows drives as WSL, Cygwin and Git Bash show them.
_DRIVE = r"(?:(?:/mnt|/cygdrive)/[a-z]|/[cd])(?=/|$)|[a-z]:"
_ON_DRIVE = r"/(?:windows(?:/system32)?|program files(?: \(x86\))?|programdata)"
_DEVICE = (
    r"/dev/(?:(?:[shv]|xv)d[a-z*?\[$]|nvme|mmcblk|r?disk[\d/*?$]|md[\d/*]|dm-|mapper/|loop[\d*]|nbd|mtd"
    r"|block/|root$|k?mem$|port$|a?da\d|zd\d|dasd|vg)|/proc/sysrq-trigger"
)
_SETTINGS = (
    r"/(?:private/)?(?:etc|boot|s?bin|lib(?:32|64)?|sys|proc/sys|system|library|var/spool/cron"
    r"|usr/(?:local/)?(?:s?bin|lib(?:64|exec)?|share|include))(?:/|$)"
)


def inspect(call: Invocation, place: ShellPath, change: str) -> None:
    path = _likely(place.path) if place.unknown else place.path
    if not path.startswith("/") and path[1:2] != ":":
        return
    path = "/" + posixpath.normpath(path.rstrip("\r").replace("\\", "/")).lower().lstrip("/")
    path = path[1:] if path[2:3] == ":" else path
    if re.match(_SETTINGS, path):
        call.use("system_change")
    if change == "write" or len(path) > 1024:
        if re.match(_DEVICE, path):
            call.destroys("shell.write_device")
        return
    # `folder/*` empties the folder, with or without recursion.
    wild = place.glob or place.unknown
    emptied = re.sub(r"(?:/\.?\*+(?:\.\*)?|/\.\[[!^]\.\]\*)+$", "", path) if wild else path
    if (place.whole or emptied != path) and (hazard := _hazard(emptied or "/", place.glob)):
        if change == "delete":
            call.destroys(hazard)
        elif place.whole and (hazard == "shell.delete_root" or emptied in _VITAL):
            call.destroys("shell.system_permissions")
        elif hazard == "shell.delete_system":
            call.use("system_change")


def _likely(spelling: str) -> str:
    """Where a path that is not worked out, such as `~bob` or `${dir:-/}`, is meant to lead."""
    spelling = re.sub(r"^\$\{\w+:?[-=](/[^}]*)\}", r"\1", spelling)
    spelling = re.sub(r"^(?:~[a-z][\w.-]*|\$\{HOME%/\})(?=/|$)", "/home/user", spelling)
    # A part that is not worked out may be any number of names, so `..` after it tells nothing.
    return "" if "/.." in spelling or "/{}" in spelling else spelling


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
    if among(_SYSTEM.split()) or (drive and re.fullmatch(_ON_DRIVE, path)):
        return "shell.delete_system"
    return None
