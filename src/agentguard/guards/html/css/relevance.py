"""Dropping the selectors that name a class, an id or a tag that the page does not have.

Most of a large sheet goes this way, so all of its selectors are taken apart as one string.
"""

from __future__ import annotations

import re
from itertools import compress

from agentguard.guards.html.css import selectors
from agentguard.guards.html.css.sheet import Rule, RuleContext
from agentguard.guards.html.css.syntax import split
from agentguard.guards.html.parser import Node, names_in

# The selectors that may match, the declarations, the context, and the whole list of selectors.
LiveRule = tuple[list[str], str, RuleContext, str]

# Listing a page's names costs about as much as trying this many rules on it.
_FEW_RULES = 64
_ALWAYS_PRESENT = selectors.PSEUDO_CLASSES | {"<!--", "--"}
_BRACKETED = re.compile(r"\([^()}]*+\)"), re.compile(r"\[[^\[\]}]*+\]")
# Bytes are split and looked up faster than text is.
_INTRICATE, _COMMA = b"\\,"
_MARKS = bytes.maketrans(b".#:>+~*&([|", b" " * 8 + b"\\" * 3)


def live_rules(root: Node, rules: list[Rule]) -> list[LiveRule]:
    if len(rules) < _FEW_RULES:
        return [(split(head, ","), block, context, head) for head, block, context in rules]
    has = set(_folded(" ".join([*names_in(root), *_ALWAYS_PRESENT])).split()).issuperset
    live = []
    for names, rule in zip(_names(rules), rules, strict=True):
        if _INTRICATE in names:
            texts = [
                text
                for text in split(rule[0], ",")
                if has(_folded(selectors.required(text)).split())
            ]
        elif _COMMA in names:
            matching = list(map(has, map(bytes.split, names.split(b","))))
            texts = list(compress(split(rule[0], ","), matching)) if True in matching else []
        elif has(names.split()):
            texts = [rule[0]]
        else:
            continue
        if texts:
            live.append((texts, rule[1], rule[2], rule[0]))
    return live


def _names(rules: list[Rule]) -> list[bytes]:
    """For each rule, the names outside brackets, with commas between those of each selector."""
    text = selectors.unwrapped("}".join([rule[0] for rule in rules]))
    for pattern in _BRACKETED:
        text = pattern.sub(" ", text)
    return _folded(text).translate(_MARKS).split(b"}")


def _folded(text: str) -> bytes:
    return text.casefold().encode(errors="surrogatepass")
