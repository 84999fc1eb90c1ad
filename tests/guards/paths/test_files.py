"""The file operations."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from agentguard import Blocked, PathSandbox
from agentguard.guards.paths import descend
from tests.guards.paths.conftest import plant

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(params=[True, False], ids=["descriptors", "plain paths"])
def each_way(request, monkeypatch):
    monkeypatch.setattr(descend, "BY_DESCRIPTOR", request.param)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_ordinary_work(ws, box, each_way):
    box.mkdir("a/b/c", parents=True)
    box.mkdir("a/b", exist_ok=True)
    for mode, text in [("x", "gone"), ("w", "caf\u00e9"), ("a", "!")]:
        with box.open("a/b/f", mode) as file:
            file.write(text)
    box.rename("a/b", "a/d")
    with box.open("a/d/f", "rb") as file:
        assert file.read() == "caf\u00e9!".encode()
        assert os.get_blocking(file.fileno()) and not os.get_inheritable(file.fileno())
    assert not os.access(ws / "a/d/f", os.X_OK)
    assert box.listdir("a/d") == ["c", "f"]
    box.remove("a/d/c")
    box.remove("a/d/f")
    box.remove("a/", recursive=True)
    assert not (ws / "a").exists()


@pytest.mark.parametrize(
    ("error", "operation"),
    [
        (FileNotFoundError, lambda box: box.open("missing/file")),
        (FileNotFoundError, lambda box: box.remove("missing")),
        (FileNotFoundError, lambda box: box.mkdir("a/b")),
        (FileNotFoundError, lambda box: box.walk("missing")),
        (FileExistsError, lambda box: box.open("README.md", "x")),
        (FileExistsError, lambda box: box.mkdir("src")),
        (FileExistsError, lambda box: box.mkdir("README.md", exist_ok=True)),
        (IsADirectoryError, lambda box: box.open("src")),
        (NotADirectoryError, lambda box: box.open("README.md/x")),
        (NotADirectoryError, lambda box: box.listdir("README.md")),
        (OSError, lambda box: box.remove("src")),
    ],
)
def test_ordinary_errors(ws, box, each_way, error, operation):
    with pytest.raises(error) as raised:
        operation(box)
    assert not isinstance(raised.value, Blocked)
    assert raised.value.filename.startswith(str(ws))


@pytest.mark.parametrize(
    "operation",
    [
        lambda box: box.open(".env"),
        lambda box: box.open("vendor/lib.py", "r+"),
        lambda box: box.open("state/audit.jsonl", "w"),
        lambda box: box.open("dangling", "w"),
        lambda box: box.open("pipe"),
        lambda box: box.listdir("out"),
        lambda box: box.listdir("secrets"),
        lambda box: box.walk("out"),
        lambda box: box.mkdir("new/.git/hooks", parents=True),
        lambda box: box.mkdir("out/new"),
        lambda box: box.rename(".env", "plain"),
        lambda box: box.rename("README.md", ".env"),
        lambda box: box.rename("config", "elsewhere"),
        lambda box: box.rename("secrets", "public"),
        lambda box: box.rename(".git", "old"),
        lambda box: box.rename("state", "old"),
        lambda box: box.rename("README.md", "out/file"),
        lambda box: box.rename("out/file", "mine"),
        lambda box: box.rename("staged", ".github"),
        lambda box: box.rename("venv", ".github"),
        lambda box: box.rename("out", ".claude"),
        lambda box: box.remove("out/file"),
        lambda box: box.remove("config", recursive=True),
        lambda box: box.remove(".", recursive=True),
        lambda box: box.remove(box.root, recursive=True),
        lambda box: box.remove("src/..", recursive=True),
    ],
)
def test_a_refusal_changes_nothing(ws, box, operation):
    plant(ws, "out -> ../outside", "dangling -> ../outside/new", "staged/hooks/x", "venv/hooks/x")
    os.mkfifo(ws / "pipe")
    before = snapshot(ws.parent)
    with pytest.raises(Blocked):
        operation(box)
    assert snapshot(ws.parent) == before


def test_a_link_is_moved_and_deleted_without_its_target(ws, box, each_way):
    plant(ws, "out -> ../outside", "build/out -> ../../outside", "loop -> loop")
    box.rename("out", "moved")
    for name in ("moved/", "build", "loop"):
        box.remove(name, recursive=True)
        assert not os.path.lexists(ws / name)
    assert (ws.parent / "outside/file").exists()


def test_installed_code_can_be_moved(ws, box):
    plant(ws, "node_modules/tls/test.key")
    box.rename("node_modules", "old_modules")
    assert (ws / "old_modules/tls/test.key").exists()


def test_walk(ws, box, each_way):
    plant(ws, "src/out -> ../../outside", "src/key -> ../.env", "src/up -> ..", "src/l -> app.py")
    os.mkfifo(ws / "src/pipe")
    assert [os.path.relpath(path, ws) for path in box.walk()] == [
        *[".env.example", "README.md", ".git/HEAD", ".git/config", ".git/hooks/pre-push"],
        *["build/out.o", "secrets/README.md", "src/app.py", "src/l", "src/util.py"],
        *["state/audit.jsonl", "vendor/lib.py"],
    ]
    assert list(box.walk("README.md")) == [f"{ws}/README.md"]


def test_a_pipe_that_appears_after_the_check_does_not_hang(ws):
    os.mkfifo(ws / "pipe")
    with pytest.raises(Blocked):
        descend.open_file(f"{ws}/pipe", os.O_RDONLY)


@linux
def test_no_descriptor_leaks(box):
    before = len(os.listdir("/proc/self/fd"))
    for path in ("src", "src/missing/x", "README.md/x", ".env"):
        for operation in (box.open, box.listdir, box.mkdir):
            with suppress(OSError):
                operation(path)
    assert len(os.listdir("/proc/self/fd")) <= before


SWAP = """
import ctypes, os, sys
exchange, parent = ctypes.CDLL(None).renameat2, os.getppid()
a, b = map(os.fsencode, sys.argv[1:])
print(flush=True)
while os.getppid() == parent:
    exchange(-100, a, -100, b, 2)
