"""What confinement adds to starting a command: python benchmarks/confine.py

Time is the CPU time of this process and its children, or wall time where it says so.
"""

import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from timing import interleave, report

from agentguard import Gate, Policy, confine
from agentguard.confine.bubblewrap import bubblewrap
from agentguard.confine.confined import layout_builder
from agentguard.confine.masks import Masks

plain = partial(subprocess.run, capture_output=True, stdin=subprocess.DEVNULL, check=True)


def cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def confined(command, workspace, backend):
    policy = Policy(workspace=workspace, confine={"backend": backend})
    return partial(confine.run, command, policy=policy, check=True)


def compare(what, ours, peer, at_most, clocks=(("CPU", cpu), ("wall", time.perf_counter))):
    for name, clock in clocks:
        times = interleave({"ours": ours, "peer": peer}, calls=10, clock=clock)
        detail = f"{times['ours'] * 1000:.2f} / {times['peer'] * 1000:.2f} ms"
        report(f"{what}, {name} ({detail})", times["ours"] / times["peer"], at_most=at_most)


def start_up(empty):
    true, bash = [shutil.which("true")], [shutil.which("bash"), "-c", "/bin/true"]
    compare("Landlock, argv", confined(true, empty, "landlock"), partial(plain, true), 2)
    compare("Landlock, shell", confined(bash[2], empty, "landlock"), partial(plain, bash), 2)
    # The shell that holds the command back, with no confinement at all.
    held = partial(plain, ["/bin/sh", "-c", 'exec "$@"', "sh", *true])
    compare("Of that, the shell alone", held, partial(plain, true), None, [("CPU", cpu)])
    builder = layout_builder(Gate(Policy(workspace=empty)).current_session)
    layout = builder.layout({})
    options = bubblewrap().options(layout, Masks(layout, ExitStack()), 1 << 30)
    bare = [bubblewrap().program, *options, *true]
    # bubblewrap does not wait for its inner process, whose CPU time is then nobody's child's.
    wall = [("wall", time.perf_counter)]
    compare("bubblewrap", confined(true, empty, "bubblewrap"), partial(plain, bare), 1.5, wall)


def large_workspace(empty, large, files=100_000, per_folder=10):
    for number in range(files // per_folder):
        folder = Path(large, f"package{number // 100}", f"part{number // 10 % 10}", f"m{number}")
        folder.mkdir(parents=True)
        for name in range(per_folder):
            (folder / f"file{name}.py").touch()
    runs = {w: confined(["true"], w, "bubblewrap") for w in (empty, large)}
    start = time.perf_counter()
    runs[large]()
    report(f"First run among {files:,} files, wall ms", (time.perf_counter() - start) * 1000)
    for name, clock in ("CPU", cpu), ("wall", time.perf_counter):
        times = interleave(runs, clock=clock)
        added = (times[large] - times[empty]) * 1000
        report(f"Added by those, {per_folder} to a folder, {name} ms", added, at_most=50)
    (folder / ".env").touch()
    times = interleave(runs, clock=time.perf_counter)
    report("Added by those and a hidden file, wall ms", (times[large] - times[empty]) * 1000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as large:
        start_up(empty)
        large_workspace(empty, large)
