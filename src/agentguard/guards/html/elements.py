"""Editing the elements that have something to check, to keep or to lose. No others are touched."""

from __future__ import annotations

from collections import Counter
from itertools import filterfalse, islice

from agentguard.guards.html import code_blocks, tables
from agentguard.guards.html.allowlist import (
    BLOCKS,
    DROPPED,
    FIELDS,
    INLINES,
    RENAMED,
    WRAPPERS,
)
from agentguard.guards.html.characters import has_words, one_line
from agentguard.guards.html.controls import MAX_DESCRIPTION, Controls, flags, is_pixel
from agentguard.guards.html.links import Links
from agentguard.guards.html.memo import Memo
from agentguard.guards.html.parser import Element, Namespace, Text, child_elements, is_in
from agentguard.guards.html.roles import Marks
from agentguard.guards.html.tree import Tree, by_tag, clean_text, is_blank

_DESCRIBED = {"abbr": "title", "label": "for", "time": "datetime"}
_FLAGGED = {"details": "open", "fieldset": "disabled"}
_WRAPPERS = frozenset(WRAPPERS) - {"div", "optgroup", "option"}
_EDITED = frozenset(
    {*FIELDS, *RENAMED, *_WRAPPERS, *_DESCRIBED, *_FLAGGED}
    | {"a", "button", "dialog", "form", "img", "ol", "optgroup", "option", "pre", "rt", "table"}
)


