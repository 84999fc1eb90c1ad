"""Pages that React streams: each segment goes where the page's own markers put it."""

from __future__ import annotations

import re

from agentguard.core.errors import InputTooLarge
from agentguard.guards.html.parser import MAX_DEPTH, Comment, Document, Element

# `$RC` and `$RR` complete a boundary, and name it first. `$RS` fills a placeholder, named second.
_CALL = re.compile(r"""\$R([CRS])\(\s*+["']([^"']{1,200})["']\s*+,\s*+["']([^"']{1,200})["']""")
_SCRIPT_TYPES = ("", "module", "text/javascript", "application/javascript")
_PENDING = ("$?", "$~")
_OPENS = ("$", "$!", "&", *_PENDING)
_CLOSES = ("/$", "/&")
_PLACED = "agentguard-segment"


def place_segments(document: Document) -> bool:
    """Do what the page's calls would. Returns whether anything moved."""
    targets = {each.attr("id"): each for each in document.select("template") if each.attr("id")}
    if not targets:
        return False
    inert = set(document.select("template *"))
    calls = [
        (first, second, False) if kind != "S" else (second, first, True)
        for script in document.select("script")
        if script not in inert and _runs(script)
        for kind, first, second in _CALL.findall(script.text)
    ]
    if not calls:
        return False
    found = document.select("[hidden][id], table[hidden] [id]")
    segments = {each.attr("id"): each for each in reversed(found) if each not in inert}
    moved = False
    for target_id, segment_id, is_placeholder in calls:
        target, segment = targets.pop(target_id, None), segments.pop(segment_id, None)
        if target is None or segment is None or target in inert or not _can_move(segment, target):
            continue
        if is_placeholder or _remove_fallback(target):
            target.replace_with(segment)
            segment.tag, moved = _PLACED, True
    if moved:
        document.strip_tags(_PLACED)
    return moved


def _runs(script: Element) -> bool:
    kind = (script.attr("type") or "").strip().lower()
    return kind in _SCRIPT_TYPES and script.attr("src") is None


def _can_move(segment: Element, target: Element) -> bool:
    above = list(target.ancestors)
    if len(above) > MAX_DEPTH:
        raise InputTooLarge(f"The HTML is nested more than {MAX_DEPTH} levels deep.")
    in_page = bool(above) and isinstance(above[-1], Document)
    return in_page and segment != target and segment not in above


def _remove_fallback(boundary: Element) -> bool:
    """Remove what stands in for a segment. False if `boundary` is not one that waits."""
    before = (node for node in boundary.previous_siblings if not node.text.isspace())
    start = next(before, None)
    if not isinstance(start, Comment) or start.data not in _PENDING:
        return False
    start.data, depth = "$", 0
    while (node := boundary.next_sibling) is not None:
        if isinstance(node, Comment):
            depth += (node.data in _OPENS) - (node.data in _CLOSES)
            if depth < 0:
                break
        node.decompose()
    return True
