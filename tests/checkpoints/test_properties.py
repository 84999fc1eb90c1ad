"""After any series of file operations, undo restores the tree exactly."""

import os
import random
import shutil
import signal
import stat
import time
from contextlib import suppress
from itertools import count

import pytest

from tests.checkpoints.support import Workspace

NAMES = ["a", "b", "A", "c d", ".git", ".gitignore", "-x", "é", "n\nl", os.fsdecode(b"\xff")]
SEEDS = int(os.environ.get("AGENTGUARD_TEST_UNDO_SEEDS", "25"))


def everything(root):
    walked = os.walk(root)
    return sorted(f"{top}/{name}" for top, folders, files in walked for name in folders + files)


def operate(root, chance, times):
    for _ in range(times):
        paths = everything(root)
        folders = [str(root), *(p for p in paths if stat.S_ISDIR(os.lstat(p).st_mode))]
        new = f"{chance.choice(folders)}/{chance.choice(NAMES)}"
        with suppress(OSError):
            operation(chance, chance.choice(paths or [new]), new)


def operation(chance, old, new):
    def remove(path):
        shutil.rmtree(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)

    def create(path):
        with open(path, "xb") as file:
            file.write(chance.randbytes(chance.choice([0, 1, 9, 5000])))

    makers = [
        create,
        create,
        os.mkdir,
        os.mkdir,
        os.mkfifo,
        lambda path: os.symlink(chance.choice([*NAMES, "..", "/nowhere"]), path),
    ]
    match chance.randrange(12):
        case 0:
            remove(old)
        case 1:
            os.rename(old, new)
        case 2:
            remove(old)
            chance.choice(makers)(old)
        case 3 if not os.path.islink(old):
            os.chmod(old, chance.choice([0o700, 0o755, 0o775, 0o2750, 0o1777]))
        case 4 if stat.S_ISREG(os.lstat(old).st_mode):
            # The same size and the same time of writing, as after `cp -p`.
            status = os.stat(old)
            with open(old, "r+b") as file:
                file.write(chance.randbytes(status.st_size))
            os.utime(old, ns=(status.st_atime_ns, status.st_mtime_ns))
        case 5 if stat.S_ISREG(os.lstat(old).st_mode):
            os.truncate(old, chance.randrange(20))
        case 6 if stat.S_ISREG(os.lstat(old).st_mode):
            os.link(old, new)
        case _:
            chance.choice(makers)(new)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_undo_restores_the_tree_exactly(tmp_path, seed):
    chance, space = random.Random(seed), Workspace(tmp_path / "project")
    operate(space.root, chance, 50)
    pictures, ids = [space.picture()], []
    for _ in range(4):
        if chance.random() < 0.5:
            time.sleep(0.03)  # Only then does a scan rely on what it has seen before.
        with space.call() as checkpoint:
            operate(space.root, chance, chance.choice([1, 3, 25]))
        if space.picture() != pictures[-1]:
            pictures.append(space.picture())
            ids.append(checkpoint.id)
    if ids:
        at = chance.randrange(len(ids))
        space.undo(ids[at])
        assert space.picture() == pictures[at]
        space.undo(space.last_undo.id)
    for expected in reversed(pictures):
        assert space.picture() == expected
        plan = space.undo()
        assert not (plan and plan.conflicts)
    assert plan is None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_someone_else_did_since_is_kept(tmp_path, seed):
    chance, space = random.Random(seed), Workspace(tmp_path / "project")
    operate(space.root, chance, 50)
    with space.call() as checkpoint:
        operate(space.root, chance, 20)
    left = space.picture()
    operate(space.root, chance, 8)
    edited = space.picture()
    space.undo(checkpoint.id)
    after = space.picture()
    for path in left.keys() | edited.keys():
        if left.get(path) != edited.get(path):
            assert after.get(path) == edited.get(path), path
    space.undo(space.last_undo.id)
    assert space.picture() == edited


def undo_and_die(space, at):
    """Undo in a process that is killed at its `at`th change to a file. False if it ends first."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert status in (0, signal.SIGKILL)
        return bool(status)
    calls = count()

    def mortal(function):
        def call(*args, **kwargs):
            if next(calls) == at:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **kwargs)

        return call

    try:
        for name in ("replace", "unlink", "rmdir", "mkdir", "chmod", "symlink"):
            setattr(os, name, mortal(getattr(os, name)))
        space.undo()
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("step", [0, 1])
def test_an_undo_survives_a_kill_at_any_point(tmp_path, step):
    space = Workspace(tmp_path / "project", max_file_bytes=100)
    space.write({"f": "1", "d/e/g": "2", "h": "3", "keep": "4", "data/big": "x" * 200})
    space.sh("chmod 750 d; ln -s f link")
    space.run("echo earlier > earlier")
    before = space.picture()
    space.run("rm -r f d link; mkdir -p f/x; echo 5 > f/x/y; echo 6 > d; echo 7 > h; mv data moved")
    after = space.picture()
    for at in count(step, 2):
        if not undo_and_die(space, at):
            break
        assert not space.undo().conflicts
        assert space.picture() == before
        space.undo(space.last_undo.id)
        assert space.picture() == after
    assert at > 15
    assert space.picture() == before
