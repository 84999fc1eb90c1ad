"""Whether a command deletes only what a tool makes again, and so discards no work."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from agentguard.checkpoints import rebuildable
from agentguard.core.actions import Run, Write
from agentguard.policy.engine.actions import ActionResolver


def only_rebuildable(run: Run, resolver: ActionResolver, *, checkpointed: bool) -> bool:
    """What is merely likely to be rebuildable counts only if a checkpoint will hold it."""
    places = getattr(run, "deletes", ())
    if not places or run.risk != "writes":
        return False
    inside = os.path.join(resolver.paths.root, "")
    for place in places:
        if place.unknown:
            return False
        paths = resolver.action(Write(place.path, glob=place.glob))[0].paths
        if not paths or not all(os.path.join(path, "").startswith(inside) for path in paths):
            return False
        names = place.names or ()
        if checkpointed and names and all(map(_names_only_rebuildable, names)):
            continue
        relative = (path[len(inside) :].replace(os.sep, "/") for path in paths)
        if not all(_is_made_again(inside, path, checkpointed) for path in relative):
            return False
    return True


def _names_only_rebuildable(pattern: str) -> bool:
    certain = pattern in rebuildable.FOLDERS and rebuildable.FOLDERS[pattern] is None
    return certain or any(fnmatchcase(pattern, each) for each in rebuildable.GENERATED)


def _is_made_again(root: str, path: str, checkpointed: bool) -> bool:
    names = path.split("/")
    if ".git" in names:
        return False
    for depth, name in enumerate(names, 1):
        if rebuildable.is_rebuildable(root, "/".join(names[:depth])):
            return True
        if checkpointed and _names_only_rebuildable(name):
            return True
        if checkpointed and name in rebuildable.OUTPUTS and _is_ignored(root, names[:depth]):
            return True
    return False


def _is_ignored(root: str, names: list[str]) -> bool:
    # Here, since pathspec would add to every start-up.
    from agentguard.guards.paths.gitignore import GitIgnores

    return GitIgnores(os.path.normpath(root)).ignores(os.path.join(root, *names), folder=True)
