"""Writing a tree as Markdown. Whatever was text stays text.

The parser's C code writes the blocks and the links, and escapes the text. All that it has no form
for, or would write as raw HTML, is first turned into text in the tree.
"""

from __future__ import annotations

import re
from collections import defaultdict

from agentguard.guards.html import markdown_inline as inline
from agentguard.guards.html import markdown_tables
from agentguard.guards.html.allowlist import BLOCKS, FIELDS
from agentguard.guards.html.markdown_inline import ANY_BREAK, CODE, EMPHASIS, surround
from agentguard.guards.html.markdown_text import (
    MARK_END,
    code_span,
    mark,
    quote_tex,
    restore,
    verbatim,
)
from agentguard.guards.html.parser import (
    Element,
    Text,
    child_elements,
    holds_text,
    is_in,
    strip_comments,
    write_markdown,
)
from agentguard.guards.html.tree import Tree, drop_blanks

_LANDMARKS = ("aside", "dialog", "footer", "header", "main", "nav")
_SECTIONS = "article, aside, main, nav, section"
_STATES = ("checked", "disabled", "required", "readonly", "multiple")
_ARIA_STATES = {f"aria-{name}": name for name in ("checked", "expanded", "pressed", "selected")}
# The writer does not know that these are blocks.
_RENAMED = {"title": "h1", "dialog": "div", "fieldset": "div", "form": "div", "legend": "div"}
_EDITED = frozenset(
    {*EMPHASIS, *CODE, *inline.SIGNS, *_LANDMARKS, *_RENAMED, *FIELDS}
    | {"br", "button", "img", "ol", "pre", "table"}
)
# The writer reads these attributes, which have not been checked.
_UNCHECKED = "[style*=white-space i], a[title]"
_INDENTED = ":is(ul, ol, li, blockquote)"
_is_tex = re.compile(r"\\[a-zA-Z]+[ {]").search
# Any other angle bracket that could start a tag is escaped, or has a stand-in.
_has_raw_html = re.compile(r"<(?<!\\<)[a-z/]").search


def to_markdown(tree: Tree) -> str:
    """This uses the tree up."""
    root = tree.root
    strip_comments(root)
    drop_blanks(tree)
    for element in root.select(_UNCHECKED):
        element.attrs.pop("title", None)
        element.attrs.pop("style", None)
    quote_tex(root, tree.text)
    _Rewriter(tree).rewrite()
    markdown = write_markdown(root)
    # The writer turns to HTML for lists and quotes that are too deep to indent.
    for too_deep in (" ".join([_INDENTED] * 9), ":not(a, br, img, pre)"):
        if "<" in markdown and _has_raw_html(markdown):
            for element in root.select(too_deep):
                element.tag = "div"
            markdown = write_markdown(root)
    return restore(markdown)


