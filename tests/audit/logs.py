"""Making and reading logs, for the tests."""

import json

from click.testing import CliRunner

from agentguard.audit import JsonlSink
from agentguard.cli import main


def audit(*words, **options):
    return CliRunner().invoke(main, ["audit", *map(str, words)], catch_exceptions=False, **options)


def event(number, **changes):
    return {
        "version": 1,
        "id": f"e{number}",
        "time": "2026-03-01T12:00:00.250000Z",
        "kind": "decision",
        "tool": "read_file",
        "arguments": {"path": f"notes/{number}.txt"},
        "verdict": "allow",
        "outcome": "allowed",
        **changes,
    }


def write(path, numbers, **options):
    with JsonlSink(path, **options) as sink:
        for number in numbers:
            sink.emit(event(number))


def log_files(path):
    return [*sorted(path.parent.glob(f"{path.name}.[0-9]*")), *path.parent.glob(path.name)]


def read(path):
    """Every record, read without the package's help."""
    return [json.loads(line) for file in log_files(path) for line in file.read_text().splitlines()]


def ids(path):
    return [record["id"] for record in read(path) if record["kind"] != "log"]


def named(numbers):
    return [f"e{number}" for number in numbers]
