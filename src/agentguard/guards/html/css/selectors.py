"""Finding what selectors match, in time that grows with the page and not with rules times page."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from agentguard.core.errors import InputTooLarge
from agentguard.guards.html.css.syntax import split, unescape
from agentguard.guards.html.parser import (
    Element,
    Node,
    classes_and_ids,
    count_elements,
    specificity,
)

SHADOW_HOST = "agentguard-host"

_NAME = r"(?:[-\w\x80-\U0010ffff]++|\\[0-9a-fA-F]{1,6} ?|\\.)++"
_names = re.compile(r"[.#]([-\w]++)").findall
_intricate = re.compile(r"[(\[\\]").search
_PART = re.compile(rf"(::?|[.#]|)({_NAME})|(\[[^\]]*\])|([()])|\s*([>+~\s])\s*")
_ATTRIBUTE = re.compile(
    r"""\[\s*([-\w]+)\s*(?:([~|^$*]?)=\s*(?:"([^"]*)"|'([^']*)'|([^\s\]]+)))?"""
)
_PSEUDO = re.compile(r"\[[^\]]*\]|\\.|(::?)([-\w]+)|&|<!--|-->")
# The matcher takes these, and a browser drops the whole rule.
_MALFORMED = re.compile(r"(?<!\\)[.#]-?[0-9]|=\s*[^\"'\sa-zA-Z_-]|\|(?!=)")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_PSEUDO_ELEMENTS = frozenset(
    """
    after backdrop before cue file-selector-button first-letter marker part placeholder selection
    slotted
    """.split()
)
_ALWAYS, _NEVER = ":not(:hover)", ":hover"
# Pseudo-classes that browsers know and the matcher does not, or reads otherwise.
_SPELLED = {
    "-webkit-any": ":is",
    "-webkit-any-link": ":any-link",
    "defined": _ALWAYS,
    "host": SHADOW_HOST,
    "open": "[open]",
    "placeholder-shown": "[placeholder]",
    "scope": ":root",
    "valid": ":is(form, fieldset, :optional)",
    "invalid": ":required",
    **dict.fromkeys(
        """
        -webkit-autofill -webkit-full-screen autofill fullscreen in-range indeterminate out-of-range
        picture-in-picture popover-open user-invalid user-valid
        """.split(),
        _NEVER,
    ),
}

# A search of the whole page is fast, and after so many an index is faster.
_SEARCHES_BEFORE_INDEX = 40
# Work is counted in tests of one element by the matcher. A step in Python costs about this many.
_STEP = 20


class Selector(NamedTuple):
    text: str
    specificity: tuple[int, int, int]
    # For each compound: the tag, `.class`, `#id` and `[attribute` names that it needs.
    needs: list[list[str]]
    combinators: str
    doubtful: bool

    @property
    def key(self) -> str:
        """A class, id or tag that every match has, or `*`."""
        needs = self.needs[-1]
        return next((need for need in reversed(needs) if need[0] != "["), "*")


def keys(element: Element) -> list[str]:
    found = ["*", element.tag.lower()]
    if classes := element.attr("class"):
        found += ["." + name for name in classes.lower().split()]
    if name := element.attr("id"):
        found.append("#" + name.lower())
    return found


