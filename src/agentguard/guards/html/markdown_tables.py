"""Tables as Markdown can hold them: under a header, and without spans or blocks."""

from __future__ import annotations

from agentguard.guards.html.allowlist import TABLE_PARTS
from agentguard.guards.html.markdown_text import mark
from agentguard.guards.html.parser import Element, Text, holds_text
from agentguard.guards.html.tables import cells_of, sections_of
from agentguard.guards.html.tree import Kept

# What a table is used for layout by, and a Markdown cell cannot hold.
_NOT_IN_CELLS = "table, pre, :is(table, thead, tbody, tfoot, tr) > form"
# The same, unless a header shows that the table holds data.
_SELDOM_IN_CELLS = "form, blockquote, h1, h2, h3"
_MAX_CELL = 1000
_SPARE_CELLS = 10_000
_ADDED_PER_CELL = 10

# By column: a cell, or `None` under a cell of a row above.
_Line = dict[int, Element | None]


def lay_out(tables: list[Element], kept: Kept) -> None:
    # The cells that may be added are limited, so that a small page cannot make a vast grid.
    budget = _SPARE_CELLS
    for table in tables:
        counted = [(row, len(cells_of(row))) for section in sections_of(table) for row in section]
        rows, widths = [row for row, width in counted if width], [width for _, width in counted]
        budget = max(budget, 0) + _ADDED_PER_CELL * sum(widths)
        if not rows or _is_layout(table, rows):
            _as_blocks(table, rows)
            continue
        if len(set(widths)) > 1 or table.select_one("[colspan], [rowspan]"):
            budget = _fill(rows, kept, budget)
            if budget < 0:
                _as_blocks(table, rows)
                continue
        if not _is_header(rows[0]):
            # Markdown needs a header, and a row of data must not pose as one.
            rows[0].insert_before(
                Element("tr", children=[Element("td") for _ in cells_of(rows[0])])
            )


def _as_blocks(table: Element, rows: list[Element]) -> None:
    for parent in (*rows, *{row.parent for row in rows}, table):
        for part in parent or ():
            if isinstance(part, Element) and part.tag in TABLE_PARTS:
                part.tag = "div"
    table.tag = "div"


def _is_layout(table: Element, rows: list[Element]) -> bool:
    if (len(rows) == 1 and len(cells_of(rows[0])) < 2) or table.select_one(_NOT_IN_CELLS):
        return True
    if _is_header(rows[0]) and len(cells_of(rows[0])) > 1:
        return False
    if table.select_one(_SELDOM_IN_CELLS):
        return True
    if len(table.text) <= _MAX_CELL or table.select_one("th"):
        return False
    return any(len(" ".join(cell.text.split())) > _MAX_CELL for cell in table.iter_elements("td"))


def _is_header(row: Element) -> bool:
    if row.closest("thead"):
        return True
    return bool(row.select_one("th")) and not any(map(_is_filled, row.select("td")))


def _is_filled(cell: Element) -> bool:
    return holds_text(cell) or bool(cell.select_one("a, button, img, input, select, textarea"))


def _fill(rows: list[Element], kept: Kept, budget: int) -> int:
    """Put a cell wherever a span covers one or a row ends early. Returns what is left."""
    lines: list[_Line] = [{} for _ in rows]
    starts: set[int] = set()
    for index, (row, line) in enumerate(zip(rows, lines, strict=True)):
        column = 0
        for cell in cells_of(row):
            while column in line:
                column += 1
            line[column] = cell
            starts.add(column)
            spans = kept.get(cell, {})
            width, height = (int(spans.get(name, 1)) for name in ("colspan", "rowspan"))
            below = lines[index + 1 : index + height]
            if (budget := budget - width * len(below)) < 0:
                return budget
            for covered in below:
                covered.update(dict.fromkeys(range(column, column + width)))
            column += width
    # A column in which no cell starts would be empty.
    columns = sorted(starts)
    if (budget := budget - sum(len(columns) - len(cells_of(row)) for row in rows)) < 0:
        return budget
    for row, line in zip(rows, lines, strict=True):
        for column in columns:
            if (own := line.get(column)) is None:
                own = Element("td", children=[Text(mark("as above"))] if column in line else [])
            own.attrs.pop("colspan", None)
            own.attrs.pop("rowspan", None)
            row.append(own)
    return budget
