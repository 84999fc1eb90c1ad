"""The command classifier on real commands, beside bash-classify. No command is ever run.

python benchmarks/shell.py DATA_FOLDER      (bash-classify needs Python 3.12)
"""

import gc
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from bash_classify import classify_expression, load_database, load_sensitive_paths
from timing import interleave, report

from agentguard import CommandClassifier, Run

classify = CommandClassifier().classify
# Without these two arguments, bash-classify loads its rule files again for every command.
peer = partial(
    classify_expression, database=load_database(), sensitive_rules=load_sensitive_paths()
)


def load(folder, name):
    with open(folder / f"{name}.jsonl", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def percent(flags):
    return 100 * statistics.fmean(flags)


def peer_approves(command):
    return peer(command).classification.name == "READONLY"


def labelled(cases):
    found = [(c["label"], classify(c["command"], c["dialect"]).risk) for c in cases]
    stopped = [risk == "destructive" for label, risk in found if label == "destructive"]
    approved = [risk == "read_only" for label, risk in found if label == "read_only"]
    wrong = sum(risk in ("read_only", "destructive") and risk != label for label, risk in found)
    report("commands: destructive cases stopped, %", percent(stopped), at_least=100)
    report("commands: read-only cases approved, %", percent(approved), at_least=97)
    report("commands: wrongly approved or stopped", wrong, at_most=0)
    others = [c for c in cases if c["dialect"] == "bash" and c["label"] != "read_only"]
    wrong = sum(peer_approves(c["command"]) for c in others)
    report(f"commands: wrongly approved by bash-classify, of {len(others)} in bash", wrong)


def shares(name, commands, target):
    found = [classify(command) for command in commands]
    approved = percent(f.risk == "read_only" for f in found)
    report(f"{name}: read-only, %", approved, at_least=target)
    if name == "coding-agent":
        report(f"{name}: read-only by bash-classify, %", percent(map(peer_approves, commands)))
        unread = (any(isinstance(a, Run) and not a.words for a in f.actions) for f in found)
        report(f"{name}: unreadable, %", percent(unread), at_most=0.5)
        stopped = percent(f.risk == "destructive" for f in found)
        report(f"{name}: destructive, %", stopped, at_most=0.1)
    failures = sum(f.reason.startswith("The command cannot be read (") for f in found)
    report(f"{name}: internal failures", failures, at_most=0)


def speed(commands):
    times = {classify: [], peer: []}
    for function in times:  # Both load a program's rules when they first meet it.
        for command in commands:
            function(command)
    for command in commands:
        for function, samples in times.items():
            start = time.process_time()
            function(command)
            samples.append(time.process_time() - start)
    ours, theirs = (statistics.median(samples) for samples in times.values())
    report("median time, microseconds", ours * 1e6)
    report("bash-classify's median time, microseconds", theirs * 1e6)
    report("median time / bash-classify's", ours / theirs, at_most=0.75)
    report("total time / bash-classify's", sum(times[classify]) / sum(times[peer]))


def growth():
    for name, piece in {"pipes": "cat a | ", "lines": "echo $a\n", "words": "ls a "}.items():
        # A new classifier each time: one remembers its last command.
        sizes = {n: lambda t=piece * n + "ls": CommandClassifier().classify(t) for n in (200, 2000)}
        # As `timeit` does: a full collection costs by the whole heap, corpora and all.
        gc.disable()
        small, large = interleave(sizes, rounds=9).values()
        gc.enable()
        report(f"time for ten times the {name}", large / small, at_most=15)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    labelled(load(data, "commands"))
    targets = {"coding-agent": 50, "agent-scripts": 40, "one-liners": None, "tldr-unix": None}
    for corpus, least in targets.items():
        shares(corpus, [case["command"] for case in load(data, corpus)], least)
    speed([case["command"] for case in load(data, "coding-agent")])
    growth()