class Matcher:
    """Matches selectors in one tree, which must not change meanwhile."""

    def __init__(self, root: Node, size: int) -> None:
        self._root = root
        self._budget = 20_000_000 + 100 * size
        self._searches = 0
        self._read: dict[str, list[Selector]] = {}
        self._matches: dict[str, list[Element]] = {}

    def spend(self, steps: int) -> None:
        self._budget -= steps * _STEP
        if self._budget < 0:
            raise InputTooLarge("The page's style rules would take too long to apply.")

    def read(self, head: str) -> list[Selector]:
        """The selectors of a rule, less those that name a class or id which the page lacks."""
        found = self._read.get(head)
        if found is None:
            found = self._read[head] = self._read_list(head)
        return found

    def select(self, selector: Selector) -> list[Element]:
        found = self._matches.get(selector.text)
        if found is None:
            try:
                found = self._matches[selector.text] = self._select(selector)
            except RecursionError:
                raise InputTooLarge("A selector in the page's styles is too long.") from None
        self.spend(len(found))
        return found

    def _read_list(self, head: str) -> list[Selector]:
        present = self._present
        if not _intricate(head):
            texts = head.split(",")
            live = [text for text in texts if present.issuperset(_names(text.lower()))]
        else:
            texts = split(head, ",")
            live = [text for text in texts if self._may_match(text)]
        if not live:
            return []
        # One selector that a browser cannot read makes it drop them all.
        doubtful = len(live) < len(texts) and not all(map(_readable, texts))
        selectors = []
        for text in live:
            try:
                if selector := _compile(text):
                    selectors.append(selector)
            except (ValueError, RecursionError):
                doubtful = True
        return [each._replace(doubtful=True) for each in selectors] if doubtful else selectors

    def _may_match(self, text: str) -> bool:
        if "\\" not in text:
            outside = text.partition("(")[0].partition("[")[0]
            return self._present.issuperset(_names(outside.lower()))
        needs = (need for compound in _outline(text)[0] for need in compound)
        return all(need[1:] in self._present for need in needs if need[0] in ".#")

    def _select(self, selector: Selector) -> list[Element]:
        text = selector.text
        weight = 1 + len(text) // 24
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INDEX or weight > 10:
            if (found := self._select_near(selector, weight)) is not None:
                return found
            self.spend(self._size * weight // _STEP)
        return self._root.select(text)

    def _select_near(self, selector: Selector, weight: int) -> list[Element] | None:
        """Look only at or below the elements that have the rarest name the selector needs."""
        options = [
            (self._having(need), place)
            for place, compound in enumerate(selector.needs)
            for need in compound
        ]
        if not options:
            return None
        anchors, place = min(options, key=lambda option: (len(option[0]), -option[1]))
        if len(anchors) * _STEP > self._size:
            return None
        text, rest = selector.text, selector.combinators[place:]
        # A test of one element may have to count or search its siblings, or the whole page.
        if "~" in text or ":nth" in text or ":has" in text or "-of-type" in text:
            if len(anchors) > 4:
                return None
            self.spend(len(anchors) * self._size * weight // _STEP)
        self.spend(len(anchors) * weight)
        for combinator in rest:
            if combinator == "~":
                return None
            if combinator != "+":
                return self._select_below(anchors, text, weight)
            anchors = [found for anchor in anchors if (found := _next_element(anchor))]
        return [anchor for anchor in anchors if anchor.matches(text)]

    def _select_below(self, anchors: list[Element], text: str, weight: int) -> list[Element]:
        found: list[Element] = []
        for anchor in anchors:
            self.spend(count_elements(anchor) * (weight + 1) // _STEP)
            found += anchor.select(text)
        return found

    def _having(self, need: str) -> list[Element]:
        return (self._by_attribute if need[0] == "[" else self._by_key).get(need, [])

    @cached_property
    def _present(self) -> set[str]:
        return set(" ".join(classes_and_ids(self._root)).lower().split())

    @cached_property
    def _size(self) -> int:
        return count_elements(self._root)

    @cached_property
    def _by_key(self) -> dict[str, list[Element]]:
        index = defaultdict(list)
        for element in self._root.iter_elements():
            for key in keys(element):
                index[key].append(element)
        return index

    @cached_property
    def _by_attribute(self) -> dict[str, list[Element]]:
        index = defaultdict(list)
        for element in self._root.iter_elements():
            for name, value in element.attrs.items():
                index[f"[{name.lower()}"].append(element)
                if isinstance(value, str):
                    index[f"[{name}={value}".lower()].append(element)
        return index


def _next_element(element: Element) -> Element | None:
    return next((node for node in element.next_siblings if isinstance(node, Element)), None)


def _readable(text: str) -> bool:
    try:
        _compile(text)
    except (ValueError, RecursionError):
        return False
    return True


def _compile(text: str) -> Selector | None:
    """`None` for a pseudo-element. Raises `ValueError` for a selector that cannot be read."""
    parts: list[str] = []

    def spell(found: re.Match[str]) -> str:
        if not found[1]:
            return {"&": ":root", "<!--": "", "-->": ""}.get(found[0], found[0])
        name = found[2].lower()
        if name in _PSEUDO_ELEMENTS or name == "first-line":
            parts.append(name)
        elif found[1] == "::" and name.startswith("-webkit-"):
            parts.append(name)
        else:
            return _SPELLED.get(name, found[0]) if found[1] == ":" else found[0]
        return _ALWAYS

    if ":" in text or "&" in text or "--" in text:
        text = _PSEUDO.sub(spell, text)
    text = text.strip(" \t\n\r\f")
    if parts and parts != ["first-line"]:
        return None
    if "\x00" in text or _MALFORMED.search(_QUOTED.sub('""', text) if "[" in text else text):
        raise ValueError(text)
    # The first line may be all of the text, so a rule for it can hide.
    return Selector(text, specificity(text), *_outline(text), bool(parts))


def _outline(text: str) -> tuple[list[list[str]], str]:
    needs: list[list[str]] = [[]]
    combinators = ""
    depth = 0
    for mark, name, attribute, bracket, combinator in _PART.findall(text.strip()):
        if bracket:
            depth += 1 if bracket == "(" else -1
        elif depth:
            continue
        elif combinator:
            needs.append([])
            combinators += combinator
        elif attribute:
            needs[-1] += _attribute_needs(attribute)
        elif not mark.startswith(":"):
            needs[-1].append(mark + unescape(name).lower())
    return needs, combinators


def _attribute_needs(text: str) -> list[str]:
    if not (found := _ATTRIBUTE.match(text)):
        return []
    name, value = found[1].lower(), unescape(found[3] or found[4] or found[5] or "").lower()
    if name == "class" and found[2] in ("", "~") and value.split():
        return ["." + value.split()[0]]
    # The parser hands over some attributes as lists of words, and those are indexed by name only.
    exact = found[2] == "" and (name.startswith(("data-", "aria-")) or name in _SINGLE_VALUED)
    return [f"[{name}={value}" if exact else f"[{name}"]


_SINGLE_VALUED = ("id", "name", "href", "src", "title", "type", "role", "lang", "value")
