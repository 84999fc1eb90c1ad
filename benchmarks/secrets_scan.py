"""The secret scanner's speed, false alarms and recall.

    python benchmarks/secrets_scan.py [DATA_FOLDER] [--show]

The peer is one plain search for a few secret-like words, which is the least that a scanner
made of regular expressions would do. `--show` prints each hit, to be read.
"""

import argparse
import json
import random
import re
import runpy
import sysconfig
from collections import Counter
from functools import partial
from pathlib import Path

from timing import interleave, report

from agentguard.guards.secrets import SecretScanner

SAMPLES = runpy.run_path(str(Path(__file__).parents[1] / "tests/guards/secrets/samples.py"))
PEER = re.compile(r"(?i)(?:password|secret|token|api_key)\s*[:=]\s*\S{8,}")
SHORT = ["src/app/main.py", "git status --short", "https://docs.python.org/3/", "pytest -q tests"]
scanner = SecretScanner()


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def corpora(folder: Path | None) -> dict[str, list[str]]:
    library = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    texts = {"standard library": [read(p) for p in library if "site-packages" not in p.parts]}
    if folder:
        for path in sorted(folder.glob("*.jsonl")):
            rows = map(json.loads, read(path).strip().split("\n"))
            texts[path.stem] = [r.get("command") or r.get("html") or r.get("url", "") for r in rows]
        texts["pages"] = [read(path) for path in sorted(folder.glob("pages/*"))]
    return texts


def speed(files: list[str]) -> None:
    short = interleave({"ours": lambda: [scanner.redact(text) for text in SHORT]}, calls=2000)
    report("a short clean string, microseconds", short["ours"] / len(SHORT) * 1e6)
    files = files[::10]
    times = interleave(
        {
            "ours": lambda: [scanner.redact(text) for text in files],
            "peer": lambda: [PEER.findall(text) for text in files],
        },
        rounds=5,
    )
    report("source code, MB/s", sum(map(len, files)) / 1e6 / times["ours"], at_least=20)
    report("source code, time over one plain search", times["ours"] / times["peer"])


def hostile() -> None:
    growth, cost = {}, {}
    for piece in SAMPLES["HOSTILE"]:
        texts = {str(size): piece * (size // len(piece)) for size in (20_000, 160_000)}
        times = interleave({n: partial(scanner.redact, t) for n, t in texts.items()}, rounds=3)
        growth[piece], cost[piece] = times["160000"] / times["20000"] / 8, times["160000"] / 0.16
    worst, slowest = max(growth, key=growth.__getitem__), max(cost, key=cost.__getitem__)
    report(
        f"hostile input, cost per byte at 8x the size ({worst[:12]!r})", growth[worst], at_most=2
    )
    report(f"hostile input, seconds per MB ({slowest[:12]!r})", cost[slowest])


def hits(name: str, texts: list[str], *, show: bool) -> None:
    found = [(text, secret) for text in texts for secret in scanner.find(text)]
    report(f"hits in {name} ({len(texts)} texts, {sum(map(len, texts)) / 1e6:.1f} MB)", len(found))
    for text, (kind, start, end) in found if show else ():
        print(f"    {kind}: {text[max(0, start - 40) : min(end, start + 60)]!r}")


def recall() -> None:
    rng = random.Random(2)
    planted: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    for _ in range(200):
        for group, text, value in SAMPLES["planted"](rng):
            planted[group] += 1
            caught[group] += SAMPLES["is_covered"](scanner, text, value)
    for group, count in planted.items():
        report(f"recall on {count} generated {group}, %", 100 * caught[group] / count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    everything = corpora(arguments.data)
    speed(everything["standard library"])
    hostile()
    for corpus, items in everything.items():
        hits(corpus, items, show=arguments.show)
    recall()
