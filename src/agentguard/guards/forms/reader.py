"""Reading the forms of a page as a browser with scripts on would."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from agentguard.guards.forms.description import Control, Description, check_count
from agentguard.guards.forms.form_owner import TAGS, open_forms
from agentguard.guards.forms.words import MAX_TEXT
from agentguard.guards.html.parser import Document, Element, Namespace, Node, Text, decode, parse

_UNSPOKEN = {"script", "style", "select", "textarea", "template", "noscript"}
_MAX_LABELS = 8
_MAX_NODES = 2000


@dataclass(frozen=True)
class _Ancestry:
    """What an element's ancestors make of it."""

    inert: bool = False
    root: Element | None = None
    """The template of the shadow tree that it is in. Ids and forms do not reach across."""
    form: Element | None = None
    label: Element | None = None
    in_search: bool = False


def read_forms(html: str | bytes, url: str | None) -> list[Description]:
    document = parse(html, scripting=True)
    if document.select_one("form") is None:
        return []
    elements = document.select(",".join(TAGS))
    check_count(len(elements))
    page = _FormPage(document)
    opened = open_forms(decode(html), elements)
    live = [element for element in elements if page.is_live(element)]
    controls: dict[Element, list[Control]] = {e: [] for e in live if e.tag == "form"}
    for element in live:
        if element.tag != "form":
            owner = page.owner(element, (opened or {}).get(element))
            if owner is not None and owner in controls:
                controls[owner].append(page.control(element))
    embeds: dict[Element | None, list[str]] = {}
    for element in document.select("form iframe[src], form script[src]"):
        embeds.setdefault(page.ancestry(element).form, []).append(element.attr("src") or "")
    base = page.base()
    return [
        Description(
            attributes=_attributes(form),
            controls=tuple(owned),
            url=url,
            base=base,
            text=page.text(form),
            in_search=page.ancestry(form).in_search,
            embeds=tuple(embeds.get(form, ())),
            complete=opened is not None,
        )
        for form, owned in controls.items()
    ]


class _FormPage:
    """A document with what is looked up again and again."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._inside: dict[Node, _Ancestry] = {}
        self._texts: dict[Element, str] = {}
        self._ids: dict[tuple[Element | None, str | None], Element] = {}
        self._labels: dict[tuple[Element | None, str | None], list[Element]] = {}
        for element in document.select("[id]:not([id=''])"):
            if not (ancestry := self.ancestry(element)).inert:
                self._ids.setdefault((ancestry.root, element.attr("id")), element)
        for label in filter(self.is_live, document.select("label[for]")):
            self._labels.setdefault((self.ancestry(label).root, label.attr("for")), []).append(
                label
            )

    def ancestry(self, node: Node) -> _Ancestry:
        if (parent := node.parent) is None:
            return _Ancestry()
        if parent not in self._inside:
            self._inside[parent] = _within(parent, self.ancestry(parent))
        return self._inside[parent]

    def is_live(self, element: Element) -> bool:
        return element.namespace is Namespace.HTML and not self.ancestry(element).inert

    def base(self) -> str | None:
        for base in filter(self.is_live, self._document.select("base[href]")):
            if self.ancestry(base).root is None:
                return base.attr("href") or ""
        return None

    def owner(self, control: Element, opened: Element | None) -> Element | None:
        ancestry = self.ancestry(control)
        if "form" in control.attrs:
            return self._ids.get((ancestry.root, control.attr("form")))
        return ancestry.form if opened is None else opened

    def control(self, element: Element) -> Control:
        ancestry, attributes = self.ancestry(element), _attributes(element)
        labels = [element] if element.tag == "button" else []
        labels += self._labels.get((ancestry.root, attributes.get("id")), [])[:_MAX_LABELS]
        if ancestry.label is not None and "for" not in ancestry.label.attrs:
            labels.append(ancestry.label)
        for name in attributes.get("aria-labelledby", "").split()[:_MAX_LABELS]:
            if (label := self._ids.get((ancestry.root, name))) is not None:
                labels.append(label)
        options = element.select("option") if element.tag == "select" else []
        return Control(
            tag=element.tag,
            attributes=attributes,
            label=" ".join(map(self.text, labels)),
            options=tuple(option.attr("value") or self.text(option) for option in options),
        )

    def text(self, element: Element) -> str:
        if element not in self._texts:
            words = islice(_words(element), MAX_TEXT // 2)
            self._texts[element] = " ".join(words)[:MAX_TEXT]
        return self._texts[element]


def _within(node: Node, outer: _Ancestry) -> _Ancestry:
    if not isinstance(node, Element) or node.namespace is not Namespace.HTML:
        return outer
    if node.tag == "template":
        shadow = (node.attr("shadowrootmode") or "").lower() in ("open", "closed")
        return _Ancestry(inert=outer.inert or not shadow, root=node)
    if node.tag == "search" or node.attr("role") == "search":
        outer = replace(outer, in_search=True)
    if node.tag == "form":
        return replace(outer, form=node)
    return replace(outer, label=node) if node.tag == "label" else outer


def _words(element: Element) -> Iterator[str]:
    stack = [iter(element)]
    for _ in range(_MAX_NODES):
        if not stack:
            return
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
        elif isinstance(node, Text):
            yield from node.text.split(maxsplit=MAX_TEXT)
        elif isinstance(node, Element) and node.tag == "img":
            yield from (node.attr("alt") or "").split(maxsplit=MAX_TEXT)
        elif isinstance(node, Element) and node.tag not in _UNSPOKEN:
            stack.append(iter(node))


def _attributes(element: Element) -> dict[str, str]:
    return {
        name: " ".join(value) if isinstance(value, list) else value or ""
        for name, value in element.attrs.items()
    }
