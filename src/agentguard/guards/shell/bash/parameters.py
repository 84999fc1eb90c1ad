"""`${...}`, arrays and arithmetic.

Bash evaluates a variable's *value* as an expression, and runs any `$(...)` in a subscript there.
So arithmetic is harmless only on values that are known to be numbers.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce

from agentguard.guards.shell.bash.expand import evaluate, expand_value, expand_words, lookup
from agentguard.guards.shell.bash.variables import is_keyed
from agentguard.guards.shell.state import NUMBER, Value, either, is_number, merge, unknown
from agentguard.guards.shell.tree import Computed, Text, Variable, Word
from agentguard.guards.shell.walk import Frame

_SOME_NUMBER = "\0"
_NAMES = r"(?<![\w#])([A-Za-z_][\w\0]*)(\s*=(?!=))?"
_CHANGES = r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)"


def arithmetic(word: Word, frame: Frame, statement: bool = False) -> Value:
    values = [Value(p.text) if isinstance(p, Text) else evaluate(p, frame) for p in word.parts]
    return calculate(values, word.source, frame, statement)


def calculate(values: Sequence[Value], source: str, frame: Frame, statement: bool = False) -> Value:
    text = "".join(v.text if v.exact else _SOME_NUMBER if v.number else "$" for v in values)
    safe = re.fullmatch(r"[\w\s\0+\-*/%<>=!&|^~?:,()\[\]#]*", text, re.ASCII) is not None
    safe = safe and not re.search(r"\0[A-Za-z_]", text)
    changes = re.search(_CHANGES, text)
    for found in re.finditer(_NAMES, text):
        name, old = found[1], lookup(found[1], frame)
        safe = safe and _SOME_NUMBER not in name and bool(found[2] or is_number(old))
        # Only a first plain `i=0` is sure to happen: anything else can be skipped or fail.
        is_set = name in frame.state.variables
        if changes and safe and (found[2] or is_set):
            sure = found[2] and re.match(rf"\s*{name}\s*=\s*(?:0|[1-9]\d*)\s*(?:,|$)", text[:80])
            sure = sure and (statement or not is_set)
            frame.shell.bind(name, NUMBER if sure else either(old, NUMBER), frame)
    if not safe:
        frame.unreadable(source, "arithmetic on a value that may not be a number can run commands")
    return NUMBER


def subscript(name: str, word: Word, frame: Frame) -> None:
    if is_keyed(name, frame.state):
        expand_value(word, frame)
    elif word.source not in ("@", "*"):
        arithmetic(word, frame)


def elements(words: Sequence[Word], frame: Frame, name: str | None = None) -> Value:
    """One value that stands for any element of an array."""
    values = []
    for word in words:
        key = word.parts[0] if word.source.startswith("[") else None
        if not isinstance(key, Computed):
            values += expand_words([word], frame)
        elif name is not None:
            subscript(name, key.inputs[0], frame)
        elif not re.fullmatch(r"\[[\w\"'. -]*\]", word.source) or not frame.walk.keyed:
            arithmetic(key.inputs[0], frame)
    merged = reduce(either, values) if values else NUMBER
    return Value("...", False, number=is_number(merged), origin=merged.origin)


def parameter(part: Variable, frame: Frame) -> Value:
    sign, _, operator = part.operator.partition(" ")
    value = lookup(part.name, frame)
    every = part.subscript is not None and part.subscript.source in ("@", "*")
    if part.subscript:
        subscript(part.name, part.subscript, frame)
        value = Value(value.text, False, number=is_number(value), origin=value.origin)
    many = every or part.name == "@"
    assert part.operand is not None
    source = f"${{{sign}{part.name}{operator}{part.operand.source}}}"
    before = frame.state
    if operator == ":":
        operand = arithmetic(part.operand, frame)
    else:
        operand = expand_value(part.operand, frame)
    # The operand is expanded only when it is needed.
    frame.state = merge(before, frame.state)
    if (sign == "!" and not (every and not operator)) or (operator, operand.text) == ("@", "P"):
        frame.unreadable(source, "it evaluates a variable's value, which can run commands")
    elif operator == "@" and not operand.exact:
        frame.unreadable(source, "its operator is not worked out")
    if sign:
        number = sign == "#" or (every and not is_keyed(part.name, frame.state))
        return Value(source, False, many=sign == "!", number=number)
    result = _operate(operator, value, operand)
    if operator.endswith("="):
        frame.shell.bind(part.name, result, frame)
    if result.known:
        return result
    return result._replace(text=source, many=many or result.many)


def _operate(operator: str, value: Value, operand: Value) -> Value:
    if operator in ("", "?", ":?"):
        return value
    if operator in (":-", ":=", "-", "="):
        if value.exact and value.text:
            return value
        number = is_number(value) and is_number(operand)
        return Value("...", False, number=number, origin=value.origin | operand.origin)
    return unknown(origin=value.origin | operand.origin)
