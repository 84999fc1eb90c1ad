"""What git does differently in the sandbox, without saying so."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agentguard.confine.git_config import GitSettings, hook_folders
from agentguard.confine.layout import Layout
from agentguard.core.text import quoted
from agentguard.guards.paths.repository import Index, repository_at


class GitWatch:
    """Made before a command starts, for the repository that it starts in."""

    def __init__(self, cwd: str, layout: Layout) -> None:
        self._layout, self._repository = layout, repository_at(cwd)
        self._before = self._stamp("COMMIT_EDITMSG"), self._stamp("index")

    def notes(self, linked: Sequence[str]) -> Iterator[str]:
        """`linked` are the untracked hidden files, which the command saw as links."""
        if not (repository := self._repository):
            return
        if self._stamp("COMMIT_EDITMSG") != self._before[0]:
            if GitSettings(self._layout.writable).signs:
                yield (
                    "The user signs commits, but no key is in the sandbox, so this one is not"
                    " signed. Tell the user."
                )
            for hook in self._hidden_hooks():
                yield (
                    f"git skipped the hooks at {quoted(hook)}, which is outside the sandbox."
                    " Tell the user, who can list it under `confine.readable`."
                )
        if linked and self._stamp("index") != self._before[1]:
            index = Index(repository.git_dir)
            for name in (os.path.relpath(path, repository.top) for path in linked):
                if name in index.names_under(name):
                    yield (
                        f"{quoted(name)} is hidden, and git has been given a link in its place."
                        " Take it out with `git rm --cached`, and amend any commit that has it."
                    )

    def _hidden_hooks(self) -> Iterator[str]:
        own = [f"{self._repository.common_dir}/hooks"] if self._repository else []
        for folder in hook_folders(self._repository, self._layout.writable) or own:
            with suppress(OSError):
                paths = (folder, *(f"{folder}/{name}" for name in os.listdir(folder)))
                real = filter(os.path.exists, map(os.path.realpath, paths))
                if hidden := next((p for p in real if self._layout.access(p)[0] == "none"), None):
                    yield hidden

    def _stamp(self, name: str) -> int | None:
        with suppress(OSError):
            return (
                os.stat(f"{self._repository.git_dir}/{name}").st_ctime_ns
                if self._repository
                else None
            )
        return None
