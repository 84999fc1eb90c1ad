"""Roles and references: what makes a plain element a landmark, a heading or a control."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.html.allowlist import LANDMARKS, STATES, WIDGETS
from agentguard.guards.html.parser import Element, holds_text
from agentguard.guards.html.tables import TABLE_ROLES, build_table, role_of

# The further attributes of each element that has any.
Marks = dict[Element, dict[str, str]]

_REF = re.compile(r"e[0-9]{1,9}").fullmatch
_STRUCTURES = frozenset({*LANDMARKS, *TABLE_ROLES, "heading", "img"})
_PLAIN = ("div", "section", "span")
_NATIVE = ("a", "button", "input", "select", "textarea", "summary", "option")


def apply_roles(root: Element, *, refs: bool) -> Marks:
    """Give landmarks, headings, icons and tables their own tags, and return the others' marks."""
    marks: Marks = {}
    for element in root.select("[role]"):
        role, tag = role_of(element), element.tag
        if role not in WIDGETS and (role not in _STRUCTURES or element.closest("pre")):
            continue
        if role in LANDMARKS and tag in _PLAIN[:2]:
            element.tag = LANDMARKS[role]
        elif role == "heading" and tag in _PLAIN:
            level = element.attr("aria-level") or ""
            element.tag = f"h{level if level in tuple('123456') else 2}"
        elif role == "img" and tag in ("div", "i", "span"):
            _name_picture(element)
        elif role in TABLE_ROLES and tag != "table":
            build_table(element)
        elif role in WIDGETS and (tag not in _NATIVE or (tag == "a" and not element.attr("href"))):
            marks[element] = {"role": role, **_states(element)}
    if refs:
        given = {element: element.attr("data-ref") for element in root.select("[data-ref]")}
        counts = Counter(given.values())
        for element, ref in given.items():
            # A reference that two elements share would let one pose as the other.
            if ref and _REF(ref) and counts[ref] == 1:
                marks[element] = {**(marks.get(element) or _states(element)), "data-ref": ref}
    return marks


def _name_picture(element: Element) -> None:
    """An element with the role `img` that styles draw, such as a row of stars, is an icon."""
    if not holds_text(element) and not element.select_one("a, button, img, input, [data-ref]"):
        element.tag = "svg"


def _states(element: Element) -> dict[str, str]:
    return {name: value for name in STATES if (value := element.attr(name)) in ("true", "false")}
