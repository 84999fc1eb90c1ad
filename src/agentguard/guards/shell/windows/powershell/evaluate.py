"""What PowerShell's expressions come to, as far as that can be known without running them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentguard.guards.shell import tree
from agentguard.guards.shell.invocation import ShellFrame
from agentguard.guards.shell.state import NUMBER, UNKNOWN, Value, origin_of, unknown
from agentguard.guards.shell.tree import Computed, Part, Substitution, Text, Word
from agentguard.guards.shell.windows import values
from agentguard.guards.shell.windows.powershell import parts
from agentguard.guards.shell.windows.powershell.parts import CODE, FILES

_AUTOMATIC = {
    "home": Value("~"),
    "pwd": values.HERE,
    "null": Value(""),
    "true": Value("True"),
    "false": parts.FALSE,
    "pid": NUMBER,
    "lastexitcode": NUMBER,
    "psversiontable": unknown("$PSVersionTable"),
}
_WHOLE_PATH = frozenset(("fullname", "pspath", "path", "providerpath"))
_PLAIN_NAMES = """
name basename extension directoryname length count source version line linenumber filename
lastwritetime creationtime
"""
_PLAIN = frozenset(_PLAIN_NAMES.split())
"""Properties that hold text, numbers or dates."""
PROPERTIES = _PLAIN | _WHOLE_PATH | {"id", "processname", "value", "matches", "groups", "hash"}
"""Names that are not methods."""


def value_of(word: Word, frame: ShellFrame) -> Value:
    if len(word.parts) == 1:
        return _part(word.parts[0], word.source, frame)
    return _as_text([_part(part, "...", frame) for part in word.parts])


def _as_text(pieces: list[Value]) -> Value:
    found = values.concatenate([piece if piece.known else _flattened(piece) for piece in pieces])
    return parts.without(found, FILES | CODE)


def _flattened(value: Value) -> Value:
    return Value(value.text, False, origin=value.origin, places=value.places)


def arguments(word: Word, frame: ShellFrame) -> Iterator[Value]:
    """The arguments that one word gives a command."""
    part, value = word.parts[0] if word.parts else None, value_of(word, frame)
    if isinstance(part, parts.Splat):
        yield from _splat(value, word.source, frame)
        return
    for at, item in enumerate(parts.items_of(value)):
        if not item.known:
            one = item.number or parts.is_block(item) or len(word.parts) > 1
            item = item if one or isinstance(item, parts.Several) else item._replace(many=True)
        elif type(part) is Text and not part.quoted:
            item = values.with_wildcard(item)
        if at:
            yield parts.Further(*item)
        else:
            yield item


def _splat(value: Value, source: str, frame: ShellFrame) -> Iterator[Value]:
    if not isinstance(value, parts.Several) or not value.items:
        frame.unreadable(source, "the arguments that it stands for are not worked out")
        yield unknown(source, value.origin, many=True)
    elif not value.keyed:
        yield from value.items
    else:
        for key, given in zip(value.items[::2], value.items[1::2], strict=True):
            yield parts.Parameter(f"-{key.text}:")
            first, *more = parts.items_of(given)
            yield from (first, *(parts.Further(*item) for item in more))


def _part(part: Part, source: str, frame: ShellFrame) -> Value:
    if isinstance(part, Text):
        return (parts.Parameter if isinstance(part, parts.ParameterName) else Value)(part.text)
    if isinstance(part, Substitution):
        return _block(part.body, frame) if part.form == parts.BLOCK else _group(part.body, frame)
    if isinstance(part, Computed):
        return _computed(part, source, frame)
    return variable(part.name, frame)


def variable(name: str, frame: ShellFrame) -> Value:
    if name.startswith("env:"):
        return values.environment(name[4:], f"${name}", frame.state)
    name = "_" if name == "psitem" else name
    found = _AUTOMATIC.get(name) or frame.state.variables.get(f"${name}")
    # Nothing is known of what an earlier command, or PowerShell itself, left in a variable.
    return unknown(f"${name}", FILES | CODE) if found is None or found == UNKNOWN else found


def _group(body: Any, frame: ShellFrame) -> Value:
    # `body` is a `Node`, which mypy takes exponential time to narrow.
    if isinstance(body, tree.Evaluate):
        return value_of(body.words[0], frame)
    inner = frame.nested(UNKNOWN)
    inner.either_way(body)
    frame.state = inner.state
    if isinstance(body, tree.Command) and not body.words:
        return variable(body.assignments[0].name, frame)
    # An assignment gives no output as a statement, but does in parentheses.
    return inner.output if inner.output.text else unknown(origin=inner.output.origin)


def _block(body: tree.Node, frame: ShellFrame) -> Value:
    """A script block is judged as if it ran where it stands, with the pipeline's items in `$_`."""
    inner = frame.nested(UNKNOWN, levels=0)
    inner.forks += 1
    items = parts.items_of(frame.stdin)
    outputs = []
    for item in items if len(items) <= 8 and frame.depth < 2 else (frame.stdin,):
        inner.state = frame.state.assign("$_", item)
        outputs.append(_group(body, inner))
    frame.state = frame.state._replace(settings=inner.state.settings)
    if inner.state.settings:
        exported = {k: v for k, v in inner.state.variables.items() if not k.startswith("$")}
        frame.state = frame.state._replace(variables={**frame.state.variables, **exported})
    return parts.block_value(
        outputs[0] if len(outputs) == 1 else unknown(origin=origin_of(outputs))
    )


def _computed(part: Computed, source: str, frame: ShellFrame) -> Value:
    if part.arithmetic:
        return NUMBER._replace(text=source)
    inputs = [value_of(word, frame) for word in part.inputs]
    if isinstance(part, parts.Splat):
        return inputs[0]
    if isinstance(part, parts.Table):
        return parts.several(inputs, keyed=True)
    if isinstance(part, parts.Items):
        return parts.several(item for value in inputs for item in parts.items_of(value))
    if isinstance(part, parts.Member):
        return member(inputs[0], inputs[1], source)
    if isinstance(part, parts.Sum) and (inputs[0].known or len(inputs) == 1):
        return _as_text(inputs)
    return unknown(source, origin_of(inputs))


def member(owner: Value, name: Value, source: str) -> Value:
    key = name.text.lower() if name.known else ""
    if key in _WHOLE_PATH and (owner.places or owner is values.HERE):
        return owner if owner.known else parts.without(_flattened(owner), FILES | CODE)
    found = Value(source, False, origin=owner.origin | name.origin)
    if name.number:
        return found._replace(places=owner.places)
    return parts.without(found, FILES | CODE) if key in _PLAIN or key in _WHOLE_PATH else found
