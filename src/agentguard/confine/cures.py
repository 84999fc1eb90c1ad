"""What to do, on this very machine, to make bubblewrap work."""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from pathlib import Path

_INSTALL = {
    "debian": "apt-get install bubblewrap",
    "ubuntu": "apt-get install bubblewrap",
    "fedora": "dnf install bubblewrap",
    "rhel": "dnf install bubblewrap",
    "arch": "pacman -S bubblewrap",
    "alpine": "apk add bubblewrap",
    "suse": "zypper install bubblewrap",
}
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "run/secrets/kubernetes.io")
_CONTAINER = """\
This is a container, whose default settings forbid new namespaces and a fresh /proc. Start it with:
  docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
    --security-opt systempaths=unconfined ...
  podman run --security-opt unmask=ALL --security-opt label=disable ...
In Kubernetes, set `hostUsers: false` and, in the container's `securityContext`,
`procMount: Unmasked`, with `seccompProfile` and `appArmorProfile` of type `Unconfined`.
These loosen the container itself. Landlock needs none of them."""
_APPARMOR = """\
AppArmor keeps programs without a profile from using user namespaces, as on Ubuntu 24.04. Give
bubblewrap one, which holds for every program that uses it:
  printf '%s\\n' 'abi <abi/4.0>,' 'profile bwrap {program} flags=(unconfined) {{' \\
    '  userns,' '}}' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_APPARMOR_OF_HOST = """\
The machine that runs this container also restricts user namespaces. Run this there:
  sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"""
_SWITCHED_OFF = """\
User namespaces are switched off. Switch them on{where}:
  echo '{name} = {value}' | sudo tee -a /etc/sysctl.d/90-userns.conf && sudo sysctl --system"""
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def bubblewrap_cures(program: str | None, root: Path = Path("/")) -> list[str]:
    """Each step that this machine needs. `program` is None if bubblewrap is not installed."""

    def setting(name: str) -> str | None:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return None

    contained = "container" in os.environ or any((root / m).exists() for m in _CONTAINER_MARKS)
    cures = [] if program else _installing()
    if contained:
        cures.append(_CONTAINER)
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        path = os.path.realpath(program or "/usr/bin/bwrap")
        cures.append(_APPARMOR_OF_HOST if contained else _APPARMOR.format(program=path))
    where = " on the machine that runs this container" if contained else ""
    for name, value in _SWITCHES.items():
        if setting(name) == "0":
            cures.append(_SWITCHED_OFF.format(where=where, name=name, value=value))
    return cures


def _installing() -> list[str]:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        for name in (release["ID"], *release.get("ID_LIKE", "").split()):
            if command := _INSTALL.get(name):
                return [f"Install it:\n  {'sudo ' if os.geteuid() else ''}{command}"]
    return []
