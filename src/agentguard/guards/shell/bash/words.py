"""Scanning one word: its quotes, escapes and expansions.

Both parsers lose substitutions inside words, so none of that is left to them. Each `$(` and
backtick is found here, read as a script of its own, and masked in what the parsers are given.
"""

from __future__ import annotations

import re

from agentguard.guards.shell.bash import zsh
from agentguard.guards.shell.cursor import LexError, TextCursor
from agentguard.guards.shell.tree import (
    Computed,
    Node,
    Part,
    Substitution,
    Text,
    Unreadable,
    Variable,
    Word,
    check_depth,
)

MASK = "${_}"
_ANYTHING = Word((Variable("_", True),), "$_")

_BARE = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
# These are compiled on first use: plain commands need none of them.
_NAME = r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]"
_PARAMETER = r"([#!](?!\}))?([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])"
_OPERATOR = r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|@|:|(?=\})"
_ANSI = r"(?s)\$'((?:[^'\\]|\\.)*+)'"
_ESCAPE = r"(?s)\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|(.))"
_BACKTICKS = r"(?s)`((?:[^`\\]|\\.)*+)`"
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class WordScanner(TextCursor):
    def __init__(self, text: str, depth: int) -> None:
        check_depth(depth)
        self.text, self.at, self.depth = text, 0, depth
        self.masked: list[str] = []
        """The current word as the parsers are to see it."""
        self.expands = False
        self._not_arithmetic: set[int] = set()

    def enclosed(self) -> Node:
        """Read the commands from here up to and past their closing parenthesis."""
        raise NotImplementedError

    def separate(self, text: str) -> Node:
        """Read `text` as a script one level further in."""
        raise NotImplementedError

    def word(self) -> Word:
        """The word that starts here. It has no parts if none does."""
        text, start = self.text, self.at
        parts: list[Part] = []
        while self.at < len(text):
            if found := _BARE.match(text, self.at):
                self.at = found.end()
                self.masked.append(found[0])
                _add(parts, found[0])
            elif not self._special(parts):
                break
        return Word(tuple(parts), text[start : self.at])

    def _special(self, parts: list[Part]) -> bool:
        """Scan whatever is not plain text in an unquoted word. False at the end of the word."""
        text, at = self.text, self.at
        char = text[at]
        if char == "'":
            end = text.find("'", at + 1)
            if end < 0:
                raise LexError("a single quote is not closed")
            parts.append(Text(text[at + 1 : end], True))
            self.masked.append(text[at : end + 1])
            self.at = end + 1
        elif char == '"':
            self._double_quotes(parts)
        elif char == "\\":
            self.at = min(at + 2, len(text))
            if (escaped := text[at + 1 : at + 2] or "\\") != "\n":
                parts.append(Text(escaped, True))
                self.masked.append("\\_" if escaped in " \t" else "\\" + escaped)
        elif char in "$`":
            self._expansion(parts, quoted=False)
        elif char in "<>" and text.startswith("(", at + 1):
            self.at += 2
            parts.append(Substitution(self.enclosed(), True, char + "("))
            self.masked.append(MASK)
            self.expands = True
        else:
            return False
        return True

    def _double_quotes(self, parts: list[Part]) -> None:
        self.at += 1
        self.masked.append('"')
        count = len(parts)
        self.quoted_text(parts, '"')
        if not self.text.startswith('"', self.at):
            raise LexError("a double quote is not closed")
        if len(parts) == count:
            parts.append(Text("", True))
        self.at += 1
        self.masked.append('"')

    def quoted_text(self, parts: list[Part], closer: str) -> None:
        """The inside of double quotes or, with no `closer`, of a here-document."""
        text = self.text
        while self.at < len(text) and (char := text[self.at]) != closer:
            if found := _IN_QUOTES.match(text, self.at):
                self.at = found.end()
                self.masked.append(found[0])
                parts.append(Text(found[0], True))
            elif char in "$`":
                self._expansion(parts, quoted=True, closer=closer)
            elif char == "\\" and (escaped := text[self.at + 1 : self.at + 2]):
                self.at += 2
                if escaped != "\n":
                    self.masked.append(char + escaped)
                    live = escaped in "$`\\" or escaped == closer
                    parts.append(Text(escaped if live else char + escaped, True))
            else:
                self.at += 1
                parts.append(Text(char, True))

    def _expansion(self, parts: list[Part], *, quoted: bool, closer: str = "") -> None:
        following = self.text[self.at + 1 : self.at + 2]
        if self.text[self.at] == "$" and following == '"' and not quoted:
            self.at += 1
            parts.append(doubt('$"', "zsh keeps the `$`, which bash drops"))
            return
        outer, self.masked, start = self.masked, [], self.at
        self.depth += 1
        check_depth(self.depth)
        try:
            part = self._expansion_part(following, quoted, closer)
        finally:
            self.masked, self.depth = outer, self.depth - 1
        parts.append(part)
        if self.text[start] == "$" and following not in ("{", "(", "'"):
            parts += self._as_zsh_reads(part, start)
        self.masked.append("_" if isinstance(part, Text) else MASK)
        self.expands = self.expands or not isinstance(part, Text)

    def _as_zsh_reads(self, part: Part, start: int) -> list[Part]:
        """What to add to a `$name`, or to a lone `$`, so that it holds in zsh too."""
        name = part.name if isinstance(part, Variable) else None
        differs = zsh.after_dollar(self.text, self.at, name)
        if differs == "effect":
            why = "zsh reads it differently from bash. Write `${name}`, or quote the `$`"
            return [doubt(self.text[start : self.at + 2], why)]
        return [Computed((_ANYTHING,), True)] if differs else []

    def _expansion_part(self, following: str, quoted: bool, closer: str) -> Part:
        if self.text[self.at] == "`":
            if not (found := self.take(_BACKTICKS)):
                raise LexError("a backtick is not closed")
            body = re.sub(rf"\\([$`\\{closer}])", r"\1", found[1].replace("\\\n", ""))
            return Substitution(self.separate(body), quoted)
        if following == "'" and not quoted:
            if not (found := self.take(_ANSI)):
                raise LexError("a single quote is not closed")
            # zsh drops the backslash of an escape that it does not know, and has more of them.
            unsure = re.search(r"\\[^abeEfnrtvxuU0-7'\"?]", found[1].replace("\\\\", ""))
            decoded = None if unsure else unescape(found[1])
            return Computed((_ANYTHING,), True) if decoded is None else Text(decoded, True)
        self.at += 1
        if following == "(":
            if expression := self.arithmetic():
                return Computed((expression,), quoted, arithmetic=True)
            self.at += 1
            return Substitution(self.enclosed(), quoted)
        if following == "{":
            return self._parameter(quoted)
        if following == "[":
            raise LexError("`$[...]` is not read: write `$((...))`")
        found = self.take(_NAME)
        if self.take(r"(?:\\\n)+(?=\w)" if found else r"\\\n"):
            raise LexError("a line is continued in the middle of an expansion")
        return Variable(found[0], quoted) if found else Text("$", quoted)

    def arithmetic(self) -> Word | None:
        """The inside of a `((...))` that starts here, if it is one and not two subshells."""
        start = self.at
        if not self.text.startswith("((", start) or start in self._not_arithmetic:
            return None
        self.at += 2
        inside = self.until(")", opener="(", quoted=True)
        if self.take(r"\)"):
            return inside
        self._not_arithmetic.add(start)
        self.at = start
        return None

    def _parameter(self, quoted: bool) -> Variable:
        self.at += 1
        if not (head := self.take(_PARAMETER)):
            raise LexError("a `${...}` has no valid name")
        subscript = self.until("]", opener="[", quoted=True) if self.take(r"\[") else None
        if not (operator := self.take(_OPERATOR)):
            raise LexError("a `${...}` has an operator that is not known")
        if operator[0] == ":" and self.text.startswith(":=", self.at):
            raise LexError("zsh takes `::=` for an assignment")
        operand = self.until("}", quoted=quoted)
        return Variable(head[2], quoted, subscript, (head[1] or "") + " " + operator[0], operand)

    def until(self, closer: str, *, opener: str = "", quoted: bool) -> Word:
        """Everything up to and past `closer`, where spaces and operators are only text."""
        text, start, level = self.text, self.at, 0
        parts: list[Part] = []
        while self.at < len(text):
            char = text[self.at]
            if char == closer and not level:
                self.at += 1
                return Word(tuple(parts), text[start : self.at - 1])
            if char == "'" and quoted:
                # Here single quotes hide a closing bracket, but not a substitution.
                if not (found := self.take(r"'[^'$`\"\\]*'")):
                    raise LexError("single quotes inside an expansion are ambiguous")
                parts.append(Text(found[0], True))
            elif found := self.take(r"\$'((?:\\[rnt])+)'"):
                parts.append(Text(unescape(found[1]) or "", True))
            elif char in "$`":
                self._expansion(parts, quoted=quoted)
            elif (quoted and char in "<>") or not self._special(parts):
                level += (char == opener) - (char == closer)
                check_depth(self.depth + level)
                found = self.take(r"(?s)[\w ]+|.")
                parts.append(Text(found[0] if found else char, quoted))
        raise LexError(f"a closing `{closer}` is missing")


def doubt(source: str, why: str) -> Part:
    """A part that adds no text to its word, but keeps the command from being approved."""
    return Substitution(Unreadable(source, why), True)


def _add(parts: list[Part], text: str) -> None:
    """Unquoted text stays in one piece across a continued line, as `~` and `{a,b}` need."""
    last = parts[-1] if parts else None
    if isinstance(last, Text) and not last.quoted and len(last.text) < 256:
        parts[-1] = Text(last.text + text)
    else:
        parts.append(Text(text))


def unescape(text: str) -> str | None:
    """The value of `$'text'`, or None if it depends on the locale or holds a NUL."""
    pieces: list[str] = []
    end = 0
    for found in re.finditer(_ESCAPE, text):
        if found[5] is None:
            code = int(found[1], 8) if found[1] else int(found[2] or found[3] or found[4], 16)
            if not 0 < code < 128:
                return None
        elif found[5] == "c" or text.startswith("x{", found.start() + 1):
            return None
        meaning = chr(code) if found[5] is None else _LETTERS.get(found[5], found[0])
        pieces += text[end : found.start()], meaning
        end = found.end()
    return "".join(pieces) + text[end:]
