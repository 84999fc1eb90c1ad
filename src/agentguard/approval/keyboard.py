"""Reading a line from the terminal in a way that can be given up."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import TextIO

_POLL_SECONDS = 0.05

if sys.platform == "win32":
    import msvcrt

    def discard_typed(terminal: TextIO) -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

    def read_line(terminal: TextIO, give_up: Callable[[], bool]) -> str | None:
        line = ""
        while not give_up():
            if not msvcrt.kbhit():
                time.sleep(_POLL_SECONDS)
            elif (key := msvcrt.getwche()) == "\r":
                msvcrt.putwch("\n")
                return line
            else:
                line = line[:-1] if key == "\b" else line + key
        return None

else:
    import select
    import termios

    def discard_typed(terminal: TextIO) -> None:
        termios.tcflush(terminal, termios.TCIFLUSH)

    def read_line(terminal: TextIO, give_up: Callable[[], bool]) -> str | None:
        """The next line, or None if `give_up` comes first. Raises EOFError if input ends."""
        line = b""
        while not line.endswith(b"\n"):
            if give_up():
                return None
            if select.select([terminal], [], [], _POLL_SECONDS)[0]:
                if not (typed := os.read(terminal.fileno(), 1)):
                    raise EOFError("the terminal's input ended")
                line += typed
        return line.decode(terminal.encoding, "replace").rstrip("\r\n")
