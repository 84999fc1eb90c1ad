"""Taking out of the tree what a person does not see."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.html import formulas, shadow, tables
from agentguard.guards.html.allowlist import DROPPED, FIELDS, SOURCE_BLOCKS
from agentguard.guards.html.code_blocks import CODE_BLOCKS, CodeBlocks
from agentguard.guards.html.css.hiding import SPOKEN, Hidden, apply_styles
from agentguard.guards.html.css.sheet import Sheet
from agentguard.guards.html.layout import Joints, keep_looks
from agentguard.guards.html.parser import (
    Document,
    Element,
    Node,
    Text,
    check_hiding,
    holds_text,
    is_in,
    parse_page,
)

# A name for screen readers is a few words. More than that is hidden text like any other.
_MAX_SPOKEN = 40
_ICONS = "svg, img, i[class]:empty, span[class]:empty"
_CONTROLS = "a, button, [role=button]"
_has_style = re.compile("<style", re.I).search
_has_text = re.compile(r"(?:^|>)\s*+[^<\s]").search
_RAW_TEXT = re.compile(r"<(style|script)\b.*?(?:</\1|$)[^>]*>?", re.I | re.S)


class Pruner:
    """Prunes one page. `names` receives what names a control without being on the screen."""

    def __init__(
        self, removed: Counter[str], names: dict[Element, str], size: int, *, open_details: bool
    ) -> None:
        self._removed = removed
        self._names = names
        self._size = size
        self._open_details = open_details

    def prune(
        self, root: Node, shadows: shadow.Shadows, *, scripting: bool, host: Element | None = None
    ) -> bool:
        """Returns whether there was text in a `<noscript>`, which a person does not see.

        `host` is given with a shadow tree, whose slots then receive its children.
        """
        # Searches by tag come first: they use an index that each change to the tree discards.
        details, objects = root.select("details"), root.select("object")
        maths, all_tables = root.select("math"), root.select("table")
        blocks = [block for tag in CODE_BLOCKS for block in root.select(tag)]
        self._read_names(root)
        sheet = Sheet()
        for element in root.select("style"):
            sheet.add_element(element)
        sheet.add_links(root)
        fallback = self._read_noscripts(root, sheet, scripting)
        probes = {}
        if host is not None and isinstance(root, Element):
            shadow.settle_host(sheet, host)
            probes = shadow.probe_slots(root)
        twins = formulas.join_twins(maths)
        styles = apply_styles(root, sheet, self._size)
        for each, (tree, _) in shadows.items():
            shadow.pass_in(styles, each, tree)
        self._remove(root, styles.hidden)
        for element in details:
            if element.attr("open") is None and is_in(element, root):
                self._collapse(element)
        for element in objects:
            if not element.attr("data") and not element.attr("type"):
                element.tag = "div"  # With nothing to load, a browser shows what is in it.
        formulas.spell_out(root, maths, twins, self._removed)
        CodeBlocks(root, styles).tidy(all_tables, blocks)
        keep_looks(styles)
        Joints(root, styles.cascade, self._size).part()
        for each, (tree, inner) in shadows.items():
            self.prune(tree, inner, scripting=scripting, host=each)
            each.extend(list(tree))
        if host is not None and isinstance(root, Element):
            slotted = shadow.fill_slots(host, root, probes, self._removed)
            self._prune_slotted(root, sheet, slotted)
        return fallback

    def _prune_slotted(self, tree: Element, sheet: Sheet, slotted: list[Element]) -> None:
        if not slotted or not (rules := shadow.slotted_rules(sheet)):
            return
        # The other rules of a shadow tree reach what is slotted only through their variables.
        sheet.rules = [rule for rule in sheet.rules if rule[0].strip() == ":host"] + rules
        given = set(slotted)
        hidden = apply_styles(tree, sheet, self._size).hidden
        self._remove(tree, [each for each in hidden if each.element in given])

    def _read_names(self, root: Node) -> None:
        labelled = {
            element: ids.split()[:4]
            for element in root.select("[aria-labelledby]")
            if (ids := element.attr("aria-labelledby"))
            and (element.tag in ("a", "button", *FIELDS) or element.attr("role") == "button")
        }
        if labelled:
            wanted = {name for ids in labelled.values() for name in ids}
            labels = (label for label in root.select("[id]") if label.attr("id") in wanted)
            texts = {label.attr("id"): _spoken(label.text) for label in labels}
            for element, names in labelled.items():
                self._names[element] = _spoken(" ".join(texts.get(name, "") for name in names))

    def _read_noscripts(self, root: Node, sheet: Sheet, scripting: bool) -> bool:
        """Their styles count, since they show what the page's scripts would have shown."""
        fallback = False
        for noscript in root.select("noscript"):
            if not scripting:
                noscript.tag = "div"
                continue
            source = noscript.text
            if _has_style(source):
                for style in parse_page(source, scripting=False)[0].select("style"):
                    sheet.add_element(style)
                source = _RAW_TEXT.sub("", source)
            if _has_text(source):
                self._removed["hidden"] += 1
                fallback = True
        return fallback

    def _remove(self, root: Node, hidden: list[Hidden]) -> None:
        spoken: list[tuple[Element, str]] = []
        labels: dict[str, str] = {}
        for element, check, nodes in hidden:
            if check in SPOKEN and element.tag == "input" and _is_restyled(element):
                continue
            check_hiding(element)
            shown = [node for node in nodes if node.parent is not None]
            has_text = any(map(holds_text, shown))
            if has_text and check in SPOKEN and (name := _spoken("".join(n.text for n in shown))):
                if element.tag == "label":
                    labels[element.attr("for") or ""] = name
                elif control := element.closest(_CONTROLS) or element.closest("td, th"):
                    spoken.append((control, name))
            self._removed["hidden"] += has_text or _is_field(element, nodes)
            for node in nodes:
                if isinstance(node, Text):
                    node.data = " " if node.data.isspace() else ""
                elif isinstance(node, Element):
                    _take_out(node, has_box=check != "display")
        for control, name in dict(spoken).items():
            if (icon := control.select_one(_ICONS)) and not holds_text(control):
                self._names.setdefault(control, name)
                if control.tag in ("td", "th") and not icon.attr("alt"):
                    icon.replace_with(Element("img", {"alt": name}))
        for field in root.select(", ".join(FIELDS)) if labels else ():
            if (name := field.attr("id") or "") and name in labels:
                self._names.setdefault(field, labels[name])

    def _collapse(self, details: Element) -> None:
        if self._open_details:
            details.attrs["open"] = ""
            return
        nodes = list(details)
        summaries = (node for node in nodes if isinstance(node, Element) and node.tag == "summary")
        summary = next(summaries, None)
        folded = [node for node in nodes if node != summary]
        self._removed["collapsed"] += any(node.text.strip() for node in folded)
        for node in folded:
            node.decompose()


