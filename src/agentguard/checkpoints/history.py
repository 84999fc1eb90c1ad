"""Which call lies between which two states of the workspace, and keeping that within its space."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from agentguard.checkpoints import database
from agentguard.checkpoints.scan import Limits, scan
from agentguard.checkpoints.trees import OUTSIDE, Change, Entry, Trees, ancestors, kind_of

MAX_CHECKPOINTS = 2_000
ALL_WORKSPACES_BYTES = 10 << 30
_MAX_PARALLEL = 100
_WAIT_SECONDS = 120


@dataclass
class Checkpoint:
    kind: Literal["call", "between", "undo"]
    """`between` holds what changed while no call was running."""
    label: str
    before: Entry | None
    after: Entry | None = None
    state: Literal["open", "overtaken", "ended"] = "open"
    """`overtaken`: its end has not been seen, and `after` is from the start of the next."""
    key: str = ""
    """What the caller knows the call by."""
    paths: list[str] | None = None
    """The only ones that it can have changed, with the folders above them."""
    asked: bool = False
    """The agent has put the call to its user, so it may never have run."""
    undoes: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    time: float = field(default_factory=time.time)


@contextmanager
def opened(
    workspace: str, limits: Limits | None = None, *, seconds: float | None = None
) -> Iterator[History]:
    """A workspace's history, locked. Without `limits`, those of its last checkpoint hold.

    Raises:
        CheckpointError: It cannot be used, or the work takes more than `seconds`.
    """
    deadline = None if seconds is None else time.monotonic() + seconds
    with database.opened(workspace, wait=seconds or _WAIT_SECONDS) as held:
        yield History(held, workspace, limits, deadline)


class History:
    def __init__(
        self, held: database.Database, root: str, limits: Limits | None, deadline: float | None
    ) -> None:
        self.database, self.trees, self.root = held, Trees(held), root
        self._deadline, self._size_at_start = deadline, held.size()
        stored = held.setting("limits")
        known = Limits(stored[0], stored[1], tuple(stored[2]), *stored[3:]) if stored else None
        if limits is None and known is None:
            raise database.CheckpointError(f"{root} has no checkpoints")
        self.limits = limits or known or Limits(0, 0)
        # Several guards may serve one workspace, each with a log of its own.
        own = (*self.limits.own_files, *(known.own_files if known else ()))
        inside = (os.path.realpath(path) for path in (*own, os.path.dirname(held.path)))
        files = sorted({path for path in inside if path.startswith(os.path.join(root, ""))})
        # A command may have wrecked the very files that lead to the repository.
        git_dir = self.limits.git_dir or (known.git_dir if known else None)
        self.limits = self.limits._replace(own_files=tuple(files), git_dir=git_dir)
        if self.limits != known:
            held.set_setting("limits", self.limits)
            held.execute("UPDATE folders SET stamp = NULL")

    def begin(
        self,
        key: str,
        label: str,
        paths: Iterable[str] | None = None,
        *,
        instead_of: Checkpoint | None = None,
        asked: bool = False,
    ) -> Checkpoint:
        """Take the checkpoint for a call that is about to run, which may change only `paths`."""
        if instead_of:
            self.withdraw(instead_of)
        only = None if paths is None else sorted({e for p in paths for e in (p, *ancestors(p))})
        last = next(self.newest_first(), None)
        now = self.scan(whole=True, only=None if last and last.state == "open" else only)
        self.catch_up(now)
        self.save(checkpoint := Checkpoint("call", label, now, key=key, paths=only, asked=asked))
        self._trim()
        return checkpoint

    def unended(self, key: str) -> Checkpoint | None:
        """The newest call of that key, unless it has ended."""
        found = next((e for e in islice(self.newest_first(), _MAX_PARALLEL) if e.key == key), None)
        return found if found and found.state != "ended" else None

    def end(self, checkpoint: Checkpoint) -> list[Change]:
        """Note how a call has left the workspace, and return what it changed."""
        checkpoint.after, checkpoint.state = self.scan(only=checkpoint.paths), "ended"
        self.save(checkpoint)
        self._trim()
        return list(self.changes(checkpoint))

    def withdraw(self, checkpoint: Checkpoint) -> None:
        """The call has not run, so whatever changes from its checkpoint on is not its doing."""
        checkpoint.after, checkpoint.state = checkpoint.before, "ended"
        self.save(checkpoint)

    def scan(self, *, whole: bool = False, only: list[str] | None = None) -> Entry | None:
        seconds = self._deadline and self._deadline - time.monotonic()
        return scan(
            self.trees, self.root, self.limits, whole=whole, only=only and {*only}, seconds=seconds
        )

    def catch_up(self, now: Entry | None) -> None:
        """Account for what has changed since the newest checkpoint."""
        last = next(self.newest_first(), None)
        if last and last.state == "open":
            last.after, last.state = now, "overtaken"
            self.save(last)
        elif last and last.after != now:
            self.save(Checkpoint("between", "", last.after, now, "ended"))

    def changes(self, checkpoint: Checkpoint) -> Iterator[Change]:
        if checkpoint.state == "open":
            return iter(())
        changes = self.trees.changes(checkpoint.before, checkpoint.after)
        if not all(self.trees.find(top, OUTSIDE) for top in (checkpoint.before, checkpoint.after)):
            changes = (each for each in changes if each.path.partition("/")[0] != OUTSIDE)
        only = None if checkpoint.paths is None else set(checkpoint.paths)
        return (change for change in changes if only is None or change.path in only)

    def changed_anything(self, checkpoint: Checkpoint) -> bool:
        return any(map(matters, self.changes(checkpoint)))

    def newest_first(self) -> Iterator[Checkpoint]:
        rows = self.database.execute("SELECT fields FROM checkpoints ORDER BY number DESC")
        for (text,) in rows:
            fields = json.loads(text)
            states = {name: fields[name] and Entry(*fields[name]) for name in ("before", "after")}
            yield Checkpoint(**fields | states)

    def save(self, checkpoint: Checkpoint) -> None:
        self.database.execute(
            "INSERT INTO checkpoints (id, fields) VALUES (?, ?)"
            " ON CONFLICT (id) DO UPDATE SET fields = excluded.fields",
            (checkpoint.id, json.dumps(vars(checkpoint))),
        )

    def _trim(self) -> None:
        held, most = self.database, self.limits.max_bytes
        (count,) = held.execute("SELECT count(*) FROM checkpoints").fetchone()
        if held.size() > most or count > MAX_CHECKPOINTS:
            # To below the limits, so that this is not needed again at the next call.
            self._keep_newest(MAX_CHECKPOINTS * 9 // 10, most * 8 // 10)
        if count == 1 or held.size() >> 24 > self._size_at_start >> 24:
            held.commit()
            database.drop_other_workspaces(held.path, max(most, ALL_WORKSPACES_BYTES))

    def _keep_newest(self, count: int, max_bytes: int) -> None:
        execute = self.database.execute
        sizes = dict(execute("SELECT id, length(data) FROM objects"))
        live: dict[str, None] = {}
        known = [Entry("folder", 0, tree) for (tree,) in execute("SELECT tree FROM folders")]
        total = self._mark(known, live, sizes)
        # Those back to the last change stay whatever they take, or its undo would be lost.
        needed, kept = True, 0
        for checkpoint in list(self.newest_first())[:count]:
            marked = len(live)
            added = self._mark([checkpoint.before, checkpoint.after], live, sizes)
            if added and not needed and total + added > max_bytes:
                while len(live) > marked:
                    live.popitem()
                break
            total, kept = total + added, kept + 1
            needed = needed and not (
                checkpoint.kind == "call" and self.changed_anything(checkpoint)
            )
        newest = "SELECT number FROM checkpoints ORDER BY number DESC LIMIT ?"
        execute(f"DELETE FROM checkpoints WHERE number NOT IN ({newest})", (kept,))
        for id in sizes.keys() - live.keys():
            execute("DELETE FROM objects WHERE id = ?", (id,))

    def _mark(
        self, entries: Iterable[Entry | None], live: dict[str, None], sizes: dict[str, int]
    ) -> int:
        """Add the objects that some entries need, and return the size of those that are new."""
        added, pending = 0, list(entries)
        while pending:
            if not (entry := pending.pop()) or entry.kind not in ("file", "folder"):
                continue
            # Apart from its object, since a file may hold the very bytes of a tree.
            if entry.kind == "folder" and f"tree {entry.content}" not in live:
                live[f"tree {entry.content}"] = None
                pending += self.trees.children(entry).values()
            for id in database.piece_ids(entry.content):
                added += 0 if id in live else sizes.get(id, 0)
                live[id] = None
        return added


def matters(change: Change) -> bool:
    """Whether it is more than a rebuildable folder that comes or goes."""
    return not {kind_of(change.old), kind_of(change.new)} <= {None, "rebuildable"}
