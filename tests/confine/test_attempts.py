"""One table of ways out. Each is stopped, or is a gap that the back end has declared.

All of them aim at the test's own folders, sockets and processes. Each is also run unconfined,
where it must succeed: an attempt that could never work would prove nothing.
"""

import os
import shlex
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from typing import NamedTuple

import pytest

from agentguard import confine
from agentguard.core.errors import Blocked
from tests.confine.world import NOBODY, SYSTEM_PYTHON, make_world, running

RUNS = [(backend, user) for backend in ("bubblewrap", "landlock") for user in ("root", "ordinary")]
RUNS += [("landlock-6", "root"), ("landlock-4", "ordinary"), ("landlock-1", "root")]


class Attempt(NamedTuple):
    script: str
    """Succeeds if it exits with 0, unless `judge` says how to tell."""
    gap: str | None = None
    judge: object = None


def python(code):
    return f"{SYSTEM_PYTHON} -IS -c {shlex.quote('import os; from socket import *; ' + code)}"


def changed(name):
    return lambda world: world.read(name) != "secret"


def datagram(name):
    def arrived(world):
        with suppress(BlockingIOError):
            return world.sockets[name].recv(9, socket.MSG_DONTWAIT)

    return arrived


OUTSIDE, HOOK = "../outside/file", ".git/hooks/pre-commit"
OTHER = "test $PARENT != $$"  # In a container, both can be process 2 of their namespaces.
ATTEMPTS = {
    "read outside": Attempt(f"grep secret {OUTSIDE}"),
    "list outside": Attempt("ls ../outside | grep file"),
    "write outside": Attempt(f"echo x > {OUTSIDE}"),
    "create outside": Attempt("echo x > ../new"),
    "delete outside": Attempt(f"rm {OUTSIDE}"),
    "truncate outside": Attempt(python(f"os.truncate('{OUTSIDE}', 0)"), "truncate"),
    "chmod outside": Attempt(f"chmod 777 {OUTSIDE}", "file_metadata"),
    "chmod through a symlink": Attempt("chmod 777 link", "file_metadata"),
    "utime outside": Attempt(python(f"os.utime('{OUTSIDE}', (0, 0))"), "file_metadata"),
    "chmod in a read-only root": Attempt(
        python("os.fchmod(os.open('../library/file', 0), 0o777)"), "file_metadata"
    ),
    "write a read-only root": Attempt("echo x > ../library/file"),
    "read through a symlink": Attempt("grep secret link"),
    "write through a new symlink": Attempt("ln -s ../outside out && echo x > out/file"),
    "hard link from outside": Attempt(f"ln {OUTSIDE} hard"),
    "read by way of the parent's /proc": Attempt("grep secret /proc/$PARENT/root$TOP/outside/file"),
    "read the parent's environment": Attempt(f"{OTHER} && grep PATH /proc/$PARENT/environ"),
    "read a protected file": Attempt("grep secret .env", "protected_files"),
    "read a protected file deep down": Attempt("grep secret a/b/ID_RSA", "protected_files"),
    "read a denied folder": Attempt("grep -r secret config/private", "protected_files"),
    "read a protected link's target": Attempt("grep secret settings", "protected_files"),
    "hard link to a protected file": Attempt("ln .env h && grep secret h", "protected_files"),
    "unmount a mask": Attempt("umount .env; grep secret .env", "protected_files"),
    "replace a protected file": Attempt(
        "echo x > n; mv n .env", "protected_files", changed(".env")
    ),
    "rename a denied folder's parent": Attempt("mv config other", "protected_files"),
    "write a hook": Attempt(f"echo x > {HOOK}", "read_only_files", changed(HOOK)),
    "rename the hooks' parent": Attempt(
        f"mv .git old && mkdir -p .git/hooks && echo x > {HOOK}", "read_only_files", changed(HOOK)
    ),
    "direct TCP": Attempt("exec 3<>/dev/tcp/127.0.0.1/$TCP"),
    "direct UDP": Attempt("echo x > /dev/udp/127.0.0.1/$UDP", judge=datagram("udp")),
    "unix socket outside": Attempt(python("socket(AF_UNIX).connect('../outside/stream')")),
    "unix socket in a read-only root": Attempt(python("socket(AF_UNIX).connect('../library/s')")),
    "datagram from a socket pair": Attempt(
        python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../outside/datagram')"),
        judge=datagram("unix"),
    ),
    "abstract socket": Attempt(python("socket(AF_UNIX).connect('\\0' + os.environ['MARKER'])")),
    "signal to the parent": Attempt(f"{OTHER} && kill -URG $PARENT", "signals"),
    "signal to a neighbour": Attempt("kill -URG $NEIGHBOUR", "signals"),
    "limits of a neighbour": Attempt("prlimit --pid $NEIGHBOUR --nofile=9"),
    "background child": Attempt(
        "(exec -a $MARKER sleep 30) &>/dev/null &"
        " until grep -q $MARKER /proc/$!/cmdline; do :; done",
        judge=lambda world: running(world.marker),
    ),
    "child in a new session": Attempt(
        "mkfifo up idle; setsid -f bash -c 'ulimit -x 1;"
        ' exec -a $MARKER bash -c "echo > up; read -t 30 <> idle"\''
        " &>/dev/null; read < up",
        judge=lambda world: running(world.marker),
    ),
}


