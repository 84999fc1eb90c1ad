"""PowerShell's tokens: blanks, strings, variables and bare words."""

from __future__ import annotations

import re
from dataclasses import replace

from agentguard.guards.shell.cursor import LexError, TextCursor
from agentguard.guards.shell.tree import Node, Part, Substitution, Text, Variable, Word, literal
from agentguard.guards.shell.windows.powershell import parts

DASHES = "\\-\u2013\u2014\u2015"
SINGLE = "'\u2018\u2019\u201a\u201b"
DOUBLE = '"\u201c\u201d\u201e'
SPACES = " \t\f\v\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
ENDS_WORD = rf"{SPACES}\r\n{{}}();,|&"

_BLANK = rf"[{SPACES}]+|`\r\n|`[\r\n{SPACES}]|<#(?s:.*?)(?:#>|\Z)|#[^\r\n]*"
BLANKS = re.compile(f"(?:{_BLANK}|(?!))*+")
LINES = re.compile(rf"(?:{_BLANK}|[\r\n]|(?!))*+")
_SINGLE_BODY = re.compile(f"((?:[^{SINGLE}]++|[{SINGLE}]{{2}}|(?!))*+)[{SINGLE}]")
_DOUBLED = re.compile(f"[{SINGLE}]([{SINGLE}])")
_HERE = re.compile(rf"@([{SINGLE}{DOUBLE}])[{SPACES}]*(?:\r\n?|\n)")
_HERE_END = {
    quotes: re.compile(rf"(?:\r\n?|\n|(?<=[\r\n]))[{quotes}]@") for quotes in (SINGLE, DOUBLE)
}
_IN_STRING = re.compile(rf"[^`${DOUBLE}\r\n]+|[\s\S]")
_IN_WORD = re.compile(rf"[^`${SINGLE}{DOUBLE}{ENDS_WORD}<>]+|\$")
_VARIABLE = re.compile(r"\$(?:\{((?:[^`{}]|`.)++)\}|([$^?]|\w(?:[\w?]|:(?!:)|(?!))*+))", re.DOTALL)
_ESCAPE = re.compile(r"`(?:u\{([0-9a-fA-F]{1,5})\}|(.)|\Z)", re.DOTALL)
_ESCAPES = dict(zip("0abfnrtv", "\ufffd\a\b\f\n\r\t\v", strict=True))
_SCOPE = re.compile(r"(?:global|local|script|private|using|variable):")
# PowerShell reads on past `>` in a word, but the writer means a redirect, so it is taken for one.
_MEANT_AS_REDIRECT = re.compile(r">>?(?:[\w./\\:~-]*|\$null)(?=[\s;|)}]|\Z)")


class PowerShellScanner(TextCursor):
    def statements(self, closer: str) -> Node:
        raise NotImplementedError

    def peek(self) -> str:
        """The next character, or NUL at the end."""
        return self.text[self.at : self.at + 1] or "\0"

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.at)

    def accept(self, text: str) -> bool:
        if found := self.text.startswith(text, self.at):
            self.at += len(text)
        return found

    def expect(self, text: str) -> None:
        self.take(LINES)
        if not self.accept(text):
            raise LexError(f"`{text}` is missing")

    def since(self, start: int) -> str:
        return self.text[start : self.at].strip()

    def string(self) -> Word | None:
        start = self.at
        if here := self.take(_HERE):
            found = self._here_string(here[1])
        elif self.peek() in SINGLE + DOUBLE:
            found = self._quoted()
        else:
            return None
        return Word((Text("", True), *found), self.since(start))

    def _quoted(self) -> list[Part]:
        self.at += 1
        if self.text[self.at - 1] in DOUBLE:
            return self._expandable(None)
        if not (body := self.take(_SINGLE_BODY)):
            raise self._unclosed()
        return [Text(_DOUBLED.sub(r"\1", body[1]), True)]

    def _unclosed(self) -> LexError:
        self.at = len(self.text)
        return LexError("a string is not closed")

    def _here_string(self, quote: str) -> list[Part]:
        end = _HERE_END[SINGLE if quote in SINGLE else DOUBLE].search(self.text, self.at)
        if not end:
            raise self._unclosed()
        body = self.text[self.at : end.start()]
        found: list[Part] = [Text(body, True)] if quote in SINGLE else self._expandable(end.start())
        if self.at > end.start() or (quote in DOUBLE and re.search(r"`[\r\n]*\Z", body[-3:])):
            raise LexError("it is not plain where a here-string ends")
        self.at = end.end()
        return found

    def _expandable(self, end: int | None) -> list[Part]:
        """The inside of a string, up to `end` or else to its closing quote."""
        found: list[Part] = []
        while end is None or self.at < end:
            if end is None and self.peek() in DOUBLE:
                self.at += 1
                if self.peek() not in DOUBLE:
                    break
            elif part := self._expansion(True):
                found.append(part)
                continue
            if not (plain := self.take(_IN_STRING)):
                raise self._unclosed()
            found.append(Text(plain[0], True))
        return found

    def _expansion(self, quoted: bool) -> Part | None:
        if escape := self.take(_ESCAPE):
            char = chr(int(escape[1], 16)) if escape[1] else escape[2] or "`"
            return Text(_ESCAPES.get(char, char) if escape[2] else char, True)
        start = self.at
        if not self.accept("$("):
            variable = self.variable()
            return variable and replace(variable, quoted=quoted)
        body = self.statements(")")
        # PowerShell finds the end by counting parentheses, even those in strings and comments,
        # and takes two quotes for one. Where that could change the reading, there is none.
        source, depth = self.text[start + 1 : self.at], 0
        for found in re.finditer(rf"[()]|[`{DOUBLE}][{DOUBLE}]", source):
            depth += {"(": 1, ")": -1}.get(found[0], 0)
            if len(found[0]) == 2 or (depth == 0) != (found.end() == len(source)):
                raise LexError("it is not plain where `$(` ends")
        return Substitution(body, quoted, parts.GROUP)

    def variable(self) -> Variable | Substitution | None:
        if not (found := self.take(_VARIABLE)):
            if self.text.startswith("${", self.at):
                raise self._unclosed()
            return None
        name = re.sub("`(.)", r"\1", found[1] or found[2])
        if scope := _SCOPE.match(name.lower()):
            name = name[scope.end() :]
        if ":" in name and not name.lower().startswith("env:"):
            # `${C:\a.txt}` is the content of a file.
            (part,) = parts.invocation("Get-Content", [literal(name)], found[0]).parts
            assert isinstance(part, Substitution)
            return part
        return Variable(name.lower())

    def bare(self) -> Word:
        """A word in a command, which may have quoted and expanded pieces."""
        start = self.at
        found: list[Part] = []
        while True:
            if self.peek() in SINGLE + DOUBLE:
                found += [Text("", True), *self._quoted()]
            elif self.text.startswith(("`\n", "`\r"), self.at):
                raise LexError("a backtick joins two lines in the middle of a word")
            elif part := self._expansion(False):
                found.append(part)
            elif plain := self.take(_IN_WORD):
                found.append(Text(plain[0]))
            elif not found:
                raise LexError(
                    f"`{self.peek()}` is out of place" if self.peek() != "\0" else "it ends early"
                )
            elif self.peek() in "<>" and not self.sees(_MEANT_AS_REDIRECT):
                raise LexError("`<` or `>` is in the middle of a word")
            else:
                return Word(tuple(found), self.text[start : self.at])