class Editor:
    """Edits one pruned page. `marks` holds the roles and references that elements carry."""

    def __init__(
        self, root: Element, controls: Controls, links: Links, marks: Marks, removed: Counter[str]
    ) -> None:
        self._root = root
        self._controls = controls
        self._kept = controls.kept
        self._links = links
        self._marks = marks
        self._removed = removed
        # Pictures without a description that are all there is to a link.
        self._linked: set[Element] = set()
        self._has_words = Memo(_words_beside_icons)
        self._wordless: list[Element] = []

    def edit(self) -> Tree:
        root = self._root
        self._drop(list(root.iter_elements(DROPPED)))
        found = by_tag(root, _EDITED)
        for tag in found.keys() & RENAMED.keys():
            for element in found[tag]:
                element.tag = RENAMED[tag]
            found[RENAMED[tag]] += found[tag]
        for reading in found["rt"]:
            if not reading.matches("ruby > *"):
                reading.tag = "font"
        self._fields(found)
        self._edit_links(found["a"])
        for button in found["button"]:
            self._control(button, self._controls.button(button))
        self._describe(found)
        for element in list(self._marks):
            self._marked(element)
        for image in found["img"]:
            self._image(image)
        for table in found["table"]:
            for cell, spans in tables.repair(table).items():
                self._kept[cell] = spans | self._kept.get(cell, {})
        for block in found["pre"]:
            self._code_block(block)
        for tag in found.keys() & _WRAPPERS:
            for element in found[tag]:
                element.tag = "div" if element.tag == tag else element.tag
        tree = Tree(root, self._kept, root.text)
        for link in found["a"] if clean_text(tree, self._removed) else self._wordless:
            if is_blank(link, self._kept):
                link.tag = "font"
        for block in found["pre"]:
            if is_blank(block, self._kept):
                block.clear()
        return tree

    def _drop(self, elements: list[Element]) -> None:
        for element in elements:
            if not DROPPED[tag := element.tag]:
                element.decompose()
                continue
            if not is_in(element, self._root):
                continue
            if element in self._marks and tag in ("svg", "canvas"):
                self._picture_control(element)
                continue
            self._removed[DROPPED[tag]] += 1
            if tag == "svg":
                self._icon(element)
            element.decompose()

    def _icon(self, icon: Element) -> None:
        """An icon names the control that it is in. Elsewhere it is a picture with a description."""
        title = next((each.text for each in child_elements(icon) if each.tag == "title"), None)
        if not (name := title or icon.attr("aria-label") or icon.attr("title")):
            return
        control = icon.closest("a, button")
        if control is None and self._marks:
            marked = next((each for each in icon.ancestors if each in self._marks), None)
            if isinstance(marked, Element) and not self._has_words[marked]:
                control = marked
        if control is not None:
            self._controls.icons.setdefault(control, name)
        elif _is_drawn(icon) and (name := self._controls.text(icon.attr("aria-label") or title)):
            icon.insert_before(Element("img", {"alt": name}))

    def _picture_control(self, picture: Element) -> None:
        control = Element("span")
        picture.insert_before(control)
        if title := picture.select_one("title"):
            self._controls.icons[picture] = title.text
        self._kept[control] = self._controls.name(picture, picture.attr("alt")) | self._marks.pop(
            picture
        )
        picture.decompose()

    def _code_block(self, block: Element) -> None:
        self._keep(block, code_blocks.language_of(block))
        for line_break in block.select("br"):
            line_break.replace_with(Text("\n"))
        # A highlighter's spans are most of a page of code. Only those named here can be controls.
        block.strip_tags("span:not([role], [data-ref], :empty)").normalize()

    def _fields(self, found: dict[str, list[Element]]) -> None:
        controls, marks = self._controls, self._marks
        options: set[Element] = set()
        for tag, edit in (("input", controls.input), ("textarea", controls.textarea)):
            for field in found[tag]:
                edit(field)
        for select in found["select"]:
            options.update(controls.select(select))
        for element in (*found["option"], *found["optgroup"]):
            if element not in options:
                element.tag = "div"
        for element in [each for each in marks if each.tag in FIELDS or each in options]:
            self._keep(element, marks.pop(element))

    def _edit_links(self, links: list[Element]) -> None:
        is_clean, marks = self._links.is_clean, self._marks
        for link in links:
            href = link.attr("href")
            if not href or href == "#":
                href = ""
            elif not is_clean(href):
                given, href = href, self._links.clean(href)
                if href and href != given:
                    link.attrs["href"] = href
            worded = link.text.lstrip()[:1].isalnum() or _shows_words(link)
            if not (href and worded) or (marks and link in marks):
                self._odd_link(link, href, worded=worded)

    def _odd_link(self, link: Element, href: str, *, worded: bool) -> None:
        """One that has a mark, or lacks words or an address."""
        name = {} if worded else self._controls.name(link)
        if name or link in self._marks:
            self._kept[link] = name | ({"href": href} if href else {}) | self._marks.pop(link, {})
        elif not href:
            link.tag = "font"
        elif not _is_visible(link.text):
            self._wordless.append(link)
            self._linked.update(islice(filterfalse(is_pixel, link.iter_elements("img")), 1))
        if not href:
            link.attrs.pop("href", None)

    def _control(self, element: Element, attributes: dict[str, str]) -> None:
        """An element that stays even if it is empty, and is named if it shows no words."""
        name = {} if _shows_words(element) else self._controls.name(element)
        self._keep(element, name | attributes | self._marks.pop(element, {}))

    def _marked(self, element: Element) -> None:
        tag = element.tag
        if element.parent is None or element.namespace is not Namespace.HTML:
            return
        if tag == "img":
            self._picture_control(element)
            return
        if tag in ("body", "html"):
            return
        self._control(element, {})
        if tag in WRAPPERS:
            element.wrap(Element("div"))
        if tag not in BLOCKS and tag not in INLINES:
            element.tag = "span"

    def _image(self, image: Element) -> None:
        if image.parent is None:
            return
        if is_pixel(image):
            self._removed["tracking"] += 1
        elif alt := self._controls.text(image.attr("alt") or image.attr("title"), MAX_DESCRIPTION):
            self._kept[image] = {"alt": alt} | self._controls.url(image, "src")
            return
        else:
            self._removed["graphics"] += 1
            if image in self._linked:
                self._kept[image] = {"alt": ""}
                return
        before, after = image.previous_sibling, image.next_sibling
        if isinstance(after, Text) and after.data[:1].isdigit() and before is not None:
            after.data = " " * before.text[-1:].isdigit() + after.data
        image.decompose()

    def _describe(self, found: dict[str, list[Element]]) -> None:
        for tag, name in _DESCRIBED.items():
            for element in found[tag]:
                if attributes := self._controls.texts(element, name):
                    self._kept[element] = attributes
                elif tag != "label" and element not in self._marks:
                    element.tag = "font"
        for tag, name in _FLAGGED.items():
            for element in found[tag]:
                self._kept[element] = flags(element, name)
        for dialog in found["dialog"]:
            self._kept[dialog] = {"open": ""}
        for form in found["form"]:
            self._kept[form] = self._controls.form(form)
        for numbered in found["ol"]:
            self._kept[numbered] = _number(numbered, "start") | flags(numbered, "reversed")
            for item in numbered.select(":scope > li[value]"):
                self._kept[item] = _number(item, "value")

    def _keep(self, element: Element, attributes: dict[str, str]) -> None:
        self._kept.setdefault(element, {}).update(attributes)


def _shows_words(element: Element) -> bool:
    if (text := element.text.strip()) and has_words(text):
        return True
    return any(map(_is_described, element.iter_elements("img")))


def _is_described(image: Element) -> bool:
    return _is_visible(image.attr("alt") or image.attr("title") or "") and not is_pixel(image)


def _is_visible(text: str) -> bool:
    return bool(text.strip()) and bool(
        (text.isascii() and text.isprintable()) or one_line(text, Counter())
    )


def _words_beside_icons(element: Element) -> bool:
    return any(
        has_words(node.data)
        if isinstance(node, Text)
        else isinstance(node, Element) and node.tag not in DROPPED and _words_beside_icons(node)
        for node in element
    )


def _is_drawn(icon: Element) -> bool:
    if icon.attr("aria-hidden") == "true" or "0" in (icon.attr("width"), icon.attr("height")):
        return False
    return icon.attr("display") != "none" and icon.attr("visibility") != "hidden"


def _number(element: Element, name: str) -> dict[str, str]:
    number = tables.number(element, name)
    return {} if number is None else {name: str(number)}
