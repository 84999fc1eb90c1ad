"""Formulas as one line of text, such as `10^4`, `(a+b)/2` and `(1, 2; 3, 4)`."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from itertools import islice
from typing import NamedTuple

from agentguard.guards.html.allowlist import DROPPED
from agentguard.guards.html.characters import has_words
from agentguard.guards.html.parser import Element, Namespace, Node, Text, child_elements, is_in

# KaTeX and MathJax draw a formula with boxes, and put MathML beside it for screen readers.
_SPOKEN = ".katex-mathml, mjx-assistive-mml, .MJX_Assistive_MathML"
_GLYPHS = "mjx-c, use, path"
_RENDERED = ".katex, .katex-display, .MathJax, .MathJax_Display, .MathJax_CHTML, .MathJax_SVG"
_RENDERED += ", .MathJax_SVG_Display, .MJXc-display"
_MAX_UNCHECKED = 40
_has_long_word = re.compile(r"[^\W\d_]{4}").search
_names_renderer = re.compile("mathjax|katex", re.I).search

# What stands before each argument but the first.
_SCRIPTS = {
    "msub": "_",
    "msup": "^",
    "msubsup": "_^",
    "munder": "_",
    "mover": "^",
    "munderover": "_^",
}
_ACCENTS = {
    **dict.fromkeys("^\u02c6", "\u0302"),
    **dict.fromkeys("~\u02dc", "\u0303"),
    **dict.fromkeys("\xaf\u02c9\u203e\u2015_", "\u0305"),
    **dict.fromkeys("\u02d9.", "\u0307"),
    **dict.fromkeys("\u2192\u20d7", "\u20d7"),
    "\xa8": "\u0308",
}
_TIMES = "\u2062"
# Function application, and the invisible signs of a product, a list and a mixed number.
_UNSEEN_OPERATORS = str.maketrans({"\u2061": " ", _TIMES: "", "\u2063": ",", "\u2064": " "})
_is_atom = re.compile(
    r"[0-9]++(?:[.,][0-9]++|(?!))*+|[^\W\d_]++|\S[\u0300-\u036f\u20d7]*+"
).fullmatch
_is_bracketed = re.compile(r"√?\([^()]*+\)|\[[^\[\]]*+\]").fullmatch
_SPACED = frozenset({*_SCRIPTS, "mfrac", "mmultiscripts", "mroot"})
_OPENING = tuple("([{|")


class Twin(NamedTuple):
    """A drawn formula, and its MathML as text, which is put in it to be hidden if it is."""

    drawing: Element
    text: Text


def join_twins(formulas: list[Element]) -> list[Twin]:
    twins = []
    for math in formulas:
        spoken = math.parent
        if not isinstance(spoken, Element) or not spoken.matches(_SPOKEN):
            continue
        near = (*islice(spoken.next_siblings, 2), *islice(spoken.previous_siblings, 2))
        if drawing := next((node for node in near if isinstance(node, Element)), None):
            if drawing.tag in DROPPED:
                drawing = drawing.wrap(Element("span"))
            drawing.append(text := Text(_line(math, Counter())))
            spoken.decompose()
            twins.append(Twin(drawing, text))
    return twins


def spell_out(
    root: Node, formulas: list[Element], twins: list[Twin], removed: Counter[str]
) -> None:
    """Turn the formulas of a pruned tree into text."""
    for drawing, text in twins:
        line = text.data
        if not line or text.parent != drawing:
            continue
        text.decompose()
        if _shows(drawing, line):
            drawing.text, drawing.tag = line, "span"
            _set_apart(drawing)
        else:
            removed["hidden"] += 1
    for math in formulas:
        if is_in(math, root):
            tag = "div" if math.attr("display") == "block" else "span"
            formula = Element(tag, children=[Text(_line(math, removed))])
            math.replace_with(formula)
            _set_apart(formula)


def reveal_tex(root: Node) -> None:
    """MathJax 2 draws the TeX that stands in scripts. Where it has not yet, the TeX is the text."""
    scripts = root.select("script")
    sources = [each for each in scripts if (each.attr("type") or "").startswith("math/tex")]
    if not sources:
        return
    loaded = any(
        _names_renderer(each.attr("src") or each.attr("type") or each.text) for each in scripts
    )
    for source in sources:
        before = source.previous_sibling
        if isinstance(before, Element) and before.has_class("MathJax_Preview"):
            before.decompose()
        elif not loaded or (isinstance(before, Element) and before.matches(_RENDERED)):
            continue
        start, end = ("\\[", "\\]") if "display" in (source.attr("type") or "") else ("\\(", "\\)")
        source.replace_with(Text(f"{start}{source.text.strip()}{end}"))


def _shows(drawing: Element, line: str) -> bool:
    """Whether the drawing bears out the MathML, which nobody sees and so could say anything."""
    if len(line) <= (glyphs := len(drawing.select(_GLYPHS))):
        return True
    said, drawn = _letters(line), _letters(drawing.text)
    if sorted(said) == sorted(drawn):
        return True
    # A root is written with a 1 that is not drawn, and a binomial with a word.
    undrawn = "1" * line.count("^(1/") + "choose" * line.count(" choose ")
    extra = Counter(said) - Counter(drawn + undrawn)
    if extra.total() <= glyphs:
        return True
    return not drawn and len(line) <= _MAX_UNCHECKED and not _has_long_word(line)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text)))


def _set_apart(formula: Element) -> None:
    """A formula never runs into a digit beside it."""
    outer = formula.closest(".katex, mjx-container") or formula
    before, after = outer.previous_sibling, outer.next_sibling
    if before is not None and before.text[-1:].isalnum():
        outer.insert_before(Text(" "))
    if after is not None and after.text[:1].isdigit():
        outer.insert_after(Text(" "))


def _line(math: Element, removed: Counter[str]) -> str:
    # Of the parts of these, a browser draws only the first.
    for choice in math.select("semantics, maction"):
        for unseen in child_elements(choice)[1:]:
            removed["hidden"] += unseen.tag not in DROPPED and bool(has_words(unseen.text))
            unseen.decompose()
    return " ".join(_spell(math).translate(_UNSEEN_OPERATORS).split())


def _spell(node: Node) -> str:
    if not isinstance(node, Element):
        return node.data if isinstance(node, Text) else ""
    tag = node.tag
    if tag in DROPPED or tag in ("select", "textarea"):
        return ""
    if tag == "mspace" or tag == "br":
        return " "
    if tag in ("mi", "mn", "mo", "ms", "mtext") or node.namespace is not Namespace.MATHML:
        text = "".join(map(_spell, node))
        return text if tag == "mtext" else text.strip()
    if tag == "mtable":
        return _table(node)
    if tag == "msqrt":
        return f"√({_row(node)})"
    if tag == "menclose" and "strike" in (node.attr("notation") or ""):
        return f"cancel({_row(node)})"
    if tag not in _SPACED and tag != "mfenced":
        return _row(node)
    parts = [_spell(child).strip() for child in child_elements(node)]
    if tag == "mfenced":
        return f"{_fence(node, 'open', '(')}{', '.join(parts)}{_fence(node, 'close', ')')}"
    return _arranged(node, parts) if len(parts) > 1 else "".join(parts)


def _arranged(element: Element, parts: list[str]) -> str:
    tag, (base, *rest) = element.tag, parts
    if tag == "mmultiscripts":
        tags = [child.tag for child in child_elements(element)]
        cut = tags.index("mprescripts") if "mprescripts" in tags else len(tags)
        before = _scripts("_^" * len(parts), parts[cut + 1 :])
        return f"{before} {_group(base)}{_scripts('_^' * cut, parts[1:cut])}".strip()
    if len(rest) > len(_SCRIPTS.get(tag, "/")):
        return " ".join(parts)  # A browser draws a malformed formula as a row.
    if tag == "mfrac":
        if re.fullmatch(r"[0.]+[a-z]*", element.attr("linethickness") or ""):
            return f"{_group(base)} choose {_group(rest[0])}"
        return f"{_group(base)}/{_group(rest[0])}"
    if tag == "mroot":
        return f"{_group(base)}^(1/{_group(rest[0])})"
    if tag == "mover" and rest[0] in _ACCENTS:
        return "".join(character + _ACCENTS[rest[0]] for character in base[:40]) + base[40:]
    return _group(base) + _scripts(_SCRIPTS[tag], rest)


def _scripts(signs: str, parts: list[str]) -> str:
    return "".join(sign + _group(part) for sign, part in zip(signs, parts, strict=False) if part)


def _group(text: str) -> str:
    return text if not text or _is_atom(text) or _is_bracketed(text) else f"({text})"


def _row(element: Element) -> str:
    """Parts side by side, with a space wherever one could be read as more of the other."""
    out: list[str] = []
    open_ended = False
    for node in element:
        text = _spell(node)
        if not text or text == _TIMES or (isinstance(node, Text) and text.isspace()):
            continue
        tag = node.tag if isinstance(node, Element) else ""
        # Through a wrapper, such as `<mrow>`, a power or a fraction shows by its sign.
        compound = tag in _SPACED or (tag != "mo" and any(sign in text for sign in "^_/"))
        if out:
            last, first = out[-1][-1], text[0]
            digits = last.isdigit() and first.isdigit()
            fraction = "/" in text and last.isalnum() and compound
            if digits or fraction or (open_ended and (first.isalnum() or first in "(√")):
                out.append(" ")
            elif last.isalpha() and first.isalpha():
                out.append(_TIMES)  # So that `ab` is not taken for one name.
        out.append(text)
        open_ended = compound
    return "".join(out)


def _table(table: Element) -> str:
    rows = [[_row(cell).strip() for cell in child_elements(row)] for row in child_elements(table)]
    # Aligned equations are cut into cells before their signs.
    aligned = any(cell.startswith(tuple("=<>≤≥≈")) for row in rows for cell in row[1:])
    text = "; ".join((" " if aligned else ", ").join(row) for row in rows)
    before = next((node for node in table.previous_siblings if isinstance(node, Element)), None)
    fenced = before is not None and before.tag == "mo" and before.text.strip() in _OPENING
    return text if fenced or aligned else f"({text})"


def _fence(element: Element, name: str, default: str) -> str:
    given = element.attr(name)
    return default if given is None else given.strip()[:1]
