"""Passing a command's output on as it comes, a line at a time, with secrets taken out."""

from __future__ import annotations

import os
import re
import select
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

from agentguard.confine.streams import CHUNK, discard_all
from agentguard.confine.supervise import Job, Stream

TAIL = 16 * 1024
_MAX_HELD = 1 << 20
_MAX_KEY = 16 * 1024
_OPEN_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?!.*-----END )", re.DOTALL)


class Relay:
    """A pipe for the command to write to. What arrives after `finish` is discarded."""

    def __init__(self, target: int, clean: Callable[[bytes], bytes]) -> None:
        self._target, self._clean = target, clean
        self._source, self.descriptor = os.pipe()
        # A background process may keep the pipe open, so its end cannot mark the command's.
        self._mark = os.urandom(16).hex().encode()
        self._passed_on = threading.Event()
        self._tail = b""
        threading.Thread(target=self._run, name="agentguard-output", daemon=True).start()

    def finish(self) -> bytes:
        """Waits until all that has been written so far is passed on, and returns its end."""
        if self.descriptor >= 0:
            with suppress(BrokenPipeError):
                _write_all(self.descriptor, self._mark)
            os.close(self.descriptor)
            self.descriptor = -1
        self._passed_on.wait()
        return self._tail

    def _run(self) -> None:
        held, found = b"", b""
        try:
            while not found and (data := os.read(self._source, CHUNK)):
                held, found, _ = (held + data).partition(self._mark)
                cut = len(held) if found else self._safe_cut(held)
                ready, held = self._clean(held[:cut]), held[cut:]
                self._tail = (self._tail + ready)[-TAIL:]
                _write_all(self._target, ready)
        except OSError:  # The reader has gone, and the command must learn of it.
            os.close(self._source)
            return
        finally:
            self._passed_on.set()
        discard_all(self._source)

    def _safe_cut(self, held: bytes) -> int:
        """How much can go without a secret being cut in two."""
        cut = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        if key := _OPEN_KEY.search(held, max(0, cut - _MAX_KEY), cut):
            cut = held.rfind(b"\n", 0, key.start()) + 1
        if len(held) - cut > _MAX_HELD:
            cut = held.rfind(b" ", -_MAX_KEY) + 1 or len(held) - len(self._mark)
        return cut


def relay_streams(job: Job, clean: Callable[[bytes], bytes]) -> dict[str, Relay]:
    """Put a relay before each stream that is neither captured nor dropped."""
    relays: dict[str, Relay] = {}
    out, err = _descriptor(job.stdout, 1), _descriptor(job.stderr, 2)
    if out is not None:
        relays["stdout"] = Relay(out, clean)
        job.stdout = relays["stdout"].descriptor
    if out is not None and err is not None and os.path.sameopenfile(out, err):
        job.stderr = subprocess.STDOUT  # so that their lines keep their order
    elif err is not None:
        relays["stderr"] = Relay(err, clean)
        job.stderr = relays["stderr"].descriptor
    return relays


def _descriptor(stream: Stream, default: int) -> int | None:
    number = default if stream is None else stream if isinstance(stream, int) else stream.fileno()
    return number if number >= 0 else None


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # Node hands its children such pipes.
            poll = select.poll()
            poll.register(descriptor, select.POLLOUT)
            poll.poll()
