"""What a command gets from the machine: folders to read, and environment variables."""

from __future__ import annotations

import errno
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
VARIABLES = """
    PATH LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR COLUMNS LINES USER LOGNAME
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION NVM_DIR RUSTUP_HOME JAVA_HOME GOROOT
    UV_PYTHON_INSTALL_DIR GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
    EMAIL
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
def temporary_folder() -> str:
    return os.path.realpath(tempfile.gettempdir())


def sandboxes_folder() -> str:
    """Where this user's shared sandboxes keep their files."""
    return f"{temporary_folder()}/agentguard-{os.geteuid()}"


def script_runner(writable: Iterable[str]) -> list[str]:
    """A Python for our own scripts, which run unconfined: so not one that the agent can replace."""
    own = "{}/bin/python{}.{}".format(sys.base_prefix, *sys.version_info)
    for path in (own, "/usr/bin/python3"):
        if os.access(path, os.X_OK) and not agent_can_redirect(path, writable):
            return [path, "-I", "-S"]
    raise OSError("it needs a Python that is installed outside the workspace")


@cache
def system_paths() -> tuple[str, ...]:
    settings = (path for name in SETTINGS.split() for path in sorted(glob(f"/etc/{name}")))
    return tuple(filter(os.path.exists, (*SYSTEM.split(), *settings)))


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
