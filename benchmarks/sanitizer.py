"""The sanitizer's speed, output size and peak memory, beside other HTML cleaners.

python benchmarks/sanitizer.py [FOLDER] [--chart docs/images/sanitizer.svg]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from sanitizer_pages import load
from timing import interleave, report

OURS, NH3 = "agentguard", "nh3.clean"


def contenders() -> dict[str, Callable[[str], str]]:
    import bleach
    import html5lib
    import lxml.html
    import lxml_html_clean
    import nh3

    from agentguard import HtmlSanitizer

    sanitizer = HtmlSanitizer()
    cleaner = lxml_html_clean.Cleaner(style=True)
    parser = lxml.html.HTMLParser(encoding="utf-8")

    def with_lxml(page: str) -> str:
        tree = lxml.html.document_fromstring(page.encode(), parser)
        cleaner(tree)
        return lxml.html.tostring(tree, encoding="unicode")

    return {
        OURS: lambda page: sanitizer.sanitize(page).html,
        NH3: nh3.clean,
        "lxml_html_clean": with_lxml,
        "html5lib": lambda page: html5lib.serialize(html5lib.parse(page), sanitize=True),
        "bleach": lambda page: bleach.clean(page, strip=True),
    }


def measure(cleaners: dict, pages: list[str], rounds: int) -> dict[str, tuple[float, int]]:
    """The seconds and the output bytes of each cleaner. They take turns on every page."""
    totals = dict.fromkeys(cleaners, (0.0, 0))
    outputs: dict[str, str] = {}
    for page in pages:
        calls = {
            name: lambda name=name, page=page: outputs.update({name: cleaners[name](page)})
            for name in cleaners
        }
        for name, seconds in interleave(calls, rounds=rounds).items():
            totals[name] = totals[name][0] + seconds, totals[name][1] + len(outputs[name].encode())
    return totals


def peak_memory(name: str, page: str) -> float:
    """In MB: how far a new process grows while it cleans one page. Needs Linux."""
    if sys.platform != "linux":
        return float("nan")
    command = [sys.executable, __file__, "--memory-of", name]
    return float(
        subprocess.run(command, input=page.encode(), capture_output=True, check=True).stdout
    )


def print_growth(name: str) -> None:
    def peak() -> float:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    clean, page = contenders()[name], sys.stdin.buffer.read().decode()
    clean("<p>Warm up</p>")
    before = peak()
    clean(page)
    print(peak() - before)


def chart(path: Path, rows: dict[str, tuple[float, float, float]], caption: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "agentguard"})
    figure, axes = plt.subplots(1, 3, figsize=(10, 2.8), sharey=True, layout="constrained")
    titles = ("Speed, MB/s (more is better)", "Output, % of input", "Peak memory, MB")
    colors = ["#1f6feb" if name == OURS else "#9aa4af" for name in rows]
    for column, (axis, title) in enumerate(zip(axes, titles, strict=True)):
        bars = axis.barh(list(rows), [row[column] for row in rows.values()], color=colors)
        axis.bar_label(bars, fmt="%.1f", padding=3)
        axis.set_title(title, fontsize=10, loc="left")
        axis.set(xticks=[], xmargin=0.2, frame_on=False)
        axis.tick_params(length=0)
    axes[0].invert_yaxis()
    figure.supxlabel(caption, fontsize=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="pages; generated if left out")
    parser.add_argument("--chart", type=Path, help="draw the figures in this file")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--memory-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.memory_of:
        print_growth(options.memory_of)
        return
    pages, cleaners = list(load(options.folder).values()), contenders()
    size = sum(len(page.encode()) for page in pages)
    # All take turns once. The two that the target is about are then timed more closely.
    totals = measure(cleaners, pages, 1)
    totals |= measure({name: cleaners[name] for name in (OURS, NH3)}, pages, options.rounds)
    rows = {
        name: (size / seconds / 1e6, 100 * output / size, peak_memory(name, max(pages, key=len)))
        for name, (seconds, output) in totals.items()
    }
    kind = "real" if options.folder else "generated"
    caption = (
        f"{len(pages)} {kind} pages, {size / 1e6:.1f} MB. CPU time; memory on the largest page."
    )
    print(f"{caption}\n{'':<18}{'MB/s':>8}{'output %':>10}{'peak MB':>10}")
    for name, (speed, share, memory) in rows.items():
        print(f"{name:<18}{speed:>8.1f}{share:>10.1f}{memory:>10.1f}")
    report("speed, as a multiple of nh3.clean", rows[OURS][0] / rows[NH3][0], at_least=1)
    report("output, % of input", rows[OURS][1], at_most=18)
    if options.chart:
        chart(options.chart, rows, caption)


if __name__ == "__main__":
    main()
