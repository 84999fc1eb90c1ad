"""Roles and references: what makes a plain element a landmark, a heading or a control."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.html.allowlist import LANDMARKS, STATES, WIDGETS
from agentguard.guards.html.parser import Document, Element
from agentguard.guards.html.semantic_styles import name_picture

_REF = re.compile(r"e[0-9]{1,9}").fullmatch
_NUMBER = re.compile(r"-?[0-9]{1,9}").fullmatch
_PLAIN = ("div", "section", "span")
_NATIVE = ("a", "button", "input", "select", "textarea", "summary", "option")


def find_marks(document: Document, *, refs: bool) -> dict[Element, str]:
    """The further attributes of each element that has any. Landmarks get their own tags."""
    marks: dict[Element, str] = {}
    found = document.select("[role], ol > li[value]")
    numbered = [each for each in found if each.tag == "li" and each.matches("ol > [value]")]
    for element in found:
        role = (element.attr("role") or "").strip().lower().partition(" ")[0]
        tag = element.tag
        if role in LANDMARKS and tag in _PLAIN[:2]:
            element.tag = LANDMARKS[role]
        elif role == "heading" and tag in _PLAIN:
            level = element.attr("aria-level") or ""
            element.tag = f"h{level if level in tuple('123456') else 2}"
        elif role == "img" and tag in ("div", "i", "span"):
            name_picture(element)
        elif role in WIDGETS and (tag not in _NATIVE or (tag == "a" and not element.attr("href"))):
            marks[element] = f' role="{role}"{_states(element)}'
    for item in numbered:
        if _NUMBER(value := item.attr("value") or ""):
            marks[item] = f' value="{value}"{marks.get(item, "")}'
    if refs:
        given = {element: element.attr("data-ref") for element in document.select("[data-ref]")}
        counts = Counter(given.values())
        for element, ref in given.items():
            # A reference that two elements share would let one pose as the other.
            if ref and _REF(ref) and counts[ref] == 1:
                marks[element] = f'{marks.get(element) or _states(element)} data-ref="{ref}"'
    return marks


def _states(element: Element) -> str:
    values = ((name, element.attr(name)) for name in STATES)
    return "".join(f' {name}="{value}"' for name, value in values if value in ("true", "false"))
