"""Text that the Markdown writer must leave as it is: marks, code and TeX."""

from __future__ import annotations

import re
from itertools import groupby

from agentguard.guards.html.parser import Element, Node, Text, texts_with

# What the writer would escape, and the control character that stands for each until it is done.
_STAND_INS = dict(zip("\\`*_[]<~&|:", "\x01\x02\x03\x04\x05\x06\x07\x08\x0e\x0f\x10", strict=True))
MARK_START, MARK_END, _CODE_END = "\x11", "\x12", "\x13"
_RESTORED = {stand_in: sign for sign, stand_in in _STAND_INS.items()}
_RESTORED |= {MARK_START: "[", MARK_END: "]", _CODE_END: ""}

_ESCAPED_BACKSLASH = re.compile(r"\\\\")
_BACKTICKS = re.compile("`+")
# Side by side, a mark and a bracket would be a link, and two code spans would be one.
_AFTER_MARK = re.compile(f"{MARK_END}(?=[(\\[:{MARK_START}])")
# The writer also escapes these where they could mean nothing, as in `a_b`, `-5` and `4.5`.
_NEEDLESS_ESCAPE = re.compile(r"\\(?:(?<=[^\W_]\\)(?=_(?:[^\W_]|[({]))|(?=[-+#.)][^\W_]))")
# The writer lets a line start as the rule under a table's header does.
_TABLE_RULE = re.compile(r"(\n(?<=  \n)[ >]*+)(?=[|:])")
# It also misses a character reference that is spelled across three elements.
_REFERENCE = re.compile(r"&(?<!\\&)(?=#?[a-zA-Z0-9]++;)")

_NOT_PROSE = "pre, code, kbd, samp, select, textarea, title"
# The writer spells a no-break space like this at the start or the end of a line.
_EDGE_SPACE = "&#160;"
_NO_BREAK_SPACES = re.compile("\xa0[\xa0 ]*+")
_SPACE_IN_LINK = re.compile(r"\[(?<!\\\[)\xa0[\xa0 ]*+")
_SPACES = re.compile(rf"(?:[ \xa0]|(?<!\\){_EDGE_SPACE}|(?!))++")
_line_markers = re.compile(r"(?:[ >]|(?:[-*]|[0-9]++[.)]|#++) |(?!))*+").match
_BLOCK_START = re.compile(r"^(?:[0-9]{1,9}(?=[.)](?: |$))|(?=[-+#>=:|]))")

# No formula holds its own opening sign, so a search for its end stops at the next one.
_TEX = re.compile(
    r"""( \$\$ (?: [^$\\]++ | \\[^$] )++ \$\$
    | \\\( (?<!\\\\\() (?: [^\\]++ | \\[^()] )++ \\\)
    | \\\[ (?<!\\\\\[) (?: [^\\]++ | \\[^\[\]] )++ \\\]
    | \\begin\{ (?<!\\\\begin\{) (?: [^\\]++ | \\(?!begin|end).
        | \\begin (?: [^\\]++ | \\(?!begin|end). | (?!) )++ \\end | (?!) )++
      \\end\{ [a-zA-Z*]{1,20} \}
    | \$ (?<![\w\\]\$) (?!\s) (?= [^$]{1,400}+ \$ )
      (?: [^$\\]++ | \\[^$] )++ (?<!\s) \$ (?![0-9]) )""",
    re.VERBOSE,
)
_needs_escapes = re.compile(r"[\\*_\[]").search


def verbatim(text: str) -> str:
    for sign, stand_in in _STAND_INS.items():
        if sign in text:  # Much faster than `translate`.
            text = text.replace(sign, stand_in)
    return text


def mark(*words: str) -> str:
    """Such as a control. Brackets in a page's text are always escaped, so it cannot pose as one."""
    return f"{MARK_START}{' '.join(filter(None, words))}{MARK_END}"


