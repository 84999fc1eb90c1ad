"""The programs that a user has installed outside the system's folders, and commands need."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import escape, glob

from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.resolve import is_narrow

TOOLCHAINS = {
    "PYENV_ROOT": ("~/.pyenv", ""),
    "NVM_DIR": ("~/.nvm", "versions"),
    "RUSTUP_HOME": ("~/.rustup", ""),
    "CARGO_HOME": ("~/.cargo", "bin"),
    "UV_PYTHON_INSTALL_DIR": ("$DATA/uv/python", ""),
    "UV_TOOL_DIR": ("$DATA/uv/tools", "."),
    "PIPX_HOME": ("$DATA/pipx", "venvs"),
    "MISE_DATA_DIR": ("$DATA/mise", ""),
    "ASDF_DATA_DIR": ("~/.asdf", ""),
    "RBENV_ROOT": ("~/.rbenv", ""),
    "NODENV_ROOT": ("~/.nodenv", ""),
    "GOENV_ROOT": ("~/.goenv", ""),
    "VOLTA_HOME": ("~/.volta", ""),
    "FNM_DIR": ("$DATA/fnm", ""),
    "PNPM_HOME": ("$DATA/pnpm", "."),
    "BUN_INSTALL": ("~/.bun", "bin"),
    "DENO_INSTALL": ("~/.deno", "bin"),
    "SDKMAN_DIR": ("~/.sdkman", "candidates"),
    "GOPATH": ("~/go", "bin"),
    "HOMEBREW_PREFIX": ("/home/linuxbrew/.linuxbrew", "bin lib opt share Cellar"),
    "VIRTUAL_ENV": ("", ""),
    "CONDA_PREFIX": ("", ""),
    "JAVA_HOME": ("", ""),
    "GOROOT": ("", ""),
}
"""By the variable that names it: its usual place, and the parts of it that may be read.

With no part, all may be read, and the variable is set inside, where $HOME is another folder.
A tool that writes to its place is given a part, or `.` for all of it, and keeps a private place.
"""

QUIET = {
    "npm_config_update_notifier": "false",
    "NO_UPDATE_NOTIFIER": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "CHECKPOINT_DISABLE": "1",
    "DO_NOT_TRACK": "1",
    "NEXT_TELEMETRY_DISABLED": "1",
    "UV_LINK_MODE": "copy",
}
"""Update checks would each need a prompt, and uv cannot link files from one mount to another."""

_PYTHON = re.compile(r"(?:python|pypy)[0-9.]*t?")
_OF_LINKS = ("/usr/local/bin", "~/.local/bin")
_MAX_LINKS = 10


def toolchain_paths(environment: Mapping[str, str]) -> Iterator[str]:
    """Those that exist."""
    paths = [sys.prefix, sys.base_prefix, os.path.expanduser("~/.local/bin")]
    for variable, (_, parts) in TOOLCHAINS.items():
        if place := _place(variable, environment):
            paths += (os.path.join(place, part) for part in parts.split(" "))
    yield from (os.path.normpath(path) for path in paths if os.path.isdir(path) and is_narrow(path))
    for folder in _OF_LINKS:  # Installers put a program elsewhere, and link to it from here.
        for link in filter(os.path.islink, glob(f"{escape(os.path.expanduser(folder))}/*")):
            if _is_binary(real := os.path.realpath(link)):
                yield from (step for step in _links_from(link) if step != link)
                yield real


def toolchain_variables(environment: Mapping[str, str]) -> dict[str, str]:
    whole = (name for name, (usual, parts) in TOOLCHAINS.items() if usual and not parts)
    places = {name: _place(name, environment) for name in whole}
    return QUIET | {name: place for name, place in places.items() if os.path.isdir(place)}


def interpreter_paths(environments: Iterable[str]) -> Iterator[str]:
    """What these virtual environments need of their interpreters, by each name on the way.

    uv deletes an environment whose interpreter it cannot see. A command can make one lead
    anywhere, so only a real Python counts, and only its programs and libraries are shown.
    """
    for environment in environments:
        names = [f"{environment}/bin/python"]
        with suppress(OSError):
            settings = os.fsdecode(read_regular(f"{environment}/pyvenv.cfg", follow=True))
            if home := re.search(r"(?m)^home *= *(/[^\0\n]*?)\s*$", settings):
                names.append(f"{home[1]}/python3")
        for name in names:
            if _is_python(real := os.path.realpath(name)):
                for step in (*_links_from(name), real):
                    if os.path.realpath(step) == real:
                        yield from _installation(step)


def _place(variable: str, environment: Mapping[str, str]) -> str:
    data = environment.get("XDG_DATA_HOME") or "~/.local/share"
    usual = TOOLCHAINS[variable][0].replace("$DATA", data)
    return os.path.expanduser(environment.get(variable) or usual)


def _is_python(path: str) -> bool:
    return bool(_PYTHON.fullmatch(os.path.basename(path))) and _is_binary(path)


def _is_binary(path: str) -> bool:
    if os.access(path, os.X_OK):
        with suppress(OSError):
            return read_regular(path, 4) == b"\x7fELF"
    return False


def _links_from(path: str) -> Iterator[str]:
    with suppress(OSError):
        for _ in range(_MAX_LINKS):
            yield path
            path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))


def _installation(program: str) -> list[str]:
    prefix = os.path.dirname(os.path.dirname(program))
    if is_narrow(prefix) and glob(f"{escape(prefix)}/lib/py*/os.py"):
        parts = (f"{prefix}/{part}" for part in ("bin", "lib", "lib64", "include", "ssl/cert.pem"))
        return [program, *filter(os.path.exists, parts)]
    return [program]
