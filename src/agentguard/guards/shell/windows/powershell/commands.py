"""PowerShell's pipelines, and the commands in them."""

from __future__ import annotations

import re

from agentguard.guards.shell import tree
from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.tree import Node, Redirect, Substitution, Text, Variable, Word, literal
from agentguard.guards.shell.windows.powershell import parts
from agentguard.guards.shell.windows.powershell.expressions import NUMBER, Expressions
from agentguard.guards.shell.windows.powershell.scanner import (
    BLANKS,
    DASHES,
    DOUBLE,
    ENDS_WORD,
    LINES,
    SINGLE,
    SPACES,
)

_STARTS_EXPRESSION = re.compile(rf"[$(@\[{{,!+{DASHES}{SINGLE}{DOUBLE}]")
_CALL = re.compile(rf"&(?!&)|\.(?=[{SPACES}$({{{SINGLE}{DOUBLE}])")
_ASSIGNS = re.compile(rf"(\?\?|[+*/%{DASHES}])?=")
_PIPE = re.compile(r"\|(?!\|)")
_CHAIN = re.compile(r"&&|\|\|")
_REDIRECT = re.compile(r"([1-6*]?)>(?:(&[12])|>?)")
_PARAMETER = re.compile(
    rf"[{DASHES}]((?:[^\W\d]|\?)[^{ENDS_WORD}.\[:{SINGLE}{DOUBLE}]*+)(:|(?![{SINGLE}{DOUBLE}]))"
)
_SPLAT = re.compile(rf"@(\w+)(?=[{ENDS_WORD}]|\Z)")
_WORD_ENDS = re.compile(rf"[{ENDS_WORD}]|\Z")
_VERBATIM = re.compile(rf'--%(?=[{SPACES}])((?:[^|&\r\n"]|&(?!&)|"[^"\r\n]*"?|(?!))*+)')
_CLOSES = "\0\r\n;|&)}"


class Commands(Expressions):
    def chain(self) -> Node:
        first, rest = self._pipeline(), []
        while found := self.take(_CHAIN):
            self.take(LINES)
            rest.append((found[0], self._pipeline()))
        node = tree.AndOrList(first, tuple(rest)) if rest else first
        return tree.Block((node,), subshell=True) if self.accept("&") else node

    def _pipeline(self) -> Node:
        start = self.at
        if self.sees(_STARTS_EXPRESSION) or self.sees(NUMBER):
            value = self.expression()
            if found := self.take(_ASSIGNS):
                self.descend()
                self.take(LINES)
                assigned = parts.group(self.statement())
                self.depth -= 1
                return self.assignment(value, assigned, self.since(start), bool(found[1]))
            redirects: list[Redirect] = []
            while self.take(BLANKS) and self._redirect(redirects):
                pass
            source = self.since(start)
            more = self._goes_on()
            if not more and not redirects:
                return tree.Evaluate((value,))
            stages: list[Node] = [
                tree.Command((literal("Write-Output"), value), source, tuple(redirects))
            ]
        else:
            stages = [self._command()]
            more = self._goes_on()
        while more:
            stages.append(self._command())
            more = self._goes_on()
        if len(stages) == 1:
            return stages[0]
        return tree.Pipeline(tuple(stages))

    def _goes_on(self) -> bool:
        """Take a pipe, which may stand at the start of the next line."""
        self.take(BLANKS)
        before = self.at
        if self.take(LINES) and self.take(_PIPE):
            self.take(LINES)
            return True
        self.at = before
        return False

    def _command(self) -> Node:
        start = self.at
        if self.take(_CALL):
            self.take(BLANKS)
            words = [self._value()]
        elif self.sees(_STARTS_EXPRESSION):
            raise LexError("only a command can follow a pipe")
        else:
            words = [self.bare()]
        redirects: list[Redirect] = []
        named = True
        end = self.at
        while self.take(BLANKS) and self.peek() not in _CLOSES:
            if verbatim := self.take(_VERBATIM):
                words += _verbatim(verbatim[1])
            elif named and (found := self.take(_PARAMETER)):
                words.append(parts.word(parts.ParameterName(f"-{found[1]}{found[2]}"), found[0]))
            elif splat := self.take(_SPLAT):
                variable = parts.word(Variable(splat[1].lower()))
                words.append(parts.word(parts.Splat((variable,)), splat[0]))
            elif not self._redirect(redirects):
                words.append(self._argument())
                named = named and not re.fullmatch(f"[{DASHES}]{{2}}", words[-1].source)
            end = self.at
        head = words[0].parts[0]
        if isinstance(head, Substitution) and head.form == parts.BLOCK:
            return tree.Block(tuple(tree.Evaluate((word,)) for word in words), tuple(redirects))
        if len(words) == 1 and re.fullmatch(r"(?i)[a-z]:|cd(?:\.\.|\\|~)", words[0].source):
            words = [literal("cd"), literal(re.sub(r"(?i)^cd(?=.)(?!:)", "", words[0].source))]
        return tree.Command(tuple(words), self.text[start:end].strip(), tuple(redirects))

    def _argument(self) -> Word:
        start, found = self.at, [self._value()]
        while True:
            end = self.at
            if not (self.take(BLANKS) and self.accept(",")):
                self.at = end
                break
            self.take(LINES)
            found.append(self._value())
        return (
            found[0]
            if len(found) == 1
            else parts.word(parts.Items(tuple(found)), self.since(start))
        )

    def _value(self) -> Word:
        start = self.at
        if not self.text.startswith("$(", start) and self.variable():
            # `$a.b` is a member of `$a`, but `$a/b` is one word.
            follows = self.text[self.at : self.at + 2]
            is_word = not self.sees(_WORD_ENDS) and not re.match(r"[.\[>]|\?\.", follows)
            self.at = start
            if is_word:
                return self.bare()
        if self.peek() == "@" and not re.match(
            rf"@[({{{SINGLE}{DOUBLE}]", self.text[start : start + 2]
        ):
            raise LexError("`@` is out of place")
        return self.primary() or self.bare()

    def _redirect(self, redirects: list[Redirect]) -> bool:
        if not (found := self.take(_REDIRECT)):
            return False
        if not found[2]:
            self.take(BLANKS)
            target = self._value()
            if target.source.lower() != "$null":
                redirects.append(Redirect(">", target, found[1]))
        return True


def _verbatim(text: str) -> list[Word]:
    """What follows `--%` goes to the program as it stands, but for `%NAME%`."""
    words = []
    for source in re.findall(r'(?:"[^"]*"?|[^\s"])+', text):
        pieces = re.split(r"%(\w+)%", source.replace('"', ""))
        found = [Variable(f"env:{p.lower()}") if at % 2 else Text(p) for at, p in enumerate(pieces)]
        words.append(Word(tuple(found), source))
    if '\\"' in text or '""' in text:
        words.append(parts.group(tree.Unreadable(text, "its quotes are not plain")))
    return words
