"""Code as it would be copied: its lines and its language, without line numbers or buttons."""

from __future__ import annotations

import re
from itertools import pairwise

from agentguard.guards.html.allowlist import DROPPED, FIELDS, SOURCE_BLOCKS
from agentguard.guards.html.css.hiding import Styles
from agentguard.guards.html.layout import BLOCK_DISPLAYS
from agentguard.guards.html.parser import Element, Node, Text, child_elements, holds_text, is_in
from agentguard.guards.html.tables import cells_of, sections_of

CODE_BLOCKS = ("pre", "listing", "plaintext", "xmp")
_MAY_BE_PREFORMATTED = ("div", "code", "p", "span", "td", "samp")
# What highlighters call their parts, for when their sheet is linked and cannot be read.
_names_line = re.compile(r"(?:^| )(?:(?:code|token|ec|cm|view)[-_]?)?line(?: |$)", re.I).search
_names_gutter = re.compile(
    r"line[-_]?(?:no|num)|gutter|blob-num|ln-num|(?:^| )(?:ln|lnt|lnr|gl)(?: |$)", re.I
).search
_names_code_cell = re.compile(r"blob-code|ln-code|(?:^| )(?:code|line-content)(?: |$)").search
_BUTTONS = "button, [role=button]"
_PERHAPS_BUTTONS = f"{_BUTTONS}, :is([class*=copy i], [class*=clipboard i]):not(code)"
_says_copy = re.compile(r"[ck]op[iy][\w !]{0,20}", re.I).fullmatch
_is_numbers = re.compile(r"\s*+(?:[0-9]{1,7}+[.:|]?\s*+|(?!))++").fullmatch
_NAME = r"([a-z][a-z0-9+#.-]{0,19})"
_is_language = re.compile(_NAME).fullmatch
_LANGUAGE = re.compile(
    rf"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush:\s?|sourcecode\s){_NAME}(?=[\s;]|$)"
)
_is_human_language = re.compile(r"(?!go|js|ts|sh|py|rb|md)[a-z]{2}(?:-.*)?", re.I).fullmatch
_NO_LANGUAGE = frozenset({"default", "none", "plain", "plaintext", "text", "undefined"})


