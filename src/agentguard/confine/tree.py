"""All the processes that one command has started: finding, weighing and ending them.

An id is given out again once its process has been collected. So the first process is collected only
after its group has been signalled, and any other is signalled through a descriptor.
"""

from __future__ import annotations

import errno
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from agentguard.confine.libc import pidfd_open, pidfd_send_signal
from agentguard.confine.system import windows_program

if sys.platform == "linux":
    import resource

RLIMIT_LOCKS = 10
_NO_WRAP_SECONDS = 0.05  # too short for process ids to go all the way round


class ProcessGroup:
    """A process and its group, which is as much as every system can follow."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process

    def has_ended(self) -> bool:
        """Whether the first process has. This does not collect it."""
        if sys.platform == "win32":
            return self.process.poll() is not None
        if sys.platform == "darwin":  # It has `waitid` only from Python 3.13.
            ending = select.kevent(
                self.process.pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT
            )
            with closing(select.kqueue()) as queue:
                return bool(queue.control([ending], 1, 0))  # an error, if it has ended
        else:
            with suppress(ChildProcessError):
                flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
                return os.waitid(os.P_PID, self.process.pid, flags) is not None
            return self.process.poll() is not None  # The program collects its children itself.

    def usage(self, memory_limit: int) -> tuple[int, int]:
        """The number of processes and their bytes of memory, where those can be told."""
        return 0, 0

    def describe(self) -> list[str]:
        """Each live process, oldest first: its id as commands see it, and its name."""
        return []

    def send(self, number: int) -> None:
        if sys.platform == "win32":
            self.kill()
        elif self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def kill(self) -> None:
        if sys.platform != "win32":
            self.send(signal.SIGKILL)
        elif self.process.poll() is None:
            taskkill = [windows_program("taskkill"), "/F", "/T", "/PID", str(self.process.pid)]
            subprocess.run(taskkill, capture_output=True)
            self.process.kill()
        self.process.wait()


class ProcessTree(ProcessGroup):
    """On Linux, every descendant, also one that has called `setsid` or lost its parent.

    They are known by a random value of RLIMIT_LOCKS, which children inherit, the kernel has long
    ignored, and the seccomp filter keeps them from changing. The first process must be held
    still until this has marked it. `wrappers` counts the back end's own processes.
    """

    def __init__(
        self, process: subprocess.Popen[bytes], max_processes: int, *, wrappers: int = 0
    ) -> None:
        super().__init__(process)
        self._wrappers = wrappers
        self._started = time.monotonic()
        ceiling = resource.getrlimit(RLIMIT_LOCKS)[1]
        half = (ceiling if ceiling >= 0 else 1 << 62) // 2
        if half < 1 << 24:
            raise OSError("the limit on file locks (`ulimit -x`) is too low to mark processes")
        self._mark = half + int.from_bytes(os.urandom(8)) % half
        resource.prlimit(process.pid, RLIMIT_LOCKS, (self._mark, self._mark))
        resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
        # A brake on a fork bomb between two counts. The kernel counts the user's threads, those
        # outside too, and exempts root.
        brake = _load()[0] + 8 * max_processes + 1024
        if not 0 <= resource.getrlimit(resource.RLIMIT_NPROC)[0] <= brake:
            resource.prlimit(process.pid, resource.RLIMIT_NPROC, (brake, brake))

    def usage(self, memory_limit: int) -> tuple[int, int]:
        resident = {pid: size for pid in self._among(_all_pids()) if (size := _resident(pid))}
        memory = sum(resident.values())
        if memory > memory_limit:  # Only then the slow count, in which shared pages weigh once.
            memory = sum(_proportional(pid) or size for pid, size in resident.items())
        return len(resident) - self._wrappers, memory

    def describe(self) -> list[str]:
        found = []
        for pid in filter(_resident, self._among(_all_pids())):
            with suppress(OSError):
                status = os.fsdecode(_read(f"/proc/{pid}/status"))
                if fields := re.match(r"(?s)Name:\t([^\n]*).*\nNSpid:[^\n]*\t(\d+)\n", status):
                    found.append(f"{fields[2]} ({fields[1]})")
        return found

    def mount_namespace(self) -> int | None:
        """A descriptor for the one that a sandbox's processes are in. None if none is running."""
        refusal = None
        for pid in self._among(_all_pids()):
            if pid == self.process.pid:
                continue
            try:
                descriptor = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
            except OSError as error:
                refusal = error if _resident(pid) else refusal
                continue
            if any(self._among([pid])):
                return descriptor
            os.close(descriptor)
        if refusal:
            raise refusal
        return None

    def send(self, number: int) -> None:
        for pid in self._among(_all_pids()):
            if not (self._wrappers and pid == self.process.pid):
                self._signal(pid, number)

    def kill(self) -> None:
        """Follows the newest process id until it stands still, so that no fork outruns it."""
        first, newest = self.process.pid, _load()[1]
        brief = time.monotonic() - self._started < _NO_WRAP_SECONDS and first <= newest
        pending: Iterable[int] = range(first, newest + 1) if brief else _all_pids()
        killed: set[int] = set()
        while True:
            for pid in self._among(pending):
                self._signal(pid, signal.SIGKILL)
                killed.add(pid)
            seen, newest = newest, _load()[1]
            if newest == seen:
                break
            pending = range(seen + 1, newest + 1) if seen < newest else _all_pids()
        if not self._wrappers:  # An unconfined process can shed its mark.
            ProcessGroup.send(self, signal.SIGKILL)
        self.process.wait()
        deadline = time.monotonic() + 5
        for pid in killed:
            _await_end(pid, deadline)

    def _signal(self, pid: int, number: int) -> None:
        """The mark is read again once the process is held, in case its id has changed hands."""
        try:
            descriptor = pidfd_open(pid)
        except OSError as error:
            # Any other error means that it has gone, or is a thread, which ends with its process.
            lacking = error.errno in (errno.ENOSYS, errno.EPERM, errno.EMFILE, errno.ENFILE)
            if lacking and any(self._among([pid])):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            return
        with suppress(OSError):
            if any(self._among([pid])):
                pidfd_send_signal(descriptor, number)
        os.close(descriptor)

    def _among(self, pids: Iterable[int]) -> Iterable[int]:
        for pid in pids:
            try:
                if resource.prlimit(pid, RLIMIT_LOCKS)[1] == self._mark:
                    yield pid
            except OSError:  # gone, or another user's
                continue


def _load() -> tuple[int, int]:
    """The number of threads on the machine, and the newest process id."""
    fields = _read("/proc/loadavg").split()
    return int(fields[3].partition(b"/")[2]), int(fields[4])


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _resident(pid: int) -> int:
    with suppress(OSError, IndexError):
        # A process whose first thread has ended shows its memory only under the others.
        pages = int(_read(f"/proc/{pid}/statm").split()[1])
        pages = pages or int(_read(f"/proc/{os.listdir(f'/proc/{pid}/task')[-1]}/statm").split()[1])
        return pages * resource.getpagesize()
    return 0


def _proportional(pid: int) -> int:
    with suppress(OSError, IndexError):
        return 1024 * int(_read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split()[0])
    return 0


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def _await_end(pid: int, deadline: float) -> None:
    with suppress(OSError):  # gone already, or a system without pidfd
        descriptor = pidfd_open(pid)
        try:
            poll = select.poll()
            poll.register(descriptor, select.POLLIN)
            poll.poll(max(0, deadline - time.monotonic()) * 1000)
        finally:
            os.close(descriptor)
