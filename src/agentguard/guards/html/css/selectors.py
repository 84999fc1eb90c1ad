"""Reading selectors: what they need of a page, and whether a browser accepts them."""

from __future__ import annotations

import re

from agentguard.guards.html.css.syntax import unescape
from agentguard.guards.html.parser import Element, specificity

SHADOW_HOST = "agentguard-host"

_NAME = r"(?:[-\w\x80-\U0010ffff]++|\\[0-9a-fA-F]{1,6} ?|\\.|(?!))++"
_names = re.compile(rf"[.#:]({_NAME})").findall
_BRACKETED = re.compile(r"\[[^\]]*+\]|\((?:[^()]++|\([^()]*+\)|(?!))*+\)|\(.*", re.S)
_last_compound = re.compile(r"(?:.*[\s>+~])?([-\w]*+)(?:.*([.#][-\w]++))?", re.S).match
_PART = re.compile(rf"(::?|[.#]|)({_NAME})|(\[[^\]]*\])|([()])|\s*+([>+~])\s*+|\s++")
_ATTRIBUTE = re.compile(
    r"""\[\s*([-\w]+)\s*(?:([~|^$*]?)=\s*(?:"([^"]*)"|'([^']*)'|([^\s\]]+)))?"""
)
_SIMPLE_IS = re.compile(r":(?:is|where)\(((?:[.#][-\w]++|(?!))++)\)")
_PSEUDO = re.compile(r"\[[^\]]*\]|\\.|(::?)([-\w]+)|&|<!--|-->")
# The matcher takes these, and a browser drops the whole rule.
_MALFORMED = re.compile(r"\x00|\.(?<!\\.)-?[0-9]|#-?[0-9]|=\s*[^\"'\sa-zA-Z_-]|\|(?!=)")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_PSEUDO_ELEMENTS = frozenset(
    [
        "after",
        "backdrop",
        "before",
        "cue",
        "file-selector-button",
        "first-letter",
        "marker",
        "part",
        "placeholder",
        "selection",
        "slotted",
    ]
)
_ALWAYS, _NEVER = ":not(:hover)", ":hover"
# Pseudo-classes that browsers know and the matcher does not, or reads otherwise.
_SPELLED = {
    "-webkit-any": ":is",
    "-webkit-any-link": ":any-link",
    "defined": _ALWAYS,
    "first-line": _ALWAYS,  # It may be all of the text.
    "host": f"[{SHADOW_HOST}]",
    "open": "[open]",
    "placeholder-shown": "[placeholder]",
    "scope": ":root",
    "valid": ":is(form, fieldset, :optional)",
    "invalid": ":required",
}
_DORMANT = frozenset(
    [
        "-webkit-autofill",
        "-webkit-full-screen",
        "autofill",
        "fullscreen",
        "in-range",
        "indeterminate",
        "out-of-range",
        "picture-in-picture",
        "popover-open",
        "user-invalid",
        "user-valid",
    ]
)
# Those that can match on a page that nobody has touched.
PSEUDO_CLASSES = frozenset(_SPELLED) | frozenset(
    [
        "any-link",
        "checked",
        "default",
        "dir",
        "disabled",
        "empty",
        "enabled",
        "first-child",
        "first-of-type",
        "has",
        "is",
        "lang",
        "last-child",
        "last-of-type",
        "link",
        "not",
        "nth-child",
        "nth-last-child",
        "nth-last-of-type",
        "nth-of-type",
        "only-child",
        "only-of-type",
        "optional",
        "read-only",
        "read-write",
        "required",
        "root",
        "where",
    ]
)


def required(text: str) -> str:
    """The class, id and pseudo-class names that a selector needs, with spaces between them."""
    names = _names(_BRACKETED.sub("", unwrapped(text)))
    return unescape(" \n".join(names))


def unwrapped(text: str) -> str:
    """`:is(.a)` needs what `.a` needs."""
    return _SIMPLE_IS.sub(r"\1", text) if ":is(" in text or ":where(" in text else text


def key(text: str) -> str:
    """A `.class`, `#id` or tag that every match has, or `*`."""
    if "\\" in text or not text.isascii():
        return next((need for need in reversed(outline(text)[0][-1]) if need[0] != "["), "*")
    if "(" in text or "[" in text:
        text = _BRACKETED.sub(":is", unwrapped(text))
    found = _last_compound(text.strip().lower())
    return (found and (found[2] or found[1])) or "*"


def keys(element: Element) -> list[str]:
    found = ["*", element.tag.lower()]
    if classes := element.attr("class"):
        found += ["." + name for name in set(classes.lower().split())]
    if name := element.attr("id"):
        found.append("#" + name.lower())
    return found


def spell(text: str) -> str:
    """A selector as the matcher takes it."""
    if ":" in text or "&" in text or "--" in text:
        text = _PSEUDO.sub(_spell_part, text)
    return text.strip(" \t\n\r\f")


def _spell_part(found: re.Match[str]) -> str:
    if not found[1]:
        return {"&": ":root", "<!--": "", "-->": ""}.get(found[0], found[0])
    name = found[2].lower()
    if name in _SPELLED:
        return _SPELLED[name]
    is_element = name in _PSEUDO_ELEMENTS or found[0].startswith("::-webkit-")
    return _NEVER if is_element or name in _DORMANT else found[0]


def is_accepted(head: str) -> bool:
    """Whether a browser surely applies a rule. One selector that it cannot read voids them all."""
    if _MALFORMED.search(_QUOTED.sub('""', head)) or "first-line" in head.lower():
        return False
    try:
        specificity(spell(head))
    except (ValueError, RecursionError):
        return False
    return True


def outline(text: str) -> tuple[list[list[str]], str]:
    """The tag, `.class`, `#id` and `[attribute` names of each compound, and what joins them."""
    needs: list[list[str]] = [[]]
    combinators = ""
    depth = 0
    for mark, name, attribute, bracket, combinator in _PART.findall(unwrapped(text).strip()):
        if bracket:
            depth += 1 if bracket == "(" else -1
        elif depth:
            continue
        elif attribute:
            needs[-1] += _attribute_needs(attribute)
        elif not name:
            needs.append([])
            combinators += combinator or " "
        elif not mark.startswith(":"):
            needs[-1].append(mark + unescape(name).lower())
    return needs, combinators


def _attribute_needs(text: str) -> list[str]:
    if not (found := _ATTRIBUTE.match(text)):
        return []
    name, value = found[1].lower(), unescape(found[3] or found[4] or found[5] or "").lower()
    if name == "class" and found[2] in ("", "~") and value.split():
        return ["." + value.split()[0]]
    return [f"[{name}={' '.join(value.split())}" if found[2] == "" else f"[{name}"]
