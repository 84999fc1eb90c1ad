"""A checkpoint after one edit, against a shadow repository's `git add -A` and `git write-tree`.

Each checkpoint opens its store anew, as a hook's process must. The times are CPU time, git's
processes included. Usage: python benchmarks/checkpoints.py [FILES ...]
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import interleave, report

from agentguard import Gate, Policy, ToolSpec
from agentguard.audit import MemorySink

SHELL = ToolSpec(runs="command", confined=True)


def cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def fill(root, count):
    """Source-sized files, ten to a folder on average."""
    chance, folders = random.Random(1), [root]
    for number in range(count // 10):
        folders.append(chance.choice(folders[: len(folders) // 8 + 1]) / f"package_{number}")
        folders[-1].mkdir(parents=True)
    files = [chance.choice(folders) / f"module_{number}.py" for number in range(count)]
    for file in files:
        file.write_text(chance.randbytes(chance.randrange(50, 2000)).hex("\n", 30))
    return files


def measure(top, count):
    os.environ["XDG_STATE_HOME"] = str(top / "state")
    files, chance, sink = fill(root := top / "project", count), random.Random(2), MemorySink()
    gate = Gate(Policy.preset("coding", workspace=root), audit=sink)
    git = ["git", f"--git-dir={top / 'shadow'}", f"--work-tree={root}"]
    subprocess.run(["git", "init", "-q", "--bare", top / "shadow"], check=True)
    time.sleep(1.1)  # Git reads a file again if it is from the same second as its index.

    def edit():
        with chance.choice(files).open("a") as file:
            file.write("# more\n")

    def shadow():
        edit()
        for words in (["add", "-A"], ["write-tree"]):
            subprocess.run([*git, *words], check=True, stdout=subprocess.DEVNULL)

    def checkpoint():
        edit()
        permit = gate.authorize("shell", {"command": "make"}, spec=SHELL)
        assert sink.events[-1]["checkpoint"]
        return permit

    def whole_call():
        permit = checkpoint()
        edit()
        permit.finish("")

    gate.authorize("shell", {"command": "git status; grep -n x a.py"}, spec=SHELL).finish("")
    report(
        f"{count:,} files: stores after a read-only command", len([*top.glob("state")]), at_most=0
    )
    for name, function in ("checkpoint", checkpoint), ("shadow repository", shadow):
        start = cpu()
        function()
        report(f"  the first {name}, s", cpu() - start)
    contenders = {"checkpoint": checkpoint, "shadow": shadow, "call": whole_call}
    times = interleave(contenders, rounds=21 if count <= 10_000 else 7, clock=cpu)
    report("  checkpoint after one edit, ms", times["checkpoint"] * 1000)
    report("  shadow repository after one edit, ms", times["shadow"] * 1000)
    target = 1 if count == 10_000 else None
    report(
        "  checkpoint / shadow repository", times["checkpoint"] / times["shadow"], at_most=target
    )
    report("  a command's checkpoint and the note of its end, ms", times["call"] * 1000)


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder).resolve(), count)
