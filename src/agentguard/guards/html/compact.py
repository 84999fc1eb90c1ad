"""Writing a tree as small HTML.

The parser's own writer is slower here: the tree must first lose its other tags and attributes, and
the string its spare spaces. This walk writes nothing that has to be taken out again.
"""

from __future__ import annotations

from agentguard.guards.html.allowlist import BLOCKS, FORMATS, HEADINGS, TAGS, VOID
from agentguard.guards.html.characters import escape
from agentguard.guards.html.parser import Element, Text, collapse_white_space
from agentguard.guards.html.tree import Kept, Tree, is_blank, stays_empty

# What is due before the next content: nothing, a space or a break. `None` at the edge of a block.
_Gap = str | None
_BREAK = "<br>"

# No element is written inside another of its group. A parser would end the outer one there, and
# open a copy of each link and format again in every block that follows.
_ALONE = [(tag,) for tag in (*FORMATS, "a", "button", "form", "li")]
_GROUPS = [*_ALONE, HEADINGS, ("dd", "dt"), ("p",), ("pre",), ("textarea",)]
_BITS = {tag: 1 << place for place, group in enumerate(_GROUPS) for tag in group}
_IN_PARAGRAPH, _IN_PRE, _IN_TEXTAREA = _BITS["p"], _BITS["pre"], _BITS["textarea"]
# Inside these, items can start afresh.
_SCOPES = ("ul", "ol", "dl", "td", "th", "caption", "blockquote")

# By tag: its start and end, whether it is a block, its group, the groups that it cannot stand in,
# and those that its content is still in.
_SHAPES = {
    tag: (
        f"<{tag}>",
        "" if tag in VOID else f"</{tag}>",
        tag in BLOCKS or tag == "title",
        _BITS.get(tag, 0),
        {"hr": _IN_PRE, "p": 0}.get(tag, _BITS.get(tag, 0)),
        ~(_BITS["li"] | _BITS["dd"]) if tag in _SCOPES else -1,
    )
    for tag in TAGS - {"br"}
}


def to_html(tree: Tree) -> str:
    """The tree can still be written as Markdown afterwards."""
    collapse_white_space(tree.root)
    writer = _Writer(tree.kept)
    writer.write(tree.root, 0, None)
    for paragraph in writer.crowded:
        paragraph.tag = "div"
    return to_html(tree) if writer.crowded else "".join(writer.out)


class _Writer:
    __slots__ = ("_kept", "_opening", "crowded", "out")

    def __init__(self, kept: Kept) -> None:
        self._kept = kept
        # Start tags wait here until something is written in them, so empty elements go.
        self._opening = ""
        self.out: list[str] = []
        # Paragraphs that hold a block, which a parser does not accept.
        self.crowded: set[Element] = set()

    def write(self, parent: Element, inside: int, gap: _Gap) -> _Gap:
        """Returns the gap after the content. This loop is hot, so it calls as little as it can."""
        for node in parent:
            if type(node) is Text:
                data = node.data
                if inside >= _IN_PRE:
                    if text := _verbatim(data, self._opening, inside):
                        self.out.append(f"{gap or ''}{self._opening}{text}")
                        gap = self._opening = ""
                elif data == " ":
                    if gap == "":
                        gap = " "
                elif text := data.strip():
                    after = ""
                    if text is not data:
                        gap = " " if gap == "" and data[0] != text[0] else gap
                        after = " " if data[-1] != text[-1] else ""
                    if "&" in text or "<" in text or ">" in text:
                        text = escape(text)
                    if "\xa0" in text:
                        text = " ".join(text.split())
                    self.out.append(f"{gap or ''}{self._opening}{text}")
                    gap, self._opening = after, ""
                elif data and gap == "":
                    gap = " "
            elif type(node) is not Element:
                continue
            elif ((tag := node.tag) == "div" or tag == "br") and inside < _IN_PRE:
                gap = self.write(node, inside, None if gap is None else _BREAK)
                gap = None if gap is None else _BREAK
            elif (tag == "span" and node not in self._kept) or tag not in _SHAPES:
                gap = self.write(node, inside, gap)
            else:
                start, end, is_block, group, not_in, still_in = _SHAPES[tag]
                if inside & not_in or (inside >= _IN_PRE and is_blank(node, self._kept)):
                    gap = self.write(node, inside, _broken(gap, inside) if is_block else gap)
                    gap = _broken(gap, inside) if is_block else gap
                    continue
                if node in self._kept:
                    start = _start_tag(tag, self._kept[node])
                elif tag == "a" and (href := node.attr("href")):
                    start = f'<a href="{_value(href) if "&" in href else href}">'
                opening = self._opening
                self._opening = opening + start
                last = None if is_block else gap
                if end:
                    last = self.write(node, inside & still_in | group, last)
                if self._opening:
                    if end and not stays_empty(node, self._kept.get(node)):
                        gap, self._opening = _broken(gap, inside) if is_block else last, opening
                        continue
                    self.out.append(f"{last or ''}{self._opening}")
                    last = self._opening = ""
                self.out.append(end)
                gap = last
                if is_block:
                    gap = None
                    if inside & _IN_PARAGRAPH:
                        self.crowded.update(_paragraphs_above(node))
        return gap


def _broken(gap: _Gap, inside: int) -> _Gap:
    return gap if gap is None or inside >= _IN_PRE else _BREAK


def _verbatim(text: str, opening: str, inside: int) -> str:
    if opening and ("<pre" in opening or inside >= _IN_TEXTAREA):
        text = text.lstrip("\n")  # A parser drops the first one.
    return escape(text).replace("\xa0", "&nbsp;" if inside >= _IN_TEXTAREA else " ")


def _paragraphs_above(element: Element) -> list[Element]:
    return [above for above in element.ancestors if type(above) is Element and above.tag == "p"]


def _start_tag(tag: str, attributes: dict[str, str]) -> str:
    start = "<" + tag
    for name, value in attributes.items():
        if "&" in value or '"' in value or "<" in value or ">" in value or "\xa0" in value:
            value = _value(value)
        start += f' {name}="{value}"'
    return start + ">"


def _value(text: str) -> str:
    return escape(text).replace('"', "&quot;").replace("\xa0", "&nbsp;")
