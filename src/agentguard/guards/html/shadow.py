"""Declarative shadow trees: set aside to be pruned by their own styles, then put in place."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.html.allowlist import HEADINGS
from agentguard.guards.html.css import selectors
from agentguard.guards.html.css.hiding import Styles
from agentguard.guards.html.css.selectors import SHADOW_HOST
from agentguard.guards.html.css.sheet import Rule, Sheet
from agentguard.guards.html.css.syntax import split
from agentguard.guards.html.parser import Element, Node, Text, child_elements, content

# For each shadow host: its shadow tree under a stand-in for it, and the shadow trees in that.
Shadows = dict[Element, tuple[Element, "Shadows"]]

_HOSTS = frozenset(
    [
        *("article", "aside", "blockquote", "body", "div", "footer", "header", "main", "nav"),
        *("p", "section", "span", *HEADINGS),
    ]
)
# What stands for the page around a shadow tree, and carries what the tree inherits from it.
_OUTSIDE = "agentguard-outside"
_PROBE = "?"
_variables = re.compile(r"var\(\s*+(--[-\w]++)").findall
# What a page's own rules may set on a host or on what is slotted. They win over the shadow tree's.
_PINNED = ("display", "visibility", "opacity", "font-size")
_ARGUMENT = r"\(((?:[^()]++|\((?:[^()]++|\([^()]*+\)|(?!))*+\)|(?!))*+)\)"
_HOST_IF = re.compile(rf":host(-context)?{_ARGUMENT}", re.I)
_SLOTTED = re.compile(rf"::slotted{_ARGUMENT}\s*+$", re.I)


def take_templates(root: Node, removed: Counter[str]) -> Shadows:
    """Empty the templates, and set aside those that are shadow trees."""
    shadows: Shadows = {}
    templates = root.select("template")
    inner = {each for template in templates for each in template.select("template")}
    for template in (template for template in templates if template not in inner):
        host, nodes = template.parent, list(content(template))
        mode = (template.attr("shadowrootmode") or "").lower()
        if mode in ("open", "closed") and _can_host(host) and host not in shadows:
            assert isinstance(host, Element)
            stand_in = Element(SHADOW_HOST, {SHADOW_HOST: ""}, children=nodes)
            tree = Element(_OUTSIDE, children=[Element(_OUTSIDE, children=[stand_in])])
            shadows[host] = tree, take_templates(tree, removed)
            template.decompose()
        else:
            removed["hidden"] += bool(template.text.strip())
            for node in nodes:
                node.decompose()
    return shadows


def pass_in(styles: Styles, host: Element, tree: Element) -> None:
    """Put what the page's styles mean for a shadow tree into `style` attributes."""
    outside = child_elements(tree)[0]
    names = dict.fromkeys(_variables(tree.inner_html))
    values = ((name, styles.cascade.variable(host, name)) for name in names)
    variables = "".join(f";{name}:{value}" for name, value in values if value is not None)
    pins = {host: child_elements(outside)[0]} | {child: child for child in child_elements(host)}
    for element, target in pins.items():
        own = ((name, styles.cascade.own(element, name)) for name in _PINNED)
        pinned = "".join(f";{name}:{value}" for name, value in own if value is not None)
        target.attrs["style"] = (target.attr("style") or "") + pinned
    outside.attrs["style"] = styles.text.passed_on(host) + variables


def probe_slots(tree: Element) -> dict[Element, Text]:
    """Put some text in each slot, which is hidden if the slot's own text would be."""
    probes = {slot: Text(_PROBE) for slot in tree.select("slot")}
    for slot, probe in probes.items():
        slot.append(probe)
    return probes


def settle_host(sheet: Sheet, host: Element) -> None:
    """Decide each `:host(...)` in a shadow tree's rules, as the stand-in has no place or names."""

    def settled(found: re.Match[str]) -> str:
        condition = selectors.spell(found[2])
        try:
            holds = host.closest(condition) is not None if found[1] else host.matches(condition)
        except (ValueError, RecursionError):
            return ":hover"
        # `:is` weighs as much as its heaviest choice, so the rule keeps its specificity.
        return f":host:is(*,{found[2]})" if holds else ":hover"

    sheet.rules = [
        (_HOST_IF.sub(settled, head), block, context) for head, block, context in sheet.rules
    ]


def slotted_rules(sheet: Sheet) -> list[Rule]:
    """The `::slotted(...)` rules, as rules for the children of slots."""
    return [
        (f"{text[: found.start()].lstrip()}:where(slot)>:is({found[1]})", block, context)
        for head, block, context in sheet.rules
        if "::slotted" in head.lower()
        for text in split(head, ",")
        if (found := _SLOTTED.search(text))
    ]


def fill_slots(
    host: Element, tree: Element, probes: dict[Element, Text], removed: Counter[str]
) -> list[Element]:
    """Move a host's children to their slots, and return those that are elements. The rest go."""
    unseen = {slot for slot, probe in probes.items() if probe.data != _PROBE}
    for probe in probes.values():
        probe.decompose()
    waiting: dict[str, list[Node]] = {}
    for node in list(host):
        name = (node.attr("slot") if isinstance(node, Element) else None) or ""
        waiting.setdefault(name, []).append(node.extract())
    slotted: list[Element] = []
    for slot in tree.select("slot"):
        if nodes := waiting.pop(slot.attr("name") or "", None):
            slot.clear()
            slot.extend(filter(_sets_own_text, nodes) if slot in unseen else nodes)
            slotted += [node for node in slot if isinstance(node, Element)]
    removed["hidden"] += any(node.text.strip() for nodes in waiting.values() for node in nodes)
    return slotted


def _sets_own_text(node: Node) -> bool:
    return isinstance(node, Element) and "font-size" in (node.attr("style") or "")


def _can_host(node: Node | None) -> bool:
    return isinstance(node, Element) and ("-" in node.tag or node.tag in _HOSTS)
