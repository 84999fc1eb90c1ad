"""Cutting sanitized HTML into parts that are each complete."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from agentguard.guards.html.allowlist import BLOCKS, TABLE_PARTS, VOID
from agentguard.guards.html.markdown import to_markdown
from agentguard.guards.html.tree import read_sanitized

MIN_SIZE = 200

# In sanitized HTML, every angle bracket belongs to a tag.
_TOKEN = re.compile(r"<(/?)([a-z0-9]+)[^>]*>|[^<]+")
_ATTRIBUTE = re.compile(r' [a-z-]+="[^"]*"')
_START = re.compile(r' start="(-?\d+)"')
_ROWSPAN = re.compile(r' rowspan="(\d+)"')
_FILLED_CELL = re.compile(r"<td[^>]*+>(?!</td>)")
_TABLE_HEAD = re.compile(r"\|.*\n\| ---.*\n")
_BLOCKS = BLOCKS | {"br"}


@dataclass(slots=True)
class _Span:
    """Where an element, or a piece of text if `tag` is empty, stands in the HTML."""

    tag: str
    start: int
    inner: int
    end: int
    children: list[_Span] = field(default_factory=list)
    repeats_header: bool = False


def split_html(html: str, size: int, *, repeat_headers: bool = False) -> list[str]:
    if len(html) <= size:
        return [html]
    return list(_pack(html, _outline(html, repeat_headers).children, size)) or [""]


def split_markdown(html: str, size: int) -> list[str]:
    """Each part is made from complete HTML, so no cut can turn text into markup."""
    parts: list[str] = []
    for part in _render(html, size, size):
        if parts and part and len(joined := _join(parts[-1], part)) <= size:
            parts[-1] = joined
        elif part:
            parts.append(part)
    return parts or [""]


def _join(before: str, after: str) -> str:
    """Two pieces as one, with a landmark or a table that was cut between them made whole."""
    while True:
        rest, _, last = before.rpartition("\n\n")
        first, _, following = after.partition("\n\n")
        if not (rest and following and last == f"[end {first[1:]}"):
            break
        before, after = rest, following
    if (head := _TABLE_HEAD.match(first)) and last.startswith(head[0]) and last.endswith("|"):
        return f"{before}\n{after[head.end() :]}"
    return f"{before}\n\n{after}"


def _render(html: str, cut: int, size: int) -> Iterator[str]:
    for piece in split_html(html, cut, repeat_headers=True):
        markdown = to_markdown(read_sanitized(piece))
        if len(markdown) <= size:
            yield markdown
        else:
            yield from _render(piece, min(cut, len(piece)) * 2 // 3, size)


def _outline(html: str, repeat_headers: bool = False) -> _Span:
    stack = [_Span("", 0, 0, len(html))]
    for token in _TOKEN.finditer(html):
        if token[1]:
            stack.pop().end = token.end()
            continue
        span = _Span(token[2] or "", token.start(), token.end(), token.end())
        span.repeats_header = repeat_headers and span.tag == "table"
        stack[-1].children.append(span)
        if span.tag and span.tag not in VOID:
            stack.append(span)
    return stack[0]


def _pack(html: str, spans: list[_Span], size: int) -> Iterator[str]:
    """Parts of at most `size` characters, each filled with as many whole lines as fit."""
    part: list[str] = []
    length = 0
    for line in _lines(spans):
        start, end = line[0].start, line[-1].end
        if end - start <= size:
            pieces = [html[start:end]]
        else:
            pieces = [piece for span in line for piece in _pieces(html, span, size)]
        for piece in pieces:
            if length + len(piece) > size and part:
                yield "".join(part)
                part, length = [], 0
            part.append(piece)
            length += len(piece)
    if part:
        yield "".join(part)


def _lines(spans: list[_Span]) -> Iterator[list[_Span]]:
    """Each block by itself, and the text and inline elements between blocks together."""
    line: list[_Span] = []
    for span in spans:
        if span.tag not in _BLOCKS:
            line.append(span)
            continue
        if line:
            yield line
        yield [span]
        line = []
    if line:
        yield line


def _pieces(html: str, span: _Span, size: int) -> list[str]:
    if span.end - span.start <= size:
        return [html[span.start : span.end]]
    if not span.tag:
        return list(_cut_text(html, span.start, span.end, size))
    end = "" if span.tag in VOID else f"</{span.tag}>"
    start = _shorten(html[span.start : span.inner], size - len(end) - 20 * bool(span.children))
    if not span.children:
        return [start + end] if len(start + end) <= size else []
    # Room is left for the number that a list goes on from, and a line break that is kept.
    room = size - len(start) - len(end) - (20 if span.tag == "ol" else 0)
    if room < min(size, 40) // 2 or (span.tag == "table" and room < 60):
        return list(_pack(html, _bare(span), size))
    pieces = _under_header(html, span, room) if span.repeats_header else []
    pieces = pieces or list(_pack(html, span.children, room))
    if span.tag == "ol":
        return list(_numbered(start, pieces))
    return [start + piece + end for piece in pieces]


def _under_header(html: str, table: _Span, size: int) -> list[str]:
    """A table's rows in pieces that each start with its header. Empty if that cannot be done."""
    captions = [child for child in table.children if child.tag == "caption"]
    rows = [row for child in table.children if child.tag != "caption" for row in child.children]
    if len(rows) < 2 or html.find("<table", table.inner, table.end) >= 0:
        return []
    first, *groups = _tied_rows(html, rows)
    head = "".join(html[row.start : row.end] for row in first)
    in_head = html.endswith("<thead>", 0, rows[0].start)
    if len(head) > size // 2 or not (in_head or ("<th" in head and not _FILLED_CELL.search(head))):
        return []
    head = f"<thead>{head}</thead>"
    room = size - len(head)
    pieces = list(_pack(html, captions, size))
    spans = [_Span("tr", group[0].start, group[0].start, group[-1].end, group) for group in groups]
    for fits, run in groupby(spans, lambda span: span.end - span.start <= room):
        if fits:
            pieces += [head + piece for piece in _pack(html, list(run), room)]
        else:
            # The cells of a row that is cut would stand under the wrong headings.
            pieces += [head, *_pack(html, [row for span in run for row in span.children], size)]
    return pieces if groups else []


