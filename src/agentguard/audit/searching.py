"""Searching a log from its newest record backwards, one block in memory at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from typing import Any, BinaryIO, TypeAlias

from agentguard.audit import files
from agentguard.audit.chain import MAX_RECORD
from agentguard.audit.formats import moment
from agentguard.audit.reading import Line

Found: TypeAlias = tuple[str, Mapping[str, Any] | None]
"""A position in a log and the record that starts there or, to report progress, None."""

_BLOCK = 1 << 20
_BOM = b"\xef\xbb\xbf"
_NOT_SEARCHED = ("version", "chain", "seq", "prev", "hash", "spec")
# What JSON writes as it is, and so can be looked for before a line is parsed.
_VERBATIM = re.compile(r"[ !#-\[\]-~]+")
_SECONDS = re.compile(rb'"time":"(.{19})')


@dataclass(frozen=True)
class EventQuery:
    """A record matches if its values hold each word, in any case, and the rest is true of it."""

    words: tuple[str, ...] = ()
    equal: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None

    def matches(self, record: Mapping[str, Any]) -> bool:
        if any(record.get(key) != value for key, value in self.equal.items()):
            return False
        if self.since or self.until:
            when = moment(dict(record))
            if when is None or not (self.since or when) <= when <= (self.until or when):
                return False
        if not self.words:
            return True
        text = "\n".join(_texts([v for k, v in record.items() if k not in _NOT_SEARCHED])).lower()
        return all(word.lower() in text for word in self.words)

    def may_match(self, data: bytes) -> bool:
        """False only if no record in these lines matches. Far quicker than parsing them."""
        if self._needles:
            lowered = data.lower()
            if not all(needle in lowered for needle in self._needles):
                return False
        if (self.since or self.until) and (seconds := _SECONDS.findall(data)):
            if self.since and max(seconds) < _as_logged(self.since):
                return False
            return not (self.until and min(seconds) > _as_logged(self.until))
        return True

    @cached_property
    def _needles(self) -> list[bytes]:
        texts = (*self.words, *self.equal.values())
        return [part.lower().encode() for text in texts for part in _VERBATIM.findall(text)]


def newest_first(
    path: str, query: EventQuery, *, before: str | None = None, after: str | None = None
) -> Iterator[Found]:
    """The matching records between two positions, across the rotated files.

    It first gives the position where it starts, and last the one where it ends. A position names
    a file by its first line, so it stays valid when that file is rotated.
    """
    first_file, _, first_offset = (before or "").partition(":")
    last_file, _, last_offset = (after or "").partition(":")
    for identity, file in _files(os.path.realpath(path)):
        if first_file and identity != first_file:
            continue
        size = file.seek(0, os.SEEK_END)
        # What follows the last line break is still being written.
        end = min(size, int(first_offset)) if first_file else next(files.line_ends(file, size), 0)
        first_file, floor = "", int(last_offset) if identity == last_file else 0
        yield f"{identity}:{end}", None
        while end > floor:
            start, block = _block_before(file, end, floor)
            if query.may_match(block):
                for line in reversed(block.removesuffix(b"\n").split(b"\n")):
                    end = max(start, end - len(line) - 1)
                    if line.strip() and query.may_match(line):
                        record = _record(line, file.name, end)
                        if query.matches(record):
                            yield f"{identity}:{end}", record
            end = start
            yield f"{identity}:{end}", None
        if identity == last_file:
            return


def _files(path: str) -> Iterator[tuple[str, BinaryIO]]:
    def names() -> Iterator[str]:
        yield path
        # Listed only now, so that a file which is rotated meanwhile is not missed.
        with suppress(FileNotFoundError):
            yield from (files.rotated_name(path, last) for last in reversed(files.rotated(path)))

    seen = set()
    for name in names():
        with suppress(FileNotFoundError), open(name, "rb") as file:
            first = file.readline(MAX_RECORD)
            if first.endswith(b"\n") and (identity := sha256(first).hexdigest()[:16]) not in seen:
                seen.add(identity)
                yield identity, file


def _block_before(file: BinaryIO, end: int, floor: int) -> tuple[int, bytes]:
    """Whole lines that stop at `end`, and where they start."""
    size = _BLOCK
    while True:
        file.seek(start := max(floor, end - size))
        block = file.read(end - start)
        cut = 0 if start == floor else block.find(b"\n", 0, -1) + 1
        if cut or start == floor or size > MAX_RECORD:
            return start + cut, block[cut:]
        size *= 2


def _record(line: bytes, name: str, offset: int) -> Mapping[str, Any]:
    damaged = {"kind": "log", "outcome": "error", "error": f"Unreadable: {name}, byte {offset}"}
    return Line(line.removeprefix(_BOM), name, None).record() or damaged


def _texts(values: list[Any]) -> Iterator[str]:
    for value in values:  # The list grows, since a record may be nested too deeply to recurse.
        if isinstance(value, dict):
            values += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            values += value
        else:
            yield str(value)


def _as_logged(when: datetime) -> bytes:
    return when.astimezone(UTC).isoformat()[:19].encode()
