"""Writing a pruned tree as small HTML, in one walk.

A start tag waits in `opening` until something inside it is written, so an empty element costs
nothing. The space or break that is due waits in `gap`, so only the strongest of a run is written.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from agentguard.guards.html import allowlist, semantic_styles
from agentguard.guards.html.allowlist import (
    BREAK,
    BUTTON,
    EDGE,
    LINK,
    NAMED,
    NOTHING,
    PRE,
    SPACE,
    TAG_RULES,
    UNCOLLAPSED,
    Layout,
    TagRule,
)
from agentguard.guards.html.characters import attribute, escape, one_line, visible
from agentguard.guards.html.controls import Controls, has_picture, has_words
from agentguard.guards.html.links import Links
from agentguard.guards.html.parser import Element, Node, Text, collapse_white_space

_GAPS = ("", " ", "<br>", "")
_is_wordless = re.compile(r"(?:<(?!img )[^>]*+>|&\w++;|[^\w<]|_)*+").fullmatch
_NUMBER = re.compile(r"\s*(-?[0-9]{1,9})")
_TABLE_PARTS = ("table", "thead", "tbody", "tfoot", "tr")


class Writer:
    """Writes one page. `marks` holds the roles and references that elements carry."""

    __slots__ = ("controls", "gap", "layouts", "links", "marks", "opening", "out", "removed")

    def __init__(
        self,
        controls: Controls,
        links: Links,
        marks: dict[Element, str],
        removed: Counter[str],
        layouts: semantic_styles.Layouts,
    ) -> None:
        self.controls = controls
        self.layouts = layouts
        self.links = links
        self.marks = marks
        self.removed = removed
        self.out: list[str] = []
        self.opening = ""
        self.gap = EDGE

    def write(self, root: Node, inside: int = 0) -> str:
        collapse_white_space(root)
        self.children(root, inside)
        return "".join(self.out)

    def children(self, parent: Node, inside: int) -> None:
        """The loop that most of the time goes to, so its common cases are written out."""
        for node in parent:
            if type(node) is Text:
                data = node.data
                if inside >= UNCOLLAPSED:
                    self.careful(data, inside)
                elif data == " ":
                    if not self.gap:
                        self.gap = SPACE
                elif not (text := data.strip()) or not text.isprintable():
                    self.careful(data, inside)
                else:
                    if "&" in data or "<" in data or ">" in data:
                        text = escape(text)
                    if text is data:
                        self.out.append(f"{_GAPS[self.gap]}{self.opening}{text}")
                        self.gap = NOTHING
                    else:
                        gap = _GAPS[self.gap or data[0].isspace()]
                        self.out.append(f"{gap}{self.opening}{text}")
                        self.gap = SPACE if data[-1].isspace() else NOTHING
                    self.opening = ""
            elif type(node) is Element:
                tag = node.tag
                if self.marks and node in self.marks:
                    self.marked(node, inside)
                elif tag == "div":
                    if self.gap < BREAK:
                        self.gap = BREAK
                    self.children(node, inside)
                    if self.gap < BREAK:
                        self.gap = BREAK
                elif tag == "a":
                    self.link(node, inside)
                elif tag in _PLAIN:
                    self.element(node, inside, _PLAIN[tag])
                elif tag in _HANDLERS:
                    _HANDLERS[tag](self, node, inside)
                else:
                    if not self.gap and self.out[-1][-1].isalnum() and not inside & PRE:
                        self.gap = self.layouts.gap_before(node)
                    self.children(node, inside)

    def element(self, node: Element, inside: int, shape: Layout, even_empty: bool = False) -> None:
        start, end, edge, not_in, sets, keeps = shape
        if inside & not_in:
            (self.wrapper if edge else self.children)(node, inside | sets & UNCOLLAPSED)
            return
        gap, opening = self.gap, self.opening
        self.opening = opening + start
        if edge:
            self.gap = EDGE
        self.children(node, inside & keeps | sets)
        if self.opening:
            if not even_empty:
                self.opening = opening
                if edge:
                    self.gap = gap if gap == EDGE else BREAK
                return
            self.put("", inside)
        self.out.append(end)
        if edge:
            self.gap = EDGE

    def put(self, html: str, inside: int) -> None:
        self.out.append(f"{self.due() if inside & PRE else _GAPS[self.gap]}{self.opening}{html}")
        self.opening = ""
        self.gap = NOTHING

    def due(self) -> str:
        """The gap, as it is written in preformatted text."""
        return "\n" if self.gap == BREAK and not self.out[-1].endswith("\n") else ""

    def preformatted(self, text: str) -> None:
        if not (text.isascii() and (text.isprintable() or text.replace("\n", "").isprintable())):
            text = visible(text.replace("\r", "").replace("\xa0", " "), self.removed)
        if self.opening and "<pre" in self.opening:
            text = text.lstrip("\n")  # A parser drops the first one.
        if text:
            if self.gap or self.opening:
                self.put(escape(text), PRE)
            else:
                self.out.append(escape(text))

    def careful(self, data: str, inside: int) -> None:
        """Text that is preformatted, or that may have odd spaces or invisible characters."""
        if inside & PRE:
            self.preformatted(data)
            return
        text = data.replace("\xa0", " ").strip()
        if "  " in text or not text.isprintable():
            text = " ".join(text.split())
            if not text.isprintable():
                data = visible(data, self.removed)
                text = one_line(data, self.removed)
        if not self.gap and data[:1].isspace():
            self.gap = SPACE
        if text:
            self.put(escape(text), 0)
            self.gap = SPACE if data[-1].isspace() else NOTHING

    def formula(self, node: Element, inside: int) -> None:
        self.children(node, inside | UNCOLLAPSED)

    def first_choice(self, node: Element, inside: int) -> None:
        """Of these parts of a formula, a browser draws only the first element."""
        for unseen in [child for child in node if isinstance(child, Element)][1:]:
            self.removed["hidden"] += _has_words(unseen)
            unseen.decompose()
        self.children(node, inside)

    def formula_part(self, node: Element, inside: int) -> None:
        semantic_styles.spell_out(node)
        self.gap = self.gap or SPACE
        self.children(node, inside)
        self.gap = self.gap or SPACE

    def wrapper(self, node: Element, inside: int) -> None:
        self.gap = max(self.gap, BREAK)
        self.children(node, inside)
        self.gap = max(self.gap, BREAK)

    def marked(self, node: Element, inside: int) -> None:
        tag, mark = node.tag, self.marks[node]
        if tag == "math":
            inside |= UNCOLLAPSED
        if tag in allowlist.DROPPED and tag not in ("svg", "canvas"):
            self.dropped(node, inside)
        elif tag in _TAKE_MARKS:
            _HANDLERS[tag](self, node, inside)
        elif shape := TAG_RULES.get(allowlist.RENAMED.get(tag, tag)):
            self.control(node, inside, shape, self.attributes(node) + mark)
        else:
            gap = BREAK if tag in allowlist.WRAPPERS else NOTHING
            self.gap = max(self.gap, gap)
            if tag in ("svg", "canvas", "img"):
                name = self.controls.name(node, node.attr("alt"))
                self.put(f"<span{name}{mark}></span>", inside)
            else:
                self.control(node, inside, TAG_RULES["span"], mark)
            self.gap = max(self.gap, gap)

    def control(self, node: Element, inside: int, shape: TagRule, attributes: str) -> None:
        """An element that stays even if it is empty, and is named if it shows no words."""
        if not _has_words(node):
            attributes = self.controls.name(node) + attributes
            inside |= NAMED
        self.element(node, inside, shape.layout(attributes), even_empty=True)

    def link(self, node: Element, inside: int) -> None:
        href = node.attr("href")
        if not href or href == "#":
            href = ""
        elif not self.links.is_clean(href):
            href = self.links.clean(href)
        if not href or inside & LINK or (self.marks and node in self.marks):
            self.odd_link(node, inside, f' href="{href}"' if href else "")
            return
        out, opening, start = self.out, self.opening, f'<a href="{href}">'
        first = len(out)
        self.opening = opening + start
        self.children(node, inside | LINK)
        if self.opening:
            name = self.controls.name(node)
            if not name and not has_picture(node):
                self.opening = opening
                return
            self.opening = f"{opening}<a{name}{start[2:]}"
            self.put("" if name else '<img alt="">', inside)
        elif not out[-1][-1].isalnum() and _is_wordless("".join(out[first:])):
            out[first] = out[first].replace(start, f"<a{self.controls.name(node)}{start[2:]}")
        out.append("</a>")

    def odd_link(self, node: Element, inside: int, attributes: str) -> None:
        if node in self.marks:
            self.control(node, inside, TAG_RULES["a"], attributes + self.marks[node])
        elif not _has_words(node) and self.controls.name(node):
            self.control(node, inside, TAG_RULES["a"], attributes)
        else:
            self.children(node, inside)

    def button(self, node: Element, inside: int) -> None:
        attributes = self.controls.button(node) + self.marks.get(node, "")
        self.control(node, inside, TAG_RULES["button"], attributes)

    def field(self, node: Element, inside: int) -> None:
        if node.tag == "select":
            html = self.controls.select(node, self.marks)
        elif node.tag == "textarea":
            html = self.controls.textarea(node, self.marks.get(node, ""))
        else:
            html = self.controls.input(node, self.marks.get(node, ""))
        if html:
            self.put(html, inside)

    def image(self, node: Element, inside: int) -> None:
        if html := self.controls.image(node):
            self.put(html, inside)

    def icon(self, node: Element, inside: int) -> None:
        """Outside a control, an icon's name stays as a picture's description does."""
        self.removed["graphics"] += 1
        if not inside & (LINK | BUTTON | NAMED) and (
            name := self.controls.text(semantic_styles.icon_name(node))
        ):
            self.put(f"<img{attribute('alt', name)}>", inside)

    def line_break(self, node: Element, inside: int) -> None:
        if inside & PRE:
            self.preformatted("\n")
        elif self.gap < BREAK:
            self.gap = BREAK

    def rule(self, node: Element, inside: int) -> None:
        if inside & allowlist.PARAGRAPH:
            self.line_break(node, inside)
        else:
            self.gap = EDGE
            self.put("<hr>", inside)
            self.gap = EDGE

    def dropped(self, node: Element, inside: int) -> None:
        if kind := allowlist.DROPPED[node.tag]:
            self.removed[kind] += 1

    def cell(self, node: Element, inside: int) -> None:
        """An empty cell stays, since it holds its column."""
        spans = node.attr("colspan") or node.attr("rowspan")
        layout = TAG_RULES[node.tag].layout(self.attributes(node)) if spans else _CELLS[node.tag]
        self.element(node, inside, layout, even_empty=True)

    def described(self, node: Element, inside: int) -> None:
        """An element that has attributes worth keeping."""
        shape = TAG_RULES[allowlist.RENAMED.get(node.tag, node.tag)]
        attributes = self.attributes(node)
        if not attributes and shape.tag in ("abbr", "time"):
            self.children(node, inside)
            return
        # An empty form can own controls that are not in it.
        even_empty = shape.tag == "form" and _owns_others(node)
        self.element(node, inside, shape.layout(attributes), even_empty)

    def attributes(self, node: Element) -> str:
        match node.tag:
            case "td" | "th":
                return _number(node, "colspan", 1) + _number(node, "rowspan", 1)
            case "form":
                return self.controls.form(node)
            case "label":
                return self.controls.texts(node, "for")
            case "abbr" | "acronym":
                return self.controls.texts(node, "title")
            case "time":
                return self.controls.texts(node, "datetime")
            case "ol":
                return _number(node, "start", None) + _flag(node, "reversed")
            case "details":
                return _flag(node, "open")
            case "fieldset":
                return _flag(node, "disabled")
            case "dialog":
                return ' open=""'
        return ""


def _has_words(node: Node) -> bool:
    if isinstance(node, Text):
        return bool(has_words(node.data))
    if not isinstance(node, Element) or node.tag in allowlist.DROPPED:
        return False
    if node.tag == "img":
        return bool((node.attr("alt") or node.attr("title") or "").strip())
    return any(map(_has_words, node))


def _owns_others(form: Element) -> bool:
    parent = form.parent
    return bool(form.attr("id")) or (isinstance(parent, Element) and parent.tag in _TABLE_PARTS)


def _number(node: Element, name: str, default: int | None) -> str:
    if (value := node.attr(name)) and (number := _NUMBER.match(value)):
        return "" if int(number[1]) == default else f' {name}="{int(number[1])}"'
    return ""


def _flag(node: Element, name: str) -> str:
    return "" if node.attr(name) is None else f' {name}=""'


_TAKE_MARKS = frozenset({"a", "button", "input", "select", "textarea"})
_DESCRIBED = ["abbr", "acronym", "details", "dialog", "fieldset", "form", "label", "ol", "time"]
_CELLS = {tag: TAG_RULES[tag].layout("") for tag in ("td", "th")}
_HANDLERS: dict[str, Callable[[Writer, Element, int], None]] = {
    **dict.fromkeys(allowlist.DROPPED, Writer.dropped),
    **dict.fromkeys(allowlist.WRAPPERS, Writer.wrapper),
    **dict.fromkeys(_DESCRIBED, Writer.described),
    **dict.fromkeys(("input", "select", "textarea"), Writer.field),
    **dict.fromkeys(_CELLS, Writer.cell),
    **dict.fromkeys(semantic_styles.FORMULA_PARTS, Writer.formula_part),
    "a": Writer.link,
    "br": Writer.line_break,
    "button": Writer.button,
    "hr": Writer.rule,
    "img": Writer.image,
    "maction": Writer.first_choice,
    "math": Writer.formula,
    "semantics": Writer.first_choice,
    "svg": Writer.icon,
}
_PLAIN = {
    tag: TAG_RULES[allowlist.RENAMED.get(tag, tag)].layout("")
    for tag in (*TAG_RULES, *allowlist.RENAMED)
    if tag != "span" and tag not in _HANDLERS
}
