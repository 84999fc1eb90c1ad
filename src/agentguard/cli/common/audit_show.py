"""Choosing audit records, and printing them for people."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, TypeVar, get_args, get_type_hints

import click

from agentguard.audit.chain import to_json
from agentguard.audit.events import Event
from agentguard.audit.formats import Record, actions_of, moment
from agentguard.audit.reading import Line, Reader
from agentguard.cli.common.options import Misuse
from agentguard.core.decision import Verdict
from agentguard.core.text import printable, quoted

F = TypeVar("F", bound=Callable[..., Any])

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_KEYS = (
    "tool",
    "kind",
    "verdict",
    "outcome",
    "rule",
    "session",
    "agent",
    "user",
    "tenant",
    "call_id",
)
# The values that agentguard itself writes, for the keys that have only a few.
_WORDS = {
    "verdict": tuple(verdict.value for verdict in Verdict),
    "kind": (*get_args(get_type_hints(Event)["kind"]), "log"),
    "outcome": (
        *("allowed", "approved", "blocked", "pending", "observed"),
        *("ok", "error", "cancelled", "withheld", "loaded", "rejected", "unguarded"),
        *("added", "revoked", "paired", "expired", "closed", "refused", "torn", "pruned"),
    ),
}
_COLOURS = {"blocked": "red", "withheld": "red", "error": "red", "approved": "yellow"}
_WIDTH = 200


def log_at(path: str) -> Reader:
    """A reader of a log that may not exist yet."""
    if "://" in path:  # Not quoted, as it may hold a password.
        raise Misuse("The audit log must be a file, not a URL. Query PostgreSQL's with SQL.")
    return Reader(path)


def open_log(path: str, *, even_if_damaged: bool = False) -> Reader:
    reader = log_at(path)
    if not reader.exists():
        raise Misuse(f"There is no audit log at {printable(path)}.")
    if even_if_damaged or not any(Reader(path).lines()) or any(map(_record, Reader(path).lines())):
        return reader
    raise Misuse(f"{printable(path)} is not an audit log: none of its lines is an event.")


def _record(line: Line) -> Record | None:
    record = line.record()
    return record if record and record.keys() >= {"version", "kind"} else None


def warn(message: str) -> None:
    click.echo(printable(message), err=True)


def records(reader: Reader, *, following: bool = False) -> Iterator[Record]:
    """The records up to the log's present end, with a warning for each line that is none."""
    for line in reader.lines():
        if (record := _record(line)) is None:
            warn(f"Skipped {line.place}: it is not an audit record.")
        else:
            yield record
    if reader.torn and not following:
        warn(f"Skipped the last line of {reader.path}: it is torn.")


def _time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    text = text.strip()
    try:
        if ago := re.fullmatch(r"(\d+) ?([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        when = datetime.fromisoformat(text.upper())
    except (ValueError, OverflowError):
        raise click.BadParameter("give 15m, 2h, 7d, 2026-03-01 or 2026-03-01T14:30Z") from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def _words(context: click.Context, option: click.Parameter, globs: tuple[str, ...]) -> object:
    """A misspelt word would match nothing, which reads as "it never happened"."""
    words = _WORDS.get(str(option.name))
    for glob in globs:
        if words and not any(_matches(word, [glob.casefold()]) for word in words):
            problem = f"{quoted(glob)} is none of: {', '.join(words)}."
            if option.name == "verdict":
                raise click.BadParameter(problem)
            warn(f"The {option.name} {problem}")  # A program may record its own.
    return globs


def filters(command: F) -> F:
    """The options that `selected` takes."""
    options = [
        *(
            click.option(
                f"--{key.replace('_', '-')}",
                multiple=True,
                callback=_words,
                metavar="GLOB",
                help=f"Take only records whose {key.replace('_', ' ')} matches this glob, "
                "in any case. Repeat it for several.",
            )
            for key in _KEYS
        ),
        click.option(
            "--since",
            callback=_time,
            metavar="TIME",
            help="Take only records from this time on. Give an age such as 15m or 7d, or an ISO "
            "date or time, which is in UTC unless it has an offset.",
        ),
        click.option(
            "--until",
            callback=_time,
            metavar="TIME",
            help="Take only records before this time, given as for --since.",
        ),
        click.option(
            "--grep", metavar="TEXT", help="Take only records that have this text in any value."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def selected(
    found: Iterator[Record],
    *,
    since: datetime | None,
    until: datetime | None,
    grep: str | None,
    **globs: tuple[str, ...],
) -> Iterator[Record]:
    wanted = {key: [glob.casefold() for glob in globs[key]] for key in globs if globs[key]}
    for record in found:
        if since or until:
            when = moment(record)
            if not when or (since and when < since) or (until and when >= until):
                continue
        if all(
            key in record and _matches(str(record[key]).casefold(), patterns)
            for key, patterns in wanted.items()
        ) and (not grep or _holds(record, grep.casefold())):
            yield record


def _matches(value: str, patterns: list[str]) -> bool:
    return value in patterns or any(fnmatchcase(value, pattern) for pattern in patterns)


def _holds(record: Record, text: str) -> bool:
    values: list[object] = [record]  # No recursion: an agent chooses how deep its arguments go.
    while values:
        value = values.pop()
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif text in str(value).casefold():
            return True
    return False


def clipped(value: object, width: int = _WIDTH) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(text if len(text) <= width else f"{text[:width]}... (--json has the rest)")


def subject(record: Record) -> str:
    """The tool, and what it was called with."""
    parts = [clipped(record[key]) for key in ("tool", "arguments") if record.get(key)]
    if not record.get("arguments"):
        parts += [clipped(f"{kind} {target}") for kind, target in actions_of(record)[:5]]
    return " ".join(parts)


def print_record(record: Record, *, as_json: bool) -> None:
    if as_json:
        click.echo(to_json(record))
        return
    seq, time, kind, outcome = (
        clipped(str(record.get(key, "")), 32) for key in ("seq", "time", "kind", "outcome")
    )
    state = click.style(f"{outcome:<9}", fg=_COLOURS.get(outcome))
    keys = ["agent", "user", "answer", "answered_by", "duration_ms", "tokens", "error", "through"]
    keys.append("checkpoint")
    if outcome != "allowed":
        keys += ["rule", "reason"]
    details = [f"{key}={clipped(record[key])}" for key in keys if key in record]
    line = "  ".join(filter(None, [subject(record), *details]))
    click.echo(f"{seq:>6} {time[:19].replace('T', ' ')}Z {kind:<8} {state} {line}".rstrip())
