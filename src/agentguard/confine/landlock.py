"""The Landlock back end, which needs nothing installed.

Landlock, seccomp and capabilities belong to a thread and pass to its children. So a throwaway
thread restricts itself and starts the command, and the rest of this process stays free.
"""

from __future__ import annotations

import ctypes
import os
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import TypeVar

from agentguard.confine import metadata, seccomp
from agentguard.confine.backend import NetworkAccess, Started
from agentguard.confine.home import home_files, update_home
from agentguard.confine.keeper import remove_folder
from agentguard.confine.layout import Layout
from agentguard.confine.libc import checked, libc, syscall
from agentguard.confine.supervise import Job, discard, release
from agentguard.confine.system import temporary_folder
from agentguard.policy.schema.confine import Gap

T = TypeVar("T")

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_RULE, _PORT_RULE, _PATH_BENEATH = 1, 2, struct.Struct("=Qi")
_NO_NEW_PRIVILEGES, _CAPABILITY_VERSION = 38, 0x20080522
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, MAKE_CHAR, MAKE_BLOCK = 1, 2, 4, 8, 1 << 6, 1 << 11
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
BIND_TCP, CONNECT_TCP = 1, 2
_FILE_RIGHTS_SINCE = {1: REFER - 1, 2: REFER, 3: TRUNCATE, 5: IOCTL_DEV, 9: RESOLVE_UNIX}
_READ = EXECUTE | READ_FILE | READ_DIR
_ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
_WRITE = ~(MAKE_CHAR | MAKE_BLOCK | IOCTL_DEV | RESOLVE_UNIX)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


