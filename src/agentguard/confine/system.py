"""What a command gets from the machine: folders to read, and environment variables."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from glob import glob
from pathlib import Path

from agentguard.guards.paths.resolve import resolve, within

PRIVATE_HOME = "/.home"
"""Under bubblewrap. Not in /tmp, which a policy may share with the machine."""

SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /run/current-system/sw
    /sys/devices/system/cpu
"""
# Not all of /etc: it holds passwords and tokens, and a command started by root owns them.
SETTINGS = """
    ld.so.cache ld-musl-*.path alternatives passwd group nsswitch.conf hosts services protocols
    localtime timezone os-release debian_version mime.types terminfo fonts gitconfig gitattributes
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies pki/ca-trust
    pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf python3* java* maven/m2.conf maven/logging
"""
TOOLCHAINS = {
    "PYENV_ROOT": ("~/.pyenv", ""),
    "NVM_DIR": ("~/.nvm", "versions"),
    "RUSTUP_HOME": ("~/.rustup", ""),
    "CARGO_HOME": ("~/.cargo", "bin"),
    "UV_PYTHON_INSTALL_DIR": ("~/.local/share/uv/python", ""),
    "VIRTUAL_ENV": ("", ""),
    "CONDA_PREFIX": ("", ""),
    "JAVA_HOME": ("", ""),
    "GOROOT": ("", ""),
}
"""By the variable that names it: its usual place, and the part of it that may be read."""

VARIABLES = """
    PATH LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR COLUMNS LINES USER LOGNAME
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION NVM_DIR RUSTUP_HOME JAVA_HOME GOROOT
    UV_PYTHON_INSTALL_DIR GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
"""
UNCONFINED_VARIABLES = """
    HOME TMPDIR CARGO_HOME SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERNAME
    USERPROFILE APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86)
"""
_PLAIN = frozenset([*VARIABLES.split(), "HOME", "TMPDIR"])


def clean_environment(extra: Iterable[str]) -> dict[str, str]:
    """A pattern never passes on the guard's own variables, such as the audit log's key."""
    names = [*VARIABLES.split(), *extra]
    exact, starts = set(names), tuple(name[:-1] for name in names if name.endswith("*"))
    return {
        name: os.environ[name]
        for name in os.environ
        if name in exact or (name.startswith(starts) and not name.startswith("AGENTGUARD_"))
    }


def acts_only_later(name: str) -> bool:
    """Whether a variable is known not to make a shell, or its loader, run code as it starts."""
    if name.isascii() and name.isidentifier():
        return name in _PLAIN or name.startswith("LC_")
    return not name.startswith("BASH_FUNC_")


def windows_program(name: str) -> str:
    """By its full path, since Windows would look in the workspace first."""
    return rf"{os.environ['SYSTEMROOT']}\System32\{name}.exe"


@cache
def system_paths() -> tuple[str, ...]:
    settings = (path for name in SETTINGS.split() for path in sorted(glob(f"/etc/{name}")))
    return tuple(filter(os.path.exists, (*SYSTEM.split(), *settings)))


def toolchain_paths(environment: Mapping[str, str], writable: Iterable[str]) -> Iterator[str]:
    """Those that exist, but never one that holds the home folder."""
    paths = [sys.prefix, sys.base_prefix, "~/.local/bin"]
    for variable, (usual, part) in TOOLCHAINS.items():
        if place := environment.get(variable) or usual:
            paths.append(os.path.join(place, part))
    # Where the agent can write that file, it could name any folder as the interpreter's.
    if (venv := environment.get("VIRTUAL_ENV")) and not agent_can_redirect(venv, writable):
        paths += _base_interpreter(venv)
    home = os.path.realpath(os.path.expanduser("~"))
    for path in map(os.path.expanduser, paths):
        if os.path.isabs(path) and os.path.isdir(path):
            real = os.path.realpath(path)
            if not within(home, [real]) and not within(home + "/.local/share", [real]):
                yield os.path.normpath(path)


def toolchain_variables() -> dict[str, str]:
    """These tools look for themselves under $HOME, which is another folder inside."""
    usual = {
        name: os.path.expanduser(place) for name, (place, part) in TOOLCHAINS.items() if not part
    }
    return {name: place for name, place in usual.items() if os.path.isdir(place)}


@contextmanager
def held(path: str) -> Iterator[int]:
    """A descriptor for `path`, which must have no link in it. Linux only."""
    descriptor = os.open(path, os.O_PATH)
    try:
        if os.readlink(f"/proc/self/fd/{descriptor}") != path:
            raise OSError(errno.ELOOP, "a link is in the way", path)
        yield descriptor
    finally:
        os.close(descriptor)


def agent_can_redirect(path: str, writable: Iterable[str]) -> bool:
    """Whether the agent could change where `path` leads."""
    try:
        found = resolve(os.path.abspath(path))
    except (OSError, ValueError):
        return True
    steps = (str(above) for name in (found.path, *found.aliases) for above in Path(name).parents)
    return any(within(os.path.realpath(step), writable) for step in (path, *steps))


def _base_interpreter(venv: str) -> list[str]:
    with suppress(OSError, ValueError):
        for line in Path(venv, "pyvenv.cfg").read_text(encoding="utf-8").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home":
                return [os.path.dirname(value.strip())]
    return []
