"""The value that wins for an element and a property, worked out only when it is asked for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from agentguard.guards.html.css.properties import SOURCES, Reader
from agentguard.guards.html.css.selectors import Matcher, Selector, keys
from agentguard.guards.html.css.sheet import Context, Sheet
from agentguard.guards.html.css.suspects import SUSPECT
from agentguard.guards.html.css.syntax import declarations
from agentguard.guards.html.parser import Element

INHERIT, INITIAL, UNSET, REVERT = "inherit", "initial", "unset", "revert"
_GLOBAL = frozenset({INHERIT, INITIAL, UNSET, REVERT})
_VAR = re.compile(r"var\(\s*(--[^\s,()]*)\s*([,)])", re.I)
_BRACKET = re.compile(r"[()]")
_CUSTOM = re.compile(r"(--[^\s:;,()]*+)(?:\s*+:([^;]*+))?")
_WHITE = re.compile(r"[ \t\n\r\f]+")
_MAX_VALUE = 4000
_MAX_VARIABLE_DEPTH = 40

# A word that every declaration of the property contains.
_WORDS = {
    name: [word for word in sources if not any(other in word for other in sources.keys() - {word})]
    for name, sources in SOURCES.items()
}


class _Declared(NamedTuple):
    value: Any
    important: bool
    # For a value that holds variables: how to read it once they are filled in.
    read: Reader | None = None


_Winner = tuple[tuple[Any, ...], _Declared]
Block = list[tuple[str, str, bool]]


class _Property:
    """The rules that set one property, by the key of their selectors, and the winners so far."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[tuple[Selector, int]]] = defaultdict(list)
        self.winners: dict[Element, _Winner] = {}
        self.values: dict[Element, Any] = {}