class Landlock:
    name = "landlock"

    def __init__(self, abi: int, *, notify: bool = True) -> None:
        self.abi, self._notify = abi, notify
        self._handled = sum(right for since, right in _FILE_RIGHTS_SINCE.items() if abi >= since)
        self._tried = False
        self._fault: str | None = None

    def fault(self) -> str | None:
        if not self._tried:
            self._fault = self._try()
            if self._fault and self._notify:  # Some containers hold the one listener there can be.
                self._notify = False
                self._fault = self._try()
            self._tried = True
        return self._fault

    def gaps(self, *, proxy: bool) -> list[Gap]:
        applies: dict[Gap, bool] = {
            "protected_files": True,
            "read_only_files": True,
            "proxy_port": proxy and self.abi >= 4,
            "direct_tcp": proxy and self.abi < 4,
            "signals": self.abi < 6,
            "truncate": self.abi < 3,
            "file_metadata": not self._notify,
        }
        return [gap for gap, holds in applies.items() if holds]

    def _try(self) -> str | None:
        if os.uname().machine not in seccomp.ARCHITECTURES:
            return "Only x86-64 and arm64 are supported."
        if self.abi < 1:
            return "The kernel lacks it. It needs Linux 5.13, with `landlock` in the `lsm=` list."

        def attempt() -> bool:
            self._restrict(ruleset, False, stack)
            with suppress(PermissionError):
                os.listdir("/")
                return False
            return True

        try:
            with ExitStack() as stack:
                ruleset = self._ruleset(stack)
                return None if _in_thread(attempt) else "It does not hold."
        except OSError as error:
            return f"It cannot be switched on ({error})."

    def keeper_prefix(self, base: str) -> list[str]:
        return []

    def start(
        self, job: Job, layout: Layout, network: NetworkAccess | None, stack: ExitStack
    ) -> Started:
        if job.sandbox:
            home, scratch = f"{job.sandbox.folder}/home", f"{job.sandbox.folder}/tmp"
            update_home(job.sandbox.folder, home_files(layout))
        else:
            home = scratch = tempfile.mkdtemp(prefix="agentguard-", dir=temporary_folder())
            stack.callback(remove_folder, scratch)
            for name, content in home_files(layout).items():
                with open(f"{home}/{name}", "xb", buffering=0) as file:
                    file.write(content)
        environment = {"HOME": home, "TMPDIR": scratch}
        writable = (*layout.writable, *{home, scratch})
        ruleset = self._ruleset(stack)
        self._allow(ruleset, (*layout.readable, "/proc"), _READ)
        self._allow(ruleset, _DEVICES, READ_FILE | WRITE_FILE | TRUNCATE)
        self._allow(ruleset, writable, _WRITE)
        if network:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            if self.abi >= 4:
                rule = struct.pack("QQ", CONNECT_TCP, listener.getsockname()[1])
                syscall(_ADD_RULE, ruleset, _PORT_RULE, rule, 0)
            environment |= (proxy := network.open(listener))
            job.env = {name: value for name, value in job.env.items() if name not in proxy}
        started: list[subprocess.Popen[bytes]] = []

        def spawn() -> int | None:
            notices = self._restrict(ruleset, network is not None, stack)
            started.append(job.popen_held(environment))
            return notices

        try:
            notices = _in_thread(spawn)
        except BaseException:
            for process in started:
                discard(process)
            raise
        # Only now may the command run: it could have traced or signalled the thread, its equal.
        tree = release(started[0], job)
        if notices is None:
            return Started(tree, {})
        return Started(tree, {notices: partial(metadata.answer, notices, writable)})

    def _ruleset(self, stack: ExitStack) -> int:
        ports = BIND_TCP | CONNECT_TCP if self.abi >= 4 else 0
        scopes = 0b11 if self.abi >= 6 else 0  # abstract sockets and signals
        attributes = struct.pack("QQQ", self._handled, ports, scopes)
        ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
        stack.callback(os.close, ruleset)
        return ruleset

    def _allow(self, ruleset: int, paths: Iterable[str], rights: int) -> None:
        add = partial(libc().syscall, *map(ctypes.c_long, (_ADD_RULE, ruleset, _PATH_RULE)))
        rights &= self._handled
        for path in paths:
            try:
                descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            except (FileNotFoundError, PermissionError):
                continue
            try:
                # A rule for a plain file may not name rights that only folders have.
                if add(_PATH_BENEATH.pack(rights, descriptor), None) < 0:
                    checked(add(_PATH_BENEATH.pack(rights & _ON_FILES, descriptor), None))
            finally:
                os.close(descriptor)

    def _restrict(self, ruleset: int, tcp: bool, stack: ExitStack) -> int | None:
        """Bind the calling thread for good. Returns the descriptor of its seccomp notices."""
        numbers = seccomp.numbers()
        checked(libc().prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
        checked(libc().syscall(numbers["capset"], header, bytes(24)))
        syscall(_RESTRICT_SELF, ruleset, 0)
        code = seccomp.for_landlock(tcp=tcp, unix=self.abi >= 9, notify=self._notify)
        address = ctypes.cast(ctypes.c_char_p(code), ctypes.c_void_p).value
        program = struct.pack("HP", len(code) // 8, address)
        # Since the kernel that brought ABI 2, a signal need not interrupt a call being answered.
        flags = _NEW_LISTENER | _WAIT_KILLABLE * (self.abi >= 2) if self._notify else 0
        notices = syscall(numbers["seccomp"], _SET_FILTER, flags, program)
        if not self._notify:
            return None
        stack.callback(os.close, notices)
        return notices


def _in_thread(function: Callable[[], T]) -> T:
    """Returns only when the kernel has let go of the thread, which is later than `join`."""
    results: list[T] = []
    errors: list[BaseException] = []

    caller = threading.get_native_id()

    def work() -> None:
        try:
            if threading.get_native_id() == caller:  # gevent's: the whole program would be bound
                raise OSError("threads are not real ones in this program")
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, name="agentguard-landlock")
    thread.start()
    try:
        thread.join()
    finally:
        while thread.native_id != caller and os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(1e-5)
    if errors:
        raise errors[0]
    return results[0]


def kernel_abi() -> int:
    try:
        return syscall(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


@cache
def landlock() -> Landlock:
    return Landlock(kernel_abi())
