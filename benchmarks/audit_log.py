"""What the audit log costs: an event, a verified record, and an exported one.

python benchmarks/audit_log.py [POSTGRES_URL]

With a URL, also how soon a stop reaches 20 workers. That stops whoever else uses
the database, so give it a scratch one.
"""

import json
import multiprocessing
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from timing import interleave, report

from agentguard import Blocked, Gate, Policy
from agentguard.audit import JsonlSink
from agentguard.audit.formats import export
from agentguard.audit.verify import verify

EVENT = {
    "version": 1,
    "id": "5f0c2a7e9b1d4c68a3e7f1b2c4d6e8f0",
    "time": "2026-03-01T12:00:00.250000Z",
    "kind": "decision",
    "session": "default",
    "call_id": "9b1d4c68a3e7f1b2",
    "tool": "read_file",
    "arguments": {"path": "src/app/models/user.py"},
    "spec": {"reads": "path"},
    "actions": [{"type": "read", "target": "/srv/project/src/app/models/user.py"}],
    "verdict": "allow",
    "rule": "category.read",
    "reason": "The category `read` is allowed.",
    "outcome": "allowed",
}


def events(folder: Path) -> None:
    def plain() -> None:
        with open(folder / "plain.jsonl", "a") as file:
            file.write(json.dumps(EVENT) + "\n")

    chained = JsonlSink(folder / "chained.jsonl")
    keyed = JsonlSink(folder / "keyed.jsonl", key="benchmark")
    pair = [JsonlSink(folder / "shared.jsonl") for _ in range(2)]

    def in_turn() -> None:
        pair.reverse()
        pair[0].emit(EVENT)

    seconds = interleave(
        {
            "an unlocked, unchained append": plain,
            "a chained event": lambda: chained.emit(EVENT),
            "a keyed event": lambda: keyed.emit(EVENT),
            "a chained event after another writer's": in_turn,
            "an ECS export": lambda: export(EVENT, "ecs"),
            "a CEF export": lambda: export(EVENT, "cef"),
        },
        calls=1000,
    )
    for name, each in seconds.items():
        report(f"{name}, µs", each * 1e6)
    ratio = seconds["a keyed event"] / seconds["an unlocked, unchained append"]
    report("a keyed event / an unlocked, unchained append", ratio)


def verifying(folder: Path) -> None:
    peaks = []
    for count in (2_000, 200_000):
        path = folder / f"{count}.jsonl"
        with JsonlSink(path) as sink:
            for _ in range(count):
                sink.emit(EVENT)
        start = time.process_time()
        assert verify(str(path)).records == count
        report(f"verify {count:,} records, µs each", (time.process_time() - start) / count * 1e6)
        tracemalloc.start()
        verify(str(path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        report(f"verify {count:,} records, peak KB", peaks[-1] / 1000)
    report("peak memory for 100 times the records", peaks[1] / peaks[0], at_most=2)


def stopping(url: str) -> None:
    fork = multiprocessing.get_context("fork")
    blocked_at = fork.RawArray("d", 20)  # 0 while a worker's calls run.
    blocked_at[:] = [1] * 20

    def work(number: int) -> None:
        gate = Gate(Policy(allow=["work"]), store=url)
        while True:
            try:
                gate.call("work", {}, lambda: None)
                blocked_at[number] = 0
            except Blocked:
                blocked_at[number] = blocked_at[number] or time.monotonic()
            time.sleep(0.01)

    for number in range(20):
        fork.Process(target=work, args=(number,), daemon=True).start()
    gate, delays = Gate(Policy(), store=url), []
    for _ in range(20):
        while any(blocked_at):
            time.sleep(0.05)
        start = time.monotonic()
        gate.stop(everywhere=True)
        while not all(blocked_at):
            time.sleep(0.05)
        delays.append(max(blocked_at) - start)
        gate.resume(everywhere=True)
    report("a stop blocks the last of 20 workers, worst of 20, s", max(delays), at_most=1)


if __name__ == "__main__":
    if sys.argv[1:]:
        stopping(sys.argv[1])
        for worker in multiprocessing.active_children():
            worker.kill()
    with tempfile.TemporaryDirectory() as scratch:
        events(Path(scratch))
        verifying(Path(scratch))
