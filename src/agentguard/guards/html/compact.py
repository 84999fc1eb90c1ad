"""Writing a tree as small HTML.

The tree is cut down to the allow-list, and the parser's C code writes it. There every angle bracket
belongs to a tag, so spare spaces and breaks can be taken out of the string.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from agentguard.guards.html.allowlist import BLOCKS, INLINES
from agentguard.guards.html.bare import strip
from agentguard.guards.html.tree import Tree


def _any_of(tags: Iterable[str]) -> str:
    """A pattern for the tags, by first letter so that most choices are passed over at once."""
    groups = groupby(sorted(tags), key=lambda tag: tag[0])
    choices = (f"{first}(?:{'|'.join(tag[1:] for tag in group)})" for first, group in groups)
    return rf"(?:{'|'.join(choices)})\b"


def _after(tags: Iterable[str]) -> str:
    """A pattern that looks back, over one character, for one of the tags without attributes."""
    groups = groupby(sorted(tags, key=lambda tag: (len(tag), tag)), key=len)
    return "|".join(rf"(?<=[</](?:{'|'.join(group)})>[ \n])" for _, group in groups)


_BLOCK, _INLINE = _any_of(BLOCKS), _any_of(INLINES)
_VERBATIM = re.compile(r"(<(pre|textarea)\b[^>]*+>)(.*?)(?=</\2>)", re.S)
_LEADING_NEWLINES = re.compile(r"\A(?:<[^>]*+>|\n)++")

# In these a newline stands for a line break, and a gap is that or a space. Each pattern starts with
# plain characters, which the engine finds quickly.
_LINE_EDGES = re.compile("<(?:/?div|br)>(?:[ \n]*+<(?:/?div|br)>)*+ *+")
_START = rf"{_INLINE}[^>]*+>"
_STARTS = re.compile(rf"<{_START}(?:<{_START})*+[ \n](?:[ \n]|<{_START})*+")
_ENDS = re.compile(rf"(</(?<=[ \n]</){_INLINE}>(?:[ \n]*+</{_INLINE}>)*+)")
_TAGS = re.compile("<[^>]*+>")
_SPACES = re.compile("   *")
_BREAKS = re.compile("\n[ \n]+")
_BEFORE_BLOCK = rf"<(?=/?{_BLOCK}|(?:{_INLINE}[^>]*+><)++{_BLOCK})"
_GAPS_BEFORE_BLOCK = [re.compile(gap + _BEFORE_BLOCK) for gap in " \n"]
_GAP_AFTER_BLOCK = re.compile(rf">[ \n](?:{_after(BLOCKS | {'title'})})")
# The same for a start tag with attributes, and for a block at the end of a link or the like.
_RARE_GAP = re.compile(rf"(<(?:{_BLOCK} [^>]*+>|/{_BLOCK}>(?:</{_INLINE}>)++))[ \n]")


def to_html(tree: Tree) -> str:
    """The tree can still be written as Markdown afterwards."""
    strip(tree)
    # Text whose white space counts is set aside. The character in its place is an invisible one.
    verbatim: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        # A parser drops the first newline.
        text = _LEADING_NEWLINES.sub(lambda start: start[0].replace("\n", ""), found[3])
        verbatim.append(text if found[2] == "textarea" else text.replace("&nbsp;", " "))
        return found[1] + "\0"

    html = _VERBATIM.sub(set_aside, tree.root.inner_html)
    html = _LINE_EDGES.sub("\n", html.replace("&nbsp;", " "))
    first, *rest = _tidy(html).replace("\n", "<br>").split("\0")
    return first + "".join(map(str.__add__, verbatim, rest))


def _tidy(html: str) -> str:
    """Leave one gap between two pieces of content, outside their tags, and none beside a block."""
    html = _STARTS.sub(_gap_first, html)
    parts = _ENDS.split(html)
    for index in range(1, len(parts), 2):
        text, tags = parts[index - 1 : index + 1]
        parts[index - 1] = kept = text.rstrip(" \n")
        gap = "\n" if "\n" in tags or "\n" in text[len(kept) :] else " "
        parts[index] = "".join(tags.split()) + gap
    html = _BREAKS.sub("\n", _SPACES.sub(" ", "".join(parts)).replace(" \n", "\n"))
    for pattern in _GAPS_BEFORE_BLOCK:
        html = pattern.sub("<", html)
    html = _GAP_AFTER_BLOCK.sub(">", html)
    return "".join(_RARE_GAP.split(html)).strip(" \n")


def _gap_first(found: re.Match[str]) -> str:
    return ("\n" if "\n" in found[0] else " ") + "".join(_TAGS.findall(found[0]))
