"""Which form the parser gives each control.

A control belongs to the form that was open when its tag was read, which the tree does not show:
`<table><form>` leaves an empty form, and misplaced controls move out of their table. So the page
is parsed once more, with each tag that matters marked with its place in the source.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from agentguard.guards.forms.description import check_count
from agentguard.guards.html.parser import Element, parse

TAGS = ("form", "input", "button", "select", "textarea")

_MARK = "agentguard-at"
_TAG = re.compile(rf"<(?:{'|'.join(TAGS)}|/form)(?=[\t\n\f\r />])", re.IGNORECASE | re.ASCII)


def open_forms(source: str, elements: Sequence[Element]) -> dict[Element, Element] | None:
    """The form that was open at each control, if any. None when that cannot be told.

    `elements` are all those of `TAGS` in the tree of `source`, in order.
    """
    if _MARK in source.lower():
        return None  # The page could pass its own marks off as ours.
    marked = parse(_TAG.sub(_mark, source), scripting=True)
    twins = marked.select(",".join(TAGS))
    if [twin.tag for twin in twins] != [element.tag for element in elements]:
        return None
    events: list[tuple[str | None, Element | None]] = [
        (twin.attr(_MARK), element)
        for twin, element in zip(twins, elements, strict=True)
        if not _in_template(twin) and twin.namespace.value == "html"
    ]
    ends = marked.select(f"link[{_MARK}]")
    check_count(len(ends))
    events += [(end.attr(_MARK), None) for end in ends if not _in_template(end)]
    if not all(place for place, _ in events):
        return None
    owners: dict[Element, Element] = {}
    form = None
    for _, element in sorted(events, key=lambda event: int(event[0] or 0)):
        if element is None or element.tag == "form":
            form = element
        elif form is not None:
            owners[element] = form
    return owners


def _mark(tag: re.Match[str]) -> str:
    # An end tag leaves no node, so an element that changes nothing around it stands in.
    mark = f"{_MARK}={tag.start()}"
    return f"<link {mark}>{tag[0]}" if tag[0][1] == "/" else f"{tag[0]} {mark} "


def _in_template(element: Element) -> bool:
    return any(
        isinstance(above, Element) and above.tag == "template" for above in element.ancestors
    )
