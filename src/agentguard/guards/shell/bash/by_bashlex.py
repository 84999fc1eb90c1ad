"""bashlex's reading, lowered to our tree. The only module that imports bashlex, which is GPL."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import bashlex

from agentguard.guards.shell.bash.token_coverage import (
    ALL_PARAMETERS,
    ParserMismatch,
    TokenCoverage,
    literal_name,
)
from agentguard.guards.shell.tree import (
    Block,
    Branch,
    FunctionDefinition,
    LoopStatement,
    Node,
    assemble,
)

# bashlex reads one line at a time, and can stop early without a word. A group is read whole.
_OPEN = "{\n"


def read(coverage: TokenCoverage) -> Node:
    text = f"{_OPEN}{coverage.masked}}}"
    try:
        root = bashlex.parsesingle(text, expansionlimit=-1)
    except Exception as error:  # It reports what it cannot parse in many ways.
        raise ParserMismatch from error
    if root.kind != "compound" or root.pos != (0, len(text)) or len(root.list) != 3:
        raise ParserMismatch
    return _BashlexTree(coverage).script(root.list[1])


def _span(node: Any) -> tuple[int, int]:
    return node.pos[0] - len(_OPEN), node.pos[1] - len(_OPEN)


class _BashlexTree:
    def __init__(self, coverage: TokenCoverage) -> None:
        self.coverage = coverage

    def script(self, node: Any) -> Node:
        return assemble(self._items(node))

    def _items(self, node: Any) -> Iterator[Node | str]:
        if node.kind in ("list", "pipeline"):
            for part in node.parts:
                yield from self._items(part)
        elif node.kind in ("operator", "pipe", "reservedword"):
            yield self._mark(node)
        elif node.kind == "command":
            yield self.coverage.command([_span(part) for part in node.parts])
        elif node.kind == "compound":
            yield self._compound(node)
        elif node.kind == "function":
            for part in node.parts:
                if part.kind == "reservedword":
                    self._mark(part)
            name = literal_name(self.coverage.word(*_span(node.name)))
            yield FunctionDefinition(name, self._compound(node.body))
        else:
            raise ParserMismatch

    def _mark(self, node: Any) -> str:
        return self.coverage.mark(*_span(node))

    def _compound(self, node: Any) -> Node:
        first = node.list[0]
        if first.kind == "reservedword":
            subshell = self._mark(first) == "("
            lowered: Node = Block((self.script(node.list[1]),), subshell=subshell)
            self._mark(node.list[2])
        else:
            lowered = self._control(first)
        return self.coverage.redirected(lowered, _span(node.list[-1])[1])

    def _control(self, node: Any) -> Node:
        words, bodies, marks = [], [], []
        parts = list(reversed(node.parts))
        while parts:
            part = parts.pop()
            # Each `elif` after the first comes wrapped in a keyword.
            if part.kind == "reservedword" and isinstance(part.word, list):
                parts += reversed(part.word)
            elif part.kind in ("reservedword", "operator"):
                marks.append(self._mark(part))
            elif part.kind == "word":
                words.append(self.coverage.word(*_span(part)))
            else:
                bodies.append(self.script(part))
        if node.kind == "if":
            arms = tuple(zip(bodies[::2], bodies[1::2], strict=False))
            return Branch(arms, bodies[-1] if len(bodies) % 2 else None)
        if node.kind == "for":
            items = tuple(words[1:]) if "in" in marks else ALL_PARAMETERS
            return LoopStatement(bodies[0], literal_name(words[0]), items)
        return LoopStatement(bodies[1], condition=bodies[0])
