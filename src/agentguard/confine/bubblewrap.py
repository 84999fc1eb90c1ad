"""The bubblewrap back end: namespaces in which only what is allowed exists."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from typing import TypeAlias

from agentguard.confine import seccomp
from agentguard.confine.backend import NetworkAccess, Started
from agentguard.confine.hidden_reads import HiddenReads
from agentguard.confine.home import home_files, update_home
from agentguard.confine.layout import Layout
from agentguard.confine.libc import memory_file
from agentguard.confine.masks import GIT_CONFIG, Masks
from agentguard.confine.supervise import MEGABYTE, Job, discard, system_program
from agentguard.confine.system import PRIVATE_HOME, SYSTEM, held, script_runner
from agentguard.confine.tree import ProcessTree
from agentguard.confine.upkeep import Upkeep
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted
from agentguard.guards.paths.resolve import within
from agentguard.policy.schema.confine import Gap

MAX_MOUNTS = 2000  # bubblewrap takes 9,000 arguments
PROXY_PORT = 61080  # above the ports that the kernel hands out

# Started by root, the command would otherwise keep its capabilities, and could unmount a mask.
_UNPRIVILEGED = "--unshare-user --cap-drop ALL --new-session"
ISOLATION = f"{_UNPRIVILEGED} --die-with-parent --unshare-all"
# A user namespace for each command keeps it from tracing the others, and the keeper.
_IN_SHARED = f"{_UNPRIVILEGED} --die-with-parent --unshare-ipc --unshare-uts --unshare-cgroup-try"
_KEEPER = f"{_UNPRIVILEGED} --unshare-net --unshare-pid --as-pid-1 --dev-bind / /"

# Listens on the sandbox's own loopback, hands that socket to the parent, and becomes the command.
_LAUNCHER = """
import _signal, _socket, posix, sys
channel, listener = _socket.socket(fileno=int(sys.argv[1])), _socket.socket()
listener.bind(("127.0.0.1", int(sys.argv[2])))
listener.listen(128)
number = listener.fileno().to_bytes(4, sys.byteorder)
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, number)])
channel.close()
_signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
_signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
posix.execv(sys.argv[3], sys.argv[3:])
"""

# Enters a shared sandbox's namespaces, which bubblewrap cannot do, and becomes bubblewrap.
_JOINER = """
import _signal, ctypes, posix, sys
setns = ctypes.CDLL(None, use_errno=True).setns
for descriptor in map(int, sys.argv[1].split()):
    if setns(descriptor, 0):
        sys.exit("bwrap: cannot join the sandbox: " + posix.strerror(ctypes.get_errno()))
    posix.close(descriptor)
_signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
_signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
posix.execve(sys.argv[2], sys.argv[2:], {})
"""

Bind: TypeAlias = Callable[[str, str], list[str]]


def _by_name(path: str, option: str) -> list[str]:
    return [f"{option}-try", path, path]


class _PassedDescriptors(ExitStack):
    """Those that bubblewrap is given. Each method returns what names one in its arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers: list[int] = []

    def add(self, descriptor: int) -> str:
        self.callback(os.close, descriptor)
        self.numbers.append(descriptor)
        return str(descriptor)

    def file(self, content: bytes) -> str:
        return self.add(memory_file(content))

    def bind(self, path: str, option: str) -> list[str]:
        # By name, a command that is running already could swap in a link to elsewhere.
        try:
            self.numbers.append(descriptor := self.enter_context(held(path)))
        except FileNotFoundError:
            return []
        return [f"{option}-fd", str(descriptor), path]


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, program: str | None) -> None:
        self.program = program or ""
        self._fault = self._try()

    def fault(self) -> str | None:
        return self._fault

    def gaps(self, *, proxy: bool) -> list[Gap]:
        return []

    def _try(self) -> str | None:
        if os.uname().machine not in seccomp.ARCHITECTURES:
            return "Only x86-64 and arm64 are supported."
        if not self.program:
            return "It is not installed. Install your system's package `bubblewrap`."
        binds = [word for path in SYSTEM.split() for word in ("--ro-bind-try", path, path)]
        trial = [*ISOLATION.split(), *binds, "--proc", "/proc", "--dev", "/dev"]
        trial += ["--perms", "0700", "--tmpfs", "/tmp", "/bin/sh", "-c", ":"]
        try:
            usage = self._ask(["--help"])
            result = self._ask(trial)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"It does not start ({error})."
        self._sizes, self._descriptors = "--size" in usage.stdout, "--ro-bind-fd" in usage.stdout
        if result.returncode:
            return (
                f"It fails with {quoted(result.stderr.strip(), 200)}. It needs version 0.5 and user"
                " namespaces. `agentguard doctor` says how to get them here."
            )
        return None

    def _ask(self, arguments: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.program, *arguments],
            input="",
            capture_output=True,
            errors="replace",
            env={},
            cwd="/",
            timeout=30,
        )

    def keeper_prefix(self, base: str) -> list[str]:
        os.makedirs(f"{base}/proc", exist_ok=True)
        return [self.program, *_KEEPER.split(), "--proc", f"{base}/proc", "--"]

    def start(
        self, job: Job, layout: Layout, network: NetworkAccess | None, stack: ExitStack
    ) -> Started:
        sandbox, argv, upkeep = job.sandbox, job.argv(), Upkeep(layout)
        real_tmp = within("/tmp", [*layout.readable, *layout.writable])
        environment = {"HOME": PRIVATE_HOME, "TMPDIR": PRIVATE_HOME if real_tmp else "/tmp"}
        environment |= job.env
        with _PassedDescriptors() as passed:
            if network and sandbox and sandbox.listener:
                environment |= network.open_inside(sandbox.listener)
            elif network:
                ours, theirs = socket.socketpair()
                python = ["-I", "-S", "-c", _LAUNCHER, passed.add(theirs.detach()), str(PROXY_PORT)]
                environment |= network.open_later(stack.enter_context(ours), PROXY_PORT)
                argv = [_python(layout), *python, *argv]
            masks, size = Masks(layout, stack), job.settings.max_memory_mb * MEGABYTE
            bind = passed.bind if self._descriptors else _by_name
            options = self.options(layout, masks, size, bind, sandbox.folder if sandbox else None)
            reads = HiddenReads(masks.linkable, self._tmpfs(MEGABYTE), stack)
            options = [*reads.options, *options, *_home(job, layout, masks, passed)]
            options += ["--chdir", job.cwd, "--seccomp", passed.file(seccomp.for_namespaces())]
            # Not as bubblewrap's own environment, where LD_PRELOAD would run unconfined.
            options += [word for pair in environment.items() for word in ("--setenv", *pair)]
            # It waits for the end of this empty list of arguments, and meanwhile gets its mark.
            waiting, go = os.pipe()
            passed.callback(os.close, go)
            listed = passed.file(os.fsencode("\0".join([*options, ""])))
            command = [self.program, "--args", passed.add(waiting), "--args", listed, "--", *argv]
            descriptors = [*passed.numbers, *reads.descriptors]
            if sandbox:
                descriptors += sandbox.namespaces
                joiner = ["-c", _JOINER, " ".join(map(str, sandbox.namespaces))]
                command = [*script_runner(layout.writable), *joiner, *command]
            process = job.popen(command, pass_fds=descriptors, env={}, cwd="/")
            try:
                tree = ProcessTree(process, job.settings.max_processes, wrappers=2 - bool(sandbox))
                passed.close()
                reads.watch(layout.writable)
            except BaseException:
                discard(process)
                raise
        return Started(tree, {}, reads.sought, reads.paths, upkeep)

    def _tmpfs(self, size: int) -> list[str]:
        return ["--size", str(size), "--tmpfs"] if self._sizes else ["--tmpfs"]

    def options(
        self,
        layout: Layout,
        masks: Masks,
        scratch_bytes: int,
        bind: Bind = _by_name,
        shared: str | None = None,
    ) -> list[str]:
        """`shared` is the folder of the session's sandbox, if the command is to run in it."""
        if len(layout.protected) + len(layout.fixed_folders) > MAX_MOUNTS:
            reason = (
                f"Commands cannot be confined: there are over {MAX_MOUNTS:,} protected paths."
                " The operator can deny their folders whole, or list them in `paths.exceptions`."
            )
            raise Blocked(refusal(reason, "confine.too_large"))
        scratch = self._tmpfs(scratch_bytes)
        if shared:
            options = [*_IN_SHARED.split(), "--bind", f"{os.path.dirname(shared)}/proc", "/proc"]
            options += ["--bind", f"{shared}/tmp", "/tmp", "--bind", f"{shared}/home", PRIVATE_HOME]
        else:
            options = [*ISOLATION.split(), "--proc", "/proc"]
            options += [*scratch, "/tmp", *scratch, PRIVATE_HOME]
        options += ["--dev", "/dev", *scratch, "/dev/shm"]
        # Root owns /proc/sys, and needs no capability to write there.
        sealed = ["/proc", "/dev", "/"]
        for step in filter(None, _mounts(layout, masks, bind)):
            options += step
            if step[0] == "--perms":
                sealed.append(step[-1])
        return options + [word for path in sealed for word in ("--remount-ro", path)]


