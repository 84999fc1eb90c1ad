"""The little that a command's private home folder starts with."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentguard.confine.layout import Layout
from agentguard.confine.supervise import system_program
from agentguard.confine.system import agent_can_redirect

_GIT_KEYS = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|excludesfile))$"


def home_files(layout: Layout) -> dict[str, bytes]:
    """The user's name for commits, and ignore rules so that `git add -A` passes hidden files by."""
    config, ignored = _git_settings(os.path.expanduser("~"), layout.writable)
    start = layout.workspace + "/"
    hidden = [
        p for p, entry in layout.protected.items() if entry.access == "none" and "\n" not in p
    ]
    inside = (path[len(start) - 1 :] for path in hidden if path.startswith(start))
    lines = [re.sub(r"[*?\[\\ ]", r"\\\g<0>", path) for path in inside]
    if ignored or lines:
        config += '[core]\n\texcludesFile = "~/.gitignore"\n'
        ignored = b"\n".join([ignored, *map(os.fsencode, lines), b""])
    files = {".gitconfig": os.fsencode(config), ".gitignore": ignored}
    return {name: content for name, content in files.items() if content}


@lru_cache(maxsize=8)
def _git_settings(home: str, writable: tuple[str, ...]) -> tuple[str, bytes]:
    """Only these few: the user's own file may hold tokens, and names programs to run."""
    config, ignore_file, listing = "", f"{home}/.config/git/ignore", b""
    if git := system_program("git"):
        query = [git, "config", "--global", "--includes", "--null", "--get-regexp", _GIT_KEYS]
        listing = subprocess.run(query, capture_output=True, cwd="/").stdout
    for entry in filter(None, os.fsdecode(listing).split("\0")):
        key, _, value = entry.partition("\n")
        if key == "core.excludesfile":
            ignore_file = os.path.expanduser(value)
        elif value.isprintable():
            value = value.replace("\\", "\\\\").replace('"', '\\"')
            config += '[{}]\n\t{} = "{}"\n'.format(*key.split("."), value)
    with suppress(OSError):
        if not agent_can_redirect(ignore_file, writable):
            return config, Path(ignore_file).read_bytes()
    return config, b""
