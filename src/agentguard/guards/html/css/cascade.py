"""The value that wins for an element and a property, worked out only when it is asked for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from agentguard.guards.html.css.hiding_declarations import MAY_HIDE
from agentguard.guards.html.css.matcher import Matcher
from agentguard.guards.html.css.properties import SOURCES, WORDS, Reader, has_alias
from agentguard.guards.html.css.selectors import is_accepted, spell
from agentguard.guards.html.css.sheet import RuleContext, Sheet
from agentguard.guards.html.css.syntax import declarations, normalize_inline
from agentguard.guards.html.memo import Memo
from agentguard.guards.html.parser import Element, specificity

INHERIT, INITIAL, UNSET, REVERT = "inherit", "initial", "unset", "revert"
_GLOBAL = frozenset({INHERIT, INITIAL, UNSET, REVERT})
_VAR = re.compile(r"var\(\s*(--[^\s,()]*)\s*([,)])", re.I)
_BRACKET = re.compile(r"[()]")
_CUSTOM = re.compile(r"(--[^\s:;,()]*+)(?:\s*+:([^;]*+))?")
_ANIMATION = re.compile(r"animation(?:-name)?\s*+:([^;]*+)")
_NAME = re.compile(r"[-\w]++")
_SHOWS = re.compile(r"visibility\s*+:\s*+(?:v|ini)|all\s*+:\s*+ini")
_WHITE = re.compile(r"[ \t\n\r\f]+")
_MAX_VALUE = 4000
_MAX_VARIABLE_DEPTH = 40

# By the name that is declared: the properties it sets.
_SETS: dict[str, list[str]] = {"all": list(SOURCES)}
for _name, _sources in SOURCES.items():
    for _source in _sources:
        _SETS.setdefault(_source, []).append(_name)


class _Declared(NamedTuple):
    value: Any
    important: bool
    # For a value that holds variables: how to read it once they are filled in.
    read: Reader | None = None


_Rival = tuple[_Declared, int, str]  # With the number of its rule, and its selector
# By property: the name, value and importance of each declaration that sets it.
Block = dict[str, list[tuple[str, str, bool]]]


class Cascade:
    def __init__(self, sheet: Sheet, matcher: Matcher, styles: Iterable[str]) -> None:
        self.sheet = sheet
        self._matcher = matcher
        # The block that each `style` attribute stands for.
        self.inline = {style: normalize_inline(style) for style in styles}
        self._blocks: dict[str, Block] = {}
        self._read: dict[tuple[str, str], _Declared | None] = {}
        self._rivals: dict[tuple[str, str], _Rival | None] = {}
        self._specificities: dict[str, tuple[int, int, int]] = {}
        self._accepted: dict[str, bool] = {}
        self._values: dict[tuple[Element, str], Any] = {}
        self._variables: dict[tuple[Element, str], str | None] = {}
        inline = ";".join(self.inline.values()).lower()
        self._text = ";".join([*matcher.lowered, inline])
        # Whether anything might set a property. Most pages never name most of them.
        self.may_set = Memo(partial(_may_set, self._text, matcher.has_alias or has_alias(inline)))
        # The last frames of the animations that are in use.
        self.frames: dict[str, str] = {}
        if sheet.last_frames:
            values = " ".join(_ANIMATION.findall(self._text))
            if "var(" in values:
                values += " ".join(f" {value}" for _, value in _CUSTOM.findall(self._text))
            used = _NAME.findall(values)
            self.frames = {
                name: sheet.last_frames[name] for name in sheet.last_frames.keys() & used
            }

    def block(self, text: str) -> Block:
        found = self._blocks.get(text)
        if found is None:
            found = self._blocks[text] = {}
            for declaration in declarations(text):
                source = declaration[0]
                for name in _SETS.get(source) or ([source] if source.startswith("--") else ()):
                    found.setdefault(name, []).append(declaration)
        return found

    def value(self, element: Element, name: str) -> Any:
        """As its reader gives it; a keyword such as `INHERIT`; or `None` if the page sets none."""
        if not self.may_set[name]:
            return None
        key = element, name
        if key not in self._values:
            self._values[key] = self._resolve(element, self._winner(element, name))
        return self._values[key]

    def own(self, element: Element, name: str) -> Any:
        """For a property that is not inherited. `None` stands for its initial value."""
        value = self.value(element, name)
        while value == INHERIT and isinstance(parent := element.parent, Element):
            element = parent
            value = self.value(element, name)
        return None if isinstance(value, str) and value in _GLOBAL else value

    @cached_property
    def may_show_again(self) -> bool:
        """Whether anything in the page might set `visibility` back to `visible`."""
        return any(_SHOWS.search(text.lower()) for text in (self._text, *self.frames.values()))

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
            values = self._definitions.get(name, set())
            if len(values) > 32 or len(text) > _MAX_VALUE:
                break
            for value in (*values, *(() if fallback is None else (fallback,))):
                waiting.append(text[:start] + value + text[end:])
        yield None

    @cached_property
    def _definitions(self) -> dict[str, set[str]]:
        """Every value that each variable is given."""
        found: dict[str, set[str]] = defaultdict(set)
        for name, registered in self.sheet.properties.items():
            if registered.initial is not None:
                found[name].add(registered.initial)
        for block in (*self.inline.values(), *[rule[1] for rule in self._matcher.rules]):
            if "--" in block:
                for name, value in _CUSTOM.findall(block):
                    if value:
                        found[name].add(value.partition("!")[0].strip())
        return found

    def _winner(self, element: Element, name: str) -> _Declared | None:
        style = element.attr("style")
        inline = self._declared(self.inline[style], name) if style else None
        matcher = self._matcher
        word = WORDS.get(name, name)
        if not matcher.rules or (inline and (inline.important or not matcher.may_insist(word))):
            return inline
        if not (matches := matcher.matches(element, word)):
            return inline
        matcher.spend(len(matches))
        rivals = [
            rival
            for text in matches
            if (rival := self._rival(text, name)) and (rival[0].important or not inline)
        ]
        if len(rivals) > 1:
            return max(rivals, key=self._rank)[0]
        return rivals[0][0] if rivals else inline

    def _rival(self, text: str, name: str) -> _Rival | None:
        """The strongest declaration of a property in the rules that have one selector."""
        if (text, name) not in self._rivals:
            rivals = [
                (declared, number, text)
                for number in self._matcher.numbers(text, WORDS.get(name, name))
                if (declared := self._declared(self._matcher.rules[number][1], name))
                and (_may_hide(name, declared) or self._is_sure(number))
            ]
            best = max(rivals, key=self._rank) if len(rivals) > 1 else next(iter(rivals), None)
            self._rivals[text, name] = best
        return self._rivals[text, name]

    def _is_sure(self, number: int) -> bool:
        _, _, context, head = self._matcher.rules[number]
        if head not in self._accepted:
            self._accepted[head] = is_accepted(head)
        return self._accepted[head] and not context.doubtful

    def _rank(self, rival: _Rival) -> tuple[Any, ...]:
        declared, number, text = rival
        layer = _layer(self._matcher.rules[number][2], declared)
        if text not in self._specificities:
            self._specificities[text] = specificity(spell(text))
        return declared.important, layer, self._specificities[text], number

    def _declared(self, block: str, name: str) -> _Declared | None:
        """The declaration in a block that counts for a property."""
        found = self.block(block).get(name)
        if not found:
            return None
        if (block, name) not in self._read:
            self._read[block, name] = _strongest(name, found)
        return self._read[block, name]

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

    def variable(self, element: Element, name: str) -> str | None:
        return self._variable(element, name, 0)

    def _variable(self, element: Element, name: str, depth: int) -> str | None:
        if depth > _MAX_VARIABLE_DEPTH:
            return None
        path = []
        initial, inherits = self.sheet.properties.get(name, (None, True))
        found = initial
        node: object = element
        while isinstance(node, Element):
            if (node, name) in self._variables:
                found = self._variables[node, name]
                break
            path.append(node)
            text = self.value(node, name)
            if text is not None and tidy(text) not in (INHERIT, UNSET, REVERT):
                self._variables[node, name] = None  # What a cycle comes to.
                filled = None if tidy(text) == INITIAL else self._fill(text, node, depth)
                found = initial if filled is None else filled
                break
            if not inherits and (text is None or tidy(text) != INHERIT):
                break
            node = node.parent
        self._matcher.spend(5 * len(path))
        self._variables.update({(node, name): found for node in path})
        return found


def _may_set(text: str, aliased: bool, name: str) -> bool:
    return name not in WORDS or WORDS[name] in text or aliased


def _strongest(name: str, found: list[tuple[str, str, bool]]) -> _Declared | None:
    """The last valid declaration, or the last valid one that is important."""
    latest_first = found[::-1]
    for source, text, important in sorted(latest_first, key=lambda each: not each[2]):
        if name.startswith("--"):
            return _Declared(text, important)
        if (value := tidy(text)) in _GLOBAL:
            return _Declared(value, important)
        if read := SOURCES[name].get(source):
            if "var(" in value and _VAR.search(text):
                return _Declared(text, important, read)
            if (value := read(value)) is not None:
                return _Declared(value, important)
    return None


def tidy(value: str) -> str:
    value = value.lower()
    return value if value.isalnum() else _WHITE.sub(" ", value).strip(" ")


def _layer(context: RuleContext, declared: _Declared) -> tuple[int, ...]:
    """Among important declarations, the order of layers is reversed."""
    return tuple(-place for place in context.layer) if declared.important else context.layer


def _may_hide(name: str, declared: _Declared) -> bool:
    """Properties that hide only together with another, such as `overflow`, always count."""
    may_hide: Callable[[Any], bool] | None = MAY_HIDE.get(name)
    if declared.read is not None or name.startswith("--"):
        return True
    if may_hide is None:
        return not name.startswith(("min-", "padding", "background", "animation", "text-sh"))
    return not (isinstance(declared.value, str) and declared.value in _GLOBAL) and may_hide(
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
