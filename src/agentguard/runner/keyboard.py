"""Sharing the terminal between the Esc key and the prompts.

One thread reads every key. It passes the lines that are typed at a prompt on to a
`TerminalApprover`, through a private pseudo-terminal, so neither can take the other's keys.
"""

from __future__ import annotations

import codecs
import os
import re
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from unicodedata import east_asian_width

from agentguard.approval import Answer, Request, TerminalApprover

ESC = "\x1b"

# Arrows, function keys and Alt combinations also begin with Esc, but the rest follows at once.
_KEY = re.compile(r"\x1b(?:\[\[?[0-?]*[ -/]*[@-~]?|O.?|[^\x1b])?|.", re.DOTALL)
_SEQUENCE_SECONDS = 0.1
_MAX_LINE = 250  # In UTF-8, within what any system's terminal takes as one line.


class Keyboard:
    """An approver that, inside `watching`, also listens for Esc."""

    def __init__(self) -> None:
        self._approver = TerminalApprover()
        self._request: Request | None = None
        self._line = ""
        self._one_prompt, self._typing = threading.Lock(), threading.Lock()

    def __call__(self, request: Request) -> Answer:
        with self._one_prompt:
            with self._typing:
                self._line, self._request = "", request
            try:
                return self._approver(request)
            finally:
                self._request = None

    @contextmanager
    def watching(self, on_escape: Callable[[], object]) -> Iterator[bool]:
        """Gives whether Esc works. However the block ends, the terminal is put back as it was."""
        if not _in_foreground():
            yield False
            return
        with ExitStack() as stack:
            stack.enter_context(_single_keys(sys.stdin.fileno()))
            ours, theirs = os.openpty()
            stack.callback(os.close, ours)
            _without_echo(theirs)
            lines = stack.enter_context(open(theirs, encoding="utf-8"))
            self._approver = TerminalApprover(input=lines)
            stack.callback(setattr, self, "_approver", TerminalApprover())
            done = threading.Event()
            reader = threading.Thread(target=self._read, args=(ours, on_escape, done), daemon=True)
            reader.start()
            stack.callback(reader.join)
            stack.callback(done.set)
            yield True

    def settle(self) -> None:
        """Wait for a prompt that was withdrawn to say so, lest its words mix with what follows."""
        request = self._request
        if request and request.withdrawn.is_set() and self._one_prompt.acquire(timeout=1):
            self._one_prompt.release()

    def _read(self, lines: int, on_escape: Callable[[], object], done: threading.Event) -> None:
        with suppress(OSError, EOFError):  # The terminal has gone.
            for keys in _keys(done):
                if ESC in keys:
                    on_escape()
                    continue
                # No new prompt opens meanwhile, so what was typed ahead cannot answer it.
                with self._typing:
                    for key in keys if self._request else ():
                        self._type(key, lines)

    def _type(self, key: str, lines: int) -> None:
        echo = ""
        if key in ("\n", "\r"):
            line, self._line = self._line, ""
            print(file=sys.stderr, flush=True)
            os.write(lines, f"{line}\n".encode())
        elif key in ("\x7f", "\b", "\x15"):  # Backspace, and Ctrl-U for the whole line.
            kept = "" if key == "\x15" else self._line[:-1]
            gone, self._line = self._line[len(kept) :], kept
            echo = "\b \b" * sum(1 + (east_asian_width(c) in "WF") for c in gone)
        elif key.isprintable() and len(self._line) < _MAX_LINE:
            self._line += (echo := key)
        print(echo, end="", file=sys.stderr, flush=True)


def _keys(done: threading.Event) -> Iterator[list[str]]:
    terminal = sys.stdin.fileno()
    decode = codecs.getincrementaldecoder(sys.stdin.encoding)("replace").decode
    keys: list[str] = []
    while not done.is_set():
        if select.select([terminal], [], [], _SEQUENCE_SECONDS)[0]:
            if not (typed := os.read(terminal, 1024)):
                raise EOFError
            keys = _KEY.findall("".join(keys) + decode(typed))
            # The last may be the start of a sequence whose rest is on its way.
            ready = len(keys) - (bool(keys) and keys[-1].startswith(ESC))
        else:
            ready = len(keys)
        yield keys[:ready]
        del keys[:ready]


def _in_foreground() -> bool:
    """A background job that touched the terminal would be suspended."""
    if os.name != "posix" or not sys.stdin or not sys.stdin.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # Not our controlling terminal, so there is no job control.
        return True


@contextmanager
def _single_keys(terminal: int) -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        # No Ctrl-Z: commands would run on, with nothing to hold them to their limits.
        mode = termios.tcgetattr(terminal)
        mode[tty.CC][termios.VSUSP] = bytes([os.fpathconf(terminal, "PC_VDISABLE")])
        termios.tcsetattr(terminal, termios.TCSANOW, mode)
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


def _without_echo(terminal: int) -> None:
    import termios
    import tty

    mode = termios.tcgetattr(terminal)
    mode[tty.LFLAG] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSANOW, mode)
