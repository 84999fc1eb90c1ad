"""Taking out of the tree what a person does not see."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.html.allowlist import DROPPED, EDGE, TAG_RULES, WRAPPERS
from agentguard.guards.html.css.hiding import SPOKEN, Hidden, find_hidden
from agentguard.guards.html.css.selectors import SHADOW_HOST
from agentguard.guards.html.css.sheet import Sheet
from agentguard.guards.html.parser import (
    Document,
    Element,
    Node,
    Text,
    check_hiding,
    content,
    holds_text,
    parse_page,
)
from agentguard.guards.html.semantic_styles import Layouts, keep_semantic_styles

# A name for screen readers is a few words. More than that is hidden text like any other.
_MAX_SPOKEN = 40
_ICONS = "svg, img, i[class]:empty, span[class]:empty"
_CONTROLS = "a, button, [role=button]"
_FIELDS = ("input", "select", "textarea")
_HOSTS = frozenset(
    [
        "article",
        "aside",
        "blockquote",
        "body",
        "div",
        "footer",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "header",
        "main",
        "nav",
        "p",
        "section",
        "span",
    ]
)
_has_style = re.compile("<style", re.I).search
_has_text = re.compile(r"(?:^|>)\s*+[^<\s]").search
_RAW_TEXT = re.compile(r"<(style|script)\b.*?(?:</\1|$)[^>]*>?", re.I | re.S)

# For each shadow host: its shadow tree under a stand-in for it, and the shadow trees in that.
Shadows = dict[Element, tuple[Element, "Shadows"]]


class Pruner:
    """Prunes one page. `names` receives what names a control without being on the screen."""

    def __init__(
        self, removed: Counter[str], names: dict[Element, str], size: int, *, open_details: bool
    ) -> None:
        self._removed = removed
        self._names = names
        self._size = size
        self._open_details = open_details
        self.layouts = Layouts()

    def take_templates(self, root: Node) -> Shadows:
        """Empty the templates, and set aside those that are shadow trees."""
        shadows: Shadows = {}
        templates = root.select("template")
        inner = {each for template in templates for each in template.select("template")}
        for template in (template for template in templates if template not in inner):
            host, nodes = template.parent, list(content(template))
            mode = (template.attr("shadowrootmode") or "").lower()
            if mode in ("open", "closed") and _can_host(host) and host not in shadows:
                assert isinstance(host, Element)
                tree = Element("div", children=[Element(SHADOW_HOST, children=nodes)])
                shadows[host] = tree, self.take_templates(tree)
                template.decompose()
            else:
                self._removed["hidden"] += bool(template.text.strip())
                for node in nodes:
                    node.decompose()
        return shadows

    def prune(self, root: Node, shadows: Shadows, *, scripting: bool) -> bool:
        """Returns whether there was text in a `<noscript>`, which a person does not see."""
        # Searches by tag come first: they use an index that each change to the tree discards.
        details, objects, tables = (root.select(tag) for tag in ("details", "object", "table"))
        self._read_names(root)
        sheet = Sheet()
        for element in root.select("style"):
            sheet.add_element(element)
        sheet.add_links(root)
        fallback = self._read_noscripts(root, sheet, scripting)
        self._remove(root, find_hidden(root, sheet, self._size))
        for element in details:
            if element.attr("open") is None and root in list(element.ancestors):
                self._collapse(element)
        for element in objects:
            if not element.attr("data") and not element.attr("type"):
                element.tag = "div"  # With nothing to load, a browser shows what is in it.
        for table in tables:
            # Old pages have tables in paragraphs, and the last gate would move them out.
            if paragraph := table.closest("p"):
                paragraph.tag = "div"
        for host, (tree, inner) in shadows.items():
            self.prune(tree, inner, scripting=scripting)
            self._compose(host, tree)
        return fallback

    def _read_names(self, root: Node) -> None:
        labelled = {
            element: ids.split()[:4]
            for element in root.select("[aria-labelledby]")
            if (ids := element.attr("aria-labelledby"))
            and (element.tag in ("a", "button", *_FIELDS) or element.attr("role") == "button")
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

    def _remove(self, root: Node, hidden: Hidden) -> None:
        spoken: list[tuple[Element, str]] = []
        labels: dict[str, str] = {}
        for element, check, nodes in hidden.nodes:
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
                else:
                    node.decompose()
        for control, name in dict(spoken).items():
            if (icon := control.select_one(_ICONS)) and not holds_text(control):
                self._names.setdefault(control, name)
                if control.tag in ("td", "th") and not icon.attr("alt"):
                    icon.tag, icon.attrs["alt"] = "img", name
        for field in root.select(", ".join(_FIELDS)) if labels else ():
            if (name := field.attr("id") or "") and name in labels:
                self._names.setdefault(field, labels[name])
        for element in hidden.preformatted:
            element.wrap_children(Element("pre"))
        keep_semantic_styles(hidden.styled)
        self.layouts.cascade = self.layouts.cascade or hidden.cascade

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

    def _compose(self, host: Element, tree: Element) -> None:
        """Put a shadow tree in its host. Of the host's children, only those with a slot show."""
        slotted: dict[str, list[Node]] = {}
        for node in list(host):
            name = (node.attr("slot") if isinstance(node, Element) else None) or ""
            slotted.setdefault(name, []).append(node.extract())
        slots = tree.select("slot")
        for slot in slots:
            if nodes := slotted.pop(slot.attr("name") or "", None):
                slot.clear()
                slot.extend(nodes)
        host.extend(list(tree))
        self._removed["hidden"] += any(n.text.strip() for nodes in slotted.values() for n in nodes)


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
                shape = TAG_RULES.get(element.tag)
                if element.tag in WRAPPERS or (shape and shape.gap == EDGE):
                    element.insert_before(Element("br"))
                    element.insert_after(Element("br"))
                element.unwrap()


def _can_host(node: Node | None) -> bool:
    return isinstance(node, Element) and ("-" in node.tag or node.tag in _HOSTS)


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
    return element.tag in _FIELDS and element.attr("type") != "hidden" and element in nodes
