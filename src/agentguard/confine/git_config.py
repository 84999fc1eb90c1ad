"""The user's git settings, as far as a command may have them.

Their own files may hold tokens. So each is copied with only the keys below, and with its includes,
whose conditions git then judges inside as it would outside.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from agentguard.confine.supervise import system_program
from agentguard.confine.system import agent_can_redirect
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.repository import Repository

_CARRIED = re.compile(
    r"(user|author|committer)\.(name|email|useconfigonly)|init\.defaultbranch|pull\.(rebase|ff)"
    r"|core\.(autocrlf|eol|safecrlf|hookspath)|hook\..+\.(command|event|enabled)"
    r"|filter\.lfs\.(clean|smudge|process|required)|safe\.directory|merge\.conflictstyle"
)
_INCLUDE = re.compile(r"include\.path|includeif\.(.+)\.path")
_MAX_DEPTH = 10  # as git's own


class GitSettings:
    """`files` go in the private home. `hooks` are the folders that `core.hooksPath` names."""

    def __init__(self, writable: Sequence[str]) -> None:
        self._writable = writable
        self.files: dict[str, bytes] = {}
        self.hooks: list[str] = []
        self.signs = False
        home = os.path.expanduser("~")
        folder = os.path.join(os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config", "git")
        self._ignore_file = f"{folder}/ignore"
        chosen = os.environ.get("GIT_CONFIG_GLOBAL")
        sources = [chosen] if chosen else [f"{folder}/config", f"{home}/.gitconfig"]
        self.config = "".join(self._filtered(path, 0) for path in sources)

    def ignored(self) -> bytes:
        """The user's own ignore rules."""
        with suppress(OSError):
            path = self._ignore_file
            if os.path.exists(path) and not agent_can_redirect(path, self._writable):
                return read_regular(path, follow=True)
        return b""

    def _filtered(self, path: str, depth: int) -> str:
        config = ""
        for key, value in settings_in(path):
            if key == "core.excludesfile":
                self._ignore_file = os.path.expanduser(value)
            elif key == "commit.gpgsign":
                self.signs |= value.lower() in ("true", "yes", "on", "1")
            elif (include := _INCLUDE.fullmatch(key)) and depth < _MAX_DEPTH:
                config += self._included(path, include[1], value, depth)
            elif _CARRIED.fullmatch(key):
                if key == "core.hookspath":
                    self.hooks.append(value := os.path.expanduser(value))
                config += _setting(key, value)
        return config

    def _included(self, source: str, condition: str | None, value: str, depth: int) -> str:
        target = os.path.join(os.path.dirname(source), os.path.expanduser(value))
        # One that the agent can write is in plain view inside, and must decide nothing here.
        if not agent_can_redirect(target, self._writable):
            content = os.fsencode(self._filtered(target, depth + 1))
            self.files[name := f".gitconfig-{len(self.files)}"] = content
            target = f"~/{name}"
        if condition is None:
            return _setting("include.path", target)
        if relative := re.match(r"(gitdir(?:/i)?:)([~.])/", condition):
            here = os.path.dirname(os.path.realpath(source))
            start = os.path.realpath(os.path.expanduser("~")) if relative[2] == "~" else here
            condition = f"{relative[1]}{start}/{condition[relative.end() :]}"
        return _setting(f"includeif.{condition}.path", target)


def hook_folders(repository: Repository | None, writable: Sequence[str]) -> list[str]:
    """Each folder that `core.hooksPath` may name here. Left out, its hooks would be skipped."""
    names = GitSettings(writable).hooks
    own = settings_in(f"{repository.common_dir}/config") if repository else ()
    for key, value in (*settings_in("/etc/gitconfig"), *own):
        if key == "core.hookspath":
            names.append(os.path.expanduser(value))
    start = repository.top if repository else ""
    folders = (os.path.normpath(os.path.join(start, name)) for name in names if name)
    return list(filter(os.path.isabs, folders))


def settings_in(path: str) -> tuple[tuple[str, str], ...]:
    """The keys and values of one file, in order, as git reads them."""
    with suppress(OSError):
        if os.path.isfile(path):
            return _parsed(read_regular(path, follow=True))
    return ()


@lru_cache(maxsize=64)
def _parsed(content: bytes) -> tuple[tuple[str, str], ...]:
    if not (git := system_program("git")):
        return ()
    query = [git, "config", "--file", "-", "--no-includes", "--null", "--list"]
    listing = subprocess.run(query, input=content, capture_output=True, cwd="/", env={}).stdout
    found = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    return tuple((key, value if given else "true") for key, given, value in found)


def _setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