def _tied_rows(html: str, rows: list[_Span]) -> list[list[_Span]]:
    """The rows, with those that share a cell together."""
    groups: list[list[_Span]] = []
    free = 0
    for index, row in enumerate(rows):
        if index >= free or groups[-1][-1].end != row.start:
            groups.append([])
        groups[-1].append(row)
        heights = map(int, _ROWSPAN.findall(html, row.start, row.end))
        free = max(free, index + max(heights, default=1))
    return groups


def _bare(span: _Span) -> list[_Span]:
    """The content of an element for whose tags there is no room."""
    return [
        bare
        for child in span.children
        for bare in (_bare(child) if child.tag in TABLE_PARTS else [child])
    ]


def _shorten(tag: str, room: int) -> str:
    """A start tag without the longest of its attributes, if they alone overflow a part."""
    if len(tag) > room:
        for attribute in sorted(_ATTRIBUTE.findall(tag), key=len, reverse=True):
            tag = tag.replace(attribute, "")
            if len(tag) <= room:
                break
    return tag


def _numbered(start: str, pieces: list[str]) -> Iterator[str]:
    first = _START.search(start)
    number = int(first[1]) if first else 1
    for piece in pieces:
        yield f"{start}{piece}</ol>"
        if "reversed" not in start:
            number += sum(span.tag == "li" for span in _outline(piece).children)
            start = f'<ol start="{number}">'


def _cut_text(html: str, start: int, end: int, size: int) -> Iterator[str]:
    """Cut after a line or a word where there is one, and never inside a character reference."""
    while end - start > size:
        limit = start + size
        cut = html.rfind("\n", start, limit) + 1 or html.rfind(" ", start, limit) + 1
        if cut <= start:
            reference = html.rfind("&", max(limit - 5, start + 1), limit)
            cut = limit if reference < 0 else reference
        yield html[start:cut]
        start = cut
    yield html[start:end]
