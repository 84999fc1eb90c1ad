"""Splitting a command's text into words. cmd's own commands and programs do it differently."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from agentguard.guards.shell.launchers import without_outer_quotes
from agentguard.guards.shell.tree import Part, Text, Variable, Word

HOLE = "\0"
"""Stands in the text for each variable."""

_BUILT_IN_NAMES = """
assoc break call cd chdir cls color copy date del dir echo endlocal erase exit ftype goto md
mkdir mklink move path pause popd prompt pushd rd ren rename rmdir set setlocal shift start time
title type ver verify vol
"""
BUILT_IN = frozenset(_BUILT_IN_NAMES.split())
_NAME = re.compile(r'(?:"[^"]*"?|[^ \t,;="])+')
_GLUED = re.compile(
    r"(?i)echo(?=[:(]|\.$)|(?:cd|chdir)(?=\.\.|\\)|\w[\w.-]*(?=/)|[^/]*\.(?:exe|com)\"?(?=/)"
    r'|[a-z]+(?=")'
)
_SWITCHES_AFTER = re.compile(r"(?i)(?<=[^/])(?:/[a-z]){1,8}$")
_PROGRAM_PIECE = re.compile(r'(\\+)("?)|("")|(")|([ \t]+)|([^\\" \t]+)')
_COMMAND_SWITCH = re.compile(r"(?i)[ \t]*((?:/[^/ck\s][^/\s]*[ \t]*){0,8}?)(/[ckr])[ \t]*")


class Splitter:
    def __init__(self, variables: list[Variable]) -> None:
        self._variables = iter(variables)

    def command(self, text: str) -> list[Word]:
        text = text.lstrip(" \t,;=")
        if not (found := _NAME.match(text)):
            return []
        glued = _GLUED.match(found[0])
        if glued and found[0][glued.end()] == '"' and glued[0].lower() not in BUILT_IN:
            glued = None
        head = (glued or found)[0]
        name, rest = head.lower().replace('"', ""), text[len(head) :]
        words = [self.word(head)]
        if name in ("echo", "set", "title"):
            rest = rest[1:] if name == "echo" else rest.lstrip(" \t")
            return [*words, self._whole(rest)] if rest.strip() else words
        if name in ("cd", "chdir", "pushd") and (path := re.match(r"(?i)\s*(/d\b)?\s*(.+)", rest)):
            # These take a path with spaces even without quotes.
            return words + [self.word(p.strip()) for p in path.groups() if p and p.strip()]
        is_cmd = re.search(r"(?:^|[\\/])cmd(?:\.exe)?$", name) or name == HOLE
        if is_cmd and (switch := _COMMAND_SWITCH.match(rest)):
            words += [self.word(text) for text in (*switch[1].split(), switch[2])]
            return [*words, self._whole(without_outer_quotes(rest[switch.end() :]))]
        if name in ("start", "call"):
            return [*words, self._whole(rest.strip())]
        if name in BUILT_IN:
            return words + self.plain(rest)
        return words + list(self._for_program(rest.lstrip(",;=")))

    def plain(self, text: str) -> list[Word]:
        """As cmd's own commands split it: also at `,`, `;` and `=`, and before switches."""
        found = []
        for word in _NAME.findall(text):
            if switches := _SWITCHES_AFTER.search(word):
                found += [word[: switches.start()], switches[0]]
            else:
                found.append(word)
        return [self.word(word) for word in found]

    def word(self, text: str) -> Word:
        pieces = [(piece, at % 2 == 1) for at, piece in enumerate(text.split('"'))]
        return self._build(pieces)

    def _whole(self, text: str) -> Word:
        return self._build([(text, True)])

    def _for_program(self, text: str) -> Iterator[Word]:
        """As the C runtime splits it, where a backslash escapes a quote."""
        pieces: list[tuple[str, bool]] = []
        inside = False
        for found in _PROGRAM_PIECE.finditer(text):
            slashes, escaped, pair, quote, space, plain = found.groups()
            if space and not inside:
                if pieces:
                    yield self._build(pieces)
                pieces = []
            elif escaped:
                pieces.append(("\\" * (len(slashes) // 2) + '"' * (len(slashes) % 2), True))
                inside ^= len(slashes) % 2 == 0
            elif pair or quote:
                pieces.append(('"' if pair and inside else "", True))
                inside ^= not pair
            else:
                pieces.append((slashes or space or plain, inside))
        if pieces:
            yield self._build(pieces)

    def _build(self, pieces: list[tuple[str, bool]]) -> Word:
        parts: list[Part] = []
        for piece, quoted in pieces:
            for at, text in enumerate(piece.split(HOLE)):
                if at:
                    parts.append(replace(next(self._variables), quoted=quoted))
                if text:
                    parts.append(Text(text, quoted))
        source = "".join(
            part.text if isinstance(part, Text) else f"%{part.name}%"
            for part in parts
            if isinstance(part, Text | Variable)
        )
        return Word(tuple(parts), source)
