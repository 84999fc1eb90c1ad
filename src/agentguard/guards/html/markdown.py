"""Sanitized HTML as Markdown. Whatever was text stays text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from agentguard.guards.html.allowlist import EDGE, HEADINGS, TAG_RULES
from agentguard.guards.html.parser import Element, Node, Text, parse_sanitized

_BLOCKS = frozenset(
    {"hr", "title", *(tag for tag, shape in TAG_RULES.items() if shape.gap == EDGE)}
)
_ANY_BLOCK = ", ".join(sorted(_BLOCKS))
_EMPHASIS = {"b": "**", "strong": "**", "i": "*", "em": "*", "del": "~~", "s": "~~"}
# Blocks whose start and end are marked.
_REGIONS = {tag: tag for tag in ("aside", "dialog", "footer", "header", "main", "nav")}
_REGIONS |= dict.fromkeys(("del", "s"), "struck out")
_SECTIONS = "article, aside, main, nav, section"
_SHIFTS = {"sup": "^", "sub": "\\_"}
_FIELDS = frozenset({"input", "select", "textarea"})
_STATES = ("checked", "disabled", "required", "readonly", "multiple")
# What a table is used for layout by, and a Markdown cell cannot hold.
_NOT_IN_CELLS = "table, pre, :is(table, thead, tbody, tfoot, tr) > form"
# The same, unless a header shows that the table holds data.
_SELDOM_IN_CELLS = "form, blockquote, h1, h2, h3"
_MAX_CELL = 1000
# Spans are limited so that a small table cannot make a vast grid. Its first columns cannot.
_MAX_SPAN = 30
_FIRST_COLUMNS = 8
_MAX_INDENTS = 12

_SPECIAL = re.compile(r"[\\`*\[\]<|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_LINE_START = re.compile(r"^(?:[0-9]{1,9}(?=[.)](?: |$))|(?=[-+#>=:]))", re.MULTILINE)
_URL_SPECIAL = re.compile(r"[\\()|`]|&(?=#?\w+;)")
_LINE = re.compile(r"\n(?!\n)")
# An exponent or an index, and not a footnote's link or a sign such as ®.
_is_term = re.compile(r"[-+\u2212.,]?[^\W_]").match
_ends_reference = re.compile(r"#?[a-zA-Z0-9]*+;").match
_BACKTICKS = re.compile("`+")
_SPACES = re.compile(r" *\n[ \n]*| {2,}")


def to_markdown(html: str) -> str:
    document = parse_sanitized(html)
    return "\n\n".join(_blocks(document, 0))


def _blocks(parent: Iterable[Node], depth: int) -> list[str]:
    blocks: list[str] = []
    run: list[Node] = []
    for node in parent:
        if isinstance(node, Element) and _is_block(node):
            blocks += _paragraph(_inlines(run))
            blocks += _block(node, depth)
            run = []
        else:
            run.append(node)
    return blocks + _paragraph(_inlines(run))


def _is_block(element: Element) -> bool:
    if element.tag in _BLOCKS:
        return True
    if element.tag in ("a", "button", "span"):
        return element.select_one("table, pre, form") is not None
    return element.select_one(_ANY_BLOCK) is not None


def _block(element: Element, depth: int) -> list[str]:
    tag = element.tag
    if tag in HEADINGS or tag == "title":
        text = _flat(element).replace("#", "\\#") if "#" in element.text[-1:] else _flat(element)
        return [f"{'#' * (1 if tag == 'title' else int(tag[1]))} {text}{_ref(element)}"]
    if tag == "hr":
        return ["***"]
    if tag == "pre":
        return _code_block(element)
    if tag == "table":
        return _table(element, depth)
    if tag in ("ul", "ol") and depth < _MAX_INDENTS:
        return _list(element, depth)
    if tag == "blockquote" and depth < _MAX_INDENTS:
        quote = "\n\n".join(_blocks(element, depth + 1))
        return ["> " + quote.replace("\n", "\n> "), *_paragraph(_ref(element))]
    blocks = _blocks(element, depth)
    if tag == "form":
        start = _form(element)
        # An empty form owns controls that come later, as in `<table><form>`.
        return [start, *blocks, "[end form]"] if blocks else [start]
    if tag in _REGIONS and not (tag in ("header", "footer") and element.closest(_SECTIONS)):
        return [f"[{_REGIONS[tag]}]{_ref(element)}", *blocks, f"[end {_REGIONS[tag]}]"]
    if tag in ("a", "button", "span"):
        return blocks + _paragraph(_control(element, "link" * (tag == "a")))
    return blocks + _paragraph(_ref(element))


def _paragraph(text: str) -> list[str]:
    text = _tidy(text)
    return [_LINE_START.sub(r"\g<0>\\", text).replace("\n", "  \n")] if text else []


def _code_block(element: Element) -> list[str]:
    code = element.text.rstrip("\n")
    fence = "`" * max(3, _longest_backticks(code) + 1)
    # Markdown has no links inside code, so they follow it.
    controls = element.select("a, button, img, input, select, textarea")
    after = " ".join(_inline(control) for control in controls if not _in_control(control))
    return [f"{fence}\n{code}\n{fence}", *_paragraph(after + _ref(element))]


def _in_control(element: Element) -> bool:
    return element.parent is not None and element.parent.closest("a, button") is not None


def _list(element: Element, depth: int) -> list[str]:
    items = []
    step = 1 if element.attr("reversed") is None else -1
    number = int(element.attr("start") or (1 if step > 0 else len(element)))
    loose: list[Node] = []

    def add(marker: str, blocks: list[str]) -> None:
        if blocks:
            body = blocks[0] + "".join(
                ("\n" if block.startswith(("- ", "1. ")) else "\n\n") + block
                for block in blocks[1:]
            )
            items.append(marker + _LINE.sub("\n" + " " * len(marker), body))

    for node in element:
        if isinstance(node, Element) and node.tag == "li":
            add("- ", _blocks(loose, depth + 1))
            loose = []
            number = int(node.attr("value") or number)
            add(f"{max(number, 0)}. " if element.tag == "ol" else "- ", _block(node, depth + 1))
            number += step
        else:
            loose.append(node)
    add("- ", _blocks(loose, depth + 1))
    return ["\n".join(items), *_paragraph(_ref(element))] if items else []


def _table(table: Element, depth: int) -> list[str]:
    rows = table.select("tr")
    if _is_layout(table):
        return _blocks(table, depth)
    grid = _grid(rows)
    width = max(map(len, grid))
    if not _is_header(rows[0]):
        grid.insert(0, [])  # Markdown needs a header, and a row of data must not pose as one.
    lines = [grid[0] + [""] * (width - len(grid[0])), ["---"] * width, *grid[1:]]
    caption = " ".join(_flat(caption) for caption in table.select("caption")) + _ref(table)
    return [*_paragraph(caption), "\n".join(f"| {' | '.join(line)} |" for line in lines)]


def _is_layout(table: Element) -> bool:
    cells = table.select("td, th")
    if len(cells) < 2 or table.select_one(_NOT_IN_CELLS):
        return True
    if (row := table.select_one("tr")) and _is_header(row) and len(row) > 1:
        return False
    if table.select_one(_SELDOM_IN_CELLS):
        return True
    return not table.select_one("th") and any(len(cell.text) > _MAX_CELL for cell in cells)


def _is_header(row: Element) -> bool:
    if row.closest("thead"):
        return True
    return bool(row.select_one("th")) and not any(len(cell) for cell in row.select("td"))


def _grid(rows: list[Element]) -> list[list[str]]:
    """The cells by column. What a span covers is filled, so that columns stay aligned."""
    grid: list[list[str]] = []
    taken: dict[int, int] = {}  # By column: the first row that is free again.

    def skip_taken(line: list[str]) -> None:
        while taken.get(len(line), 0) > len(grid):
            line.append("[as above]")

    for index, row in enumerate(rows):
        line: list[str] = []
        for cell in row.iter_elements(("td", "th")):
            skip_taken(line)
            column = len(line)
            line.append(_flat(cell, cell=True) + _ref(cell) + ("" if line else _ref(row)))
            line += [""] * (_span(cell, "colspan", _MAX_SPAN) - 1)
            tallest = len(rows) if len(line) <= _FIRST_COLUMNS else _MAX_SPAN
            if (height := _span(cell, "rowspan", tallest)) > 1:
                taken |= dict.fromkeys(range(column, len(line)), index + height)
        skip_taken(line)
        grid.append(line or [""])
    return grid


def _span(cell: Element, name: str, limit: int) -> int:
    return min(max(int(cell.attr(name) or 1), 1), limit)


def _flat(element: Element, *, cell: bool = False) -> str:
    return _tidy(_inlines(list(element), cell)).replace("\n", " ")


def _tidy(text: str) -> str:
    return _SPACES.sub(lambda found: "\n" if "\n" in found[0] else " ", text).strip()


def _inlines(nodes: list[Node], cell: bool = False) -> str:
    parts = [part for node in nodes if (part := _inline(node, cell))]
    for index, part in enumerate(parts):
        before = parts[index - 1][-1:] if index else ""
        after = parts[index + 1][0] if index + 1 < len(parts) else ""
        if isinstance(part, _Emphasised) and not (
            _flanks(before, part.text[0]) and _flanks(after, part.text[-1])
        ):
            # Without its marks an old price would pass for the price, so they get room.
            struck = part[0] == "~" and part.text == part.text.strip(" \n~")
            part = parts[index] = f" {part} " if struck else part.text
        # Side by side, two code spans would be one, and a control and a bracket would be a link.
        if before == part[0] == "`" or (before == "]" and part[0] in "([:"):
            parts[index] = " " + part
        elif before == "!" and part[0] == "[":  # And these would be an image.
            parts[index - 1] = parts[index - 1][:-1] + "\\!"
        elif (before.isalnum() or before in ("&", "#")) and _ends_reference(part):
            parts[index] = part.replace(";", "\\;", 1)  # And these a character reference.
    return "".join(parts)


class _Emphasised(str):
    """Text with its marks, which are left off where Markdown would show them as they are."""

    text: str


def _flanks(outer: str, inner: str) -> bool:
    if inner.isspace() or inner in "*~" or outer in ("*", "~"):
        return False
    return inner.isalnum() or not outer.strip() or unicodedata.category(outer)[0] == "P"


def _inline(node: Node, cell: bool = False) -> str:
    if not isinstance(node, Element):
        return _escape(node.data) if isinstance(node, Text) else ""
    tag = node.tag
    if tag in ("br", "hr"):
        return "\n"
    if tag == "img":
        text, source = _escape(node.attr("alt") or ""), node.attr("src")
        return f"![{text}]({_url(source)})" if source else _tag("image", text)
    if tag in _FIELDS:
        return _field(node)
    if tag in ("code", "kbd", "samp", "pre") and not node.select_one("a, img, input, [data-ref]"):
        return _code(node, cell) + _ref(node)
    if tag in ("a", "button", "span"):
        return _control(node, _flat(node, cell=cell))
    text = _inlines(list(node), cell) + _ref(node)
    if tag == "form":
        return f"\n{_form(node)}\n{text}\n[end form]\n"
    if tag in _BLOCKS:
        return f"\n{text}\n"
    if tag in _EMPHASIS and text:
        marked = _Emphasised(f"{_EMPHASIS[tag]}{text}{_EMPHASIS[tag]}")
        marked.text = text
        return marked
    if tag in _SHIFTS and _is_term(text):
        return _SHIFTS[tag] + (text if text.isalnum() else f"({text})")
    return f"({text})" if tag == "rt" else f'"{text}"' if tag == "q" else text


def _code(element: Element, cell: bool) -> str:
    for line_break in element.select("br"):
        line_break.replace_with(Text(" "))
    code = element.text.replace("\n", " ")
    if not code.strip() or (cell and "|" in code):
        return _escape(code)  # Dialects differ on a bar in code in a table.
    fence = "`" * (_longest_backticks(code) + 1)
    pad = " " if code[0] in "` " or code[-1] in "` " else ""
    return f"{fence}{pad}{code}{pad}{fence}"


def _control(element: Element, text: str) -> str:
    if label := element.attr("aria-label"):
        text = f"{text} {_escape(label)}".strip()
    if href := element.attr("href"):
        return f"[{text}]({_url(href)}){_ref(element)}"
    kind = element.attr("role") or {"a": "link", "button": "button"}.get(element.tag, "control")
    return _tag(kind, text, *_states(element)) + _ref(element)


def _form(form: Element) -> str:
    return _tag("form", (form.attr("method") or "get").upper(), _escape(form.attr("action") or ""))


def _field(element: Element) -> str:
    kind = element.attr("type") or element.tag
    words = [_escape(element.attr("aria-label") or "")]
    for name in ("name", "placeholder", "value"):
        if value := element.attr(name):
            words.append(f'{name}="{_quoted(value)}"')
    if element.tag == "textarea" and element.text:
        words.append(f'value="{_quoted(element.text)}"')
    if options := element.select("option"):
        words.append("options: " + "; ".join(map(_option, options)))
    return _tag(kind, *words, *_states(element)) + _ref(element)


def _option(option: Element) -> str:
    selected = "" if option.attr("selected") is None else " (selected)"
    return _escape(option.text) + selected + _ref(option)


def _states(element: Element) -> list[str]:
    states = [name for name in _STATES if element.attr(name) is not None]
    aria = ("checked", "expanded", "pressed", "selected")
    return states + [name for name in aria if element.attr(f"aria-{name}") == "true"]


def _tag(kind: str, *words: str) -> str:
    """A control. Brackets in a page's text are always escaped, so text cannot pose as one."""
    return f"[{' '.join(filter(None, (kind, *words)))}]"


def _ref(element: Element) -> str:
    ref = element.attr("data-ref")
    return f" [ref={ref}]" if ref else ""


def _quoted(value: str) -> str:
    return _escape(value).replace('"', '\\"')


def _escape(text: str) -> str:
    return _SPECIAL.sub(_backslash, text.replace("\n", " "))


def _url(url: str) -> str:
    return _URL_SPECIAL.sub(lambda found: "%60" if found[0] == "`" else "\\" + found[0], url)


def _backslash(found: re.Match[str]) -> str:
    return "\\" + found[0]


def _longest_backticks(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)
