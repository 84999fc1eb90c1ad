"""Finding the elements that a declaration might hide, by the check that will tell."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from agentguard.guards.html.css import suspects
from agentguard.guards.html.css.cascade import Cascade, tidy
from agentguard.guards.html.css.colors import BLACK, WHITE, Color
from agentguard.guards.html.css.matcher import Matcher
from agentguard.guards.html.css.properties import SOURCES
from agentguard.guards.html.css.syntax import declarations, is_obscure, normalize
from agentguard.guards.html.parser import Element, Node

_FILLS = re.compile(r"color(?<!-color)\s*+:([^;!]*+)").findall
_BACKGROUNDS = re.compile(r"background(?:-color)?\s*+:([^;!]*+)").findall
_read_background = SOURCES["background-color"]["background"]
_MAX_COLORS = 64
# In a larger sheet, a colour is held only against the background that the same rule sets.
_FEW_RULES = 100


class Candidates:
    def __init__(self, cascade: Cascade, matcher: Matcher) -> None:
        self._cascade = cascade
        self._matcher = matcher
        self._by_block: dict[str, set[str]] = {}
        self._by_declaration: dict[str, list[str]] = {}
        self._colors: dict[str, list[Color]] = {}
        # With all of the page's CSS at hand: the colours that a block's own may be lost against.
        self._fills: list[Color] | None = None
        self._backgrounds: list[Color] | None = None
        self._endings: dict[str, set[str]] = {}

    def find(self, root: Node, inline: list[tuple[Element, str]]) -> dict[str, dict[Element, None]]:
        found: dict[str, dict[Element, None]] = defaultdict(dict)
        rules = self._matcher.rules
        endings = {name: self._checks(frame) for name, frame in self._cascade.frames.items()}
        self._endings = {name: checks for name, checks in endings.items() if checks}
        whole = not self._cascade.sheet.partial
        if whole:
            found["contrast"] = {e: None for e in root.select("font") if e.attr("color")}
            if len(rules) <= _FEW_RULES:
                self._gather_colors([*(rule[1] for rule in rules), *self._cascade.inline_styles])
        for element, style in inline:
            for check in self._checks(normalize(style) if is_obscure(style) else style):
                found[check][element] = None
            if "color" in (lowered := style.lower()) and self._blends_inline(
                element, lowered, whole
            ):
                found["contrast"][element] = None
        done: set[tuple[str, str]] = set()
        for texts, block, _, _ in rules:
            for check in self._checks(block):
                for text in texts:
                    if (check, text) not in done:
                        done.add((check, text))
                        found[check].update(dict.fromkeys(self._matcher.select(text)))
        return found

    def _blends_inline(self, element: Element, style: str, whole: bool) -> bool:
        if whole and self._fills is None:
            return bool(_FILLS(style))
        parent = element.parent
        above = parent.attr("style") if isinstance(parent, Element) else None
        if not above or len(above) > 500 or "background" not in above:
            return False
        return self._blend(_FILLS(style), _BACKGROUNDS(above.lower()))

    def _checks(self, block: str) -> set[str]:
        checks = self._by_block.get(block)
        if checks is not None:
            return checks
        checks = self._by_block[block] = set()
        lowered = block.lower()
        # Variables have names in either case, and lowering can change the length of other text.
        source = block if len(block) == len(lowered) else lowered
        for value in suspects.sieve(lowered):
            start, end = value.span()
            checks.update(self._checks_of(source[source.rfind(";", 0, start) + 1 : end]))
        if "line" in checks and "overflow" not in lowered:
            checks.remove("line")
        if self._endings and "animation" in lowered:
            for word in re.findall(r"[-\w]+", lowered):
                checks.update(self._endings.get(word, ()))
        if self._may_blend(block, lowered):
            checks.add("contrast")
        return checks

    def _checks_of(self, declaration: str) -> list[str]:
        checks = self._by_declaration.get(declaration)
        if checks is None:
            checks = self._by_declaration[declaration] = [
                check
                for name, text, _ in declarations(declaration)
                for check, read, is_suspect in suspects.CHECKS.get(name, ())
                for value in self._values(text)
                if value is None or ((found := read(value)) is not None and is_suspect(found))
            ]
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
        return _near(self._read(fills), self._read(backgrounds))

    def _gather_colors(self, blocks: list[str]) -> None:
        text = ";".join(block if "--" in block else block.lower() for block in blocks)
        self._fills = [BLACK, *set(self._read(_FILLS(text)))]
        self._backgrounds = [WHITE, *set(self._read(_BACKGROUNDS(text)))]

    def _read(self, texts: list[str]) -> list[Color]:
        """The opaque colours that the values can stand for."""
        for text in texts:
            if text not in self._colors:
                colors = (_read_background(value) for value in self._values(text) if value)
                self._colors[text] = [c for c in colors if isinstance(c, Color) and c.alpha > 0.9]
        return [color for text in texts for color in self._colors[text]]


def _near(some: list[Color], others: list[Color]) -> bool:
    if some and others and max(len(some), len(others)) > _MAX_COLORS:
        return True
    return any(one.near(other) for one in some for other in others)
