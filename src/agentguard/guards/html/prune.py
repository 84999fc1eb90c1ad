"""Taking out of the tree what a person does not see."""

from __future__ import annotations

from collections import Counter

from agentguard.guards.html.parser import Document, Element


def prune(
    document: Document,
    names: dict[Element, str],
    removed: Counter[str],
    size: int,
    *,
    refs: bool,
    details: bool,
) -> dict[Element, str]:
    for element in document.select('[hidden], [style*="display:none"], [style*="display: none"]'):
        element.decompose()
        removed["hidden"] += 1
    return {}
