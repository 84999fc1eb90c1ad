"""What the audit log costs: an event, a verified record, and an exported one.

python benchmarks/audit_log.py
"""

import json
import tempfile
import time
import tracemalloc
from pathlib import Path

from _timing import interleave, report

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        events(Path(scratch))
        verifying(Path(scratch))
