"""A session's lasting sandbox: starting its keeper, joining it from any process, and ending it.

Each command still gets mounts of its own, worked out afresh, and is supervised by the process that
runs it. What commands share is a folder, and the keeper's network and process namespaces.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import stat
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentguard.confine import keeper
from agentguard.confine.backend import Backend
from agentguard.confine.libc import memory_file
from agentguard.confine.supervise import SandboxHandles
from agentguard.confine.system import sandboxes_folder, script_runner
from agentguard.core.values import fingerprint
from agentguard.gate.api import state_of
from agentguard.store.tenants import tenant_of

if sys.platform == "linux":
    import fcntl

if TYPE_CHECKING:
    from agentguard.gate import Session

THREAD_NAME = "agentguard-sandbox"
_POLL_SECONDS, _ANSWER_SECONDS, _NOTES_KEPT_SECONDS = 0.1, 60, 7 * 24 * 3600
_LEFT_NOTE = (
    "The session's earlier sandbox has ended, with its background processes."
    " $TMPDIR and $HOME are empty again.\n"
)
# Read once: it runs unconfined, and agentguard may be installed where commands can write.
_KEEPER = Path(keeper.__file__).read_bytes()

_left: weakref.WeakSet[Session] = weakref.WeakSet()
_private_names: weakref.WeakKeyDictionary[Session, str] = weakref.WeakKeyDictionary()
_PROGRAM = os.urandom(16).hex()
_joined: dict[str, list[weakref.ref[Session]]] = {}
"""By folder, the default sessions of other gates that use a sandbox. Each can stop it."""


def join(
    session: Session, backend: Backend, writable: Sequence[str], stack: ExitStack
) -> SandboxHandles:
    """Enter the session's sandbox, which is started if need be, until `stack` is closed."""
    folder = _folder_of(session, backend)
    with _locked(os.path.dirname(folder)):
        if not (found := _connect(folder, keeper.COMMAND)):
            _joined.pop(folder, None)
            found = _start(session, backend, folder, writable)
        elif _is_default(session):
            others = [each for each in _joined.get(folder, ()) if each() not in (None, session)]
            _joined[folder] = [*others, weakref.ref(session)]
    connection, descriptors = found
    stack.enter_context(connection)
    stack.callback(tell, connection, keeper.FINISHED)
    listener = stack.enter_context(socket.socket(fileno=descriptors[0])) if descriptors else None
    for namespace in descriptors[1:]:
        stack.callback(os.close, namespace)
    return SandboxHandles(folder, connection, listener, descriptors[1:])


def end(session: Session, backend: Backend) -> None:
    """Returns when the sandbox's processes and files are gone. There need not be one."""
    _end(_folder_of(session, backend))


def wait_for_all() -> None:
    """Until the sandboxes and background processes that this process looks after have ended."""
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join()


def tell(connection: socket.socket, kind: bytes) -> None:
    with suppress(OSError):  # The sandbox has ended.
        connection.send(kind, socket.MSG_NOSIGNAL)


def take_notes(folder: str) -> list[str]:
    """What has happened in the sandbox since a command last reported on it."""
    with suppress(FileNotFoundError):
        taken = Path(f"{folder}.notes").rename(f"{folder}.{os.urandom(4).hex()}.notes")
        lines = taken.read_text(encoding="utf-8").splitlines()
        taken.unlink()
        return list(dict.fromkeys(lines))
    return []


def _folder_of(session: Session, backend: Backend) -> str:
    name = session.id
    if _is_default(session):
        # A program that opens no session is one, even if it makes a new gate for each turn.
        name = fingerprint(_PROGRAM, os.getpid(), session.gate.policy)
    elif not state_of(session).stored:
        name = _private_names.setdefault(session, os.urandom(16).hex())
    whose = (tenant_of(session.gate.store), session.agent, session.user)
    key = fingerprint(name, *whose, session.gate.paths.root, backend.name)
    return f"{sandboxes_folder()}/{key[:32]}"


def _is_default(session: Session) -> bool:
    return (state := state_of(session)) is state.gate.default_session


