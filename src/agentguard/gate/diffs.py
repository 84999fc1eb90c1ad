"""A unified diff without secrets, in time that grows with the text and no faster."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from agentguard.guards.redaction import redact_lines

_CONTEXT = 3
_MAX_GAP = 60
"""Lines between two anchors that `difflib`, which can take cubic time, may compare."""


def diff(old: str, new: str, *, numbered: bool = True) -> list[str]:
    """The hunks. The real lines are compared, so that a secret which changes shows as changed."""
    before, after = (text.split("\n") if text else [] for text in (old, new))
    if not any(before[-1:] + after[-1:]):  # Both end their last line, so that is no line more.
        before, after = before[:-1], after[:-1]
    shown_before, shown_after = redact_lines(old), redact_lines(new)
    rows: list[tuple[int, int, str]] = []
    i = j = 0
    for same_i, same_j in [*_unchanged(before, after), (len(before), len(after))]:
        rows += ((k, j, f"-{shown_before[k]}") for k in range(i, same_i))
        rows += ((same_i, k, f"+{shown_after[k]}") for k in range(j, same_j))
        if same_i < len(before):
            # A line can be part of a secret on one side only.
            line = shown_before[same_i]
            rows.append(
                (same_i, same_j, f" {shown_after[same_j] if line == before[same_i] else line}")
            )
        i, j = same_i + 1, same_j + 1
    lines = []
    for hunk in _hunks(rows):
        (i, j, _), marks = hunk[0], Counter(row[2][0] for row in hunk)
        old_lines, new_lines = marks[" "] + marks["-"], marks[" "] + marks["+"]
        # Only the lengths say where a hunk ends, so they are given even without its place.
        header = (
            f"@@ -{_span(i, old_lines)} +{_span(j, new_lines)} @@"
            if numbered
            else f"@@ -?,{old_lines} +?,{new_lines} @@ place unknown"
        )
        lines += [header, *(row[2] for row in hunk)]
    return lines


def _hunks(rows: list[tuple[int, int, str]]) -> list[list[tuple[int, int, str]]]:
    spans: list[list[int]] = []
    for place, row in enumerate(rows):
        if not row[2].startswith(" "):
            if not spans or place - _CONTEXT > spans[-1][1]:
                spans.append([max(place - _CONTEXT, 0), 0])
            spans[-1][1] = place + 1 + _CONTEXT
    return [rows[start:end] for start, end in spans]


def _span(start: int, length: int) -> str:
    return str(start + 1) if length == 1 else f"{start + bool(length)},{length}"


def _unchanged(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The places, on both sides, of the lines that stay."""
    i = j = 0
    for end_i, end_j in [*_anchors(before, after), (len(before), len(after))]:
        while i < end_i and j < end_j and before[i] == after[j]:
            yield i, j
            i, j = i + 1, j + 1
        tail, most = 0, min(end_i - i, end_j - j)
        while tail < most and before[end_i - tail - 1] == after[end_j - tail - 1]:
            tail += 1
        left, right = before[i : end_i - tail], after[j : end_j - tail]
        if left and right and max(len(left), len(right)) <= _MAX_GAP:
            import difflib  # It would add to the start of every hook.

            for a, b, size in difflib.SequenceMatcher(None, left, right).get_matching_blocks():
                yield from ((i + a + k, j + b + k) for k in range(size))
        elif len(left) == len(right):
            yield from ((i + k, j + k) for k, line in enumerate(left) if line == right[k])
        yield from ((end_i - k, end_j - k) for k in range(tail, 0, -1))
        if end_i < len(before):
            yield end_i, end_j
        i, j = end_i + 1, end_j + 1


def _anchors(before: Sequence[str], after: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of lines that each side has exactly once."""
    counts, others = Counter(before), Counter(after)
    places = {line: j for j, line in enumerate(after) if counts[line] == others[line] == 1}
    ends: list[int] = []
    previous: dict[int, tuple[int, int | None]] = {}
    for i, line in enumerate(before):
        if (j := places.get(line)) is not None:
            length = bisect_left(ends, j)
            ends[length : length + 1] = [j]
            previous[j] = i, ends[length - 1] if length else None
    run, last = [], ends[-1] if ends else None
    while last is not None:
        run.append((previous[last][0], last))
        last = previous[last][1]
    return run[::-1]