def _take_out(element: Element, *, has_box: bool) -> None:
    """Remove a hidden element, but not its place in a table."""
    if tables.is_cell(element):
        tables.blank(element, has_box=has_box)
    elif element.tag == "tr" and has_box:
        element.clear()  # It still counts in the spans of the cells above.
    else:
        element.decompose()


def flatten(document: Document, *, top: int = 30, bottom: int = 60) -> None:
    """Unwrap the middle levels of a very deep tree. The content is in the bottom ones."""
    levels: list[list[Element]] = [document.select(":root")]
    while levels[-1]:
        parents = (parent for parent in levels[-1] if parent.tag not in DROPPED)
        levels.append([node for parent in parents for node in parent if isinstance(node, Element)])
    heights: dict[Node | None, int] = {}
    for level in reversed(levels):
        for element in level:
            parent = element.parent
            heights[parent] = max(heights.get(parent, 0), heights.get(element, 0) + 1)
    for level in levels[top:]:
        for element in level:
            if heights.get(element, 0) > bottom:
                if element.tag in SOURCE_BLOCKS:
                    element.insert_before(Element("br"))
                    element.insert_after(Element("br"))
                element.unwrap()


def _spoken(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _MAX_SPOKEN else ""


def _is_restyled(field: Element) -> bool:
    """Pages hide these behind a label that is drawn in their place, and that works them."""
    kind = (field.attr("type") or "").lower()
    return kind in ("checkbox", "radio", "file") and bool(
        field.attr("id") or field.closest("label")
    )


def _is_field(element: Element, nodes: list[Node]) -> bool:
    return element.tag in FIELDS and element.attr("type") != "hidden" and element in nodes
