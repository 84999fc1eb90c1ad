"""The hash-chained log."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

from agentguard.audit import files
from agentguard.audit.chain import MAX_RECORD, NO_HASH, TRAILER_ROOM, Chain, Link, LogError, to_json
from agentguard.audit.events import EVENT_VERSION, Event
from agentguard.audit.locking import LogLock
from agentguard.core.errors import InputTooLarge


class JsonlSink:
    """An audit sink that appends events to a hash-chained file of JSON lines.

    Only the file's owner can read it. Any number of threads and processes may share a log, if they
    share its `key`. Used in a `with` block, the sink is closed at the end.

    Limits: without a key, whoever can write the file can compute a new chain. With or without one,
    records that are cut from the end show only against a head hash that was kept elsewhere.

    Args:
        path: The log file. It is created, with its folders, if it does not exist.
        key: A key with which to chain the records by HMAC-SHA-256. Use 32 random bytes, such as
            from `openssl rand -hex 32`. Space around it is ignored. To change the key, start
            another log.
        fsync: Whether to flush each event to the disk, so that it survives a power cut. Without
            this, an event survives the death of its process.
        max_bytes: The size at which the file is rotated. It is renamed to `NAME.N`, where N is the
            number of its last record, and the chain goes on in a new file.
        keep: How many rotated files stay. By default, all do. A file that a forwarder has yet to
            send always stays. When two or more stay for that reason, each rotation logs a warning
            that names the forwarder's cursor.

    Raises:
        ValueError: `path` is a URL, or `max_bytes` or `keep` is out of range.
        OSError: The log cannot be opened.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        key: bytes | str | None = None,
        fsync: bool = False,
        max_bytes: int = 64 << 20,
        keep: int | None = None,
    ) -> None:
        if max_bytes < 1 or (keep is not None and keep < 0):
            raise ValueError("max_bytes must be positive, and keep must not be negative")
        if "://" in os.fspath(path):  # Or its password would become the name of a folder.
            raise ValueError("JsonlSink takes a file's path. For a database, use PostgresSink")
        self._path = os.path.realpath(os.path.expanduser(path))
        self.paths = (self._path,)
        self._chain = Chain(key)
        self._fsync = fsync
        self._max_bytes = max_bytes
        self._keep = keep
        # The file's opening and size, and the last record's number and hash, as last seen. One
        # value, so that an interrupt cannot leave it half changed.
        self._head = (-1, -1, 0, NO_HASH)
        self._log = LogLock(self._path)
        self._reset()
        weakref.finalize(self, self._log.close).atexit = False
        _sinks.add(self)
        os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
        try:  # A log that cannot be continued should fail now, not at the first call.
            self._catch_up(*self._log.acquire())
            if os.stat(self._path).st_mode & 0o077:
                os.chmod(self._path, 0o600)
        finally:
            self._log.release()

    def emit(self, event: Event, /) -> None:
        """Append one event to the log.

        Args:
            event: The event to record.

        Raises:
            InputTooLarge: The event is larger than a record may be.
            ValueError: The event is empty.
            OSError: The log cannot be written.
        """
        data = to_json(event).encode()
        if not event:
            raise ValueError("an audit event cannot be empty")
        if len(data) > MAX_RECORD - TRAILER_ROOM:
            raise InputTooLarge(f"an audit event may take {MAX_RECORD >> 20} MiB at most")
        with self._threads:
            if self._writing:  # A signal handler has interrupted this thread's own write.
                self._deferred.append(data)
                return
            self._append(data)
            while self._deferred:
                self._append(self._deferred.pop(0))

    def close(self) -> None:
        """Release the file. A later event opens it again."""
        with self._threads:
            self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _reset(self) -> None:
        self._log.close()
        self._threads = threading.RLock()
        self._writing = False
        self._deferred: list[bytes] = []

    def _append(self, data: bytes) -> None:
        try:
            self._writing = True
            found = self._log.acquire()
            if found != self._head[:2] or not found[1]:
                self._catch_up(*found)
            if self._head[1] >= self._max_bytes:
                self._rotate()
            self._write(data)
        finally:
            try:
                self._log.release()
            finally:
                self._writing = False

    def _write(self, data: bytes) -> None:
        opening, size, seq, prev = self._head
        line, digest = self._chain.seal(data, seq + 1, prev)
        file = self._log.file
        written = file.write(line)
        while written < len(line):  # On a full disk, the second try raises the cause.
            written += file.write(line[written:])
        self._head = (opening, size + written, seq + 1, digest)
        if self._fsync:
            os.fsync(file.fileno())

    def _note(self, outcome: str, **details: object) -> None:
        """Record something that happened to the log itself."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        note = {"version": EVENT_VERSION, "id": os.urandom(16).hex(), "time": now}
        self._write(to_json({**note, "kind": "log", "outcome": outcome, **details}).encode())

    def _catch_up(self, opening: int, size: int) -> None:
        """Find the head of a file that another writer may have changed, or died in."""
        file = self._log.file
        whole = next(files.line_ends(file, size), 0)
        if whole < size and (link := files.link_at(file, size)):
            whole = size = size + file.write(b"\n")  # Only the line break was missing.
        else:
            link = files.last_link(file, whole)
        fragment = b""
        if whole < size:
            file.seek(whole)
            fragment = file.read(files.FRAGMENT_KEPT)
        older = []
        if link is None:
            if whole or not files.could_be_torn(fragment):
                raise LogError(f"{self._path} holds something other than an audit log")
            older = files.rotated(self._path)
            link = self._last_rotated(older[-1]) if older else None
            self._sync_folder()
        if link and link.label != self._chain.label:
            cause = self._chain.mismatch(link.label)
            raise LogError(f"{self._path} {cause}. Use the same key, or start another log")
        # If records that this sink has seen are gone, going on from them leaves a gap to find.
        seq, digest = self._head[2:]
        if link and link.seq >= seq:
            seq, digest = link.seq, link.hash
        self._head = (opening, whole, seq, digest)
        if fragment:  # It moves into a record, so that every line of the log stays JSON.
            file.truncate(whole)
            self._note("torn", fragment=fragment.decode("latin-1"))
        if older:
            self._prune(older)

    def _last_rotated(self, last: int) -> Link | None:
        with open(files.rotated_name(self._path, last), "rb") as file:
            return files.last_link(file, file.seek(0, os.SEEK_END))

    def _rotate(self) -> None:
        """Whoever first locks the new file carries the chain over, so a death here is safe."""
        target = files.rotated_name(self._path, self._head[2])
        if os.path.lexists(target):
            return
        with suppress(PermissionError):  # On Windows, a reader has it open: try again later.
            self._log.rename(target)
        self._log.release()
        self._catch_up(*self._log.acquire())

    def _prune(self, older: list[int]) -> None:
        if self._keep is None:
            return
        sent = files.sent_through(self._path, self._head[2])
        excess = older[: max(0, len(older) - self._keep)]
        spare = [last for last in excess if all(last <= seq for seq in sent.values())]
        if len(excess) - len(spare) > 1:  # A forwarder that keeps up may be one file behind.
            import logging  # Slow to load, and seldom needed.

            logging.getLogger("agentguard").warning(
                "%d audit files past `keep` stay until the forwarder of %s has sent them. "
                "If that collector is retired, delete the cursor.",
                len(excess) - len(spare),
                min(sent, key=sent.__getitem__),
            )
        if not spare:
            return
        # Said in the chain, and first, so that retention can be told from tampering.
        self._note("pruned", through=spare[-1])
        os.fsync(self._log.file.fileno())
        with suppress(OSError):  # What stays goes at the next rotation.
            for last in spare:
                os.unlink(files.rotated_name(self._path, last))

    def _sync_folder(self) -> None:
        if self._fsync and sys.platform != "win32":
            folder = os.open(os.path.dirname(self._path), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


_sinks: weakref.WeakSet[JsonlSink] = weakref.WeakSet()


def _after_fork() -> None:
    # A child shares its parent's open files, and a lock on a shared file excludes neither.
    for sink in _sinks:
        sink._reset()  # noqa: SLF001


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
