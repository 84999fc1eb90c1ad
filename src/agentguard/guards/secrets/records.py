"""Records that hold a secret's name in one field and its value in another."""

from __future__ import annotations

from collections.abc import Iterator

from agentguard.guards.secrets.span import Secret, compiled
from agentguard.guards.secrets.values import is_stand_in

_REACH = 400
_QUOTE = r"\\{0,3}[\"']?"
# All of these run on the text in lower case.
_NAME_FIELD = (
    rf"(?:name|key|variable|header|field|label|setting){_QUOTE} {{0,20}}(?:=>|[:=>]) {{0,20}}"
    rf"{_QUOTE}[\w/.:-]*+(?: \w++ ?)?\Z"
)
_VALUE_FIELD = (
    r"(?<![\w-])(?:(?:parameter|string|secret|default|current|option|output)_?value|value|default"
    rf"|secretstring){_QUOTE} {{0,20}}(?:=>|[:=>]) {{0,20}}(?=\S)"
)
_RECORD_EDGE = r"[{}]|/>|[\"'] ?>(?!\s*+<value>)|\n *+- |\n\r?\n|\), "
_NEXT_NAME = rf"(?<![\w/-])(?:name|key){_QUOTE} ?[:=>]"
_BLOCK = rf"{_QUOTE} ?(?:=>|[:=])? ?\{{"
_INDENTED_BLOCK = r":\r?(\n +)[a-z]+:[^\n]*+(?:\1[^\n]*+|(?!)){0,8}+"

_DOCUMENT_EDGE = r"\n---|apiversion"
_DATA = r"data(?<![a-fh-z]data)(?::\r?(\n +)[^\n]*+(?:\1[^\n]*+|(?!))*+|\": ?\{[^{}]*+)"
_ENTRY = r"[\w\"]: ?[\"']?+([^\s\"',]{4,}+)"


def value_field(lower: str, start: int, end: int) -> int | None:
    """Where the value starts, if the name at `start:end` is a field's text or opens a block."""
    if block := compiled(_INDENTED_BLOCK).match(lower, end, end + _REACH):
        return _value_in(lower, end, block.end())
    if block := compiled(_BLOCK).match(lower, end):
        return _value_in(lower, block.end(), _edge(lower, block.end(), "[{}]"))
    if lower[end : end + 1] not in "\\\"'<\r\n," or not compiled(_NAME_FIELD).search(
        lower, max(0, start - 80), start
    ):
        return None
    if found := _value_in(lower, end, _edge(lower, end, f"{_RECORD_EDGE}|{_NEXT_NAME}")):
        return found
    earliest = max(0, start - _REACH)
    edges = [edge.end() for edge in compiled(_RECORD_EDGE).finditer(lower, earliest, start)]
    first = edges[-1] if edges else earliest
    # With a name of its own before it, that value is another record's.
    names = compiled(_NEXT_NAME).findall(lower, first, start)
    return _value_in(lower, first, start) if len(names) < 2 else None


def _edge(lower: str, start: int, pattern: str) -> int:
    edge = compiled(pattern).search(lower, start, start + _REACH)
    return edge.start() if edge else start + _REACH


def _value_in(lower: str, start: int, end: int) -> int | None:
    field = compiled(_VALUE_FIELD).search(lower, start, end)
    return field.end() if field else None


def find_kubernetes(text: str, lower: str, word: str) -> list[Secret]:
    """All the data of a Kubernetes Secret, whatever its names."""
    if not compiled(r"kind\"?: ?\"?secret\b").search(lower):
        return []
    return [
        Secret("secret", *entry.span(1))
        for start, end in _documents(lower)
        if compiled(r"kind\"?: ?\"?Secret\b").search(text, start, end)
        for data in compiled(_DATA).finditer(lower, start, end)
        for entry in compiled(_ENTRY).finditer(text, data.start() + len('data":'), data.end())
        if not is_stand_in(entry[1])
    ]


def _documents(lower: str) -> Iterator[tuple[int, int]]:
    edges = [edge.start() for edge in compiled(_DOCUMENT_EDGE).finditer(lower)]
    return zip([0, *edges], [*edges, len(lower)], strict=True)
