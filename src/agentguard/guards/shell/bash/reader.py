"""Reading bash: a single command of literal words needs no parser, and all the rest needs two.

The parsers are imported on first use. bashlex takes over 100 ms to load, and may be uninstalled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from agentguard.guards.shell.bash.token_coverage import (
    IN_COMMAND,
    ParserMismatch,
    TokenCoverage,
    command,
)
from agentguard.guards.shell.bash.tokens import Lexer, literal_command
from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.tree import Block, Command, Evaluate, Node, Unreadable, Word, assemble

_JOINERS = ("|", "&&", "||")


def read(text: str, parser: str) -> Node:
    if single := literal_command(text):
        return single
    parse = partial(_parse, parser=parser)
    # A shell may drop a NUL, or stop at it.
    lexer = Lexer(text.replace("\0", ""), 0, parse)
    try:
        lexer.scan()
        if "\0" in text:
            raise LexError("it holds a NUL character")
    except LexError as error:
        # Bash runs the lines that come before an error.
        return Block((Unreadable(text, str(error)), _loose(lexer)))
    return parse(lexer)


def _parse(lexer: Lexer, parser: str) -> Node:
    if all(token.value == "\n" for token in lexer.tokens):
        return _loose(lexer)
    from agentguard.guards.shell.bash import by_tree_sitter

    readers: list[Callable[[TokenCoverage], Node | None]] = [by_tree_sitter.read]
    if parser == "both" and not lexer.beyond_bashlex:
        from agentguard.guards.shell.bash import by_bashlex

        readers.insert(0, by_bashlex.read)
    coverage, readings, misread = TokenCoverage(lexer.text, lexer.tokens), [], False
    for reader in readers:
        coverage.restart()
        try:
            if (reading := reader(coverage)) is not None:
                coverage.close()
                readings.append(reading)
        except ParserMismatch:
            misread = True
    if readings and not misread and readings[0] == readings[-1]:
        return readings[0]
    why = "the parsers disagree about it" if readings else "it is not bash that can be parsed"
    source = lexer.text[lexer.tokens[0].start : lexer.tokens[-1].end]
    return Block((Unreadable(source, why), *(readings or [_loose(lexer)])))


def _loose(lexer: Lexer) -> Node:
    """The commands among the tokens of text that cannot be parsed, to find what is destructive."""
    return assemble(_items(lexer))


def _items(lexer: Lexer) -> Iterator[Node | str]:
    last = ";"
    for in_command, group in groupby(lexer.tokens, lambda token: token.kind in IN_COMMAND):
        if in_command:
            last = ""
            yield command(lexer.text, list(group))
            continue
        for token in group:
            if isinstance(token.value, Word):
                yield Evaluate((token.value,))
            elif isinstance(token.value, tuple):
                yield Command(token.value, lexer.text[token.start : token.end])
            if token.value != "\n" or last not in _JOINERS:
                last = str(token.value) if token.value in (*_JOINERS, "&") else ";"
                yield last
