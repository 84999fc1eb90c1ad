"""The one reader of the terminal's keys, shared by prompts and the watch for Esc.

A prompt reads the keys while it is open. During `watch_for_escape`, a thread reads them the rest
of the time, so that neither can take the other's keys.
"""

from __future__ import annotations

import codecs
import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO
from unicodedata import east_asian_width

ESC = "\x1b"

# Arrows, function keys and Alt combinations also begin with Esc, but the rest follows at once.
_KEY = re.compile(r"\x1b(?:\[\[?[0-?]*[ -/]*[@-~]?|O.?|[^\x1b])?|.", re.DOTALL)
_POLL_SECONDS = 0.1

_reading = threading.Lock()
_on_escape: dict[int, Callable[[], object]] = {}
"""By the descriptor of each terminal that is being watched."""

if sys.platform == "win32":
    import msvcrt

    def _has_input(terminal: TextIO, seconds: float) -> bool:
        if not msvcrt.kbhit():
            time.sleep(seconds / 10)  # The console cannot be waited on.
        return msvcrt.kbhit()

    def _take(terminal: TextIO) -> bytes:
        return msvcrt.getwch().encode(terminal.encoding, "replace")

    def _flush(terminal: TextIO) -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

    @contextmanager
    def _single_keys(terminal: TextIO) -> Iterator[bool]:
        yield False

else:
    import select
    import termios
    import tty

    def _has_input(terminal: TextIO, seconds: float) -> bool:
        return bool(select.select([terminal], [], [], seconds)[0])

    def _take(terminal: TextIO) -> bytes:
        if not (typed := os.read(terminal.fileno(), 4096)):
            raise EOFError("the terminal's input ended")
        return typed

    def _flush(terminal: TextIO) -> None:
        termios.tcflush(terminal, termios.TCIFLUSH)

    @contextmanager
    def _single_keys(terminal: TextIO) -> Iterator[bool]:
        """Have each key arrive at once and unechoed. Gives whether that could be done."""
        in_foreground = True
        with suppress(OSError):  # Not our controlling terminal, so there is no job control.
            in_foreground = os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        if not in_foreground:  # A background job that touched the terminal would be suspended.
            yield False
            return
        before = termios.tcgetattr(terminal)
        try:
            tty.setcbreak(terminal.fileno())
            # No Ctrl-Z: commands would run on, with nothing to hold them to their limits.
            mode = termios.tcgetattr(terminal)
            mode[tty.CC][termios.VSUSP] = bytes([os.fpathconf(terminal.fileno(), "PC_VDISABLE")])
            termios.tcsetattr(terminal, termios.TCSANOW, mode)
            yield True
        finally:
            with suppress(termios.error):
                termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


class Keyboard:
    """Reads lines in a way that can be given up. Only one is open at a time."""

    def __init__(self, terminal: TextIO, output: TextIO) -> None:
        self._terminal, self._output = terminal, output
        self._decode = codecs.getincrementaldecoder(terminal.encoding)("replace").decode
        self._typed: deque[str] = deque()

    def __enter__(self) -> Keyboard:
        """What was typed for an earlier prompt, or for none, must not answer this one."""
        if self._terminal.fileno() not in _on_escape:
            _flush(self._terminal)
        _reading.acquire()
        try:
            while self.keys(0):  # Read, not flushed, since Esc may be among them.
                pass
        except BaseException:
            _reading.release()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        _reading.release()

    def keys(self, seconds: float) -> list[str]:
        """The keys that are pressed within `seconds`. None at all if a watched Esc is one."""
        keys: list[str] = []
        while _has_input(self._terminal, seconds):
            keys = _KEY.findall("".join(keys) + self._decode(_take(self._terminal)))
            if not keys or not keys[-1].startswith(ESC):
                break
            seconds = _POLL_SECONDS  # The rest of a sequence may be on its way.
        if ESC in keys and (on_escape := _on_escape.get(self._terminal.fileno())):
            on_escape()
            return []
        return keys

    def read_line(self, give_up: Callable[[], bool]) -> str | None:
        """The next line, or None if `give_up` comes first. Raises EOFError if input ends."""
        line = ""
        while not give_up():
            if not self._typed:
                self._typed += self.keys(_POLL_SECONDS)
            elif (key := self._typed.popleft()) in ("\n", "\r"):
                self._echo("\n")
                return line
            elif key in ("\x7f", "\b", "\x15"):  # Backspace, and Ctrl-U for the whole line.
                kept = "" if key == "\x15" else line[:-1]
                gone, line = line[len(kept) :], kept
                self._echo("\b \b" * sum(1 + (east_asian_width(c) in "WF") for c in gone))
            elif key.isprintable():
                line += key
                self._echo(key)
        return None

    def _echo(self, text: str) -> None:
        """A POSIX terminal that is not being watched echoes and edits each line by itself."""
        if sys.platform == "win32" or self._terminal.fileno() in _on_escape:
            print(text, end="", file=self._output, flush=True)


@contextmanager
def watch_for_escape(on_escape: Callable[[], object]) -> Iterator[bool]:
    """Gives whether Esc works. However the block ends, the terminal is put back as it was."""
    terminal, done = sys.stdin, threading.Event()

    def watch() -> None:
        keyboard = Keyboard(terminal, sys.stderr)
        with suppress(OSError, EOFError):  # The terminal has gone.
            while not done.is_set():
                if not _has_input(terminal, _POLL_SECONDS):
                    continue
                if not _reading.acquire(blocking=False):
                    time.sleep(_POLL_SECONDS)  # The open prompt takes these keys.
                    continue
                try:
                    keyboard.keys(0)
                finally:
                    _reading.release()

    if not terminal or not terminal.isatty():
        yield False
        return
    with _single_keys(terminal) as possible:
        if not possible:
            yield False
            return
        _on_escape[terminal.fileno()] = on_escape
        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield True
        finally:
            done.set()
            watcher.join()
            del _on_escape[terminal.fileno()]
