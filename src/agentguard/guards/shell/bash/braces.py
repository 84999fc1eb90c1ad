"""Brace expansion: `a{b,c}` and `{1..3}`."""

from __future__ import annotations

import re
from itertools import groupby, pairwise
from typing import TypeAlias

from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.tree import Part, Text, Variable, Word

MAX_WORDS = 256
MAX_LENGTH = 1024

# An unquoted character, or any other part.
_Atom: TypeAlias = str | Part
_RANGE = r"(?:(-?\d{1,9})\.\.(-?\d{1,9})|([a-z])\.\.([a-z])|([A-Z])\.\.([A-Z]))(?:\.\.(-?\d{1,9}))?"


def expand_braces(word: Word) -> list[tuple[Part, ...]]:
    """Raises LexError for too many words, or if one could be a new expansion, as in `{$,}{x}`."""
    atoms: list[_Atom] = []
    for part in word.parts:
        atoms += part.text if isinstance(part, Text) and not part.quoted else [part]
    if "," not in atoms and ".." not in word.source:
        return [word.parts]
    if len(atoms) > MAX_LENGTH:
        raise LexError
    done: list[list[_Atom]] = []
    pending = [atoms]
    while pending:
        current = pending.pop()
        if not (found := _first(current)):
            done.append(current)
            continue
        if "$" in atoms:
            raise LexError
        start, end, choices = found
        pending += ([*current[:start], *c, *current[end + 1 :]] for c in reversed(choices))
        if len(done) + len(pending) > MAX_WORDS:
            raise LexError
    return [_parts(atoms) for atoms in done]


def _first(atoms: list[_Atom]) -> tuple[int, int, list[list[_Atom]]] | None:
    """The leftmost pair of braces that expands, and what it expands to."""
    stack: list[list[int]] = []
    best, passed = None, False
    for at, atom in enumerate(atoms):
        if atom == "{":
            stack.append([at])
        elif atom == "," and stack:
            stack[-1].append(at)
        elif atom == "}" and stack:
            cuts = [*stack.pop(), at]
            if len(cuts) > 2 or (at - cuts[0] < 40 and _range(atoms[cuts[0] + 1 : at])):
                best = cuts if best is None or cuts[0] < best[0] else best
            else:
                passed = True
        elif atom == "}" and passed:
            # Bash looks past a `}` that has no comma before it, so `{a},b}` has two choices.
            raise LexError
    if best is None:
        return None
    choices = [atoms[left + 1 : right] for left, right in pairwise(best)]
    return best[0], best[-1], choices if len(choices) > 1 else _range(choices[0])


def _range(atoms: list[_Atom]) -> list[list[_Atom]]:
    text = "".join(atom if isinstance(atom, str) else " " for atom in atoms)
    if not (found := re.fullmatch(_RANGE, text)):
        if re.fullmatch(r"[-+\w]+\.\.[-+\w]+(?:\.\.[-+\d]+)?", text):
            raise LexError
        return []
    ends = [end for end in found.groups()[:6] if end]
    first, last = (int(end) if found[1] else ord(end) for end in ends)
    step = (abs(int(found[7] or 1)) or 1) * (1 if last >= first else -1)
    numbers = range(first, last + (1 if step > 0 else -1), step)
    if len(numbers) > MAX_WORDS:
        raise LexError
    width = max(map(len, ends)) if any(re.match(r"-?0\d", end) for end in ends) else 0
    return [[*(str(number).zfill(width) if found[1] else chr(number))] for number in numbers]


def _parts(atoms: list[_Atom]) -> tuple[Part, ...]:
    parts: list[Part] = []
    for is_text, group in groupby(atoms, lambda atom: isinstance(atom, str)):
        if not is_text:
            parts += (atom for atom in group if not isinstance(atom, str))
            continue
        text, last = "".join(map(str, group)), parts[-1] if parts else None
        # `$a{b,c}` is `$ab $ac`.
        if (
            isinstance(last, Variable)
            and not (last.quoted or last.operator)
            and re.match(r"\w", text)
        ):
            raise LexError
        parts.append(Text(text))
    return tuple(parts)
