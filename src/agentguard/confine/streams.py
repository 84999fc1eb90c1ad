"""Feeding a process its input and collecting its output, up to a limit."""

from __future__ import annotations

import os
import select
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import IO

from agentguard.confine.libc import pidfd_open

CHUNK = 256 * 1024


def discard_all(pipe: int) -> None:
    """Read a pipe to its end. If it were closed, a server would die of its next log line."""
    os.set_blocking(pipe, True)
    while os.read(pipe, CHUNK):
        pass
    os.close(pipe)


class Streams:
    """The portable way, with a thread for each pipe."""

    def __init__(self, process: subprocess.Popen[bytes], data: bytes | None, limit: int) -> None:
        self._process, self._room, self._data = process, limit, memoryview(data or b"")
        self._output = {pipe: bytearray() for pipe in (process.stdout, process.stderr) if pipe}
        self.overflowed = False

    def start(self, watched: Mapping[int, Callable[[], bool]]) -> None:
        jobs: list[Callable[[], None]] = [partial(self._read_all, pipe) for pipe in self._output]
        if stdin := self._process.stdin:
            jobs.append(partial(self._write_all, stdin))
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def wait(self, seconds: float) -> None:
        """Return soon after the process has ended, or after `seconds` at the latest."""
        time.sleep(min(seconds, 0.005))

    def close(self, *, discard_more: bool = False) -> None:
        """Take what is left in the pipes. With `discard_more`, processes may go on writing."""
        for thread in self._threads:
            thread.join(1)

    def output(self, pipe: IO[bytes] | None) -> bytes | None:
        return bytes(self._output[pipe]) if pipe else None

    def _read(self, pipe: IO[bytes]) -> bool:
        data = os.read(pipe.fileno(), CHUNK)
        self._output[pipe] += data[: max(0, self._room)]
        self._room -= len(data)
        self.overflowed = self._room < 0
        return bool(data) and not self.overflowed

    def _read_all(self, pipe: IO[bytes]) -> None:
        with pipe:
            while self._read(pipe):
                pass

    def _write_all(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while self._data:
                self._data = self._data[pipe.write(self._data) :]


class PolledStreams(Streams):
    """On Linux, one poll for the pipes, the end of the process and what a back end watches."""

    def start(self, watched: Mapping[int, Callable[[], bool]]) -> None:
        self._poll = select.poll()
        self._handlers = dict(watched)
        self._handlers |= {pipe.fileno(): partial(self._read, pipe) for pipe in self._output}
        self._ended = None
        with suppress(OSError):  # Without a pidfd, the next tick notices.
            self._ended = pidfd_open(self._process.pid)
            self._handlers[self._ended] = bool
        for descriptor in self._handlers:
            self._poll.register(descriptor, select.POLLIN)
        if stdin := self._process.stdin:
            os.set_blocking(stdin.fileno(), False)
            self._handlers[stdin.fileno()] = partial(self._write, stdin)
            self._poll.register(stdin, select.POLLOUT)

    def wait(self, seconds: float) -> None:
        for descriptor, events in self._poll.poll(seconds * 1000):
            if events == select.POLLHUP or not self._handlers[descriptor]():
                self._poll.unregister(descriptor)

    def close(self, *, discard_more: bool = False) -> None:
        for pipe in self._output:
            kept = os.dup(pipe.fileno()) if discard_more else None
            os.set_blocking(pipe.fileno(), False)
            with suppress(BlockingIOError):
                self._read_all(pipe)
            if kept is not None:
                threading.Thread(target=discard_all, args=(kept,), daemon=True).start()
        if self._process.stdin:
            self._process.stdin.close()
        if self._ended is not None:
            os.close(self._ended)

    def _write(self, pipe: IO[bytes]) -> bool:
        try:
            self._data = self._data[pipe.write(self._data[:CHUNK]) or 0 :]
        except BrokenPipeError:
            self._data = self._data[:0]
        if not self._data:
            pipe.close()
        return not pipe.closed
