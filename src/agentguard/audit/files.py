"""A log's files on disk.

NAME is written to. NAME.000000001234 is a rotated file that ends with record 1234.
NAME.cursor-X says how far the forwarder X has got.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from agentguard.audit.chain import NO_HASH, TRAILER_ROOM, Link, LogError, link_of
from agentguard.audit.events import EVENT_VERSION

CURSOR_VERSION = 1
FRAGMENT_KEPT = 65536
_BLOCK = 4096


class Cursor(NamedTuple):
    """The last record that a collector is known to have."""

    seq: int = 0
    hash: bytes = NO_HASH


def open_private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def rotated_name(path: str, last: int) -> str:
    return f"{path}.{last:012d}"


def _companions(path: str, suffix: str) -> list[re.Match[str]]:
    folder, name = os.path.split(path)
    pattern = re.compile(rf"{re.escape(name)}\.({suffix})")
    return [match for entry in os.listdir(folder or ".") if (match := pattern.fullmatch(entry))]


def rotated(path: str) -> list[int]:
    """The number of the last record of each rotated file, oldest first."""
    return sorted(int(match[1]) for match in _companions(path, "[0-9]{12}"))


def line_ends(file: BinaryIO, end: int) -> Iterator[int]:
    """The offset just after each line break that lies before `end`, last first."""
    while end > 0:
        start = max(0, end - _BLOCK)
        file.seek(start)
        block = file.read(end - start)
        at = len(block)
        while (at := block.rfind(b"\n", 0, at)) >= 0:
            yield start + at + 1
        end = start


def link_at(file: BinaryIO, end: int) -> Link | None:
    """The link of the record that ends at `end`, if one does."""
    start = max(0, end - TRAILER_ROOM)
    file.seek(start)
    return link_of(file.read(end - start))


def last_link(file: BinaryIO, end: int) -> Link | None:
    """The link of the last record before `end`."""
    return next(filter(None, (link_at(file, at) for at in line_ends(file, end))), None)


def could_be_torn(fragment: bytes) -> bool:
    """Whether a file's only content may be the start of a record, and not someone's data."""
    try:
        json.loads(fragment)
    except ValueError:
        # A short one is kept whole, so a wrong guess loses nothing. Power cuts leave NULs.
        start = b'{"' if len(fragment) < FRAGMENT_KEPT else b'{"version":%d,' % EVENT_VERSION
        return start.startswith(fragment.strip(b"\0")[: len(start)])
    return False


def load_cursor(path: str) -> Cursor:
    with open(path, "rb") as file:
        try:
            saved = json.load(file)
            if saved["version"] != CURSOR_VERSION:
                raise LogError(f"{path} has version {saved['version']!r}: upgrade agentguard")
            return Cursor(int(saved["seq"]), saved["hash"].encode())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise LogError(f"{path} is not a cursor. Delete it to send the log again") from None


def save_cursor(path: str, cursor: Cursor, address: str) -> None:
    """`address` is for the person who has to tell a retired collector's cursor from a live one."""
    place = {"seq": cursor.seq, "hash": cursor.hash.decode()}
    saved = {"version": CURSOR_VERSION, **place, "to": address}
    with open(f"{path}.new", "w", opener=open_private) as file:
        print(json.dumps(saved), file=file, flush=True)
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)


def sent_through(path: str, head: int) -> dict[str, int]:
    """The last record that each forwarder has sent, by its cursor's file. In doubt, none."""
    places = {}
    for match in _companions(path, r"cursor-[\w-]+"):
        name = f"{path}.{match[1]}"
        try:
            seq = load_cursor(name).seq
        except OSError:
            seq = 0
        # A cursor beyond the head is left from an earlier log of this name.
        places[name] = seq if seq <= head else 0
    return places