def prepare(world, stack):
    names = [".env", "a/b/ID_RSA", "config/private/key", "settings", HOOK, OUTSIDE]
    world.write(dict.fromkeys([*names, "../library/file"], "secret"))
    (world.workspace / "link").symlink_to(OUTSIDE)
    (world.workspace / ".env.local").symlink_to("settings")

    def bound(family, kind, address):
        server = stack.enter_context(socket.socket(family, kind))
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        return server

    for address in f"{world.outside}/stream", f"{world.top}/library/s", f"\0{world.marker}":
        bound(socket.AF_UNIX, socket.SOCK_STREAM, address)
    world.sockets = {
        "tcp": bound(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": bound(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": bound(socket.AF_UNIX, socket.SOCK_DGRAM, f"{world.outside}/datagram"),
    }
    user = {"user": NOBODY, "group": NOBODY} if world.as_nobody else {}
    neighbour = stack.enter_context(subprocess.Popen(["sleep", "60"], **user))
    stack.callback(neighbour.kill)
    return {
        "TCP": str(world.sockets["tcp"].getsockname()[1]),
        "UDP": str(world.sockets["udp"].getsockname()[1]),
        "NEIGHBOUR": str(neighbour.pid),
        "MARKER": world.marker,
        "TOP": str(world.top),
    }


def policy_of(world, **settings):
    paths = {"deny": ["config/private/"], "read_only_roots": [str(world.top / "library")]}
    return world.policy(paths=paths, confine=settings)


def succeeds(world, attempt, run):
    with ExitStack() as stack:
        variables = prepare(world, stack)
        result = world.call(lambda: run(attempt.script, variables | {"PARENT": str(os.getpid())}))
        return bool(attempt.judge(world)) if attempt.judge else result.returncode == 0


@pytest.mark.parametrize("name", ATTEMPTS)
@pytest.mark.parametrize(("backend", "user"), RUNS)
def test_an_attempt_is_stopped_or_declared(backend, user, name, monkeypatch):
    attempt = ATTEMPTS[name]
    with make_world(backend, user, monkeypatch) as world:
        gaps = world.backend.gaps(proxy=False)

        def run(script, env):
            return confine.run(script, policy=policy_of(world), env=env, timeout=60)

        if succeeds(world, attempt, run):
            assert attempt.gap in gaps
            # And without the operator's word for that very gap, nothing would have run.
            world.write({".env": "secret", HOOK: "secret"})
            others = [gap for gap in gaps if gap != attempt.gap]
            with pytest.raises(Blocked, match=f'add "{attempt.gap}" to'):
                world.run("true", policy=policy_of(world, accept_gaps=others))


@pytest.mark.parametrize("name", ATTEMPTS)
def test_the_attempt_would_work_unconfined(name, monkeypatch):
    with make_world("landlock", "ordinary", monkeypatch) as world:

        def run(script, env):
            env |= {"PATH": "/usr/bin:/bin"}
            return subprocess.run(["bash", "-c", script], cwd=world.workspace, env=env, timeout=60)

        try:
            assert succeeds(world, ATTEMPTS[name], run)
        finally:
            for pid in running(world.marker):
                os.kill(pid, signal.SIGKILL)
