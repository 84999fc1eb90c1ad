"""Finding the elements that a declaration might hide, by the check that will tell."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from agentguard.guards.html.css import hiding_declarations
from agentguard.guards.html.css.cascade import Cascade, tidy
from agentguard.guards.html.css.colors import CANVAS, CANVAS_TEXT, Color, color
from agentguard.guards.html.css.matcher import Matcher
from agentguard.guards.html.css.properties import SOURCES
from agentguard.guards.html.css.syntax import declarations
from agentguard.guards.html.memo import Memo
from agentguard.guards.html.parser import Element, Node

_FILLS = re.compile(r"color(?<!-color)\s*+:([^;!]*+)").findall
_BACKGROUNDS = re.compile(r"background(?:-color)?\s*+:([^;!]*+)").findall
_words = re.compile(r"[-\w]+").findall
_read_background = SOURCES["background-color"]["background"]
_MAX_COLORS = 64
# In a larger sheet, a colour is held only against the background that the same rule sets.
_FEW_RULES = 100


class CandidateElements:
    def __init__(self, cascade: Cascade, matcher: Matcher) -> None:
        self._cascade = cascade
        self._matcher = matcher
        self._colors: dict[str, list[Color]] = {}
        # With all of the page's CSS at hand: the colours that a block's own may be lost against.
        self._fills: list[Color] | None = None
        self._backgrounds: list[Color] | None = None
        self._endings: dict[str, set[str]] = {}

    def find(self, root: Node, styled: dict[str, list[Element]]) -> dict[str, dict[Element, None]]:
        """`styled` holds the elements that have each `style` attribute."""
        found: dict[str, dict[Element, None]] = defaultdict(dict)
        rules = self._matcher.rules
        if frames := self._cascade.frames:
            endings = self._checks_by_block(set(frames.values()))
            self._endings = {name: endings[end] for name, end in frames.items() if endings.get(end)}
        inline = self._cascade.inline
        blocks = {*inline.values(), *[rule[1] for rule in rules]}
        whole = not self._cascade.sheet.partial
        if whole:
            found["contrast"] = {e: None for e in root.select("font") if e.attr("color")}
            if blocks and len(rules) <= _FEW_RULES:
                self._gather_colors(blocks)
        checks = self._checks_by_block(blocks)
        for style, elements in zip(inline.values(), styled.values(), strict=True):
            for check in checks.get(style, ()):
                found[check].update(dict.fromkeys(elements))
            if "color" in (lowered := style.lower()) and (fills := _FILLS(lowered)):
                for element in elements:
                    if (whole and self._fills is None) or self._blends_inline(element, fills):
                        found["contrast"][element] = None
        wanted = {
            (check, text): None
            for texts, block, _, _ in rules
            if block in checks
            for check in checks[block]
            for text in texts
        }
        for check, text in wanted:
            if elements := self._matcher.select(text):
                found[check].update(dict.fromkeys(elements))
        return found

    def _blends_inline(self, element: Element, fills: list[str]) -> bool:
        parent = element.parent
        above = parent.attr("style") if isinstance(parent, Element) else None
        if not above or len(above) > 500 or "background" not in above:
            return False
        return self._blend(fills, _BACKGROUNDS(above.lower()))

    def _checks_by_block(self, blocks: set[str]) -> dict[str, set[str]]:
        """The checks that blocks call for. Each distinct declaration is looked at once."""
        calling = Memo(self._checks_of)
        found: dict[str, set[str]] = {}
        for block in blocks:
            lowered = block.lower()
            if hits := hiding_declarations.worth_reading(block, lowered):
                found[block] = {check for hit in hits for check in calling[hit]}
                if "overflow" not in lowered:
                    found[block].discard("line")
            if ("background" in lowered or self._fills) and self._may_blend(block, lowered):
                found.setdefault(block, set()).add("contrast")
        return found

    def _checks_of(self, declaration: str) -> list[str]:
        checks: list[str] = []
        for name, text, _ in declarations(declaration):
            if self._endings and "animation" in name:
                for value in self._values(text):
                    for word in self._endings if value is None else _words(value):
                        checks += self._endings.get(word, ())
            for check, read, may_hide in hiding_declarations.CHECKS.get(name, ()):
                for value in self._values(text):
                    if value is None or ((found := read(value)) is not None and may_hide(found)):
                        checks.append(check)
        return checks

    def _values(self, text: str) -> Iterable[str | None]:
        return self._cascade.possible(text) if "--" in text else (tidy(text),)

    def _may_blend(self, block: str, lowered: str) -> bool:
        """Whether the colours of a block call for a look at text against its background."""
        block = block if "--" in block else lowered  # The names of variables keep their case.
        has_background = "background" in lowered
        if has_background and "currentcolor" in lowered:
            return True
        if self._fills is None or self._backgrounds is None:
            if not has_background or lowered.count("color") == lowered.count("-color"):
                return False
            return self._blend(_FILLS(block), _BACKGROUNDS(block))
        fills = _FILLS(block) if "color" in lowered else []
        backgrounds = _BACKGROUNDS(block) if has_background else []
        if fills and self._read(backgrounds):
            return self._blend(fills, backgrounds)
        return _near(self._read(fills), self._backgrounds) or _near(
            self._read(backgrounds), self._fills
        )

    def _blend(self, fills: list[str], backgrounds: list[str]) -> bool:
        return bool(fills and backgrounds) and _near(self._read(fills), self._read(backgrounds))

    def _gather_colors(self, blocks: set[str]) -> None:
        text = ";".join(block if "--" in block else block.lower() for block in blocks)
        forms = 2 if self._cascade.sheet.dark or "color-scheme" in text.lower() else 1
        self._fills = [*CANVAS_TEXT.forms()[:forms], *set(self._read(_FILLS(text)))]
        self._backgrounds = [*CANVAS.forms()[:forms], *set(self._read(_BACKGROUNDS(text)))]

    def _read(self, texts: list[str]) -> list[Color]:
        """The opaque colours that the values can stand for."""
        for text in texts:
            if text not in self._colors:
                self._colors[text] = self._opaque_colors(text)
        return [each for text in texts for each in self._colors[text]]

    def _opaque_colors(self, text: str) -> list[Color]:
        found: list[Color] = []
        for value in self._values(text):
            if value and isinstance(read := color(value) or _read_background(value), Color):
                found += read.forms()
        return [form for form in found if form.alpha > 0.9]


def _near(some: list[Color], others: list[Color]) -> bool:
    if some and others and max(len(some), len(others)) > _MAX_COLORS:
        return True
    return any(one.near(other) for one in some for other in others)
