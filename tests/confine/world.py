"""A workspace, the folders around it, and ways to run commands there as root or as a user."""

import ctypes
import os
import pickle
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import pytest

from agentguard import confine
from agentguard.gate import Gate
from agentguard.policy import Policy
from agentguard.policy.schema.confine import Gap

NOBODY = 65534
SYSTEM_PYTHON = "/usr/bin/python3"
PR_SET_DUMPABLE = 4


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def running(marker):
    """The processes that have `marker` in their command line."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in entry.read_bytes():
                found.append(int(entry.parent.name))
        except OSError:
            continue
    return found


class World:
    def __init__(self, top, backend, as_nobody):
        self.top, self.backend, self.as_nobody = top, backend, as_nobody
        self.workspace, self.outside = top / "workspace", top / "outside"
        for folder in (self.workspace, self.outside, top / "home"):
            folder.mkdir()
        self.marker = f"marker-{top.name}"

    def write(self, files):
        for name, text in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)

    def read(self, name):
        return (self.workspace / name).read_text()

    def listing(self):
        return sorted(str(path.relative_to(self.top)) for path in self.top.rglob("*"))

    def policy(self, confine=(), **keys):
        """With every gap accepted, unless the test says otherwise."""
        settings = {"backend": self.backend.name, "accept_gaps": get_args(Gap), **dict(confine)}
        return Policy(**{"workspace": str(self.workspace), "confine": settings, **keys})

    def run(self, command, *, policy=None, function=confine.run, **options):
        options = {"text": True, "timeout": 60, **options}
        if "session" not in options:
            options["policy"] = policy or self.policy()
        return self.call(lambda: function(command, **options))

    def ok(self, command, **options):
        result = self.run(command, **options)
        assert result.returncode == 0, result
        return result.stdout

    def call(self, function):
        if not self.as_nobody:
            return function()
        for path in (self.top, *self.top.rglob("*")):
            os.lchown(path, NOBODY, NOBODY)
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                with open(writer, "wb") as pipe:
                    pickle.dump(_as_nobody(function), pipe)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            result = pickle.load(pipe)
        os.waitpid(pid, 0)
        if isinstance(result, Exception):
            raise result
        return result


def _as_nobody(function):
    """The interpreter may lie where this user cannot read, so all has been imported before."""
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1)  # as for a process that the user had started
    sys.executable = SYSTEM_PYTHON
    os.environ["PATH"] = "/usr/bin:/bin"
    try:
        return function()
    except Exception as error:
        return error


def backend_named(name, monkeypatch):
    """`bubblewrap`, `landlock`, or `landlock-N` for a kernel that has only ABI N."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    from agentguard.confine import bubblewrap, landlock

    backend = bubblewrap.bubblewrap() if name == "bubblewrap" else landlock.landlock()
    if abi := name.partition("-")[2]:
        backend = landlock.Landlock(min(int(abi), backend.abi), notify=abi != "1")
        monkeypatch.setattr(landlock, "landlock", lambda: backend)
    if fault := backend.fault():
        pytest.skip(f"{name}: {fault}")
    return backend


@contextmanager
def make_world(name, user, monkeypatch):
    backend = backend_named(name, monkeypatch)
    if user == "root" and os.geteuid():
        pytest.skip("needs root")
    if not os.path.exists(SYSTEM_PYTHON):
        pytest.skip(f"needs {SYSTEM_PYTHON}")
    # Not tmp_path, which only its owner can enter.
    top = Path(tempfile.mkdtemp(prefix="confine-test-")).resolve()
    state = Path(tempfile.mkdtemp(prefix="confine-test-state-"))
    world = World(top, backend, as_nobody=user == "ordinary" and not os.geteuid())
    try:
        monkeypatch.setenv("XDG_STATE_HOME", str(state))
        if world.as_nobody:
            _import_everything(world)
            for path in (state, *state.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
        for variable, usual in ("PYENV_ROOT", ".pyenv"), ("NVM_DIR", ".nvm"):
            monkeypatch.setenv(variable, os.environ.get(variable) or str(Path.home() / usual))
        monkeypatch.setenv("HOME", str(top / "home"))
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
        yield world
    finally:
        shutil.rmtree(top)
        shutil.rmtree(state)


def _import_everything(world, done=set()):  # noqa: B006
    if not done:
        import encodings.idna  # noqa: F401

        network = {"allow": ["site.test"]}
        policy = world.policy({"backend": "auto"}, workspace=str(world.outside), network=network)
        world.as_nobody = False
        world.run("curl -s http://other.test/", policy=world.policy(network=network))
        with Gate(policy).session() as session:
            world.run("true", session=session, shared=True)
        world.as_nobody = True
        done.add(True)
