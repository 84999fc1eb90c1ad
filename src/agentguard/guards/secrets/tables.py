"""Values that stand beside or below a secret's name with no `=` or `:` between them."""

from __future__ import annotations

from agentguard.guards.secrets.names import read_name
from agentguard.guards.secrets.span import Name, Secret, compiled
from agentguard.guards.secrets.values import is_made_up, is_secret

_MAX_LINE = 2000
_VALUE = r"[\"'`]?+([^\s\"'`<|]{6,}+)[\"'`]?+"
_CELL_END = r"(?=[ ]{2}|[ ]?(?:[|<\t\r\n]|\\n|\Z))"
_BESIDE = (
    # The next cell of a row, or the line below a label.
    rf"[\"'`]?:?(?:[ ]{{0,80}}+[|\t][ \t]{{0,80}}+|[ ]{{1,80}}+|[ ]?(?:\r?\n){{1,2}}[ ]{{0,8}}+)"
    rf"{_VALUE}{_CELL_END}",
    r"\"?[,;]\"?([^\s\"',;]{6,}+)\"?(?=[,;\r\n]|\Z)",
    rf"(?: ?\.{{3,60}}+ ?|`? \|(?:[ \w]{{1,20}}+\|){{1,2}}? {{1,80}}+){_VALUE}{_CELL_END}",
    # A sentence.
    rf" (?:\([^()\n]{{1,30}}\)|(?:is \w{{1,12}} )?for [\w.@ -]{{1,40}}|\d): {_VALUE}",
    r"(?: (?:for|of) (?:the )?[\w.@-]{1,40})?(?: is(?: now)?| was| (?:\w{3,7} )?to):? " + _VALUE,
)
# What parts the cells of a row, and one cell.
_CELLS = {
    "|": r"(?:\A|\|)([^|]*+)",
    "\t": r"(?:\A|\t)([^\t]*+)",
    ",": r"(?:\A|,)(\"(?:[^\"]|\"\")*+\"|[^,]*+)",
    ";": r"(?:\A|;)(\"(?:[^\"]|\"\")*+\"|[^;]*+)",
    "  ": r"((?:\S++[ ]?+|(?!))++)",
}
_HEADING = r"(?:[A-Za-z#][A-Za-z_ .()/-]{0,40}\d?)?"


def beside(text: str, end: int, name: Name) -> Secret | None:
    """The value that follows a name which ends at `end`."""
    for pattern in _BESIDE:
        if match := compiled(pattern).match(text, end):
            value = match[1].rstrip(".,;")
            # A commit's hash, after a subject that ends in such a word.
            is_commit = compiled(r"[0-9a-f]{7}|[0-9a-f]{40}").fullmatch(value) and compiled(
                r"[a-z] [a-z]+\Z"
            ).search(text, max(0, end - 16), end)
            if is_made_up(value, name) and not (is_commit and match[0].split() == [value]):
                return Secret(name.kind, match.start(1), match.start(1) + len(value))
    return None


def below(text: str, start: int, end: int) -> tuple[list[Secret], int]:
    """If a name is in a table's header: the secrets in its rows. Also how far that was read."""
    first = text.rfind("\n", max(0, start - _MAX_LINE), start) + 1
    last = text.find("\n", end, end + _MAX_LINE)
    if last < 0 or start - first > _MAX_LINE:
        return [], end + _MAX_LINE // 2 if last < 0 else last
    line = text[first:last]
    if not (mark := next((mark for mark in _CELLS if mark in line.strip()), None)):
        return [], last
    headings = [line[left:right] for left, right in _cells(line, mark)]
    if sum(map(bool, headings)) < 2 or not all(map(is_heading, headings)):
        return [], last
    if mark == "," and not headings[-1]:  # A list in code.
        return [], last
    columns = {n: name for n, heading in enumerate(headings) if (name := read_name(heading))}
    # Otherwise the line may as well be code, or one row of a table of fields.
    is_csv = first == 0 and mark in ",;\t" and f"{mark} " not in line and all(headings)
    found = []
    while columns and (row := compiled(r"\n([^\n]++)").match(text, last)):
        if compiled(r"[^\W_]").search(row[1]):  # Not a ruler.
            if len(cells := _cells(row[1], mark)) != len(headings):
                break
            for column, name in columns.items():
                left, right = (row.start(1) + edge for edge in cells[column])
                value = text[left:right]
                if is_secret(value, name) if is_csv and column else is_made_up(value, name):
                    found.append(Secret(name.kind, left, right))
        last = row.end()
    return found, last


def is_heading(cell: str) -> bool:
    return compiled(_HEADING).fullmatch(cell) is not None


def _cells(line: str, mark: str) -> list[tuple[int, int]]:
    """Where the text of each cell lies, without the spaces and quotes around it."""
    spans = []
    for cell in compiled(_CELLS[mark]).finditer(line):
        start = cell.end(1) - len(cell[1].lstrip(' "`'))
        spans.append((start, start + len(cell[1].strip(' "`\r'))))
    return spans
