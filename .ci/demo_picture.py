"""Run `agentguard demo` and draw some of its scenes, as it prints them, for the README.

python .ci/demo_picture.py
"""

import os
import pty
import re
import subprocess
import sys
import textwrap
from contextlib import suppress
from html import escape
from pathlib import Path

PICTURE = Path(__file__).parents[1] / "docs/images/demo.svg"
SCENES = ("1", "2", "3", "6")
COLOURS = {"2": "#9198a1", "31": "#ff7b72", "32": "#56d364", "33": "#e3b341"}
STYLE = re.compile(r"\x1b\[(\d+)m")
COLUMNS, CHARACTER, LINE, MARGIN = 100, 7.8, 17, 16


def run_demo() -> str:
    """Its output goes to a terminal, since it prints no colours otherwise."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "agentguard", "demo"]
    output = b""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs) as demo:
        os.close(theirs)
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while chunk := os.read(ours, 4096):
                output += chunk
    if demo.returncode:
        sys.exit(output.decode())
    return output.decode()


def excerpt(output: str) -> list[str]:
    lines, keep = ["$ agentguard demo"], False
    for line in output.splitlines():
        plain = STYLE.sub("", line)
        if scene := re.match(r"(\d)\. ", plain):
            if keep and scene[1] not in SCENES:
                lines += ["[...]", ""]
            keep = scene[1] in SCENES
        if plain.startswith("Task "):
            lines += [line, ""]
        elif keep:
            too_long = len(plain) > COLUMNS
            lines += textwrap.wrap(plain, COLUMNS, subsequent_indent="  ") if too_long else [line]
    return lines[:-1]


def spans(line: str) -> str:
    drawn, style = "", ""
    for number, part in enumerate(STYLE.split(line)):
        if number % 2 == 0:
            text = escape(part).replace(" ", "\N{NO-BREAK SPACE}")
            drawn += f"<tspan{style}>{text}</tspan>" if text else ""
        elif part == "0":
            style = ""
        elif part == "1":
            style += ' font-weight="bold"'
        elif part in COLOURS:
            style += f' fill="{COLOURS[part]}"'
    return drawn


lines = excerpt(run_demo())
width, height = round(COLUMNS * CHARACTER) + 2 * MARGIN, len(lines) * LINE + 2 * MARGIN
rows = "".join(
    f'<text x="{MARGIN}" y="{MARGIN + LINE * number - 4}">{spans(line)}</text>\n'
    for number, line in enumerate(lines, 1)
    if line
)
PICTURE.write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" fill="#e6edf3" '
    f'viewBox="0 0 {width} {height}" '
    f'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13">\n'
    f'<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{rows}</svg>\n',
    "utf-8",
)