class _Rewriter:
    def __init__(self, tree: Tree) -> None:
        self._root, self._kept = tree.root, tree.kept
        self._found: dict[str, list[Element]] = defaultdict(list)
        self._emphasised: list[Element] = []
        self._code_spans: list[Element] = []
        for element in tree.root.iter_elements(_EDITED):
            self._found[tag := element.tag].append(element)
            if tag in EMPHASIS:
                self._emphasised.append(element)
            elif tag in CODE:
                self._code_spans.append(element)
        self._refs = {
            element: ref for element, kept in tree.kept.items() if (ref := kept.get("data-ref"))
        }
        self._controls = {
            element: None
            for element, kept in tree.kept.items()
            if (tag := element.tag) in ("button", "span")
            or (tag == "a" and kept.keys() != {"href"})
        }

    def rewrite(self) -> None:
        found = self._found
        self._controls.update(dict.fromkeys(found["button"]))
        for element in (*found["table"], *found["pre"], *found["form"]):
            self._free(element)
        markdown_tables.lay_out(found["table"], self._kept)
        self._blocks()
        self._leaves()
        for line_break in found["br"]:
            inline.place_break(line_break)
        for control in self._controls:
            self._control(control)
        for element in list(self._refs):
            self._place_ref(element)
        for tag in inline.SIGNS:
            for element in found[tag]:
                inline.add_signs(element)
        # A strike must keep its marks, so the others make way for them.
        for element in (*found["del"], *found["s"], *self._emphasised):
            inline.emphasise(element)

    def _free(self, block: Element) -> None:
        """A link or a control cannot hold this block, so it follows what it held."""
        for above in list(block.ancestors):
            if isinstance(above, Element) and (above.tag == "a" or above in self._controls):
                for inner in above.select("a") if above.tag == "a" else ():
                    inner.tag = "font"
                above.insert_before(holder := Element("div"))
                holder.extend(list(above))
                above.text = "link" * (above.tag == "a")

    def _blocks(self) -> None:
        found = self._found
        for tag in _LANDMARKS:
            for element in found[tag]:
                if tag not in ("header", "footer") or not element.closest(_SECTIONS):
                    inline.enclose(element, mark(tag) + self._ref(element), mark("end", tag))
        for form in found["form"]:
            kept = self._kept.get(form, {})
            start = mark("form", kept.get("method", "get").upper(), kept.get("action", ""))
            # An empty form owns controls that come later, as in `<table><form>`.
            filled = holds_text(form) or form.select_one(inline.NOT_TEXT)
            inline.enclose(form, start, mark("end form") if filled else "")
        for numbered in found["ol"]:
            self._number(numbered)
        for code in found["code"]:
            if inline.is_code_block(code):
                code.tag = "pre"
                found["pre"].append(code)
        for block in found["pre"]:
            self._code_block(block)
        for tag, renamed in _RENAMED.items():
            for element in found[tag]:
                element.tag = renamed

    def _number(self, numbered: Element) -> None:
        """Markdown counts only upwards, so any other list has each number spelled out."""
        kept = self._kept.get(numbered, {})
        items = [item for item in child_elements(numbered) if item.tag == "li"]
        step = -1 if "reversed" in kept else 1
        number = int(kept.get("start", 1 if step > 0 else len(items)))
        numbers = []
        for item in items:
            numbers.append(number := int(self._kept.get(item, {}).get("value", number)))
            number += step
        numbered.attrs.clear()
        if not all(0 <= number < 10**9 for number in numbers):
            numbered.tag = "ul"
        for item, number in zip(items, numbers, strict=True):
            if numbered.tag == "ul":
                item.insert(0, Text(f"{number}. "))
            else:
                item.attrs["value"] = str(number)

    def _code_block(self, block: Element) -> None:
        if not is_in(block, self._root):
            return
        language = self._kept.get(block, {}).get("class")
        block.attrs.clear()
        if language:
            block.attrs["class"] = language
        for line_break in block.select("br"):
            line_break.replace_with(Text("\n"))
        code = block.text.strip("\n").replace("\xa0", " ")
        # Markdown has no links inside code, so they follow it.
        inside = {
            each: None
            for each in block.iter_elements()
            if each.tag in ("a", "img", *FIELDS) or each in self._controls or each in self._refs
        }
        after = Element("p")
        block.insert_after(after)
        for control in [each for each in inside if inside.keys().isdisjoint(each.ancestors)]:
            after.extend([control, Text(" ")])
        after.append(Text(self._ref(block)))
        block.text = verbatim(code).replace(verbatim("`"), "`")

    def _leaves(self) -> None:
        found = self._found
        for code in self._code_spans:
            if code.tag != "pre":
                self._code(code)
        for tag in FIELDS:
            for field in found[tag]:
                _replace(field, self._field(field) + self._ref(field))
        for image in found["img"]:
            self._image(image)

    def _image(self, image: Element) -> None:
        kept = self._kept.get(image, {})
        alt = kept.get("alt", "")
        if "\\" in alt and _is_tex(alt) and "]" not in alt and "|" not in alt:
            alt = code_span(alt)
        if "src" in kept:
            (attrs := image.attrs).clear()
            attrs["alt"], attrs["src"] = alt, kept["src"]
        else:
            _replace(image, mark("image", alt))

    def _code(self, element: Element) -> None:
        element.tag = "font"
        inner = element.select("*")
        if any(
            each.tag in ("a", "img", "pre", "table", *FIELDS)
            or each in self._controls
            or each in self._refs
            for each in inner
        ):
            return
        for each in element.select(ANY_BREAK) if inner else ():
            surround(each, " ", " ")
        code = " ".join(inline.trim(element).split())
        # Dialects differ on a bar in code in a table, and on a bracket in code in a link.
        if not code or ("|" in code and element.closest("td, th")):
            return
        if "]" not in code or not any(map(self._is_bracketed, element.ancestors)):
            element.text = code_span(code)

    def _is_bracketed(self, node: object) -> bool:
        return isinstance(node, Element) and (node.tag == "a" or node in self._controls)

    def _control(self, element: Element) -> None:
        tag, kept = element.tag, self._kept.get(element, {})
        label = kept.get("aria-label", "")
        if "href" in kept:
            if label:
                element.append(Text(f" {label}"))
            return
        for inner in element.select(ANY_BREAK) if len(element) else ():
            inner.tag = "font"
            surround(inner, " ", " ")
        kind = kept.get("role") or {"a": "link", "button": "button"}.get(tag, "control")
        shows = inline.trim(element) or element.select_one("a, img")
        end = "".join(f" {word}" for word in (label, *_states(kept)) if word)
        surround(element, mark(kind)[:-1] + " " * bool(shows), end + MARK_END + self._ref(element))
        element.tag = "font"

    def _field(self, element: Element) -> str:
        tag, kept = element.tag, self._kept.get(element, {})
        words = [kept.get("type", tag), kept.get("aria-label", "")]
        for name in ("name", "placeholder", "value"):
            if name in kept:
                words.append(f'{name}="{_quoted(kept[name])}"')
        if tag == "textarea" and (text := element.text.strip()):
            words.append(f'value="{_quoted(text)}"')
        if tag == "select" and (
            options := list(map(self._option, element.iter_elements("option")))
        ):
            words.append("options: " + "; ".join(options))
        return mark(*words, *_states(kept))

    def _option(self, option: Element) -> str:
        if (kept := self._kept.get(option)) is None:
            return option.text
        return option.text + " (selected)" * ("selected" in kept) + self._ref(option)

    def _ref(self, element: Element) -> str:
        """An element's reference, which is given out once."""
        return " " + mark(f"ref={self._refs.pop(element)}") if element in self._refs else ""

    def _place_ref(self, element: Element) -> None:
        tag, ref = element.tag, Text(self._ref(element))
        if element.parent is None:
            return
        if tag == "tr" and (cells := child_elements(element)):
            cells[0].append(ref)
        elif tag in ("table", "thead", "tbody", "tfoot", "tr", "ul", "ol", "hr"):
            outer = element.closest("table") if tag[0] == "t" else None
            (outer or element).insert_after(Element("p", children=[ref]))
        elif tag in BLOCKS or tag == "div":
            element.append(ref)
        else:
            element.insert_after(ref)


def _states(kept: dict[str, str]) -> list[str]:
    states = [name for name in _STATES if name in kept]
    return states + [word for name, word in _ARIA_STATES.items() if kept.get(name) == "true"]


def _quoted(value: str) -> str:
    return value.replace('"', verbatim('\\"')) if '"' in value else value


def _replace(element: Element, text: str) -> None:
    element.tag = "font"
    element.text = text
