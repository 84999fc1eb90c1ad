"""Reading a log across its rotated files, while it is written to, without holding up writers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from agentguard.audit import files
from agentguard.audit.chain import MAX_RECORD, link_of
from agentguard.audit.files import Cursor

_BOM = b"\xef\xbb\xbf"


class Line(NamedTuple):
    data: bytes
    file: str
    number: int | None

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.number}" if self.number else f"a line of {self.file}"

    def record(self) -> dict[str, Any] | None:
        """The line as a JSON object, or None if it is not one."""
        try:
            record = json.loads(self.data)
        except (ValueError, RecursionError):
            return None
        return record if isinstance(record, dict) else None


class Reader:
    """A place in a log. It holds no file open, so `copy.copy` marks a place to come back to."""

    def __init__(self, path: str) -> None:
        # A sink follows a link too, and puts the companions beside its target.
        self.path = os.path.realpath(path) if os.path.islink(path) else path
        self.torn = 0
        """How many bytes, at the log's end, were not a whole line when last read."""
        self._done = 0  # The rotated files up to this number have been read.
        self._start = b""  # How the next file starts: this is what it keeps through a rename.
        self._offset = 0
        self._number: int | None = 0

    def exists(self) -> bool:
        folder = os.path.dirname(self.path) or "."
        return os.path.isfile(self.path) or (
            os.path.isdir(folder) and any(files.rotated(self.path))
        )

    def lines(self) -> Iterator[Line]:
        """The lines from here to the log's present end. The place moves along with them."""
        while True:
            # Opened before the listing, the current file is surely the last listed one's heir.
            try:
                with open(self.path, "rb") as file:
                    if not (later := self._later()):
                        yield from self._read(file, self.path, current=True)
                        return
            except FileNotFoundError:
                if not (later := self._later()):
                    return
            for last in later:
                name = files.rotated_name(self.path, last)
                with suppress(FileNotFoundError), open(name, "rb") as file:
                    yield from self._read(file, name, current=False)
                self._done, self._start = last, b""

    def skip_files(self, through: int) -> None:
        """Start after the rotated files that hold no record later than `through`."""
        self._done = max((n for n in files.rotated(self.path) if n <= through), default=0)

    def skip_to_last(self, size: int) -> bool:
        """Start about `size` bytes before the end, or at the very start. Says which it was."""
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            numbers = files.rotated(self.path)
            if offset := next(files.line_ends(file, file.seek(0, os.SEEK_END) - size), 0):
                self._done, self._start = max(numbers, default=0), _start_of(file)
                self._offset, self._number = offset, None
                return True
        for last in reversed(files.rotated(self.path)):
            if size <= 0:
                self._done = last
                return True
            with suppress(FileNotFoundError):
                size -= os.path.getsize(files.rotated_name(self.path, last))
        return False

    def _later(self) -> list[int]:
        numbers = files.rotated(self.path)
        if numbers and numbers[-1] < self._done:  # Another log has taken this name.
            self._done = 0
        return [last for last in numbers if last > self._done]

    def _read(self, file: BinaryIO, name: str, *, current: bool) -> Iterator[Line]:
        end = size = file.seek(0, os.SEEK_END)
        if current and not files.link_at(file, size):
            # What follows the last line break may yet be finished, or be moved by a writer.
            end = next(files.line_ends(file, size), 0)
            file.seek(0)
            if not end and not files.could_be_torn(file.read(min(size, files.FRAGMENT_KEPT))):
                end = size
        self.torn = size - end
        start = _start_of(file)
        if start != self._start or self._offset > end:
            self._start, self._offset, self._number = start, 0, 0
        file.seek(self._offset)
        while self._offset < end and (data := file.readline(MAX_RECORD)):
            if not self._offset:
                data = data.removeprefix(_BOM)
            self._offset = file.tell()
            if self._number is not None:
                self._number += 1
            if data and not data.isspace():
                yield Line(data, name, self._number)


def _start_of(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.readline(4096).rstrip()


def reader_after(path: str, cursor: Cursor) -> Reader | None:
    """A reader placed just after the cursor's record. None if this log does not lead on from it."""
    reader = Reader(path)
    if not cursor.seq:
        return reader
    reader.skip_files(cursor.seq - 1)
    for line in reader.lines():
        if link := link_of(line.data):
            if link.hash == cursor.hash:
                return reader
            if link.prev == cursor.hash:  # The record itself went with a pruned file.
                reader = Reader(path)
                reader.skip_files(cursor.seq)
                return reader
    return None