def _home(job: Job, layout: Layout, masks: Masks, passed: _PassedDescriptors) -> Iterator[str]:
    files = home_files(layout)
    for name, more in (
        (".gitconfig", masks.lookalikes and GIT_CONFIG),
        (".npmrc", masks.npm_settings),
    ):
        if more:
            files[name] = files.get(name, b"") + more
    if job.sandbox:
        return update_home(job.sandbox.folder, files)
    for name, content in files.items():
        yield from ("--file", passed.file(content), f"{PRIVATE_HOME}/{name}")


def _python(layout: Layout) -> str:
    """For the launcher, so one that can be seen inside."""
    for found in filter(None, (sys.executable, system_program("python3"))):
        if layout.access(path := os.path.realpath(found))[0] != "none":
            return path
    raise OSError("the proxy needs a Python that commands may read: see `confine.readable`")


def _mounts(layout: Layout, masks: Masks, bind: Bind) -> Iterator[list[str]]:
    """In order. Those that start with `--perms` are empty folders, to be sealed at the end."""
    tops = sorted([*layout.readable, *layout.writable])
    shown = [*tops, *layout.worktrees, *map(os.path.dirname, layout.aliases)]
    # A write beside the workspace should fail, and not vanish with the private /tmp.
    beside = {"/".join(top.split("/")[:3]) for top in shown if top.startswith("/tmp/")}
    for folder in sorted(beside):
        if not within(folder, tops):
            yield ["--perms", "0755", "--tmpfs", folder]
    for alias, target in layout.aliases.items():
        if not within(alias, tops) and not within(os.path.dirname(alias), layout.aliases):
            yield ["--symlink", target, alias]
    for file, folder in layout.worktrees.items():
        yield ["--ro-bind", masks.for_worktree(file, folder), file]
    for top in tops:
        whole = _by_name(top, "--bind" if top in layout.writable else "--ro-bind")
        if fixed_folders := [
            folder
            for folder in reversed(layout.fixed_folders)
            if within(folder, [top]) and folder != top
        ]:
            # A mount point cannot be renamed even when it lies covered. In plain view it would
            # also make every rename into or out of that folder fail.
            yield whole
            yield from (["--tmpfs", folder] for folder in fixed_folders if os.path.isdir(folder))
        yield whole
    for path, entry in sorted(layout.protected.items()):
        if entry.access != "none":
            yield bind(path, "--bind" if entry.access == "write" else "--ro-bind")
        elif entry.kind in ("folder", "unlisted"):
            yield ["--perms", masks.for_folder(path), "--tmpfs", path]
        else:
            yield ["--ro-bind", masks.for_file(path), path]


@cache
def bubblewrap() -> Bubblewrap:
    return Bubblewrap(system_program("bwrap"))
