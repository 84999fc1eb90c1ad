"""What an undo would change. Nothing here writes to the workspace.

A path goes back only if it still is as the call left it. Anything else was done by someone else
since, and stays.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from agentguard.checkpoints.history import Checkpoint, History, matters
from agentguard.checkpoints.trees import (
    LEFT_OUT,
    Change,
    Entry,
    Trees,
    ancestors,
    git_folder_of,
    join,
    kind_of,
    parent,
)

_EDITED = "was changed again since"


@dataclass
class Plan:
    checkpoints: list[Checkpoint]
    """Those that it takes back, the newest first."""
    steps: list[Change] = field(default_factory=list)
    """From how each path is to how it will be, a folder before what is in it."""
    moves: dict[str, str] = field(default_factory=dict)
    """Where a left-out path goes back to, and where it is now."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """The paths that stay as they are for someone else's sake, and why."""
    left_out: list[Change] = field(default_factory=list)
    """What the calls did to paths that no checkpoint holds."""


def plan_undo(
    history: History, checkpoints: Sequence[Checkpoint], now: Entry | None, *, overwrite: bool
) -> Plan:
    planner = _Planner(history.trees, now, Plan(list(checkpoints)))
    for checkpoint in checkpoints:
        planner.take_back(list(history.changes(checkpoint)), checkpoint.before, overwrite)
    planner.keep_repositories_whole(checkpoints[-1].before)
    return planner.finish()


def plan_rest(
    history: History, undo: Checkpoint, steps: Iterable[Change], now: Entry | None
) -> Plan:
    """What is left of the steps of an undo that was cut short."""
    planner = _Planner(history.trees, now, Plan([undo]))
    planner.go_on(list(steps))
    return planner.finish()


class _Planner:
    def __init__(self, trees: Trees, now: Entry | None, plan: Plan) -> None:
        self._trees, self._now, self._plan = trees, now, plan
        self._wanted: dict[str, Entry | None] = {}

    def take_back(self, changes: list[Change], before: Entry | None, overwrite: bool) -> None:
        same, conflicts = self._trees.same, self._plan.conflicts
        moved = self._move_back(changes)
        for change in changes:
            path, old, new = change
            present = self._final(path)
            if path in moved or path in conflicts or same(path, present, old):
                continue
            if kind_of(old) in LEFT_OUT or (old is None and kind_of(new) in LEFT_OUT):
                if matters(change) or (old and not present):
                    self._plan.left_out.append(change)
            elif present and present.kind in LEFT_OUT:
                why = LEFT_OUT[present.kind]
                conflicts[path] = f"cannot be saved first ({why}). Move it away, and undo again"
            elif same(path, present, new) or (present is None and kind_of(new) in LEFT_OUT):
                self._wanted[path] = old
            elif overwrite:
                self._wanted[path] = old
                for folder in ancestors(path) if old else ():
                    if self._final(folder) is None:
                        self._wanted[folder] = self._trees.find(before, folder)
            elif not kind_of(present) == kind_of(old) == "folder" != kind_of(new):
                conflicts[path] = _EDITED if present else "was deleted since"

    def go_on(self, steps: list[Change]) -> None:
        moved = self._move_back([Change(path, new, old) for path, old, new in steps])
        for path, old, new in steps:
            present, kinds = self._final(path), (kind_of(old), kind_of(new))
            if path in moved or kinds[1] in LEFT_OUT:
                continue
            # A path is empty between two kinds, and a folder gets its mode last of all.
            midway = "folder" in kinds and kind_of(present) in (None, "folder")
            if midway or any(self._trees.same(path, present, each) for each in (old, new)):
                self._wanted[path] = new
            else:
                self._plan.conflicts[path] = _EDITED

    def keep_repositories_whole(self, before: Entry | None) -> None:
        """Half an undo would leave someone's newer commit without the objects that it needs."""
        inside: dict[str, list[str]] = {}
        for path in self._wanted:
            if repository := git_folder_of(path):
                inside.setdefault(repository, []).append(path)
        for repository, paths in inside.items():
            then, now = (self._trees.find(top, repository) for top in (before, self._now))
            differing = self._trees.changes(then, now, repository)
            if all(self._trees.same(path, self._final(path), old) for path, old, _ in differing):
                continue
            clashes = [
                path
                for path in self._plan.conflicts
                if git_folder_of(path) == repository and not path.endswith("/index")
            ]
            frozen = bool(clashes) or then is None
            for path in paths:
                if "/objects/" in f"{path[len(repository) :]}/":
                    # Restoring an object harms nothing, and removing one might.
                    if self._wanted[path] is None:
                        del self._wanted[path]
                elif frozen:
                    del self._wanted[path]
            if frozen:
                for path in clashes:
                    del self._plan.conflicts[path]
                self._plan.conflicts[repository] = (
                    "was used since, so its branches stay as they are"
                )

    def finish(self) -> Plan:
        """Drop the steps that would not give a tree."""
        plan = self._plan
        for path in sorted(self._wanted):
            if path and self._wanted[path] and kind_of(self._final(parent(path))) != "folder":
                del self._wanted[path]
                if source := plan.moves.pop(path, None):
                    self._wanted.pop(source, None)
                if plan.conflicts.keys().isdisjoint(ancestors(path)):
                    plan.conflicts[path] = "lies in a folder that has gone since"
        for path in sorted(self._wanted, reverse=True):
            if path in self._wanted and kind_of(self._wanted[path]) != "folder":
                self._empty_or_keep(path)
        changes = (
            Change(path, self._trees.find(self._now, path), self._wanted[path])
            for path in sorted(self._wanted)
        )
        plan.steps = [change for change in changes if not self._trees.same(*change)]
        return plan

    def _empty_or_keep(self, folder: str) -> None:
        names = self._trees.children(self._trees.find(self._now, folder))
        staying = {path: e for name in names if (e := self._final(path := join(folder, name)))}
        if all(entry.kind == "rebuildable" for entry in staying.values()):
            self._wanted |= dict.fromkeys(staying)
        elif self._wanted.pop(folder):
            self._plan.conflicts[folder] = "is now a folder with other files in it"

    def _move_back(self, changes: list[Change]) -> set[str]:
        """What is left out cannot be restored. If it was only moved, it can be moved again."""
        arrived = {new: path for path, old, new in changes if not old and kind_of(new) in LEFT_OUT}
        moved, moves = set(), self._plan.moves
        for path, old, _ in changes:
            source = arrived.pop(old, None) if old and old.content else None
            if source and self._final(source) == old and not self._final(path):
                self._wanted[path], self._wanted[source] = old, None
                moves[path] = moves.pop(source, source)
                if moves[path] == path:
                    del moves[path]
                moved |= {path, source}
        return moved

    def _final(self, path: str) -> Entry | None:
        return self._wanted[path] if path in self._wanted else self._trees.find(self._now, path)
