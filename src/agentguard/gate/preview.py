"""Showing a person exactly what a call will do."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agentguard.core.text import printable
from agentguard.gate.diffs import diff
from agentguard.guards.paths import PathSandbox
from agentguard.guards.redaction import redact, redacted
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.inputs import DecisionInput, Evaluation

_CONTENT = ("content", "contents", "text", "file_text", "new_content", "data")
_EDITS = tuple((f"old{end}", f"new{end}") for end in ("", "_string", "_str", "_text", "Text"))
_MAX_CHARACTERS = 200_000
"""Past this, a write is shown in full."""
_MAX_EDITS = 200


class Change(NamedTuple):
    """What a call would do to the text of one file."""

    path: str
    argument_names: tuple[str, ...]
    """The arguments that the diff stands for."""
    current: str | None
    """The file's text, or None if there is no such file."""
    versions: list[tuple[str, str]]
    """Old and new text: of the whole file or, if the edits have no clear place, of each edit."""
    whole: bool


def preview(call: DecisionInput, evaluation: Evaluation, box: PathSandbox) -> str:
    """The arguments in full, a write as a diff, then what is inferred from them."""
    lines: list[str] = []
    if call.action is None:
        change = change_of(call, evaluation, box)
        hunks = _hunks(change) if change else []
        for name, value in redacted(evaluation.arguments).items():
            if not (change and hunks and name in change.argument_names):
                lines += labelled(name, value)
        lines += hunks
    for name, value in getattr(call.action, "details", ()):
        lines += labelled(redact(name), redact(value, name))
    # Redacted one by one, so that what looks like the start of a secret hides no later command.
    actions = [e for e in evaluation.actions if e.target and not _shown_already(e, call)]
    lines += dict.fromkeys(printable(f"-> {e.kind} {redact(e.target)}") for e in actions)
    return "\n".join(printable(line, keep="\t") for line in lines) or "(no arguments)"


def _shown_already(checked: CheckedAction, call: DecisionInput) -> bool:
    """A declared path, URL or command line stands among the arguments. A link's target does not."""
    declared = call.action is None and not checked.action.inferred and checked.kind != "use"
    return (declared and not checked.link) or is_whole_command(checked)


def labelled(name: str, value: object) -> Iterator[str]:
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    if "\n" in text:
        yield f"{name}:"
        yield from (f"    {line}" for line in text.split("\n"))
    else:
        yield f"{name}: {text}"


def change_of(call: DecisionInput, evaluation: Evaluation, box: PathSandbox) -> Change | None:
    """None unless the call writes text to one file, in a way that a diff would show truly."""
    arguments = evaluation.arguments
    files = (e for e in evaluation.actions if e.kind == "write" and not e.leads_to)
    writes = [e.paths[0] for e in files if len(e.paths) == 1]
    if len(writes) != 1 or call.action or evaluation.spec.runs or _appends(call.tool, arguments):
        return None
    names, edits = _edits(arguments)
    content = next((name for name in _CONTENT if isinstance(arguments.get(name), str)), None)
    try:
        with box.open(writes[0], newline="") as file:
            current: str | None = file.read(_MAX_CHARACTERS + 1)
    except FileNotFoundError:
        current = None
    except (OSError, UnicodeError):
        if not edits:
            return None
        current = None
    if edits:
        edited = _edited(current, edits, everywhere=arguments.get("replace_all") is True)
        whole = current is not None and edited is not None
        versions = [(current or "", edited or "")] if whole else edits
    elif content and not names:
        names, versions, whole = (content,), [(current or "", arguments[content])], True
    else:
        return None
    if any(sum(map(len, side)) > _MAX_CHARACTERS for side in zip(*versions, strict=True)):
        return None
    return Change(writes[0], names, current, versions, whole)


def _edits(arguments: Mapping[str, Any]) -> tuple[tuple[str, ...], list[tuple[str, str]]]:
    """The arguments that hold edits, and the edits unless a diff would leave something out."""
    for old, new in _EDITS:
        if isinstance(arguments.get(old), str) and isinstance(arguments.get(new), str):
            return (old, new), [(arguments[old], arguments[new])]
    if not isinstance(listed := arguments.get("edits"), list):
        return (), []
    each = [_edits(edit)[1] for edit in listed if isinstance(edit, dict) and len(edit) == 2]
    complete = len(each) == len(listed) and all(len(edits) == 1 for edits in each)
    return ("edits",), [edits[0] for edits in each] if complete else []


def _edited(text: str | None, edits: list[tuple[str, str]], *, everywhere: bool) -> str | None:
    """None unless each edit has one clear place, and the text stays short enough to show."""
    if text is None or len(text) > _MAX_CHARACTERS or len(edits) > _MAX_EDITS:
        return None
    for old, new in edits:
        count = text.count(old) if old else 0
        size = len(text) + count * (len(new) - len(old))
        if not (count == 1 or (count and everywhere)) or size > _MAX_CHARACTERS:
            return None
        text = text.replace(old, new)
    return text


def _hunks(change: Change) -> list[str]:
    diffs = [diff(old, new, numbered=change.whole) for old, new in change.versions]
    header = [f"--- {change.path}", f"+++ {change.path}"]
    return [*header, *(line for each in diffs for line in each)] if all(diffs) else []


def _appends(tool: str, arguments: Mapping[str, Any]) -> bool:
    adding = any(word in tool.lower() for word in ("append", "insert"))
    return adding or bool(arguments.get("append")) or arguments.get("mode") in ("a", "append")