class CodeBlocks:
    def __init__(self, root: Node, styles: Styles) -> None:
        self._root = root
        self._own = styles.cascade.own
        self._spaced = styles.looks["spaces"]
        self._unselectable = styles.looks["unselectable"]
        self._unknown = styles.cascade.sheet.partial
        self._sets_display = styles.cascade.may_set["display"]
        self._has_listings = False
        self._numbered: set[Element] = set()
        self._displays: dict[tuple[str | None, ...], str] = {}

    def tidy(self, tables: list[Element], blocks: list[Element]) -> None:
        """`tables` and `blocks` are those that the page had before it was pruned."""
        for table in tables:
            self._listing(table)
        self._wrap_preformatted()
        if not (blocks or self._spaced or self._has_listings):
            return
        for block in list(self._root.iter_elements(CODE_BLOCKS)):
            if block.tag not in CODE_BLOCKS:
                continue  # It was in another block, and is a line of that now.
            block.tag = "pre"
            parent = block.parent
            if isinstance(parent, Element) and not parent.closest("pre"):
                self._block(block)

    def _listing(self, table: Element) -> None:
        """A table of line numbers and code is the code."""
        row = table.select_one("tr")
        if row is None or len(first := cells_of(row)) < 2 or not self._is_code(first[-1]):
            return
        if not is_in(table, self._root):
            return
        rows = [cells_of(row) for section in sections_of(table) for row in section]
        if any(len(cells) < 2 for cells in rows) or table.select_one("th, caption"):
            return
        gutter = [cell for cells in rows for cell in cells[:-1]]
        texts = [" ".join(cell.stripped_strings) for cell in gutter]
        if not all(not text or _is_numbers(text) for text in texts):
            return
        # Numbers beside code can be data, unless they count its lines or the page says so.
        numbers = [int(digits) for text in texts for digits in re.findall("[0-9]+", text)]
        counts = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
        counts = counts and (len(rows) == 1 or self._is_code(first[-1], wrapping=False))
        if numbers and not counts and not all(map(self._is_gutter, gutter)):
            return
        if not numbers and len(rows) == 1 and not self._is_gutter(gutter[0]):
            return
        block, self._has_listings = Element("pre"), True
        table.insert_before(block)
        for cells in rows:
            cells[-1].tag = "div"
            if not cells[-1].text and not cells[-1].select_one("br"):
                cells[-1].text = "\n"
            for inner in cells[-1].select("pre")[:1]:
                _trim_around(inner)
            block.append(cells[-1])
        block.attrs["class"] = table.attr("class") or ""
        table.decompose()

    def _is_code(self, cell: Element, *, wrapping: bool = True) -> bool:
        if _names_code_cell(cell.attr("class") or "") or cell.select_one("pre"):
            return True
        if cell.closest("pre"):
            return True
        inner = (cell, *child_elements(cell)[:1])
        return any(
            each in self._spaced and (wrapping or self._own(each, "white-space") == "pre")
            for each in inner
        )

    def _wrap_preformatted(self) -> None:
        """Text whose white space a style keeps is a block of code, if it has any to keep."""
        lines: dict[Node | None, list[Element]] = {}
        for element in self._spaced:
            if element.tag in _MAY_BE_PREFORMATTED and is_in(element, self._root):
                line = self._numbered_line(element) or element
                lines.setdefault(line.parent, []).append(line)
        for parent, elements in lines.items():
            if not isinstance(parent, Element) or parent.closest("pre"):
                continue
            if parent.tag in ("div", "code") and self._are_lines(parent, elements):
                for element in elements:
                    _trim_around(element)
                parent.wrap_children(Element("pre"))
                continue
            for element in elements:
                text = element.text.strip()
                if "\n" in text or "  " in text or "\t" in text:
                    element.wrap_children(Element("pre"))

    def _numbered_line(self, code: Element) -> Element | None:
        """The box around a line of code and its number, if there is one."""
        line = code.parent
        if not isinstance(line, Element) or line.tag != "div":
            return None
        number = code.previous_sibling
        if not isinstance(number, Element) or number.previous_sibling or code.next_sibling:
            return None
        if not self.is_line_number(number):
            return None
        self._numbered.add(line)
        return line

    def _are_lines(self, parent: Element, elements: list[Element]) -> bool:
        if len(elements) < 2 or len(elements) < len(child_elements(parent)):
            return False
        if self._numbered.issuperset(elements):
            return True
        if not all(self._own(each, "white-space") == "pre" for each in elements):
            return False
        if not all(each.tag == "div" or self._is_line(each) for each in elements):
            return False
        return any(each.text.startswith(("  ", "\t")) for each in elements)

    def _block(self, block: Element) -> None:
        for control in reversed(block.select(_PERHAPS_BUTTONS)):
            if control.matches(_BUTTONS) or _says_copy(control.text.strip()):
                block.insert_after(control)
        if self._may_have_boxes(block):
            _Lines(self, block).write()

    def _may_have_boxes(self, block: Element) -> bool:
        """Highlighted code has thousands of elements of a few kinds. One of each is looked at."""
        inner = block.select("*")
        if not inner or block.select_one("[aria-hidden], [data-line]") or self._display(block):
            return bool(inner)
        kinds = {(each.tag, each.attr("class"), each.attr("style")): each for each in inner}
        return not self._unselectable.keys().isdisjoint(inner) or any(
            each.tag in SOURCE_BLOCKS
            or self._display(each)
            or self._is_line(each)
            or self._is_gutter(each)
            for each in kinds.values()
        )

    def is_line_number(self, element: Element) -> bool:
        return bool(_is_numbers(element.text)) and self._is_gutter(element)

    def _is_gutter(self, element: Element) -> bool:
        if element in self._unselectable or element.attr("aria-hidden") == "true":
            return True
        named = _names_gutter(element.attr("class") or "")
        return bool(named) or (element.tag == "td" and bool(element.attr("data-line-number")))

    def lines_in(self, parent: Element) -> list[bool]:
        """For each child, whether it is a line of its own."""
        outer = self._display(parent)
        items = outer.endswith(("flex", "grid")) or parent.tag == "tr"
        if outer.endswith("flex"):
            stacked = (self._own(parent, "flex-direction") or "").startswith("column")
        else:
            columns = outer.endswith("grid") and self._own(parent, "grid-template-columns")
            stacked = outer.endswith("grid") and len(columns or ()) < 2
        return [stacked if items else self._is_line(child) for child in child_elements(parent)]

    def _is_line(self, element: Element) -> bool:
        if display := self._display(element):
            return display in BLOCK_DISPLAYS
        if element.tag in SOURCE_BLOCKS:
            return element.tag not in ("td", "th")
        named = element.attr("data-line") is not None or _names_line(element.attr("class") or "")
        return self._unknown and bool(named)

    def _display(self, element: Element) -> str:
        if not self._sets_display:
            return ""
        parent = element.parent
        above = (parent.tag, parent.attr("class")) if isinstance(parent, Element) else ()
        kind = (element.tag, *map(element.attr, ("class", "style")), *above, *element.attrs)
        if kind not in self._displays:
            self._displays[kind] = self._own(element, "display") or ""
        return self._displays[kind]


