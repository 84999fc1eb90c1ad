"""Locks that a forked child never inherits in the middle of another thread's work."""

from __future__ import annotations

import os
import sys
import threading
import weakref

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_registering = threading.RLock()
_held: list[threading.RLock] = []


def fork_safe_lock() -> threading.RLock:
    """A lock that `os.fork` waits for. Hold it briefly, and take no other lock meanwhile.

    Giving the child a new lock would not do: SQLite's own account of who has the file locked is
    inherited too.
    """
    with _registering:
        _locks.add(lock := threading.RLock())
    return lock


def _acquire_all() -> None:
    _registering.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _registering.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
