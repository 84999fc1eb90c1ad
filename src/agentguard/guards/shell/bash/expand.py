"""Turning words into arguments, as far as their values can be worked out."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from agentguard.guards.shell.bash import zsh
from agentguard.guards.shell.bash.braces import expand_braces
from agentguard.guards.shell.bash.tokens import DECLARERS
from agentguard.guards.shell.bash.variables import is_keyed, likely
from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.invocation import ShellFrame
from agentguard.guards.shell.state import (
    COUNT,
    NUMBER,
    ShellPath,
    State,
    Value,
    either,
    escape,
    inherited,
    is_number,
    merge,
    origin_of,
    unknown,
)
from agentguard.guards.shell.tree import Command, Computed, Part, Substitution, Text, Variable, Word

_ACTIVE = re.compile(r"[*?\[{~]|^=")
_SOME_NUMBER = "\0"
_NAMES = r"(?<![\w#])([A-Za-z_][\w\0]*)(\s*=(?!=))?"
_CHANGES = r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)"


class Piece(NamedTuple):
    value: Value
    globs: bool = False
    splits: bool = False


def expand_words(words: Sequence[Word], frame: ShellFrame, *, split: bool = True) -> list[Value]:
    """Without `split`, as zsh does it: a variable's value stays one word."""
    values: list[Value] = []
    declares = bool(words) and words[0].source in DECLARERS
    for word in words:
        first = word.parts[0] if len(word.parts) == 1 else None
        if type(first) is Text and (first.quoted or not _ACTIVE.search(first.text)):
            values.append(Value(first.text))
        elif first is None and all(type(p) is Text and p.quoted for p in word.parts) and word.parts:
            values.append(Value("".join([p.text for p in word.parts if type(p) is Text])))
        elif word.source == '"$@"' and (count := frame.state.variables.get(COUNT)) and count.known:
            values += (lookup(str(at + 1), frame) for at in range(int(count.text)))
        elif declares and re.match(r"\w+\+?=", word.source):
            values.append(expand_value(word, frame))
        else:
            for parts in _braces(word, frame, values):
                pieces = _pieces(parts, frame)
                fields = _fields(pieces) if split else _unsplit(pieces)
                if any(zsh.expands_further(word, field.text) for field in fields):
                    frame.unreadable(word.source, "zsh expands it differently from bash. Quote it")
                values += fields
    return values


def expand_value(word: Word, frame: ShellFrame) -> Value:
    """With no splitting and no globbing, as in an assignment."""
    return _join([Piece(piece.value) for piece in _pieces(word.parts, frame)])