class _Lines:
    """Puts a newline wherever a box ends a line of one block, and takes out the line numbers."""

    def __init__(self, blocks: CodeBlocks, block: Element) -> None:
        self._blocks = blocks
        self._block = block
        self._at_start = True
        # A box has ended its line. A newline that comes next is the same one.
        self._due = False
        self._newlines: list[Node] = []
        self._gone: list[Element] = []
        self._boxes: list[Element] = []

    def write(self) -> None:
        self._read(self._block)
        for node in self._newlines:
            node.insert_before(Text("\n"))
        for element in self._gone:
            element.decompose()
        for box in self._boxes:
            box.tag = "span"

    def _read(self, parent: Element) -> None:
        lines = iter(self._blocks.lines_in(parent)) if parent.select_one("*") else iter(())
        for node in parent:
            if isinstance(node, Text) and node.data:
                self._put(node, node.data)
            elif isinstance(node, Element):
                self._element(node, is_line=next(lines))

    def _element(self, element: Element, *, is_line: bool) -> None:
        tag = element.tag
        if tag in DROPPED or tag in FIELDS:
            return
        if tag in SOURCE_BLOCKS:
            self._boxes.append(element)
        if tag == "br":
            self._put(element, "\n")
            self._newlines.append(element)
        elif (self._at_start or self._due) and self._is_number(element, is_line):
            self._gone.append(element)
        else:
            self._due = self._due or is_line
            if tag in ("td", "th") and not self._at_start and not self._due:
                element.insert(0, Text("\t"))
            self._read(element)
            self._due = self._due or is_line

    def _is_number(self, element: Element, is_line: bool) -> bool:
        """A line that holds only a number is code, whatever it is called."""
        whole = element.tag == "code" or (is_line and element.next_sibling is None)
        return not whole and self._blocks.is_line_number(element)

    def _put(self, node: Node, text: str) -> None:
        if self._due and not self._at_start and text[0] != "\n":
            self._newlines.append(node)
        self._at_start, self._due = text[-1] == "\n", False


def _trim_around(element: Element) -> None:
    """White space between tags was not drawn while it stood outside the block."""
    for node in (element.previous_sibling, element.next_sibling):
        if isinstance(node, Text) and not holds_text(node):
            node.decompose()


def language_of(block: Element) -> dict[str, str]:
    """The `class` that names a block's language, if the page names it in a usual way."""
    inner = block.select_one("code")
    outer = [each for each in list(block.ancestors)[:3] if isinstance(each, Element)]
    for element in filter(None, (inner, block, *(each for each in outer if each.tag == "div"))):
        name = (element.attr("data-language") or element.attr("data-lang") or "").lower()
        if not name and element == block and not _is_human_language(element.attr("lang") or ""):
            name = (element.attr("lang") or "").lower()
        if not _is_language(name):
            found = _LANGUAGE.search((element.attr("class") or "").lower())
            name = found[1] if found else ""
        if name:
            return {} if name in _NO_LANGUAGE else {"class": f"language-{name}"}
    return {}
