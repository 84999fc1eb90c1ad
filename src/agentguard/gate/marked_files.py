"""Marks follow files from one session to the next, as an instruction saved in a note does."""

from __future__ import annotations

import time
from functools import partial

from agentguard.core.values import fingerprint
from agentguard.policy.engine.inputs import Evaluation, SessionSnapshot
from agentguard.store import records
from agentguard.store.protocol import Store
from agentguard.store.records import Record

_KIND = "marked_file"
_PASSED_ON = frozenset({"untrusted", "private"})
_DAY = 24 * 3600
_KEEP_DAYS = 30


def marks_of(store: Store, path: str) -> frozenset[str]:
    """What the sessions that wrote a file had read by then."""
    return _in_force(records.read(store, _KIND, fingerprint(path)))


def note_writes(store: Store, evaluation: Evaluation, session: SessionSnapshot) -> None:
    """For a call that is about to run."""
    paths = [path for each in evaluation.actions if each.kind == "write" for path in each.paths]
    marks = {m for m in _PASSED_ON if paths and (m in evaluation.marks or getattr(session, m))}
    for path in paths if marks else ():
        if not path.startswith("/dev/"):
            records.update(store, _KIND, fingerprint(path), partial(_with, marks))
    # One path in sixteen may sweep up, since a hook is a new process each time.
    if marks and fingerprint(paths[0])[0] == "0" and records.sweep_is_due(store, _KIND):
        records.prune(store, _KIND, lambda record: not _in_force(record))


def _with(marks: set[str], old: Record | None) -> Record:
    # By the day, so that writing a file again costs no commit.
    return {"version": 1, "marks": sorted(marks | _in_force(old)), "day": time.time() // _DAY}


def _in_force(record: Record | None) -> frozenset[str]:
    if record is None or record["day"] + _KEEP_DAYS < time.time() // _DAY:
        return frozenset()
    return frozenset(record["marks"])
