"""A process on a pseudo-terminal of its own."""

import os
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import eventually

termios = pytest.importorskip("termios")

# Opening a terminal makes it a new session's own, so that Ctrl-C becomes a signal.
_START = """
import os, signal, sys
os.close(os.open(os.ttyname(0), os.O_RDWR))
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


class Terminal:
    def __init__(self, process, ours):
        self.process, self._ours, self._shown, self._seen = process, ours, b"", 0
        self._open = True

    @property
    def text(self):
        while self._open and select.select([self._ours], [], [], 0)[0]:
            self._shown += os.read(self._ours, 65536)
        return self._shown.decode(errors="replace")

    def expect(self, text):
        eventually(lambda: self.process.poll() is not None or text in self.text[self._seen :], 120)
        assert text in self.text[self._seen :], self.text
        self._seen = self.text.index(text, self._seen) + len(text)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def wait(self):
        eventually(lambda: self.text and self.process.poll() is not None, 120)
        assert "Traceback" not in self.text, self.text
        self._open = False
        return self.process.returncode


@contextmanager
def on_terminal(*arguments, **options):
    """Runs Python with these arguments, and checks that it leaves the terminal as it was."""
    ours, theirs = os.openpty()
    before = termios.tcgetattr(theirs)
    process = subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, arguments)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        **options,
    )
    try:
        yield Terminal(process, ours)
        assert termios.tcgetattr(theirs) == before
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
