"""Showing a person exactly what a call will do."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from agentguard.core.text import printable
from agentguard.guards.paths import PathSandbox
from agentguard.guards.redaction import redact, redacted
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.inputs import DecisionInput, Evaluation

_CONTENT = ("content", "contents", "text", "file_text", "new_content", "data")
_EDITS = tuple((f"old{end}", f"new{end}") for end in ("", "_string", "_str", "_text", "Text"))
_MAX_CHARACTERS = 200_000
_MAX_LINES = 5_000
"""Past these a write is shown in full, since comparing can take quadratic time."""


def preview(call: DecisionInput, evaluation: Evaluation, box: PathSandbox) -> str:
    """The arguments in full, a write as a diff, then what is inferred from them."""
    lines: list[str] = []
    if call.action is None:
        replaced, diff = _diff(call.tool, evaluation, box)
        for name, value in redacted(evaluation.arguments).items():
            if not diff or name not in replaced:
                lines += labelled(name, value)
        lines += diff
    for name, value in getattr(call.action, "details", ()):
        lines += labelled(redact(name), redact(value, name))
    # Redacted one by one, so that what looks like the start of a secret hides no later command.
    actions = [e for e in evaluation.actions if e.target and not _shown_already(e, call)]
    lines += dict.fromkeys(printable(f"-> {e.kind} {redact(e.target)}") for e in actions)
    return "\n".join(printable(line, keep="\t") for line in lines) or "(no arguments)"


def _shown_already(checked: CheckedAction, call: DecisionInput) -> bool:
    """A declared path, URL or command line stands among the arguments."""
    declared = call.action is None and not checked.action.inferred and checked.kind != "use"
    return declared or is_whole_command(checked)


def labelled(name: str, value: object) -> Iterator[str]:
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    if "\n" in text:
        yield f"{name}:"
        yield from (f"    {line}" for line in text.split("\n"))
    else:
        yield f"{name}: {text}"


def _diff(tool: str, evaluation: Evaluation, box: PathSandbox) -> tuple[tuple[str, ...], list[str]]:
    """The arguments that a diff would stand for, and its lines if there is one."""
    writes = [e.paths[0] for e in evaluation.actions if e.kind == "write" and len(e.paths) == 1]
    texts = {name: value for name, value in evaluation.arguments.items() if isinstance(value, str)}
    if len(writes) != 1 or evaluation.spec.runs or _appends(tool, evaluation.arguments):
        return (), []
    if edit := next((pair for pair in _EDITS if texts.keys() >= set(pair)), None):
        return edit, _compared(texts[edit[0]], texts[edit[1]], writes[0])
    if isinstance(edits := evaluation.arguments.get("edits"), list):
        return ("edits",), _listed(edits, writes[0])
    if not (name := next((name for name in _CONTENT if name in texts), None)):
        return (), []
    try:
        with box.open(writes[0], newline="") as file:
            current = file.read(_MAX_CHARACTERS + 1)
    except FileNotFoundError:
        current = ""
    except (OSError, UnicodeError):
        return (), []
    return (name,), _compared(current, texts[name], writes[0])


def _listed(edits: list[Any], path: str) -> list[str]:
    """A diff for each edit, unless one holds something that its diff would leave out."""
    pairs: list[tuple[str, str]] = []
    for edit in edits:
        names = next((p for p in _EDITS if isinstance(edit, dict) and edit.keys() == set(p)), None)
        if not names or not all(isinstance(edit[name], str) for name in names):
            return []
        pairs.append((edit[names[0]], edit[names[1]]))
    if _too_long("\n".join(text for pair in pairs for text in pair)):
        return []
    diffs = [_compared(old, new, path) for old, new in pairs]
    if not diffs or not all(diffs):
        return []
    return [*diffs[0][:2], *(line for diff in diffs for line in diff[2:])]


def _too_long(text: str) -> bool:
    return len(text) > _MAX_CHARACTERS or text.count("\n") > _MAX_LINES


def _appends(tool: str, arguments: Mapping[str, Any]) -> bool:
    adding = any(word in tool.lower() for word in ("append", "insert"))
    return adding or bool(arguments.get("append")) or arguments.get("mode") in ("a", "append")


def _compared(old: str, new: str, path: str) -> list[str]:
    if _too_long(old) or _too_long(new):
        return []
    before, after = (redact(text).split("\n") if text else [] for text in (old, new))
    if not any(before[-1:] + after[-1:]):  # Both end their last line, so that is no line more.
        before, after = before[:-1], after[:-1]
    return list(difflib.unified_diff(before, after, path, path, lineterm=""))
