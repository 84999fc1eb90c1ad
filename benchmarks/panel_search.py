"""How soon the panel's search of a million events has its first page, and in how much memory.

python benchmarks/panel_search.py

It writes about 600 MB to a temporary folder. The peer is `json.loads` on every line.
"""

import json
import tempfile
import time
import tracemalloc
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from audit_log import EVENT
from timing import interleave, report

from agentguard.audit import JsonlSink
from agentguard.browser.panel.search import AuditSearch, LogFile

EVENTS = 1_000_000
START = datetime(2026, 3, 1, tzinfo=UTC)
SEARCHES = {
    "the newest events": ({}, 100),
    "blocked calls, 1 in 1,000": ({"outcome": "blocked"}, 100),
    "a word that only the oldest event has": ({"text": "payroll"}, 1),
    "the oldest hour": ({"until": START + timedelta(hours=1)}, 100),
}


def write(log: Path) -> None:
    with JsonlSink(log) as sink:
        for number in range(EVENTS):
            when = (START + timedelta(seconds=number)).isoformat("T", "microseconds")
            path = f"src/{number}.py" if number else "hr/payroll.csv"
            outcome = "allowed" if number % 1000 else "blocked"
            sink.emit(EVENT | {"time": when, "arguments": {"path": path}, "outcome": outcome})


def first_page(log: Path, given: dict, expected: int) -> None:
    """As the page does: it asks for more until it has 100 rows, or the log has ended."""
    rows, before = 0, None
    while rows < 100:
        page = AuditSearch(**given, before=before).run(LogFile(log), {})
        rows += len(page["events"])
        if not (before := page["next"]):
            break
    assert min(rows, 100) == expected, rows


def parse_all(folder: Path) -> float:
    start = time.process_time()
    for path in folder.iterdir():
        with path.open("rb") as file:
            for line in file:
                json.loads(line)
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(log := folder / "audit.jsonl")
        sizes = [path.stat().st_size for path in folder.iterdir()]
        report(f"The log, in {len(sizes)} files, MB", sum(sizes) / 1e6)
        report("Parsing every line, s", peer := parse_all(folder))
        searches = {what: partial(first_page, log, *each) for what, each in SEARCHES.items()}
        for what, seconds in interleave(searches, rounds=3).items():
            tracemalloc.start()
            searches[what]()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            report(f"{what}, ms", seconds * 1000)
            report("  / parsing every line", seconds / peer, at_most=0.5)
            report("  peak Python heap, MB", peak / 1e6, at_most=10)


if __name__ == "__main__":
    main()
