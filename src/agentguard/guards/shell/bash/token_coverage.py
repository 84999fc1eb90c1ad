"""The text that the parsers are given, and the account of which tokens their reading covers."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from agentguard.guards.shell.bash.tokens import BashToken
from agentguard.guards.shell.tree import Block, Command, Node, Redirect, Variable, Word

IN_COMMAND = ("word", "assignment", "redirect")
ALL_PARAMETERS = (Word((Variable("@", True),), '"$@"'),)


class ParserMismatch(Exception):
    """bashlex rejects the text, or a parser's reading does not fit the tokens."""


def command(text: str, tokens: Sequence[BashToken]) -> Command:
    found: dict[str, list[Any]] = {"word": [], "assignment": [], "redirect": []}
    for token in tokens:
        found[token.kind].append(token.value)
    source = text[tokens[0].start : tokens[-1].end]
    return Command(
        tuple(found["word"]), source, tuple(found["redirect"]), tuple(found["assignment"])
    )


class TokenCoverage:
    """Offsets are into `masked`. A reading must take each token once, and whole."""

    def __init__(self, text: str, tokens: list[BashToken]) -> None:
        self.text, self.tokens = text, tokens
        self.starts: list[int] = []
        offset = 0
        for token in tokens:
            self.starts.append(offset)
            offset += len(token.masked) + 1
        # To bash these are all letters. As ASCII, they keep byte and character offsets equal.
        self.masked = re.sub(r"[^\t\n -~]", "_", " ".join(t.masked for t in tokens)) + "\n"
        self.taken = [False] * len(tokens)

    def restart(self) -> None:
        self.taken = [False] * len(self.tokens)

    def index(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def take(self, start: int, end: int, kind: str) -> Any:
        """The value of the token that spans exactly these offsets."""
        at = self.index(start)
        token = self.tokens[at]
        exact = (start, end) == (self.starts[at], self.starts[at] + len(token.masked))
        if not exact or self.taken[at] or token.kind != kind:
            raise ParserMismatch
        self.taken[at] = True
        return token.value

    def word(self, start: int, end: int) -> Word:
        word: Word = self.take(start, end, "word")
        return word

    def mark(self, start: int, end: int) -> str:
        """Take a keyword or an operator. The ends of commands all come back as `;`."""
        token = self.tokens[self.index(start)]
        if self.masked[start:end] in (";", "\n"):
            return ";"
        return str(self.take(start, end, "keyword" if token.kind == "keyword" else "operator"))

    def command(self, spans: Sequence[tuple[int, int]]) -> Command:
        """The simple command in which the parser found words and redirects at `spans`."""
        first = last = self.index(spans[0][0])
        while last < len(self.tokens) and self.tokens[last].kind in IN_COMMAND:
            if self.taken[last]:
                raise ParserMismatch
            self.taken[last] = True
            last += 1
        for start, end in spans:
            at, to = self.index(start), self.index(end - 1)
            whole = start == self.starts[at] and end == self.starts[to] + len(
                self.tokens[to].masked
            )
            if not whole or to >= last or (to != at and self.tokens[at].kind != "redirect"):
                raise ParserMismatch
        return command(self.text, self.tokens[first:last])

    def redirected(self, node: Node, end: int) -> Node:
        """`node`, a compound command that ends at `end`, with the redirects that follow it."""
        at = self.index(end - 1) + 1
        redirects: list[Redirect] = []
        while at < len(self.tokens) and self.tokens[at].kind == "redirect" and not self.taken[at]:
            start = self.starts[at]
            redirects.append(self.take(start, start + len(self.tokens[at].masked), "redirect"))
            at += 1
        return Block((node,), tuple(redirects)) if redirects else node

    def close(self) -> None:
        for token, taken in zip(self.tokens, self.taken, strict=True):
            if not taken and not (token.kind == "operator" and token.value in (";", "\n")):
                raise ParserMismatch


def literal_name(word: Word) -> str:
    """The name of a function or a loop's variable, which bash does not expand."""
    if not re.fullmatch(r"[\w:.+@%/-]+", word.source):
        raise ParserMismatch
    return word.source