@contextmanager
def _locked(base: str) -> Iterator[None]:
    while True:  # The last sandbox to end removes it.
        with suppress(FileExistsError):
            os.mkdir(base, 0o700)
        try:
            descriptor = os.open(base, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        try:
            status = os.fstat(descriptor)
            if status.st_uid != os.geteuid() or stat.S_IMODE(status.st_mode) & 0o077:
                raise OSError(f"{base} is not private to this user: remove it, or set TMPDIR")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.path.isdir(base) and os.path.samestat(status, os.stat(base)):
                yield
                return
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork elsewhere may hold a copy.
            os.close(descriptor)


@contextmanager
def _address(folder: str) -> Iterator[str]:
    """The socket's own path may be longer than an address can be."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)


def _connect(folder: str, kind: bytes) -> tuple[socket.socket, list[int]] | None:
    """None if the sandbox is not running."""
    with ExitStack() as stack, suppress(FileNotFoundError, NotADirectoryError, ConnectionError):
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_ANSWER_SECONDS)
        with _address(folder) as address:
            connection.connect(address)
        tell(connection, kind)
        version, descriptors, _, _ = socket.recv_fds(connection, 1, 1 + len(keeper.NAMESPACES))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if version == keeper.VERSION:
            stack.pop_all()
            return connection, descriptors
        if version:
            raise OSError("another version of agentguard runs this session's sandbox")
    return None


def _end(folder: str) -> None:
    with suppress(OSError):
        _connect(folder, keeper.END)  # Its only answer is to close, once it has cleaned up.
        os.unlink(f"{folder}.notes")
    with suppress(OSError), _locked(base := os.path.dirname(folder)):
        if set(os.listdir(base)) <= {"proc"}:
            keeper.remove_folder(base)


def _start(
    session: Session, backend: Backend, folder: str, writable: Sequence[str]
) -> tuple[socket.socket, list[int]]:
    base = os.path.dirname(folder)
    _remove_leftovers(base)
    for name in ("tmp", "home"):
        os.makedirs(f"{folder}/{name}", 0o700)
    command = [*backend.keeper_prefix(base), *script_runner(writable), "-"]
    with open(memory_file(_KEEPER), "rb") as script, open(memory_file(b""), "rb") as messages:
        with socket.socket(socket.AF_UNIX) as listener, _address(folder) as address:
            listener.bind(address)
            listener.listen()
            idle = session.gate.policy.confine.idle_timeout
            process = subprocess.Popen(
                [*command, str(listener.fileno()), folder, str(idle)],
                pass_fds=[listener.fileno()],
                stdin=script,
                stdout=messages,
                stderr=messages,
                env={},
                cwd="/",
                start_new_session=True,
            )
        if not (found := _connect(folder, keeper.COMMAND)) or not (
            owner := _connect(folder, keeper.OWNER)
        ):
            process.kill()
            process.wait()
            said = os.fsdecode(os.pread(messages.fileno(), 500, 0)).strip()
            raise OSError(f"the session's sandbox did not start: {said}")
    # A session that another object can take up outlasts this one. Any other ends with it.
    reference: Callable[[], Session | None] = weakref.ref(session)
    if state_of(session).stored or _is_default(session):
        reference = lambda: session  # noqa: E731
    if not state_of(session).stored:
        if session in _left:
            _left.remove(session)
            keeper.leave_note(folder, _LEFT_NOTE)
        state_of(session).on_end.append(partial(_leave, reference, folder))
    arguments = (reference, folder, owner[0], process)
    threading.Thread(target=_own, args=arguments, name=THREAD_NAME, daemon=True).start()
    return found


def _leave(reference: Callable[[], Session | None], folder: str) -> None:
    """At the end of the session's `with` block, which a program may enter again."""
    _end(folder)
    if session := reference():
        _left.add(session)


def _own(
    reference: Callable[[], Session | None],
    folder: str,
    connection: socket.socket,
    process: subprocess.Popen[bytes],
) -> None:
    """End the sandbox at a stop. If this process dies, the keeper sees the connection close."""

    def over() -> bool:
        if (session := reference()) is None or session.stopped:
            return True
        if _is_default(session) and not os.path.isdir(session.gate.paths.root):
            return True
        return any(other.stopped for each in _joined.get(folder, ()) if (other := each()))

    with process, connection:
        poll = select.poll()
        poll.register(connection, select.POLLIN)
        while not poll.poll(_POLL_SECONDS * 1000):
            if over():
                _end(folder)


def _remove_leftovers(base: str) -> None:
    """Of keepers that were killed, and notes that no command came for."""
    for entry in list(os.scandir(base)):
        with suppress(OSError):
            if entry.name.endswith(".notes"):
                if time.time() - entry.stat().st_mtime > _NOTES_KEPT_SECONDS:
                    os.unlink(entry)
            elif entry.name not in ("proc", "kept") and not _listens(entry.path):
                keeper.remove_folder(entry.path)


def _listens(folder: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, _address(folder) as address:
        probe.setblocking(False)
        return probe.connect_ex(address) in (0, errno.EAGAIN)
