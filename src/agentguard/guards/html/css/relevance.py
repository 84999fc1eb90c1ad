"""Dropping the selectors that name a class, an id or a tag that the page does not have.

Most of a large sheet goes this way, so all of its selectors are taken apart as one string.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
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
_ARGUMENTS = re.compile(r"\([^()}]*+\)")
_ATTRIBUTES = re.compile(r"\[[^\[\]}]*+\]")
_INTRICATE = "\\"


def live_rules(root: Node, rules: list[Rule]) -> list[LiveRule]:
    if len(rules) < _FEW_RULES:
        return [(split(head, ","), block, context, head) for head, block, context in rules]
    present = set(" ".join(names_in(root)).casefold().split()) | _ALWAYS_PRESENT
    return list(_live(rules, present))


def _live(rules: list[Rule], present: set[str]) -> Iterator[LiveRule]:
    has = present.issuperset
    for names, (head, block, context) in zip(_names(rules), rules, strict=True):
        if _INTRICATE in names:
            texts = [text for text in split(head, ",") if has(selectors.required(text))]
        elif "," in names:
            matching = list(map(has, map(str.split, names.split(","))))
            if True not in matching:
                continue
            texts = list(compress(split(head, ","), matching))
        elif has(names.split()):
            texts = [head]
        else:
            continue
        if texts:
            yield texts, block, context, head


def _names(rules: list[Rule]) -> list[str]:
    """For each rule, the names outside brackets, with commas between those of each selector."""
    text = selectors.unwrapped("}".join([rule[0] for rule in rules])).casefold()
    text = _ATTRIBUTES.sub(" ", _ARGUMENTS.sub(" ", text))
    for mark in ".#:>+~*&":
        text = text.replace(mark, " ")
    for mark in "([|":
        text = text.replace(mark, _INTRICATE)
    return text.split("}")