class Cascade:
    def __init__(self, sheet: Sheet, matcher: Matcher, inline: dict[Element, str]) -> None:
        self.sheet = sheet
        self._matcher = matcher
        self._inline = inline
        self._blocks: dict[str, Block] = {}
        self._properties: dict[str, _Property] = {}
        self._variables: dict[tuple[Element, str], str | None] = {}
        self.lowered = [rule[1].lower() for rule in sheet.rules]

    def block(self, text: str) -> Block:
        found = self._blocks.get(text)
        if found is None:
            found = self._blocks[text] = declarations(text)
        return found

    def value(self, element: Element, name: str) -> Any:
        """As its reader gives it; `INHERIT` or `INITIAL`; or `None` if the page does not set it."""
        state = self._properties.get(name) or self._gather(name)
        if element not in state.values:
            state.values[element] = self._resolve(element, self._winner(element, name, state))
        return state.values[element]

    def own(self, element: Element, name: str) -> Any:
        """For a property that is not inherited. `None` stands for its initial value."""
        value = self.value(element, name)
        while value == INHERIT and isinstance(parent := element.parent, Element):
            element = parent
            value = self.value(element, name)
        return None if isinstance(value, str) and value in _GLOBAL else value

    def in_block(self, element: Element, block: str, name: str) -> Any:
        """The value that one block, such as a keyframe, gives a property."""
        value = self._resolve(element, self._declared(block, name))
        return None if isinstance(value, str) and value in _GLOBAL else value

    def possible(self, text: str) -> Iterator[str | None]:
        """Every value that `text` can have with the page's variables. `None` if too many."""
        waiting = [text]
        for _ in range(64):
            if not waiting:
                return
            text = waiting.pop()
            if not (call := _variable_call(text)):
                yield tidy(text)
                continue
            start, end, name, fallback = call
            values = self._definitions.get(name, {})
            if len(values) > 32 or len(text) > _MAX_VALUE:
                break
            for value in (*values, *(() if fallback is None else (fallback,))):
                waiting.append(text[:start] + value + text[end:])
        yield None

    @cached_property
    def _definitions(self) -> dict[str, dict[str, list[int]]]:
        """By variable and value: the rules that set it. Inline styles have no rule."""
        found: dict[str, dict[str, list[int]]] = defaultdict(dict)
        blocks = [*enumerate(rule[1] for rule in self.sheet.rules)]
        blocks += [(-1, block) for block in set(self._inline.values())]
        for index, block in blocks:
            if "--" in block:
                for name, value in _CUSTOM.findall(block):
                    if value:
                        rules = found[name].setdefault(value.partition("!")[0].strip(), [])
                        rules += [index] * (index >= 0)
        return found

    def _gather(self, name: str) -> _Property:
        state = self._properties[name] = _Property()
        if name.startswith("--"):
            indexes = {index for each in self._definitions.get(name, {}).values() for index in each}
        else:
            indexes = set(self._resets)
            for word in _WORDS[name]:
                indexes.update([index for index, body in enumerate(self.lowered) if word in body])
        for index in indexes:
            for selector in self._matcher.read(self.sheet.rules[index][0]):
                state.waiting[selector.key].append((selector, index))
        return state

    @cached_property
    def _resets(self) -> list[int]:
        return [index for index, body in enumerate(self.lowered) if "all:" in body]

    def _winner(self, element: Element, name: str, state: _Property) -> _Declared | None:
        if state.waiting:
            for key in keys(element):
                for selector, index in state.waiting.pop(key, ()):
                    self._apply(selector, index, name, state.winners)
        winner = state.winners.get(element)
        if (block := self._inline.get(element)) and (inline := self._declared(block, name)):
            if winner is None or inline.important >= winner[1].important:
                return inline
        return winner and winner[1]

    def _apply(
        self, selector: Selector, index: int, name: str, winners: dict[Element, _Winner]
    ) -> None:
        _, block, context = self.sheet.rules[index]
        if not (declared := self._declared(block, name)):
            return
        if (selector.doubtful or context.doubtful) and not _may_hide(name, declared):
            return
        rank = (declared.important, _layer(context, declared), selector.specificity, index)
        entry = (rank, declared)
        for element in self._matcher.select(selector):
            if element not in winners or winners[element][0] < rank:
                winners[element] = entry

    def _declared(self, block: str, name: str) -> _Declared | None:
        """The declaration in a block that counts for a property."""
        sources = SOURCES.get(name) or {name: str}
        best = None
        for source, text, important in self.block(block):
            read = sources.get(source)
            if (read or source == "all") and (important or not (best and best.important)):
                if name.startswith("--"):
                    best = _Declared(text, important) if read else best
                elif (value := tidy(text)) in _GLOBAL:
                    best = _Declared(value, important)
                elif read and "var(" in value and _VAR.search(text):
                    best = _Declared(text, important, read)
                elif read and (value := read(value)) is not None:
                    best = _Declared(value, important)
        return best

    def _resolve(self, element: Element, declared: _Declared | None) -> Any:
        if declared is None or declared.read is None:
            return declared and declared.value
        text = self._fill(declared.value, element, 0)
        value = None if text is None else declared.read(tidy(text))
        return UNSET if value is None else value

    def _fill(self, text: str, element: Element, depth: int) -> str | None:
        while call := _variable_call(text):
            self._matcher.spend(5)
            start, end, name, fallback = call
            value = self._variable(element, name, depth + 1)
            if (value := fallback if value is None else value) is None or len(text) > _MAX_VALUE:
                return None
            text = text[:start] + value + text[end:]
        return text

    def _variable(self, element: Element, name: str, depth: int) -> str | None:
        if depth > _MAX_VARIABLE_DEPTH:
            return None
        path = []
        found: str | None = None
        node: object = element
        while isinstance(node, Element):
            if (node, name) in self._variables:
                found = self._variables[node, name]
                break
            path.append(node)
            text = self.value(node, name)
            if text is not None and tidy(text) not in (INHERIT, UNSET, REVERT):
                self._variables[node, name] = None  # What a cycle comes to.
                found = None if tidy(text) == INITIAL else self._fill(text, node, depth)
                break
            node = node.parent
        self._matcher.spend(5 * len(path))
        self._variables.update({(node, name): found for node in path})
        return found


def tidy(value: str) -> str:
    value = value.lower()
    return value if value.isalnum() else _WHITE.sub(" ", value).strip(" ")


def _layer(context: Context, declared: _Declared) -> tuple[int, ...]:
    """Among important declarations, the order of layers is reversed."""
    return tuple(-place for place in context.layer) if declared.important else context.layer


def _may_hide(name: str, declared: _Declared) -> bool:
    """Properties that hide only together with another, such as `overflow`, always count."""
    suspect: Callable[[Any], bool] | None = SUSPECT.get(name)
    if suspect is None or declared.read is not None:
        return not name.startswith(("min-", "padding", "background", "animation", "text-sh"))
    return not (isinstance(declared.value, str) and declared.value in _GLOBAL) and suspect(
        declared.value
    )


def _variable_call(text: str) -> tuple[int, int, str, str | None] | None:
    """The place, the name and the fallback of the first `var()`."""
    if not (call := _VAR.search(text)):
        return None
    if call[2] == ")":
        return call.start(), call.end(), call[1], None
    depth = 1
    for bracket in _BRACKET.finditer(text, call.end()):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return call.start(), bracket.end(), call[1], text[call.end() : bracket.start()].strip()
    return call.start(), len(text), call[1], None
