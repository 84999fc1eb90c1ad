"""The process that keeps a session's sandbox alive between commands, and removes it afterwards.

It runs as a script, so it imports only the standard library. Under bubblewrap it is process 1 of
the namespaces that commands join. It knows nothing of the policy, and runs no command.

A client connects and sends one byte, the kind of its connection. The answer is `VERSION`, with
descriptors for a command: a listening socket for its proxy, then the `NAMESPACES`.
"""

from __future__ import annotations

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

VERSION = b"1"
NAMESPACES = ("user", "net", "pid", "mnt")

COMMAND = b"c"
"""A command is running, so the sandbox is not idle."""
BACKGROUND = b"b"
"""Sent later on that connection: only processes that the command left behind are running."""
FINISHED = b"f"
"""Sent last on it: all the command's processes are gone."""
OWNER = b"o"
"""The sandbox ends when this connection closes."""
END = b"e"

_ENDING_SECONDS = 5
_IDLE_NOTE = (
    "The session's sandbox had been idle for {:g} seconds, and was ended with its background"
    " processes. $TMPDIR and $HOME are empty again.\n"
)
_LOST_NOTE = "The sandbox's processes were ended, as the program that supervised them was killed.\n"


def remove_folder(folder: str) -> None:
    """Never through a link, which a command can put in its place if a root holds it."""
    with suppress(OSError):
        return os.rmdir(folder)
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # The command has locked a folder, or nested them too deep.
        script = 'find "$1" -type d ! -perm -700 -exec chmod u+rwx {} ";"; rm -rf "$1"'
        subprocess.run(["/bin/sh", "-c", script, "sh", folder], env={}, capture_output=True)


def leave_note(folder: str, line: str) -> None:
    """For the next command's result. It lies beside the folder, which it may outlast."""
    with suppress(OSError), open(f"{folder}.notes", "a", encoding="utf-8") as file:
        file.write(line)


class Keeper:
    def __init__(self, listener: socket.socket, folder: str, idle_seconds: float) -> None:
        self._listener, self._folder, self._idle_seconds = listener, folder, idle_seconds
        # bubblewrap mounts the sandbox's own /proc here. Under Landlock there is none.
        self._proc = f"{os.path.dirname(folder)}/proc"
        self._has_namespaces = os.getpid() == 1 and os.path.realpath(f"{self._proc}/self") == (
            f"{self._proc}/1"
        )
        self._clients: dict[socket.socket, bytes] = {}

    def run(self) -> None:
        try:
            self._serve()
        finally:
            self._end_processes()
            # Renamed first, so that the session's next sandbox can start meanwhile.
            with suppress(OSError):
                os.rename(self._folder, old := f"{self._folder}.{os.urandom(4).hex()}")
                remove_folder(old)
            self._listener.close()
            for client in self._clients:
                client.close()

    def _serve(self) -> None:
        deadline = time.monotonic() + self._idle_seconds
        while True:
            busy, poll = COMMAND in self._clients.values(), select.poll()
            sockets = {each.fileno(): each for each in (self._listener, *self._clients)}
            for number in sockets:
                poll.register(number, select.POLLIN)
            ready = poll.poll(None if busy else 1000 * min(60, max(0, deadline - time.monotonic())))
            if busy:
                deadline = time.monotonic() + self._idle_seconds
            elif not ready and time.monotonic() >= deadline:
                return leave_note(self._folder, _IDLE_NOTE.format(self._idle_seconds))
            for number, _ in ready:
                if sockets[number] is self._listener:
                    self._clients[self._listener.accept()[0]] = b""
                elif not self._hear(sockets[number]):
                    return None

    def _hear(self, client: socket.socket) -> bool:
        """False if the sandbox is to end."""
        was, kind = self._clients[client], b""
        with suppress(OSError):
            kind = client.recv(1)
        if kind == END or (was == OWNER and not kind):
            return False
        if kind:
            self._clients[client] = kind
            if not was:
                with suppress(OSError):
                    self._greet(client, kind)
            return True
        del self._clients[client]
        client.close()
        if was in (COMMAND, BACKGROUND) and self._end_processes():
            # Nobody would hold them to the limits, or see what they create.
            leave_note(self._folder, _LOST_NOTE)
        return True

    def _greet(self, client: socket.socket, kind: bytes) -> None:
        with ExitStack() as stack:
            descriptors = []
            if kind == COMMAND and self._has_namespaces:
                proxy = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                files = [stack.enter_context(open(f"/proc/self/ns/{n}", "rb")) for n in NAMESPACES]
                descriptors = [proxy.fileno(), *(file.fileno() for file in files)]
            socket.send_fds(client, [VERSION], descriptors)

    def _end_processes(self) -> bool:
        """Whether there were any. In the sandbox's namespace, no id names a process outside it."""
        found, deadline = False, time.monotonic() + _ENDING_SECONDS
        while self._has_namespaces and (pids := self._others()):
            if time.monotonic() > deadline:
                sys.exit(1)  # They fork too fast. The kernel ends them all with process 1.
            found = True
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)
        return found

    def _others(self) -> list[int]:
        """Those that have ended, and wait for a parent outside to collect them, have no pages."""
        pids = []
        for name in os.listdir(self._proc):
            if name.isdigit() and int(name) > 1:
                with suppress(OSError), open(f"{self._proc}/{name}/statm") as file:
                    threads = os.listdir(f"{self._proc}/{name}/task")
                    if not file.read().startswith("0 ") or len(threads) > 1:
                        pids.append(int(name))
        return pids


if __name__ == "__main__":
    # Process 1 gets no signal from inside that it has no handler for. Orphans need no reaping.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    Keeper(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], float(sys.argv[3])).run()
