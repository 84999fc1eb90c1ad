"""The sanitizer's speed beside other converters and cleaners, and what each lets through.

python benchmarks/sanitizer.py [FOLDER] [--chart docs/images/sanitizer.svg] [--release SRC]

SRC is the `src` folder of an earlier version, whose HTML is then timed too.
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sanitizer_pages import load
from sanitizer_samples import HIDDEN, SECRETS, count_leaks
from timing import interleave, report

Tool = Callable[[str], str]
MARKDOWN, HTML, RELEASE = "agentguard, Markdown", "agentguard, HTML", "agentguard, earlier"
RUST, NH3 = "html-to-markdown", "nh3.clean"


class Row(NamedTuple):
    milliseconds: float
    output: float  # As a percentage of the input
    hidden: int
    secrets: int


def sanitizer_in(source: Path | None):
    """A sanitizer from a folder, or the installed one. Each gets modules of its own."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "agentguard"]:
        del sys.modules[name]
    path = sys.path[:]
    if source:
        sys.path.insert(0, str(source))
    sanitizer = importlib.import_module("agentguard").HtmlSanitizer()
    sys.path[:] = path
    return sanitizer


def contenders(release: Path | None) -> list[dict[str, Tool]]:
    """In groups that take turns. Every other tool runs with its default settings."""
    import html2text
    import html_to_markdown
    import markdownify
    import nh3
    import trafilatura

    earlier, ours = release and sanitizer_in(release), sanitizer_in(None)
    return [
        {
            MARKDOWN: lambda page: ours.sanitize(page).markdown,
            RUST: lambda page: html_to_markdown.convert(page).content or "",
        },
        {
            "html2text": html2text.html2text,
            "markdownify": markdownify.markdownify,
            "trafilatura": lambda page: trafilatura.extract(page, output_format="markdown") or "",
        },
        {HTML: lambda page: ours.sanitize(page).html, NH3: nh3.clean}
        | ({RELEASE: lambda page: earlier.sanitize(page).html} if earlier else {}),
    ]


def measure(tools: dict[str, Tool], pages: list[str], rounds: int) -> dict[str, Row]:
    """The tools take turns on every page."""
    seconds, written = dict.fromkeys(tools, 0.0), dict.fromkeys(tools, 0)
    outputs: dict[str, str] = {}
    for page in pages:
        calls = {
            name: lambda name=name, page=page: outputs.update({name: tools[name](page)})
            for name in tools
        }
        for name, taken in interleave(calls, rounds=rounds).items():
            seconds[name] += taken
            written[name] += len(outputs[name].encode())
    size = sum(len(page.encode()) for page in pages)
    return {
        name: Row(
            1000 * seconds[name] / len(pages),
            100 * written[name] / size,
            count_leaks(tool, HIDDEN),
            count_leaks(tool, SECRETS),
        )
        for name, tool in tools.items()
    }


def chart(path: Path, rows: dict[str, Row], caption: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "agentguard"})
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    columns = {
        "milliseconds": ("Milliseconds a page", "%.1f"),
        "hidden": (f"Hidden text let through, of {len(HIDDEN)}", "%d"),
        "secrets": (f"Secrets let through, of {len(SECRETS)}", "%d"),
    }
    colors = ["#1f6feb" if name in (MARKDOWN, HTML) else "#9aa4af" for name in rows]
    for axis, (column, (title, form)) in zip(axes, columns.items(), strict=True):
        bars = axis.barh(list(rows), [getattr(row, column) for row in rows.values()], color=colors)
        axis.bar_label(bars, fmt=form, padding=3)
        axis.set_title(title, fontsize=10, loc="left")
        axis.set(xticks=[], xmargin=0.2, frame_on=False)
        axis.tick_params(length=0)
    axes[0].invert_yaxis()
    figure.supxlabel(f"{caption} Less is better.", fontsize=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="pages; generated if left out")
    parser.add_argument("--chart", type=Path, help="draw the figures in this file")
    parser.add_argument("--release", type=Path, help="the src folder of an earlier version")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    pages = list(load(options.folder).values())
    rows: dict[str, Row] = {}
    for tools in contenders(options.release):
        # The slow converters are far behind, so one round is enough for them.
        rows |= measure(tools, pages, options.rounds if {MARKDOWN, HTML} & tools.keys() else 1)
    size = sum(len(page.encode()) for page in pages)
    kind = "real" if options.folder else "generated"
    caption = f"{len(pages)} {kind} pages, {size / 1e6:.1f} MB, CPU time."
    leaks = f"{f'hidden/{len(HIDDEN)}':>12}{f'secrets/{len(SECRETS)}':>12}"
    print(f"{caption}\n{'':<22}{'ms a page':>10}{'output %':>10}{leaks}")
    for name, (taken, output, hidden, secrets) in rows.items():
        print(f"{name:<22}{taken:>10.1f}{output:>10.2f}{hidden:>12}{secrets:>12}")

    def speed(name: str, other: str) -> float:
        return rows[other].milliseconds / rows[name].milliseconds

    report(f"Markdown's speed, as a multiple of {RUST}", speed(MARKDOWN, RUST), at_least=1.3)
    report(f"HTML's speed, as a multiple of {NH3}", speed(HTML, NH3), at_least=0.75)
    if RELEASE in rows:
        report("HTML's speed, as a multiple of the earlier", speed(HTML, RELEASE), at_least=1.2)
    report("HTML, % of input", rows[HTML].output, at_most=18)
    if options.chart:
        chart(options.chart, {name: rows[name] for name in rows if name != RELEASE}, caption)


if __name__ == "__main__":
    main()
