"""tree-sitter's reading, lowered to our tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import tree_sitter
import tree_sitter_bash

from agentguard.guards.shell.bash.token_coverage import (
    ALL_PARAMETERS,
    ParserMismatch,
    TokenCoverage,
    literal_name,
)
from agentguard.guards.shell.tree import (
    Block,
    Branch,
    Command,
    Computed,
    Evaluate,
    FunctionDefinition,
    LoopStatement,
    Node,
    Part,
    Text,
    Word,
    assemble,
)

_LANGUAGE = tree_sitter.Language(tree_sitter_bash.language())
_SEQUENCES = ("list", "pipeline", "negated_command", "redirected_statement")
_COMMANDS = ("command", "declaration_command", "unset_command", "variable_assignments")
_REDIRECTS = ("file_redirect", "herestring_redirect")
_UNDECIDED = Evaluate(())


def read(coverage: TokenCoverage) -> Node | None:
    """None if tree-sitter cannot parse the text. bashlex's reading then stands alone."""
    root = tree_sitter.Parser(_LANGUAGE).parse(coverage.masked.encode()).root_node
    return None if root.has_error else _TreeSitterTree(coverage).script(root.children)


def _span(node: tree_sitter.Node) -> tuple[int, int]:
    return node.start_byte, node.end_byte


def _arithmetic(expression: Word) -> Node:
    part = Computed((expression,), arithmetic=True, statement=True)
    return Evaluate((Word((part,), expression.source),))


class _TreeSitterTree:
    def __init__(self, coverage: TokenCoverage) -> None:
        self.coverage = coverage

    def script(self, nodes: Sequence[tree_sitter.Node]) -> Node:
        return assemble(self._items(nodes))

    def _items(self, nodes: Sequence[tree_sitter.Node]) -> Iterator[Node | str]:
        """Commands and operators in order: tree-sitter's own grouping of them is not bash's."""
        coverage, pending, joined = self.coverage, list(reversed(nodes)), True
        while pending:
            node = pending.pop()
            if node.type in _SEQUENCES:
                pending += reversed(node.children)
            elif not node.is_named:
                mark = self._mark(node)
                yield from (";", mark) if mark == "!" and not joined else (mark,)
                joined = True
            elif node.type not in _REDIRECTS or not coverage.taken[coverage.index(node.start_byte)]:
                if not joined:
                    yield ";"
                yield self._statement(node)
                joined = False

    def _mark(self, node: tree_sitter.Node) -> str:
        return self.coverage.mark(*_span(node))

    def _statement(self, node: tree_sitter.Node) -> Node:
        coverage, kind = self.coverage, node.type
        if kind in _COMMANDS:
            return coverage.command([_span(child) for child in node.children])
        if kind == "variable_assignment" or kind in _REDIRECTS:
            return coverage.command([_span(node)])
        if kind == "function_definition":
            return self._function(node)
        return coverage.redirected(self._compound(node), node.end_byte)

    def _compound(self, node: tree_sitter.Node) -> Node:
        coverage, kind, children = self.coverage, node.type, node.children
        token = coverage.tokens[coverage.index(node.start_byte)]
        if token.kind == "test":
            return Command(
                coverage.take(*_span(node), "test"), coverage.text[token.start : token.end]
            )
        if token.kind == "arithmetic":
            return _arithmetic(coverage.take(*_span(node), "arithmetic"))
        if kind in ("subshell", "compound_statement"):
            return Block((self._enclosed(node),), subshell=kind == "subshell")
        if kind == "if_statement":
            return self._if(node)
        self._mark(children[0])
        if kind == "while_statement":
            return LoopStatement(
                self._enclosed(children[-1]), condition=self.script(children[1:-1])
            )
        if kind == "for_statement":
            words, marks = self._header(children[1:-1])
            items = tuple(words[1:]) if "in" in marks else ALL_PARAMETERS
            if token.value == "select":
                items = (*items, Word((Computed(),), "$REPLY"))
            return LoopStatement(self._enclosed(children[-1]), literal_name(words[0]), items)
        if kind == "c_style_for_statement":
            return self._counting(children)
        if kind == "case_statement":
            return self._case(children)
        raise ParserMismatch

    def _enclosed(self, node: tree_sitter.Node) -> Node:
        first, *body, last = node.children
        self._mark(first)
        self._mark(last)
        return self.script(body)

    def _header(self, nodes: Sequence[tree_sitter.Node]) -> tuple[list[Word], list[str]]:
        words = [self.coverage.word(*_span(node)) for node in nodes if node.is_named]
        return words, [self._mark(node) for node in nodes if not node.is_named]

    def _function(self, node: tree_sitter.Node) -> Node:
        *header, body = (child for child in node.children if child.type not in _REDIRECTS)
        words, _ = self._header(header)
        return FunctionDefinition(literal_name(words[0]), self._statement(body))

    def _if(self, node: tree_sitter.Node) -> Node:
        groups: list[list[tree_sitter.Node]] = []
        for child in node.children:
            for piece in child.children if child.type.endswith("_clause") else (child,):
                if piece.type in ("if", "then", "elif", "else", "fi"):
                    self._mark(piece)
                    groups.append([])
                else:
                    groups[-1].append(piece)
        bodies = [self.script(group) for group in groups[:-1]]
        arms = tuple(zip(bodies[::2], bodies[1::2], strict=False))
        return Branch(arms, bodies[-1] if len(bodies) % 2 else None)

    def _counting(self, children: Sequence[tree_sitter.Node]) -> Node:
        start = children[1].start_byte
        header: Word = self.coverage.take(start, start + len("((;;))"), "arithmetic")
        clauses: list[list[Part]] = [[]]
        for part in header.parts:
            if isinstance(part, Text) and part.text == ";":
                clauses.append([])
            else:
                clauses[-1].append(part)
        if len(clauses) != 3:
            raise ParserMismatch
        first, test, step = (_arithmetic(Word(tuple(parts), header.source)) for parts in clauses)
        # The step comes first because `continue` reaches it from anywhere in the body.
        condition = Block((Branch(((_UNDECIDED, step),)), test))
        return Block((first, LoopStatement(self._enclosed(children[-1]), condition=condition)))

    def _case(self, children: Sequence[tree_sitter.Node]) -> Node:
        """Any of the arms may run, since `;&` and `;;&` go on to the next."""
        subject, _ = self._header([child for child in children[1:] if child.type != "case_item"])
        body: list[Node] = [Evaluate(tuple(subject))]
        for item in (child.children for child in children if child.type == "case_item"):
            split = next(at for at, child in enumerate(item) if child.type == ")") + 1
            patterns, _ = self._header(item[:split])
            if item[-1].type in (";;", ";&", ";;&"):
                self._mark(item.pop())
            body.append(Branch(((Evaluate(tuple(patterns)), self.script(item[split:])),)))
        return Block(tuple(body))
