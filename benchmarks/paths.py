"""What the path sandbox costs, beside `os.path.realpath`, and how it fares in a race (Linux).

python benchmarks/paths.py
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from agentguard import PathSandbox, Read, Write
from benchmarks.timing import interleave, report
from tests.guards.paths.conftest import plant
from tests.guards.paths.test_files import race, swapping

TRIES = 50_000


def cost(root):
    name = "src/pkg/sub/module.py"
    plant(root, name)
    settings = {"deny": ["secrets/", "*.sqlite"], "read_only": ["vendor/"], "protect": ["log"]}
    box, read, write, whole = (
        PathSandbox(root, **settings),
        Read(name),
        Write(name),
        f"{root}/{name}",
    )
    new = Write("src/pkg/sub/new.py")
    times = interleave(
        {
            "os.path.realpath alone": lambda: os.path.realpath(whole),
            "locate a read": lambda: box.locate(read),
            "locate a write": lambda: box.locate(write),
            "locate a write to a new file": lambda: box.locate(new),
            "open and close": lambda: box.open(name, "rb").close(),
            "build a sandbox": lambda: PathSandbox(root, **settings),
        },
        calls=300,
    )
    for what, seconds in times.items():
        report(f"{what}, µs", seconds * 1e6)
    ratio = times["locate a read"] / times["os.path.realpath alone"]
    report("locate a read / realpath", ratio, at_most=1)


def swap(root, target, mode):
    plant(root, "work/file", f"{target}/file", f"link -> {target}")
    box, wrong = PathSandbox(root, deny=["secrets/"]), os.stat(root / target / "file")

    def check_then_open(path, mode):
        if not box.check(path).allowed:
            raise PermissionError
        return open(root / path, mode)

    with swapping(root / "work", root / "link"):
        control, ours = (race(way, mode, wrong, TRIES, bool) for way in (check_then_open, box.open))
    what = f"wrong {'reads' if mode == 'rb' else 'writes'}, link to {target}"
    report(f"{what}: check, then open", control["wrong"])
    report(f"{what}: PathSandbox.open", ours["wrong"], at_most=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cost(Path(folder, "project"))
        for number, target in enumerate(["../outside", "secrets"]):
            for mode in ("rb", "ab"):
                swap(Path(folder, f"{number}{mode}", "project"), target, mode)
