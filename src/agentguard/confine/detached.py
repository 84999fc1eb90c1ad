"""Letting `agentguard exec` exit while its sandbox and background processes go on."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from agentguard.confine import shared
from agentguard.confine.commands import PASSED_SIGNALS


def run_detached(work: Callable[[], int], *, failed: int) -> NoReturn:
    """Do `work` in a process that belongs to nobody, and exit with its result, or with `failed`.

    Signals are passed on to it, and it is interrupted if this process is killed. It keeps none of
    the standard streams afterwards. Call this before any thread is started.
    """
    front, back = socket.socketpair()
    if child := os.fork():
        back.close()
        os.waitpid(child, 0)
        for name in PASSED_SIGNALS:
            if signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:
                signal.signal(number, lambda got, _: shared.tell(front, bytes([got])))
        code = b""
        with suppress(OSError):
            code = front.recv(1)
        os._exit(code[0] if code else failed)
    # Agents end a command by its process group or by its descendants, so this is neither.
    front.close()
    os.setsid()
    if os.fork():
        os._exit(0)
    done = threading.Event()
    signal.signal(signal.SIGALRM, lambda *_: None if done.is_set() else sys.exit(failed))
    threading.Thread(target=_follow, args=(back, threading.get_ident()), daemon=True).start()
    try:
        result = work()
    except SystemExit:
        result = failed
    done.set()
    sys.stdout.flush()
    sys.stderr.flush()
    with open(os.devnull, "r+b") as nothing:
        for stream in range(3):
            os.dup2(nothing.fileno(), stream)
    shared.tell(back, bytes([result]))
    shared.wait_for_all()
    sys.exit(0)


def _follow(front: socket.socket, main: int) -> None:
    with suppress(OSError):
        while number := front.recv(1):
            signal.pthread_kill(main, number[0])
    signal.pthread_kill(main, signal.SIGALRM)
