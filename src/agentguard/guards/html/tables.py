"""Tables: every cell in the column where it belongs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from agentguard.guards.html.parser import Element, child_elements, holds_text

TABLE_ROLES = frozenset({"grid", "table", "treegrid"})
_CELL_ROLES = {"cell": "td", "gridcell": "td", "columnheader": "th", "rowheader": "th"}
_SPANS = ("colspan", "rowspan")
_NUMBER = re.compile(r"\s*([-+]?[0-9]{1,9})")
# As in a browser.
_MAX_COLSPAN = 1000
# How far `aria-colindex` is followed past the cell before.
_MAX_GAP = 30


def number(element: Element, name: str) -> int | None:
    found = _NUMBER.match(element.attr(name) or "")
    return int(found[1]) if found else None


def role_of(element: Element) -> str:
    return (element.attr("role") or "").strip().lower().partition(" ")[0]


def is_cell(element: Element) -> bool:
    return element.tag in ("td", "th") or role_of(element) in _CELL_ROLES


def cells_of(row: Element) -> list[Element]:
    return [cell for cell in child_elements(row) if cell.tag in ("td", "th")]


def sections_of(table: Element) -> list[list[Element]]:
    """The rows of each head, body and foot."""
    parts = (part for part in child_elements(table) if part.tag in ("thead", "tbody", "tfoot"))
    return [[row for row in child_elements(part) if row.tag == "tr"] for part in parts]


def colspan(cell: Element) -> int:
    return min(max(number(cell, "colspan") or 1, 1), _MAX_COLSPAN)


def blank(cell: Element, *, has_box: bool) -> None:
    """Empty a hidden cell. One without a box is left `hidden`, for `repair` to settle."""
    names = ("role", "aria-colindex", *_SPANS, "aria-colspan", "aria-rowspan")
    place = {name: value for name in names if (value := cell.attr(name))}
    cell.clear()
    cell.attrs.clear()
    cell.attrs.update(place if has_box else place | {"hidden": "blank"})
    if cell.tag not in ("td", "th"):
        cell.tag = "span"


def repair(table: Element) -> dict[Element, dict[str, str]]:
    """Settle the hidden cells, and return the spans that a browser gives the others."""
    spans: dict[Element, dict[str, str]] = defaultdict(dict)
    if not table.select_one("[rowspan], [colspan], [hidden]"):
        return spans
    sections = [[cells_of(row) for row in rows] for rows in sections_of(table)]
    if table.select_one("[hidden]"):
        _settle_hidden(sections)
    for rows in sections:
        # A row without cells is not written, so it does not count in a span.
        written = [0, *accumulate(map(bool, rows))]
        for index, cells in enumerate(rows):
            for cell in cells:
                if cell.attr("colspan") and (width := colspan(cell)) > 1:
                    spans[cell]["colspan"] = str(width)
                if cell.attr("rowspan"):
                    height = written[_end_of(cell, index, len(rows))] - written[index]
                    if rows is sections[-1]:  # Here a span that is too long can mislead nobody.
                        height += max(index + (number(cell, "rowspan") or 0) - len(rows), 0)
                    if height > 1:
                        spans[cell]["rowspan"] = str(height)
    return spans


def _end_of(cell: Element, index: int, count: int) -> int:
    """The first row that a cell does not cover. A span ends with its section, and 0 means all."""
    height = number(cell, "rowspan")
    return count if height == 0 else min(index + max(height or 1, 1), count)


def _settle_hidden(sections: list[list[list[Element]]]) -> None:
    """A hidden cell stays, empty, if its row would be short without it.

    It goes if its whole column is hidden, or if it lies under another cell's span.
    """
    rows = [
        (cells, width)
        for section in sections
        for cells, width in zip(section, _shown_widths(section), strict=True)
    ]
    full = max((width for _, width in rows), default=0)
    hidden = [[place for place, cell in enumerate(cells) if _is_blank(cell)] for cells, _ in rows]
    # Where a row has more hidden cells than it lacks, those that most rows hide go first.
    rows_hiding = Counter(place for places in hidden for place in places)
    for (cells, width), places in zip(rows, hidden, strict=True):
        missing = full - width if len(places) < len(cells) else 0
        gone = set()
        for place in sorted(places, key=rows_hiding.__getitem__):
            cell = cells[place]
            cell.attrs.pop("rowspan", None)
            if colspan(cell) <= missing:
                missing -= colspan(cell)
            else:
                gone.add(cell)
                cell.decompose()
        cells[:] = [cell for cell in cells if cell not in gone]


def _shown_widths(rows: list[list[Element]]) -> Iterator[int]:
    """How many columns each row fills, with the cells that reach into it from above."""
    ending: Counter[int] = Counter()
    width = 0
    for index, cells in enumerate(rows):
        width -= ending[index]
        for cell in cells:
            if not _is_blank(cell):
                width += colspan(cell)
                ending[_end_of(cell, index, len(rows))] += colspan(cell)
        yield width


def _is_blank(cell: Element) -> bool:
    return cell.attr("hidden") == "blank" and not len(cell)


def build_table(container: Element) -> None:
    """Make a table of the rows and cells that only their roles mark as such."""
    rows = [
        (row, cells)
        for row in _having_role(container, {"row"})
        if (cells := list(_having_role(row, set(_CELL_ROLES))))
    ]
    if not rows:
        return
    table = Element("table")
    rows[0][0].insert_before(table)
    table.append(body := Element("tbody"))
    first_column = min(number(cells[0], "aria-colindex") or 1 for _, cells in rows)
    spans_down = container.select_one("[aria-rowspan]") is not None
    for row, cells in rows:
        body.append(line := Element("tr"))
        column = first_column
        for cell in cells:
            gap = (number(cell, "aria-colindex") or column) - column
            if 0 < gap <= _MAX_GAP and not spans_down:
                line.append(Element("td", {"colspan": str(gap)}))
            spans = {name: value for name in _SPANS if (value := cell.attr(f"aria-{name}"))}
            line.append(box := Element(_CELL_ROLES[role_of(cell)], spans))
            if _is_blank(cell):
                box.attrs["hidden"] = "blank"
                cell.decompose()
            else:
                box.append(_as_plain(cell))
            column += gap + colspan(box)
        _place_rest(row, line)


def _place_rest(row: Element, line: Element) -> None:
    """What a row holds beside its cells follows them. A row that is a link links its first cell."""
    if holds_text(row) or row.select_one("a, button, img, input, select, textarea"):
        line.append(Element("td"))
        child_elements(line)[-1].append(_as_plain(row))
    elif row.tag == "a" or row.attr("data-ref"):
        first = child_elements(line)[0]
        row.clear()
        row.extend(list(first))
        first.append(_as_plain(row))
    else:
        row.decompose()


def _as_plain(element: Element) -> Element:
    if element.tag in ("dd", "dl", "dt", "li", "ol", "ul"):
        element.tag = "div"
    return element


def _having_role(parent: Element, roles: set[str]) -> Iterator[Element]:
    """The outermost elements with one of `roles`, but for those of a table further in."""
    for child in child_elements(parent):
        role = role_of(child)
        if role in roles:
            yield child
        elif role not in TABLE_ROLES and child.tag not in ("table", "svg", "select"):
            yield from _having_role(child, roles)
