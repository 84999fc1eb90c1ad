"""Whether an element's own text is hidden by a property that its children inherit, or set again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agentguard.guards.html.css import hiding_declarations
from agentguard.guards.html.css.box_visibility import BoxVisibility
from agentguard.guards.html.css.cascade import INHERIT, INITIAL, REVERT, UNSET, Cascade
from agentguard.guards.html.css.colors import CANVAS, CANVAS_TEXT, UNKNOWN, Color, color
from agentguard.guards.html.css.values import EM, length
from agentguard.guards.html.parser import Element

_CONTROLS = frozenset({"button", "input", "select", "textarea"})
_NONE_BY_DEFAULT = ("-webkit-text-fill-color", "-webkit-text-stroke", "text-shadow")
_INITIAL: dict[str, Any] = {"visibility": "visible", "font-size": EM, "color": CANVAS_TEXT}


class TextVisibility:
    """Each public method is a check that `hiding_declarations` can call for."""

    def __init__(self, cascade: Cascade, boxes: BoxVisibility) -> None:
        self._cascade = cascade
        self._boxes = boxes
        self._computed: dict[str, dict[Element, Any]] = {}

    def visibility(self, element: Element) -> bool:
        return bool(self._inherited(element, "visibility") != "visible")

    def font(self, element: Element) -> bool:
        return bool(self._inherited(element, "font-size") < hiding_declarations.TINY_TEXT)

    def indent(self, element: Element) -> bool:
        indent = self._inherited(element, "text-indent") or "0"
        if indent.endswith("%") and (length(indent, 1) or 0) >= 1:
            boxes = (box for box in (element, *element.ancestors) if isinstance(box, Element))
            return any(self._cascade.own(box, "overflow-x") in ("hidden", "clip") for box in boxes)
        return not -hiding_declarations.FAR < (length(indent) or 0) < hiding_declarations.FAR_RIGHT

    def color(self, element: Element) -> bool:
        return self._fill(element).alpha <= hiding_declarations.FAINT and not (
            self._outlined(element) or self._inherited(element, "background-clip")
        )

    def contrast(self, element: Element) -> bool:
        fill = self._fill(element)
        if fill.rgb is None or not fill.near(self._inherited(element, "background-color")):
            return False
        return not self._outlined(element)

    def passed_on(self, element: Element) -> str:
        """Not a check: what an element's content inherits and lies over, as declarations."""
        behind = self._inherited(element, "background-color")
        return (
            f"font-size:{self._inherited(element, 'font-size')}px;"
            f"visibility:{self._inherited(element, 'visibility')};"
            f"color:{self._fill(element).spelled()};"
            f"background:{behind.spelled() if behind.rgb else 'url()'}"
        )

    def _fill(self, element: Element) -> Color:
        fill = self._inherited(element, "-webkit-text-fill-color")
        found: Color = fill if isinstance(fill, Color) else self._inherited(element, "color")
        return found

    def _outlined(self, element: Element) -> bool:
        return any(
            self._inherited(element, name) for name in ("text-shadow", "-webkit-text-stroke")
        )

    def _inherited(self, element: Element, name: str) -> Any:
        if name in _NONE_BY_DEFAULT and not self._cascade.may_set[name]:
            return None
        known = self._computed.setdefault(name, {})
        path = []
        node: object = element
        while isinstance(node, Element) and node not in known:
            path.append(node)
            node = node.parent
        value = known[node] if isinstance(node, Element) else self._at_root(path[-1], name)
        compute: Callable[[Element, str, Any], Any] = self._compute
        if name == "background-color":
            compute = self._backdrop
        elif name == "background-clip":
            compute = self._painted_through
        for node in reversed(path):
            value = known[node] = compute(node, name, value)
        return value

    def _at_root(self, root: Element, name: str) -> Any:
        sheet = self._cascade.sheet
        if name == "color-scheme":
            return sheet.dark
        if name not in ("color", "background-color"):
            return _INITIAL.get(name)
        if sheet.partial:
            return UNKNOWN
        return self._in_scheme(CANVAS_TEXT if name == "color" else CANVAS, root)

    def _in_scheme(self, value: Any, element: Element) -> Any:
        """Of a colour that has a light and a dark form, the one that an element shows."""
        if isinstance(value, Color) and value.dark and self._inherited(element, "color-scheme"):
            return value.dark
        return value

    def _compute(self, element: Element, name: str, above: Any) -> Any:
        value = self._cascade.value(element, name)
        if name == "visibility":
            value = self._boxes.style(element, name) or value
        if value is None or value == REVERT:
            return _by_default(element, name, above)
        if value in (INHERIT, UNSET) or (value == "currentcolor" and name == "color"):
            return above
        if value == INITIAL:
            value = _INITIAL.get(name)
        elif name == "font-size":
            return length(value, above, above) or 0
        return self._in_scheme(value, element)

    def _painted_through(self, element: Element, name: str, above: Any) -> bool:
        """Whether a background is drawn in the shape of the text, as in a gradient heading."""
        own = self._cascade.own
        if above or not own(element, name):
            return bool(above)
        behind = own(element, "background-color")
        return bool(
            own(element, "background-image") or (isinstance(behind, Color) and behind.alpha)
        )

    def _backdrop(self, element: Element, name: str, above: Color) -> Color:
        """The colour behind an element's text, where the page's own CSS settles it."""
        own = self._cascade.own
        if own(element, "background-image") or element.attr("background"):
            return UNKNOWN
        found = self._in_scheme(own(element, name), element) or _legacy_color(
            element.attr("bgcolor")
        )
        if found == "currentcolor":
            found = self._inherited(element, "color")
        if isinstance(found, Color) and found.alpha > hiding_declarations.FAINT:
            return found if found.alpha > 0.9 else UNKNOWN
        if above is UNKNOWN or element.tag in _CONTROLS or element.tag == "mark":
            return UNKNOWN
        # Another sheet can give it a background, and a placed box can lie over a picture.
        if self._cascade.sheet.partial and (element.attr("class") or element.attr("id")):
            return UNKNOWN
        return UNKNOWN if own(element, "position") not in (None, "static") else above


def _by_default(element: Element, name: str, above: Any) -> Any:
    """What the browser's own sheet and old attributes make of an inherited property."""
    tag = element.tag
    if name == "color":
        if tag in _CONTROLS or (tag == "a" and element.attr("href") is not None):
            return UNKNOWN
        old = element.attr("color") if tag == "font" else tag == "body" and element.attr("text")
        return _legacy_color(old) or UNKNOWN if old else above
    if name == "font-size" and (tag in _CONTROLS or (tag == "font" and element.attr("size"))):
        return EM
    return None if name == "text-indent" and tag in _CONTROLS else above


def _legacy_color(text: str | None) -> Color | None:
    if not text:
        return None
    text = text.strip().lower()
    return color(text) or color("#" + text) or UNKNOWN
