"""The small tree that every reader produces, whatever the shell and the parser."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from agentguard.core.errors import InputTooLarge

MAX_BYTES = 256 * 1024
MAX_DEPTH = 64


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputTooLarge(f"The command is nested past the limit of {MAX_DEPTH} levels.")


@dataclass(slots=True)
class Text:
    """Literal characters, with quotes and escapes already removed."""

    text: str
    quoted: bool = False


@dataclass(slots=True)
class Variable:
    """`$name`. The other fields hold bash's `${name[subscript]operator operand}`."""

    name: str
    quoted: bool = False
    subscript: Word | None = None
    operator: str = ""
    operand: Word | None = None


@dataclass(slots=True)
class Substitution:
    """Commands inside a word. `form` is `$(` for their output, `<(` or `>(` for a pipe's name."""

    body: Node
    quoted: bool = False
    form: str = "$("


@dataclass(slots=True)
class Computed:
    """A value that is not worked out. The words that it is made from are still looked into."""

    inputs: tuple[Word, ...] = ()
    quoted: bool = False
    arithmetic: bool = False
    statement: bool = False
    """It is a command of its own, `((...))`, and so is sure to be evaluated when reached."""


Part: TypeAlias = Text | Variable | Substitution | Computed


@dataclass(slots=True)
class Word:
    parts: tuple[Part, ...]
    source: str


def literal(text: str) -> Word:
    return Word((Text(text, True),), text)


@dataclass(slots=True)
class Redirect:
    """`operator` is `<`, `>`, `<>`, `<&`, `>&`, or `<<` when `target` is the input itself."""

    operator: str
    target: Word
    descriptor: str = ""


@dataclass(slots=True)
class Assignment:
    """`name=value`. An array has any number of `values`."""

    name: str
    values: tuple[Word, ...]
    subscript: Word | None = None
    append: bool = False
    array: bool = False


@dataclass(slots=True)
class Command:
    """A simple command. With no `words`, its assignments stay in the shell."""

    words: tuple[Word, ...]
    source: str
    redirects: tuple[Redirect, ...] = ()
    assignments: tuple[Assignment, ...] = ()


@dataclass(slots=True)
class Pipeline:
    stages: tuple[Node, ...]
    negated: bool = False


@dataclass(slots=True)
class AndOrList:
    """`first && second || third`."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


@dataclass(slots=True)
class Block:
    """Commands in order. A `subshell` keeps its variables and folder to itself."""

    body: tuple[Node, ...]
    redirects: tuple[Redirect, ...] = ()
    subshell: bool = False


@dataclass(slots=True)
class Branch:
    """The body of the first arm whose condition holds, or else `otherwise`."""

    arms: tuple[tuple[Node, Node], ...]
    otherwise: Node | None = None


@dataclass(slots=True)
class LoopStatement:
    """A body that runs any number of times, with `variable` set to each of `items` if named."""

    body: Node
    variable: str | None = None
    items: tuple[Word, ...] = ()
    condition: Node | None = None


@dataclass(slots=True)
class FunctionDefinition:
    name: str
    body: Node


@dataclass(slots=True)
class Evaluate:
    """Words that are expanded but not run, such as the subject of a `case`."""

    words: tuple[Word, ...]


@dataclass(slots=True)
class Unreadable:
    """Text that is not understood. `why` completes "The command cannot be read: ..."."""

    source: str
    why: str


Node: TypeAlias = (
    Command
    | Pipeline
    | AndOrList
    | Block
    | Branch
    | LoopStatement
    | FunctionDefinition
    | Evaluate
    | Unreadable
)


def assemble(items: Iterable[Node | str]) -> Node:
    """Group commands and the operators between them: `!`, `|`, `&&`, `||`, `;` and `&`."""
    body: list[Node] = []
    links: list[tuple[str, Node]] = []
    stages: list[Node] = []
    joiner, negated = "", False
    for item in (*items, ";"):
        if not isinstance(item, str):
            stages.append(item)
        elif item == "!":
            negated = not negated
        elif item != "|" and stages:
            alone = len(stages) == 1 and not negated
            links.append((joiner, stages[0] if alone else Pipeline(tuple(stages), negated)))
            stages, joiner, negated = [], item, False
            if item in (";", "&"):
                node = links[0][1] if len(links) == 1 else AndOrList(links[0][1], tuple(links[1:]))
                body.append(Block((node,), subshell=True) if item == "&" else node)
                links = []
    if links:
        body.append(AndOrList(links[0][1], tuple(links[1:])))
    return body[0] if len(body) == 1 else Block(tuple(body))