def code_span(code: str) -> str:
    fence = "`" * (max(map(len, _BACKTICKS.findall(code)), default=0) + 1)
    pad = " " if "`" in (code[0], code[-1]) else ""
    return verbatim(f"{fence}{pad}{code}{pad}{fence}") + _CODE_END


def quote_tex(root: Element, text: str) -> None:
    """Make raw TeX code. Escapes would mangle it, and without them it could pose as a link."""
    if not _has_tex(text):
        return
    for parent in {node.parent for node in texts_with(root, "$\\")}:
        if isinstance(parent, Element) and not parent.closest(_NOT_PROSE):
            for is_text, run in groupby(list(parent), _is_text_or_break):
                if is_text:
                    _quote_run([node for node in run if isinstance(node, Text | Element)])


def _has_tex(text: str) -> bool:
    for sign in "\\$":
        at = -1
        while (at := text.find(sign, at + 1)) >= 0:
            if (found := _TEX.match(text, at)) and _needs_escapes(found[0]):
                return True
    return False


def _is_text_or_break(node: Node) -> bool:
    return not isinstance(node, Element) or node.tag == "br"


def _quote_run(run: list[Node]) -> None:
    parts = _TEX.split(
        "".join(node.data.replace("\n", " ") if isinstance(node, Text) else "\n" for node in run)
    )
    if not any(map(_needs_escapes, parts[1::2])):
        return
    for index, part in enumerate(parts):
        if index % 2 and _needs_escapes(part):
            run[0].insert_before(Element("code", children=[Text(part.replace("\n", " "))]))
            continue
        first, *lines = part.split("\n")
        run[0].insert_before(Text(first))
        for line in lines:
            run[0].insert_before(Element("br"), Text(line))
    for node in run:
        node.decompose()


def _without_edge_spaces(markdown: str) -> str:
    lines: list[str] = []
    dropped = False
    for line in markdown.split("\n"):
        if _EDGE_SPACE in line and (markers := _line_markers(line)):
            text = _SPACES.sub(" ", line[markers.end() :]).strip(" ")
            if not text and not markers[0].strip(" >"):
                dropped = True
                continue
            if line.startswith(_EDGE_SPACE, markers.end()):
                text = _BLOCK_START.sub(lambda found: found[0] + "\\", text)
            line = markers[0] + text + "  " * line.endswith("  ")
        elif dropped and not line.strip(" >") and not (lines and lines[-1].strip(" >")):
            continue
        lines.append(line)
        dropped = False
    return "\n".join(lines).strip("\n")


def restore(markdown: str) -> str:
    """The writer's output with the real characters, and without escapes inside words.

    To test for one character is many times faster than a search that finds nothing.
    """
    if "\\" in markdown:  # From here on, every backslash escapes something else.
        markdown = _ESCAPED_BACKSLASH.sub(_STAND_INS["\\"] * 2, markdown)
    if _EDGE_SPACE in markdown:
        markdown = _without_edge_spaces(markdown)
    if "\xa0" in markdown:
        markdown = _SPACE_IN_LINK.sub("\xa0[", markdown)
        *parts, last = _NO_BREAK_SPACES.split(markdown)
        markdown = " ".join([*(part.removesuffix(" ") for part in parts), last])
    if MARK_END in markdown:
        markdown = _AFTER_MARK.sub(MARK_END + " ", markdown)
        markdown = markdown.replace("!" + MARK_START, "\\!" + MARK_START)
    if _CODE_END in markdown:
        markdown = markdown.replace(_CODE_END + _STAND_INS["`"], " `")
    if "\\" in markdown:
        markdown = _NEEDLESS_ESCAPE.sub("", markdown)
    if ";" in markdown:
        markdown = _REFERENCE.sub(r"\\&", markdown)
    markdown = _TABLE_RULE.sub(lambda found: found[1] + "\\", markdown)
    for stand_in, sign in _RESTORED.items():
        if stand_in in markdown:
            markdown = markdown.replace(stand_in, sign)
    return markdown
