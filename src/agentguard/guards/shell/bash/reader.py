"""Reading bash: the shortcut for plain commands, and the two parsers for all the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from agentguard.guards.shell.bash.ledger import IN_COMMAND, Ledger, Misread, command
from agentguard.guards.shell.bash.tokens import Lexer
from agentguard.guards.shell.bash.words import Unclear
from agentguard.guards.shell.tree import Block, Command, Evaluate, Node, Unreadable, Word, assemble

_JOINERS = ("|", "&&", "||")


def read(text: str, parser: str, *, shortcut: bool = True) -> Node:
    parse = partial(_parse, parser=parser, shortcut=shortcut)
    # A shell may drop a NUL, or stop at it.
    lexer = Lexer(text.replace("\0", ""), 0, parse)
    try:
        lexer.scan()
        if "\0" in text:
            raise Unclear("it holds a NUL character")
    except Unclear as error:
        # Bash runs the lines that come before an error.
        return Block((Unreadable(text, str(error)), _loose(lexer)))
    return parse(lexer)


def _parse(lexer: Lexer, parser: str, shortcut: bool) -> Node:
    if (shortcut and is_plain(lexer)) or all(token.value == "\n" for token in lexer.tokens):
        return _loose(lexer)
    from agentguard.guards.shell.bash import by_tree_sitter

    readers: list[Callable[[Ledger], Node | None]] = [by_tree_sitter.read]
    if parser == "both" and not lexer.beyond_bashlex:
        from agentguard.guards.shell.bash import by_bashlex

        readers.insert(0, by_bashlex.read)
    ledger, readings, misread = Ledger(lexer.text, lexer.tokens), [], False
    for reader in readers:
        ledger.restart()
        try:
            if (reading := reader(ledger)) is not None:
                ledger.close()
                readings.append(reading)
        except Misread:
            misread = True
    if readings and not misread and readings[0] == readings[-1]:
        return readings[0]
    why = "the parsers disagree about it" if readings else "it is not bash that can be parsed"
    source = lexer.text[lexer.tokens[0].start : lexer.tokens[-1].end]
    return Block((Unreadable(source, why), *(readings or [_loose(lexer)])))


def is_plain(lexer: Lexer) -> bool:
    """Whether it is only literal words and redirects, in well-formed pipes and lists."""
    if lexer.expands or lexer.beyond_bashlex:
        return False
    last = ";"
    for token in lexer.tokens:
        if token.kind in IN_COMMAND:
            last = ""
        elif token.value == "\n":
            last = last or ";"
        elif token.kind == "operator" and not last and token.value in (*_JOINERS, ";", "&"):
            last = str(token.value)
        else:
            return False
    return last not in _JOINERS


def _loose(lexer: Lexer) -> Node:
    """The commands among the tokens. For plain text this is the whole reading. For text that
    cannot be parsed, it is enough to find what is destructive."""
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
