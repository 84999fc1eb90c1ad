"""What a tree's styles hide."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from agentguard.guards.html.css import suspects
from agentguard.guards.html.css.boxes import Boxes
from agentguard.guards.html.css.cascade import Cascade, tidy
from agentguard.guards.html.css.colors import Color
from agentguard.guards.html.css.ink import Ink
from agentguard.guards.html.css.properties import SOURCES
from agentguard.guards.html.css.selectors import Matcher
from agentguard.guards.html.css.sheet import Sheet
from agentguard.guards.html.css.syntax import normalize
from agentguard.guards.html.parser import Element, Node, Text
from agentguard.guards.html.vocabulary import DROPPED

_BOX_CHECKS = "display content opacity clip width height across down transform line".split()
_INK_CHECKS = "visibility font indent color contrast".split()
# These hide from the eye and leave the text to screen readers.
SPOKEN = frozenset("opacity clip width height across down transform font indent".split())
_PICTURES = frozenset({"img", "input", "select", "textarea", "hr"})
_BACKGROUNDS = SOURCES["background-color"]


@dataclass
class Hidden:
    """`nodes` holds, for each element that hides something, how it does and what."""

    nodes: list[tuple[Element, str, list[Node]]] = field(default_factory=list)
    preformatted: list[Element] = field(default_factory=list)


def find_hidden(root: Node, sheet: Sheet, marked: list[Element], size: int) -> Hidden:
    """`marked` holds the elements that have a `style`, or that a browser hides by default."""
    matcher = Matcher(root, size)
    inline = {element: normalize(style) for element in marked if (style := element.attr("style"))}
    cascade = Cascade(sheet, matcher, inline)
    found = _Suspects(cascade, matcher).find(root, marked, inline)
    boxes = Boxes(cascade, set(found.get("opacity", ())))
    ink = Ink(cascade, boxes)
    hidden = Hidden()
    gone: set[Node] = set()
    for check in _BOX_CHECKS:
        hides = getattr(boxes, check)
        for element in found.get(check, ()):
            if element not in gone and _matters(element, gone) and hides(element):
                gone.add(element)
                hidden.nodes.append((element, check, [element]))
    for check in _INK_CHECKS:
        hides = getattr(ink, check)
        seen: set[Node] = set()
        for element in found.get(check, ()):
            if element not in seen and _matters(element, gone) and hides(element):
                nodes = list(_unseen(element, hides, check == "visibility", gone, seen))
                hidden.nodes.append((element, check, nodes))
    hidden.preformatted = [
        element for element in found.get("spaces", ()) if _laid_out(element) and ink.spaces(element)
    ]
    return hidden


def _matters(element: Element, gone: set[Node]) -> bool:
    """Whether the element has anything to lose."""
    if element.tag in DROPPED and element.tag != "svg":
        return False
    if gone and (element in gone or not gone.isdisjoint(element.ancestors)):
        return False
    return bool(len(element) or element.tag in _PICTURES or element.tag in ("a", "button")) or any(
        element.attr(name) for name in ("role", "data-ref", "aria-label", "title")
    )


def _laid_out(element: Element) -> bool:
    if element.tag not in ("div", "code", "p", "span", "td", "samp") or element.closest("pre"):
        return False
    text = element.text.strip()
    return "\n" in text or "  " in text or "\t" in text


def _unseen(
    top: Element, hides: Callable[[Element], bool], all_: bool, gone: set[Node], seen: set[Node]
) -> Iterator[Node]:
    """The text under `top` that inherits what hides it, and with `all_` the controls too."""
    waiting = [top]
    blank: list[Element] = []
    showing: set[Node] = set()
    while waiting:
        element = waiting.pop()
        if element in seen or element in gone or element.tag in DROPPED:
            continue
        seen.add(element)
        hidden = hides(element)
        if hidden:
            blank.append(element)
        elif all_ and element not in showing:
            showing.update(element.ancestors)
        for node in element:
            if isinstance(node, Element):
                waiting.append(node)
            elif hidden and isinstance(node, Text):
                yield node
    if all_:
        # A cell that is not visible still holds its column.
        cells = ("td", "th")
        yield from (e for e in blank if e not in showing and (e is not top or e.tag not in cells))


class _Suspects:
    """Finds the elements that a declaration might hide, by the check that will tell."""

    def __init__(self, cascade: Cascade, matcher: Matcher) -> None:
        self._cascade = cascade
        self._matcher = matcher
        self._checks: dict[str, set[str]] = {}
        self._endings: dict[str, set[str]] = {}

    def find(
        self, root: Node, marked: list[Element], inline: dict[Element, str]
    ) -> dict[str, dict[Element, None]]:
        found: dict[str, dict[Element, None]] = defaultdict(dict)
        sheet = self._cascade.sheet
        self._endings = {name: self._calls_for(end) for name, end in sheet.last_frames.items()}
        for element in marked:
            if (block := inline.get(element)) is not None:
                for check in self._inline_checks(element, block):
                    found[check][element] = None
            if element.attr("hidden") is not None or element.attr("popover") is not None:
                found["display"][element] = None
        found["display"].update(dict.fromkeys(root.select("dialog")))
        for element in root.select("font"):
            if element.attr("color") and not sheet.partial:
                found["contrast"][element] = None
        for rule, lowered in zip(sheet.rules, self._cascade.lowered, strict=True):
            if self._worth_reading(lowered) and (selectors := self._matcher.read(rule[0])):
                for check in self._calls_for(rule[1]):
                    for selector in selectors:
                        found[check].update(dict.fromkeys(self._matcher.select(selector)))
        return found

    def _worth_reading(self, block: str) -> bool:
        if suspects.may_hide(block):
            return True
        if "animation" in block:
            return any(self._endings.values())
        if self._cascade.sheet.partial:
            return "background" in block and block.count("color") > block.count("-color")
        return "color" in block or "background" in block

    def _inline_checks(self, element: Element, block: str) -> set[str]:
        checks = self._checks.get(block)
        if checks is None:
            checks = self._calls_for(block) if self._worth_reading(block.lower()) else set()
            self._checks[block] = checks
        if "color" in block and isinstance(parent := element.parent, Element):
            if "background" in (above := parent.attr("style") or "") and len(above) < 500:
                return checks | self._calls_for(f"{normalize(above)};{block}") & {"contrast"}
        return checks

    def _calls_for(self, block: str) -> set[str]:
        if block in self._checks:
            return self._checks[block]
        checks = self._checks[block] = set()
        fills: list[object] = []
        backgrounds: list[object] = []
        for name, text, _ in self._cascade.block(block):
            if name in suspects.CHECKS:
                for value in self._values(text):
                    checks.update(_checks_of(name, value))
                    if name == "color":
                        fills.append(value and SOURCES["color"]["color"](value))
            elif name in _BACKGROUNDS:
                backgrounds += [value and _BACKGROUNDS[name](value) for value in self._values(text)]
            elif name.endswith(("animation", "animation-name")):
                for word in tidy(text).replace(",", " ").split():
                    checks.update(self._endings.get(word, ()))
        if self._may_blend(fills, backgrounds):
            checks.add("contrast")
        return checks

    def _values(self, text: str) -> Iterator[str | None]:
        return self._cascade.possible(text) if "--" in text else iter([tidy(text)])

    def _may_blend(self, fills: list[object], backgrounds: list[object]) -> bool:
        """Whether the colours of one block call for a look at text against its background."""
        if "currentcolor" in backgrounds:
            return True
        front = [fill for fill in fills if isinstance(fill, Color)]
        behind = [back for back in backgrounds if isinstance(back, Color) and back.alpha > 0.9]
        if front and behind:
            return any(fill.near(back) for fill in front for back in behind)
        return not self._cascade.sheet.partial and bool(front or behind)


def _checks_of(name: str, value: str | None) -> Iterator[str]:
    for check, read, is_suspect in suspects.CHECKS[name]:
        if value is None or ((found := read(value)) is not None and is_suspect(found)):
            yield check
