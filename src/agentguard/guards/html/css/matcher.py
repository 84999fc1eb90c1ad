"""Finding what selectors match, in time that grows with the page and not with rules times page."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from agentguard.core.errors import InputTooLarge
from agentguard.guards.html.css import selectors
from agentguard.guards.html.css.properties import ALIASES, has_alias
from agentguard.guards.html.css.relevance import live_rules
from agentguard.guards.html.css.sheet import Rule
from agentguard.guards.html.memo import Memo
from agentguard.guards.html.parser import Element, Node, count_elements

# Each shortcut costs a walk of the page, so it is taken once the plain way has cost as much.
_SEARCHES_BEFORE_INDEX = 200
_VISITS_BEFORE_SEARCH = 24
# Work is counted in tests of one element by the matcher. A step in Python costs about this many.
_STEP = 20
# To test one element for these, the matcher may have to go through its siblings or its content.
_looks_around = re.compile(r"~|:nth|:has|-of-type", re.I).search

_variables = re.compile(r"(--[^\s:;,()]*+)\s*+:").findall


class _RuleGroup:
    """The rules that have some word in their declarations."""

    __slots__ = ("by_element", "by_key", "numbers", "visits")

    def __init__(self) -> None:
        self.numbers: dict[str, list[int]] = {}  # Of the rules that have each selector
        # A selector is under its key until the page has been searched for it.
        self.by_key: dict[str, list[str]] = defaultdict(list)
        self.by_element: dict[Element, list[str]] = defaultdict(list)
        self.visits: dict[str, int] = defaultdict(int)


class Matcher:
    """Matches rules in one tree, which must not change meanwhile."""

    def __init__(self, root: Node, rules: list[Rule], size: int) -> None:
        self._root = root
        self._budget = 30_000_000 + 100 * size
        self._searches = 0
        self._found: dict[str, list[Element]] = {}
        self._groups: dict[str, _RuleGroup] = {}
        self._key = Memo(selectors.key)
        self._keys = Memo(selectors.keys)
        self.rules = live_rules(root, rules) if rules else []
        self.lowered = [rule[1].lower() for rule in self.rules]
        self.has_alias = has_alias(";".join(self.lowered))

    def spend(self, steps: int) -> None:
        self._budget -= steps * _STEP
        if self._budget < 0:
            raise InputTooLarge("The page's style rules would take too long to apply.")

    def select(self, text: str) -> list[Element]:
        """Empty for a selector that cannot be read."""
        found = self._found.get(text)
        if found is None:
            try:
                found = self._select(selectors.spell(text))
            except ValueError as error:
                if isinstance(error, InputTooLarge):
                    raise
                found = []
            except RecursionError:
                raise InputTooLarge("A selector in the page's styles is too long.") from None
            self._found[text] = found
        self.spend(len(found))
        return found

    def matches(self, element: Element, word: str) -> list[str]:
        """The selectors that match an element, of the rules with `word` in their declarations."""
        group = self._groups.get(word) or self._group(word)
        found = []
        if by_key := group.by_key:
            for key in self._keys[element]:
                if key not in by_key:
                    continue
                group.visits[key] += 1
                if group.visits[key] > _VISITS_BEFORE_SEARCH:
                    for text in by_key.pop(key):
                        self._search(group, text)
                else:
                    found += [text for text in by_key[key] if self._test(element, text)]
        return found + group.by_element[element] if element in group.by_element else found

    def may_insist(self, word: str) -> bool:
        """Whether a rule with `word` in its declarations may be `!important`."""
        return word.startswith("--") or word in self._important

    @cached_property
    def _important(self) -> str:
        return " ".join([block for block in self._searchable if "!" in block])

    def _group(self, word: str) -> _RuleGroup:
        group = self._groups[word] = _RuleGroup()
        if word.startswith("--"):
            numbers = self._by_variable.get(word, [])
        else:
            numbers = [number for number, block in enumerate(self._searchable) if word in block]
        for number in numbers:
            for text in self.rules[number][0]:
                group.numbers.setdefault(text, []).append(number)
        for text in group.numbers:
            if text in self._found:
                self._search(group, text)
            else:
                group.by_key[self._key[text]].append(text)
        return group

    def numbers(self, text: str, word: str) -> list[int]:
        """The rules behind one of the selectors that `matches` gave."""
        return self._groups[word].numbers[text]

    def _search(self, group: _RuleGroup, text: str) -> None:
        for element in self.select(text):
            group.by_element[element].append(text)

    @cached_property
    def _searchable(self) -> list[str]:
        """Each block in lower case, with the words of properties that it sets by other names."""
        if not self.has_alias:
            return self.lowered
        return [block + ALIASES if has_alias(block) else block for block in self.lowered]

    @cached_property
    def _by_variable(self) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        for number, rule in enumerate(self.rules):
            for name in _variables(rule[1]) if "--" in rule[1] else ():
                numbers[name].append(number)
        return numbers

    def _test(self, element: Element, text: str) -> bool:
        if ":" in text or "~" in text or "&" in text or "--" in text:
            if _looks_around(text) and len(self.rules) > 1000:
                self.spend(self._reach(text) // _STEP)
            text = selectors.spell(text)
        try:
            return element.matches(text)
        except (ValueError, RecursionError):
            return False

    def _select(self, text: str) -> list[Element]:
        weight = 1 + len(text) // 24
        self._searches += weight
        if self._searches > _SEARCHES_BEFORE_INDEX:
            if (found := self._select_near(text, weight)) is not None:
                return found
            self.spend(self._size * weight // _STEP)
        return self._root.select(text)

    def _select_near(self, text: str, weight: int) -> list[Element] | None:
        """Look only at or below the elements that have the rarest name the selector needs."""
        needs, combinators = selectors.outline(text)
        options = [
            (self._having(need), place)
            for place, compound in enumerate(needs)
            for need in compound
            if need[0] != "[" or self._searches > 2 * _SEARCHES_BEFORE_INDEX
        ]
        if not options:
            return None
        anchors, place = min(options, key=lambda option: (len(option[0]), -option[1]))
        if len(anchors) * _STEP > self._size:
            return None
        self.spend(len(anchors) * weight)
        for combinator in combinators[place:]:
            if combinator == "~":
                return None
            if combinator != "+":
                return self._select_below(anchors, text, weight)
            anchors = [found for anchor in anchors if (found := _next_element(anchor))]
        if _looks_around(text):
            if len(anchors) * self._reach(text) > 4 * self._size:
                return None
            self.spend(len(anchors) * self._reach(text) // _STEP)
        return [anchor for anchor in anchors if anchor.matches(text)]

    def _select_below(self, anchors: list[Element], text: str, weight: int) -> list[Element]:
        found: list[Element] = []
        for anchor in anchors:
            self.spend(count_elements(anchor) * (weight + 1) // _STEP)
            found += anchor.select(text)
        return found

    def _reach(self, text: str) -> int:
        """How many elements the matcher may go through to test one, if it has to look around."""
        return self._size if ":has" in text.lower() else self._most_siblings

    @cached_property
    def _most_siblings(self) -> int:
        return max(map(len, self._root.iter_elements()), default=0)

    def _having(self, need: str) -> list[Element]:
        return (self._by_attribute if need[0] == "[" else self._by_key).get(need, [])

    @cached_property
    def _size(self) -> int:
        return count_elements(self._root)

    @cached_property
    def _by_key(self) -> dict[str, list[Element]]:
        index = defaultdict(list)
        for element in self._root.iter_elements():
            for key in selectors.keys(element):
                index[key].append(element)
        return index

    @cached_property
    def _by_attribute(self) -> dict[str, list[Element]]:
        index = defaultdict(list)
        for element in self._root.iter_elements():
            for name, value in element.attrs.items():
                index[f"[{name.lower()}"].append(element)
                words = value if isinstance(value, list) else (value or "").split()
                index[f"[{name}={' '.join(words)}".lower()].append(element)
        return index


def _next_element(element: Element) -> Element | None:
    return next((node for node in element.next_siblings if isinstance(node, Element)), None)
