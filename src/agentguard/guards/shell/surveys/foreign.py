"""Even a git command that only reads starts the programs that a repository names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.repository import Index, is_bare, repository_at
from agentguard.guards.paths.resolve import within
from agentguard.guards.shell.surveys.site import Site, Survey

_MAX_CONFIG = 1 << 20
_STARTS_PROGRAM = (
    r"(?im)(?:^|\])\s*(?:fsmonitor|pager|external|textconv|clean|smudge|process|program"
    r"|\w*command|promisor|partialclone|worktreeconfig)\s*=|(?:^|\])\s*\[\s*(?:pager|include)"
)
_HOOKS_PATH = r"(?im)(?:^|\])\s*hookspath\s*=(.*)"
_HOOK = "post-index-change"  # The only one that a read starts, when it refreshes the index.


@dataclass(frozen=True)
class ForeignRepository(Survey):
    """The workspace's own repository is its user's.

    Another may have come in an archive, or been laid out file by file.
    """

    folder: str

    def objection(self, site: Site) -> Finding | None:
        if site.confined or site.box.disabled:
            return None
        roots = (site.box.root, *site.box.roots)
        own = [found.common_dir for found in map(repository_at, roots) if found]
        start = Path(os.path.realpath(os.path.join(site.start, self.folder)))
        # Each one on the way counts, since git passes over a `.git` that it finds unsound.
        for folder in map(str, (start, *start.parents)):
            has_git = os.path.lexists(os.path.join(folder, ".git"))
            if folder in own or (has_git and any(within(root, [folder]) for root in roots)):
                break
            if is_bare(folder) or (has_git and _starts_programs(folder, own)):
                reason = (
                    f"The repository {quoted(site.shown(folder))} is not the workspace's own, and "
                    "its settings can make git start a program."
                )
                return Finding(Verdict.ASK, reason, "shell.git_settings", waivable=True)
        return None


def _starts_programs(top: str, own: list[str]) -> bool:
    """Of a repository and its submodules. What cannot be read might."""
    users = [f"{git_dir}/{name}" for git_dir in own for name in ("worktrees", "modules")]
    pending, seen = [top], {top}
    try:
        while pending:
            found = repository_at(folder := pending.pop())
            if found is None:
                return True
            if within(found.git_dir, users):
                continue
            _, git_dir, common = found
            if common == git_dir and os.path.lexists(f"{git_dir}/commondir"):
                return True
            config = read_regular(f"{common}/config", _MAX_CONFIG)
            text = config.decode("utf-8-sig", "replace")
            if len(config) == _MAX_CONFIG or re.search(_STARTS_PROGRAM, text):
                return True
            for hooks in (f"{common}/hooks", *_hook_folders(text)):
                if os.path.lexists(os.path.join(folder, hooks, _HOOK)):
                    return True
            for name in Index(git_dir).submodules():
                inner = os.path.realpath(os.path.join(folder, name))
                if inner not in seen and os.path.lexists(os.path.join(inner, ".git")):
                    seen.add(inner)
                    pending.append(inner)
    except (OSError, ValueError):
        return True
    return False


def _hook_folders(config: str) -> Iterator[str]:
    """Raises ValueError for one that is not written plainly."""
    for value in map(str.strip, re.findall(_HOOKS_PATH, config)):
        if not re.fullmatch(r"[\w./:@+-]+", value):
            raise ValueError(value)
        yield value
