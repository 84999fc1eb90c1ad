"""How often redaction changes a result that holds no real secret.

    python benchmarks/false_alarms.py [FOLDER]... [--show]

Each file of up to 1 MB under a folder, such as an installed site-packages or node_modules, is
returned by a tool: as text, as the data in it if it is JSON, and as bytes if it is binary.
Published packages hold only examples, so each change counts. `--show` names them, to be read.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentguard import Blocked, Gate, Policy, ToolSpec

gate = Gate(Policy())
SPEC = ToolSpec(category="read")


def outcome(value: object) -> str:
    try:
        return "same" if gate.call("read", {}, lambda: value, spec=SPEC) == value else "changed"
    except Blocked:
        return "withheld"


def files(folder: Path) -> Iterator[tuple[str, object, Path]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix != ".pyc" and path.stat().st_size <= 1 << 20:
            data = path.read_bytes()
            if b"\0" in data:
                yield "binary files", data, path
                continue
            yield "text files", data.decode(errors="replace"), path
            with suppress(ValueError):
                if path.suffix == ".json":
                    yield "JSON files, as data", json.loads(data), path


def numbers(rng: random.Random) -> Iterator[tuple[str, object, object]]:
    def long_id() -> str:
        return str(rng.randrange(10**15, 10**16))

    for _ in range(5000):
        digits = "".join(rng.choices("0123456789", k=20))
        made = {
            "16-digit ids in a field": {"order": long_id()},
            "16-digit ids in a log line": f"shipped order {long_id()} today",
            "columns of five 16-digit ids": "\n".join(long_id() for _ in range(5)),
            "16-digit ids with no context": long_id(),
            "IBANs": f"DE{digits[:2]} " + " ".join(digits[n : n + 4] for n in range(2, 20, 4)),
            "decimal-comma numbers": f"0,{long_id()};x",
        }
        yield from ((kind, value, value) for kind, value in made.items())


def report(title: str, cases: Iterator[tuple[str, object, object]], *, show: bool) -> None:
    counts: dict[str, Counter[str]] = {}
    for kind, value, source in cases:
        counts.setdefault(kind, Counter())[result := outcome(value)] += 1
        if show and result != "same":
            print(f"    {result} ({kind}): {source}")
    print(title)
    for kind, count in counts.items():
        changed, total = count["changed"], count.total()
        share = f"{100 * changed / total:.2f}%"
        print(f"  {total:,} {kind}: {changed} changed ({share}), {count['withheld']} withheld")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        report(str(folder), files(folder), show=arguments.show)
    report("generated", numbers(random.Random(1)), show=False)
