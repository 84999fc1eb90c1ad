"""Telling a model that its command has destroyed more than it may have meant to."""

from __future__ import annotations

from collections.abc import Sequence

from agentguard.checkpoints.trees import Change, git_folder_of, kind_of
from agentguard.core.text import quoted

MANY_FILES = 5
MANY_BYTES = 20_000
_NAMED = 3


def notes(id: str, changes: Sequence[Change]) -> list[str]:
    """Sentences about the changes since the checkpoint `id`, if much has gone."""
    arrived = {new.content for _, _, new in changes if new}
    repositories, files, large, size = [], [], [], 0
    for path, old, new in changes:
        if old is None or old.content in arrived:  # It was only moved.
            continue
        if repository := git_folder_of(path):  # Git itself deletes much in there.
            if path in (repository, f"{repository}/objects") and kind_of(new) != "folder":
                repositories.append(repository)
        elif old.kind == "large":
            large += [path] if new is None or new.size < old.size else []
        elif old.kind == "file" and (new is None or (old.size and not new.size)):
            files.append(path)
            size += old.size
    lost = [f"deleted the git history in {quoted(path)}" for path in dict.fromkeys(repositories)]
    if len(files) >= MANY_FILES or size >= MANY_BYTES or (lost and files):
        count = f"{len(files):,} file{'s' * (len(files) > 1)}"
        lost.append(f"deleted or emptied {count} ({_some(files)})")
    said = []
    if lost:
        said.append(
            f"This command {' and '.join(lost[-_NAMED:])}. If that was not meant, stop and tell "
            f"the user, who can take it back with `agentguard undo --to {id}`."
        )
    if large:
        said.append(
            f"This command deleted or cut short what is too large for a checkpoint, so that it "
            f"cannot be undone: {_some(large)}. Tell the user."
        )
    return said


def _some(paths: list[str]) -> str:
    return ", ".join(map(quoted, paths[:_NAMED])) + (", ..." if paths[_NAMED:] else "")
