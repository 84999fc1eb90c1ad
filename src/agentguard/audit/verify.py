"""Checking a log's chain, in constant memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agentguard.audit.chain import FORMAT_VERSION, NO_HASH, Chain, Link, LogError, link_of
from agentguard.audit.reading import Line, Reader

_NOTE = b'"kind":"log"'


@dataclass
class Report:
    """What a log holds, up to its first fault."""

    records: int = 0
    first: int = 0
    last: int = 0
    head: str = NO_HASH.decode()
    mended: int = 0
    """Torn lines that a later writer found and recorded."""
    torn: int = 0
    """Bytes of a torn last line."""
    fault: str | None = None
    """`edited`, `removed`, `reordered`, `inserted`, `rechained` or `truncated`."""
    record: int | None = None
    message: str = ""


class _Fault(Exception):
    """Carries a report's `fault`, `record` and `message`."""


def verify(
    path: str, *, key: bytes | str | None = None, expect: str | None = None, start: int = 1
) -> Report:
    """Check a log and its rotated files.

    `expect` is an earlier head, which must be among the records. The records before number
    `start` may be absent. Raises `LogError` for a log that cannot be judged, such as a keyed
    one without its key.
    """
    check = _Check(path, Chain(key), start)
    report, reader = check.report, Reader(path)
    found = expect in (None, report.head)
    try:
        for line in reader.lines():
            check.take(line)
            found = found or report.head == expect
        report.torn = reader.torn
        if not found:
            cause = "was rewritten" + (", or has been pruned past it" if report.first > 1 else "")
            message = f"No record has the expected hash: the log was cut short, or {cause}."
            raise _Fault("truncated", report.last + 1, message)
    except _Fault as fault:
        report.fault, report.record, report.message = fault.args
    return report


class _Check:
    def __init__(self, path: str, chain: Chain, start: int) -> None:
        self.report = Report()
        self._path = path
        self._chain = chain
        self._excused = start - 1
        self._hash = NO_HASH

    def take(self, line: Line) -> None:
        report = self.report
        link = self._sealed(line)
        if link.seq != report.last + 1:
            self._out_of_turn(line, link)
        elif link.prev != self._hash:
            number = report.last or 1
            raise _Fault(
                "edited",
                number,
                f"Record {number} was replaced, or the next one was: "
                f"record {link.seq} does not follow from it ({line.place}).",
            )
        report.records += 1
        report.first = report.first or link.seq
        report.last, report.head, self._hash = link.seq, link.hash.decode(), link.hash
        report.mended += _note(line).get("outcome") == "torn"

    def _sealed(self, line: Line) -> Link:
        """The line's link, if the line is as it was written."""
        link = link_of(line.data)
        number = self.report.last + 1
        if link is None:
            if self._is_intact(number):
                message = f"A line was inserted before record {number} ({line.place})."
                raise _Fault("inserted", number, message)
            raise _Fault(
                "edited", number, f"Record {number} was edited or reformatted ({line.place})."
            )
        if link.label != self._chain.label:
            self._foreign(line, link)
        if not self._chain.holds(line.data, link):
            # An edited line's own number counts only where the order says nothing.
            number = number if self.report.records else link.seq
            raise _Fault("edited", number, f"Record {number} was edited ({line.place}).")
        return link

    def _foreign(self, line: Line, link: Link) -> None:
        cause = self._chain.mismatch(link.label)
        if self.report.records:
            number = self.report.last + 1
        elif self._chain.keyed and link.label.startswith(b"%d:" % FORMAT_VERSION):
            number = link.seq
        else:
            raise LogError(f"{self._path} {cause}")
        doubt = "" if self.report.records else ", or this is not the log's key"
        message = f"Record {number} {cause}: it was rewritten{doubt} ({line.place})."
        raise _Fault("rechained", number, message)

    def _out_of_turn(self, line: Line, link: Link) -> None:
        due, before = self.report.last + 1, link.seq - 1
        if link.seq < due:
            message = f"Record {link.seq} stands after record {due - 1} ({line.place})."
            raise _Fault("reordered", link.seq, message)
        if before > self._excused:
            self._excused = max(self._excused, self._pruned_through(before))
        if before <= self._excused:
            return
        due = max(due, self._excused + 1)
        if self._is_intact(due):
            message = f"Record {due} was moved: record {link.seq} has its place ({line.place})."
            raise _Fault("reordered", due, message)
        which = f"Record {due} was" if due == before else f"Records {due} to {before} were"
        raise _Fault("removed", due, f"{which} removed (before {line.place}).")

    # These two read the log again: the price of constant memory, paid only at a gap.

    def _pruned_through(self, enough: int) -> int:
        """The last record that the chain itself says rotation has deleted."""
        through = 0
        for line in Reader(self._path).lines():
            note = _note(line)
            if note.get("outcome") == "pruned" and isinstance(note.get("through"), int):
                link = link_of(line.data)
                if link and self._chain.holds(line.data, link):
                    through = max(through, note["through"])
            if through >= enough:
                break
        return through

    def _is_intact(self, number: int) -> bool:
        mark = b',"seq":%d,' % number
        return any(
            (link := link_of(line.data))
            and link.seq == number
            and self._chain.holds(line.data, link)
            for line in Reader(self._path).lines()
            if mark in line.data
        )


def _note(line: Line) -> dict[str, Any]:
    """The line's record, if it is one that the sink wrote about the log itself."""
    record = line.record() if _NOTE in line.data else None
    return record if record and record.get("kind") == "log" else {}
