"""The little that a command's private home folder starts with."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agentguard.confine.git_config import GitSettings
from agentguard.confine.layout import Layout
from agentguard.confine.system import agent_can_redirect
from agentguard.guards.paths.npmrc import without_credentials
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.repository import repository_at

# Others name folders and proxies that are not there inside.
_NPM_SETTING = re.compile(
    rb"(?m)^[ \t]*(?:(?:@[^:\n]+:)?registry|ignore-scripts|legacy-peer-deps|save-exact|audit|fund"
    rb"|min-release-age)[ \t]*=.*\n?"
)


def home_files(layout: Layout) -> dict[str, bytes]:
    """The user's settings for git, npm and version managers, without anything secret."""
    git = GitSettings(layout.writable)
    config, ignored, lines = git.config, git.ignored(), dict.fromkeys(_ignore_rules(layout))
    if ignored or lines:
        config += '[core]\n\texcludesFile = "~/.gitignore"\n'
        ignored = b"\n".join([ignored, *map(os.fsencode, lines), b""])
    npm = b"".join(_NPM_SETTING.findall(_users_file("~/.npmrc", layout)))
    files = git.files | {
        ".gitconfig": os.fsencode(config),
        ".gitignore": ignored,
        ".npmrc": npm and without_credentials(npm + b"\n"),
        ".tool-versions": _mise_tools(layout) + _users_file("~/.tool-versions", layout),
    }
    return {name: content for name, content in files.items() if content}


def update_home(folder: str, files: Mapping[str, bytes]) -> None:
    """For a shared sandbox. What its commands have added stays, until our own content changes."""
    for name, content in files.items():
        last = Path(folder, name)
        if not last.exists() or last.read_bytes() != content:
            last.write_bytes(content)
            # By a rename, since a command may have left a link under that name.
            (new := Path(folder, os.urandom(8).hex())).write_bytes(content)
            with suppress(IsADirectoryError):
                new.replace(f"{folder}/home/{name}")


def _ignore_rules(layout: Layout) -> Iterator[str]:
    """So that `git add -A` passes secret files by, whichever repository they lie in."""
    hidden = (path for path, entry in layout.protected.items() if entry.access == "none")
    for path in (*hidden, *layout.exposed):
        repository = repository_at(os.path.dirname(path))
        for top in (repository.top if repository else None, layout.workspace):
            if top and path.startswith(f"{top}/") and "\n" not in path:
                yield re.sub(r"[*?\[\\ ]", r"\\\g<0>", path.removeprefix(top))
                break


def _mise_tools(layout: Layout) -> bytes:
    """Its default versions, in asdf's form. The rest of that file often sets secret variables."""
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    lines = []
    with suppress(ValueError):
        settings = tomllib.loads(_users_file(f"{folder}/mise/config.toml", layout).decode())
        for tool, wanted in settings.get("tools", {}).items():
            each = wanted if isinstance(wanted, list) else [wanted]
            versions = (str(v.get("version") if isinstance(v, dict) else v) for v in each)
            lines.append(f"{tool} {' '.join(versions)}\n")
    return "".join(lines).encode()


def _users_file(name: str, layout: Layout) -> bytes:
    path = os.path.expanduser(name)
    with suppress(OSError):
        if os.path.exists(path) and not agent_can_redirect(path, layout.writable):
            return read_regular(path, follow=True)
    return b""
