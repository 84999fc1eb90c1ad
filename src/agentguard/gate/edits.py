"""An approver's changes to a call's arguments, and telling the model of them."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from agentguard.approval.refusals import unapproved
from agentguard.core.text import quoted
from agentguard.gate.context import CallState
from agentguard.gate.signatures import GuardedTool, annotations_of
from agentguard.guards.redaction import redacted

NOTE_KEY = "agentguard_note"


def apply(call: CallState, changes: Mapping[str, Any]) -> None:
    """Make the call another one, which has yet to be decided."""
    assert call.tool  # What a body comes upon is not editable.
    input, values = call.input, {}
    for name, value in changes.items():
        try:
            values[name] = _validated(call.tool, name, value, input.arguments.get(name))
        except ValueError as error:
            why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise unapproved("invalid_edit", f"({quoted(name)}: {why})") from None
    call.proposed = call.evaluation.arguments
    defaulted = [name for name in input.defaulted if name not in values]
    call.input = input._replace(arguments={**input.arguments, **values}, defaulted=defaulted)
    shown = json.dumps(redacted(values), ensure_ascii=False)
    call.note = f"The approver changed the call's arguments before approving it: {shown}."


def take_note(call: CallState | None) -> str | None:
    """What the model has yet to be told. Whoever takes it must pass it on."""
    if call is None:
        return None
    note, call.note = call.note, None
    return note


def with_note(result: Any, note: str) -> Any:
    """Only where the result keeps its type, since the caller may be code that relies on that."""
    if type(result) is str:
        return f"{result}\n\n{note}"
    return {**result, NOTE_KEY: note} if type(result) is dict else result


def _validated(tool: GuardedTool, name: str, value: Any, old: Any) -> Any:
    """As the tool's schema or annotation says or, without either, like the value before."""
    function = tool.function
    bound = inspect.unwrap(function, stop=lambda f: isinstance(f, partial)) if function else None
    if isinstance(bound, partial) and name in bound.keywords:
        raise ValueError("the program has fixed it")
    if tool.conformed:
        return tool.conformed({name: value})[name]
    kind: Any = dict(annotations_of(function)).get(name) if function else None
    if function and kind:
        default = inspect.signature(function).parameters[name].default
        kind = Annotated[kind, default] if isinstance(default, FieldInfo) else kind
    elif old is None:
        return value
    else:
        kind = int | float if type(old) in (int, float) else type(old)
    typed = TypeAdapter(kind).validate_python(value)
    if isinstance(value, bool) and not isinstance(typed, bool):
        raise ValueError("it is neither true nor false")
    if isinstance(typed, float | Decimal) and not Decimal(typed).is_finite():
        raise ValueError("it must be a finite number")
    return typed