"""


@contextmanager
def swapping(a, b):
    """Another process keeps exchanging the two names."""
    with subprocess.Popen([sys.executable, "-c", SWAP, a, b], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def race(opener, mode, wrong, tries, enough):
    """Count where the opens land: `tries` of them, then more until the count is `enough`."""
    count = Counter()
    while count.total() < tries or not enough(count):
        try:
            with opener("work/file", mode) as file:
                count["wrong" if os.path.samestat(os.fstat(file.fileno()), wrong) else "right"] += 1
        except OSError:
            count["refused"] += 1
    return count


@linux
@pytest.mark.parametrize("mode", ["rb", "ab"])
@pytest.mark.parametrize("target", ["../outside", "secrets"])
def test_a_concurrent_swap_never_misleads(ws, mode, target):
    plant(ws, "work/file", "secrets/file", f"link -> {target}")
    box, wrong = PathSandbox(ws, deny=["secrets/"]), os.stat(ws / target / "file")

    def check_then_open(path, mode):
        if not box.check(path, "read").allowed:
            raise PermissionError
        return open(ws / path, mode)

    with swapping(ws / "work", ws / "link"):
        control = race(check_then_open, mode, wrong, 0, lambda count: count["wrong"])
        ours = race(box.open, mode, wrong, 50_000, lambda c: c["right"] and c["refused"])
    assert control["wrong"] > 0
    assert ours["wrong"] == 0


def test_writing_in_one_step(ws, box, each_way):
    plant(ws, "link -> src/app.py", "away -> ../outside/file")
    (ws / "src/app.py").chmod(0o750)
    before = snapshot(ws.parent)
    for path in ("away", ".env", "vendor/lib.py", ".git/hooks/new"):
        with pytest.raises(Blocked):
            box.write_bytes(path, b"new")
    assert snapshot(ws.parent) == before
    box.write_bytes("link", b"new")
    assert snapshot(ws.parent) == before | {ws / "link": b"new", ws / "src/app.py": b"new"}
    assert (ws / "src/app.py").stat().st_mode & 0o777 == 0o750


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux")
def test_replacing_a_file_keeps_its_extended_attributes(ws, box):
    os.setxattr(ws / "README.md", "user.origin", b"kept")
    box.write_bytes("README.md", b"new")
    assert os.getxattr(ws / "README.md", "user.origin") == b"kept"
