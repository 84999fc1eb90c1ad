"""Choosing what to take back, and doing it so that it can be finished or taken back in turn."""

from __future__ import annotations

import time
from collections.abc import Iterable

from agentguard.checkpoints.database import CheckpointError
from agentguard.checkpoints.history import Checkpoint, History
from agentguard.checkpoints.planning import Plan, plan_rest, plan_undo
from agentguard.checkpoints.restore import folders_on_the_way, restore
from agentguard.checkpoints.trees import Change, Entry


def undone(checkpoints: Iterable[Checkpoint]) -> set[str]:
    """The ids of those, given newest first, that an undo has taken back and that still are."""
    ids: set[str] = set()
    for checkpoint in checkpoints:
        if checkpoint.state == "ended" and checkpoint.id not in ids:
            ids.update(checkpoint.undoes)
    return ids


def _refused(checkpoints: list[Checkpoint]) -> set[str]:
    """The ids of the calls that were asked about and never ended, where hooks report the ends.

    What changed after such a call is most likely the work of the person who refused it.
    """
    calls = [each for each in checkpoints if each.key]
    if not any(each.state == "ended" and each.after != each.before for each in calls):
        return set()
    return {each.id for each in calls if each.asked and each.state != "ended"}


class Undo:
    """An undo of the last call that changed the workspace, or of all from the checkpoint `to` on.

    An undo that was cut short is finished in place of either the last call or itself.
    """

    def __init__(self, history: History, to: str | None = None, *, overwrite: bool = False) -> None:
        self._history, self._since = history, time.time_ns()
        self.now = history.scan()
        history.catch_up(self.now)
        checkpoints = list(history.newest_first())
        last = next((each for each in checkpoints if each.kind != "between"), None)
        self.plan: Plan | None = None
        """None if there is nothing to take back."""
        self.resumes = False
        self.passed_over: list[Checkpoint] = []
        """The calls that would be taken back too, but seem to have been refused."""
        if last and last.kind == "undo" and last.state != "ended" and to is None:
            self.plan, self.resumes = plan_rest(history, last, self._stored(), self.now), True
        elif chosen := self._choose(to, checkpoints):
            self.plan = plan_undo(history, chosen, self.now, overwrite=overwrite)

    def carry_out(self, plan: Plan) -> tuple[Checkpoint, dict[str, str]]:
        """Returns the undo's own checkpoint, and the paths that failed with the reason for each."""
        history = self._history
        steps = sorted([*plan.steps, *folders_on_the_way(history, plan, self.now)])
        if self.resumes:
            (own,) = plan.checkpoints
        else:
            ids, paths = [each.id for each in plan.checkpoints], [step.path for step in steps]
            own = Checkpoint("undo", f"back to {ids[-1]}", self.now, paths=paths, undoes=ids)
            history.save(own)
            history.database.set_setting("steps", steps)
        history.database.commit()  # From here on, a kill loses nothing.
        failed = restore(history, plan, steps, self._since)
        own.after, own.state = history.scan(), "ended"
        if failed:  # So that the same command tries again, once the cause is mended.
            own.undoes = []
        history.save(own)
        history.database.set_setting("steps", [])
        return own, failed

    def _choose(self, to: str | None, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        refused, changed = _refused(checkpoints), self._history.changed_anything
        if to:
            *later, first = _from(to, checkpoints)
            self.passed_over = [each for each in later if each.id in refused and changed(each)]
            return [*(each for each in later if each.id not in refused), first]
        gone = undone(checkpoints)
        for each in checkpoints:
            if each.kind == "call" and each.id not in gone and changed(each):
                if each.id not in refused:
                    return [each]
                self.passed_over.append(each)
        return []

    def _stored(self) -> list[Change]:
        return [
            Change(path, old and Entry(*old), new and Entry(*new))
            for path, old, new in self._history.database.setting("steps")
        ]


def _from(id: str, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    ids = [each.id for each in checkpoints]
    if (id := id.strip().lower()) not in ids:
        raise CheckpointError(f"there is no checkpoint {id}. `--list` shows those that are kept")
    *later, first = checkpoints[: ids.index(id) + 1]
    return [*(each for each in later if each.kind != "between"), first]