def _braces(word: Word, frame: ShellFrame, values: list[Value]) -> list[tuple[Part, ...]]:
    if not any(isinstance(p, Text) and not p.quoted and "{" in p.text for p in word.parts):
        return [word.parts]
    try:
        found = expand_braces(word)
        frame.walk.step(len(found) * (1 + len(word.source) // 32))
        return found
    except LexError:
        frame.walk.step(256)
        number = bool(re.fullmatch(r"\{\d+\.\.\d+(?:\.\.\d+)?\}", word.source))
        if not number:
            frame.unreadable(word.source, "its braces expand to too much, or to something unclear")
        origin = expand_value(word, frame).origin
        values.append(Value(word.source, False, many=True, number=number, origin=origin))
        return []


def _pieces(parts: Sequence[Part], frame: ShellFrame) -> list[Piece]:
    pieces = []
    for at, part in enumerate(parts):
        if not isinstance(part, Text):
            value = evaluate(part, frame)
            frame.walk.step(len(value.text) // 64)
            if not part.quoted and "IFS" in frame.state.variables:
                # It is split at other characters than spaces.
                value = value if is_number(value) else unknown(value.text, value.origin)
            pieces.append(Piece(value, not part.quoted, not part.quoted))
        elif part.quoted or "~" not in part.text or at > _after_name(parts):
            pieces.append(Piece(Value(part.text), not part.quoted))
        else:
            pieces += _tilde(part.text, at == len(parts) - 1, frame)
    return pieces


def _after_name(parts: Sequence[Part]) -> bool:
    first = parts[0]
    return isinstance(first, Text) and not first.quoted and first.text.endswith("=")


def _tilde(text: str, last: bool, frame: ShellFrame) -> list[Piece]:
    found = re.match(r"(?s)(\w+\+?=)?~([^/]*)(.*)", text)
    if not found or not (found[3] or last):
        return [Piece(Value(text), True)]
    if found[2] in ("", "+"):
        home = lookup("PWD" if found[2] else "HOME", frame)
    elif (folder := os.path.expanduser(f"~{found[2]}")).startswith("~"):
        home = unknown(folder)
    else:
        home = Value(folder)
    start = [Piece(Value(found[1]))] if found[1] else []
    return [*start, Piece(home), Piece(Value(found[3]), True)]


def lookup(name: str, frame: ShellFrame) -> Value:
    if value := frame.state.variables.get(name):
        return value if value.known else value._replace(text=f"${name}")
    if name == "HOME":
        return Value(os.path.expanduser("~"))
    if name == "IFS":
        return Value(" \t\n")  # A shell never takes it from its environment.
    if name == "PWD":
        return current_folder(frame)
    number = name in ("#", "?", "$", "RANDOM", "SECONDS", "LINENO", "UID", "EUID", "PPID")
    return Value(f"${name}", False, many=name == "@", number=number, origin=inherited(name))


def current_folder(frame: ShellFrame) -> Value:
    return Value("$PWD", False, prefix="/", places=frame.state.places())


def evaluate(part: Variable | Substitution | Computed, frame: ShellFrame) -> Value:
    if isinstance(part, Substitution):
        return _substitute(part, frame)
    if isinstance(part, Variable) and not part.operator:
        return lookup(part.name, frame)
    if isinstance(part, Variable):
        return parameter(part, frame)
    if part.arithmetic:
        return arithmetic(part.inputs[0], frame, part.statement)
    return elements(part.inputs, frame)


def _substitute(part: Substitution, frame: ShellFrame) -> Value:
    output = frame.substitute(part.body)
    if part.form != "$(":
        name = f"/dev/fd/{63 + len(frame.walk.pipes)}"
        frame.walk.pipes[name] = output
        if part.form == ">(" and isinstance(part.body, Command) and _is_shell(part.body):
            frame.walk.shells.add(name)
        return Value(name, origin=output.origin)
    if output.known:
        return output._replace(text=output.text.rstrip("\n"))
    # A guess at a command line, or at where a program lies, may still be plainly destructive. It
    # comes after the mark, so that nothing takes it for the start of the word.
    text = "$PWD" if output.places and output.text == "$PWD" else "$(...)"
    if output.text.startswith(".../"):
        text += output.text.removeprefix("...")
    elif " " in output.text:
        text += ";" + output.text.rstrip("\n")
    return output._replace(text=text, many=output.many and (output.number or output.commit))


def _is_shell(command: Command) -> bool:
    return re.fullmatch(r"(?:sudo )?\S*(?:sh|python3?|perl|ruby|node)", command.source) is not None


def _fields(pieces: list[Piece]) -> list[Value]:
    fields: list[list[Piece]] = [[]]
    for piece in pieces:
        value = piece.value
        if not piece.splits or not value.exact:
            fields[-1].append(piece)
            continue
        for at, text in enumerate(re.split(r"[ \t\n]+", value.text)):
            if at:
                fields.append([])
            if text:
                fields[-1].append(Piece(Value(text, origin=value.origin), True))
    return [_join(field) for field in fields if field]


def _unsplit(pieces: list[Piece]) -> list[Value]:
    return _fields([Piece(p.value) if p.splits and _has_gap(p.value) else p for p in pieces])


def _has_gap(value: Value) -> bool:
    return value.exact and re.search(r"[ \t\n]", value.text) is not None


def splits_variable(words: Sequence[Word], frame: ShellFrame) -> bool:
    """Whether bash splits a variable in these words, which zsh leaves whole."""
    variables = frame.state.variables
    return any(
        type(part) is Variable and not part.quoted and _has_gap(variables.get(part.name, NUMBER))
        for word in words
        for part in word.parts
    )


def with_likely_values(word: Word, state: State) -> list[Word]:
    """`word` with what a lone variable or array in it probably holds, if that was noted."""
    found = [part for part in word.parts if not isinstance(part, Text)]
    if len(found) != 1 or not isinstance(part := found[0], Variable) or part.operator.strip():
        return [word]
    items, index = likely(part.name, state), part.subscript.source if part.subscript else "0"
    if index not in ("@", "*"):
        items = items[int(index) :][:1] if index.isdecimal() and len(index) < 5 else []
    return [
        Word(tuple(Text(item, True) if each is part else each for each in word.parts), word.source)
        for item in items
    ] or [word]


def _join(pieces: list[Piece]) -> Value:
    values = [piece.value for piece in pieces]
    text, origin = "".join(value.text for value in values), origin_of(values)
    if any(value.commit for value in values) and _is_revision(values):
        return Value(text, False, many=True, origin=origin, commit=True)
    loose = [p.value for p in pieces if p.splits and not p.value.number and p.value.text != "$PWD"]
    many = bool(loose) or any(value.many for value in values)
    if all(value.known for value in values):
        return Value(text, True, _pattern(pieces), many, origin=origin)
    prefix = ""
    for piece in pieces:
        value = piece.value
        if not value.exact or _pattern([piece]):
            prefix += re.split(r"[*?[]", value.text)[0] if value.known else value.prefix
            break
        prefix += value.text
    globbed = any(p.globs and p.value.known and _pattern([p]) for p in pieces)
    # A word that splits may give a second word, which can start with anything.
    splits = bool(loose) or any(value.many and not value.number for value in values)
    number = all(v.number or (v.exact and (v.text.isdecimal() or not v.text)) for v in values)
    places = _places(pieces)
    return Value(
        text, False, None, many or globbed, "" if splits else prefix, number, origin, places
    )


def _is_revision(values: list[Value]) -> bool:
    """Whether commit ids and the text about them make a word such as `$base..HEAD`."""
    text = "".join("" if v.commit else v.text if v.exact else " " for v in values)
    return (
        re.fullmatch(r"(?:HEAD|main|master)?(?:[~^]\d*|\.{2,3}(?:HEAD|main|master)?)*", text)
        is not None
    )


def _pattern(pieces: Sequence[Piece]) -> str | None:
    live = "".join(piece.value.text for piece in pieces if piece.globs)
    wild = "*" in live or "?" in live or ("[" in live and "]" in live[live.index("[") :])
    if not wild and not any(piece.value.pattern for piece in pieces):
        return None
    return "".join(
        piece.value.pattern or (piece.value.text if piece.globs else escape(piece.value.text))
        for piece in pieces
    )


def _places(pieces: list[Piece]) -> tuple[ShellPath, ...]:
    """`$PWD/name` lies in the current folder."""
    first, *rest = [piece for piece in pieces if piece.value.text]
    if not rest:
        return first.value.places
    suffix, pattern = "".join(piece.value.text for piece in rest), _pattern(rest)
    if not suffix.startswith(("/", ":")) or not all(piece.value.known for piece in rest):
        return ()
    if any(place.glob or place.whole or place.names is not None for place in first.value.places):
        return ()
    # `$PWD:x` lies beside it. Only a container's mount, which cuts it at the colon, can use that.
    return tuple(
        ShellPath(
            escape(p.path) + pattern if pattern else p.path + suffix,
            bool(pattern),
            unknown=p.unknown or suffix[0] == ":",
        )
        for p in first.value.places
    )


def arithmetic(word: Word, frame: ShellFrame, statement: bool = False) -> Value:
    values = [Value(p.text) if isinstance(p, Text) else evaluate(p, frame) for p in word.parts]
    return calculate(values, word.source, frame, statement)


def calculate(
    values: Sequence[Value], source: str, frame: ShellFrame, statement: bool = False
) -> Value:
    """Bash evaluates a variable's *value* as an expression, and runs any `$(...)` in a subscript
    there. So arithmetic is harmless only on values that are known to be numbers."""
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


def subscript(name: str, word: Word, frame: ShellFrame) -> None:
    if is_keyed(name, frame.state):
        expand_value(word, frame)
    elif word.source not in ("@", "*"):
        arithmetic(word, frame)


def elements(words: Sequence[Word], frame: ShellFrame, name: str | None = None) -> Value:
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


def parameter(part: Variable, frame: ShellFrame) -> Value:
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
    return unknown(origin=operand.origin if "+" in operator else value.origin | operand.origin)
