"""The small tree that every reader produces, whatever the shell and the parser."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from agentguard.core.errors import InputTooLarge

# Named tuples are the quickest to define and to build, but mypy does not finish on this many
# that refer to each other. It is shown frozen dataclasses in their place.
if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True)
    class _Record:
        def _replace(self, **changes: Any) -> Self: ...

else:
    _Record = NamedTuple

MAX_BYTES = 256 * 1024
MAX_DEPTH = 64


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputTooLarge(f"The command is nested past the limit of {MAX_DEPTH} levels.")


class Text(_Record):
    """Literal characters, with quotes and escapes already removed."""

    text: str
    quoted: bool = False


class Variable(_Record):
    """`$name`. The other fields hold bash's `${name[subscript]operator operand}`."""

    name: str
    quoted: bool = False
    subscript: Word | None = None
    operator: str = ""
    operand: Word | None = None


class Substitution(_Record):
    """Commands inside a word. `form` is `$(` for their output, `<(` or `>(` for a pipe's name."""

    body: Node
    quoted: bool = False
    form: str = "$("


class Computed(_Record):
    """A value that is not worked out. The words that it is made from are still looked into."""

    inputs: tuple[Word, ...] = ()
    quoted: bool = False
    arithmetic: bool = False
    statement: bool = False
    """It is a command of its own, `((...))`, and so is sure to be evaluated when reached."""


Part: TypeAlias = Text | Variable | Substitution | Computed


class Word(_Record):
    parts: tuple[Part, ...]
    source: str


def literal(text: str) -> Word:
    return Word((Text(text, True),), text)


class Redirect(_Record):
    """`operator` is `<`, `>`, `<>`, `<&`, `>&`, or `<<` when `target` is the input itself."""

    operator: str
    target: Word
    descriptor: str = ""


class Assignment(_Record):
    """`name=value`. An array has any number of `values`."""

    name: str
    values: tuple[Word, ...]
    subscript: Word | None = None
    append: bool = False
    array: bool = False


class Command(_Record):
    """A simple command. With no `words`, its assignments stay in the shell."""

    words: tuple[Word, ...]
    source: str
    redirects: tuple[Redirect, ...] = ()
    assignments: tuple[Assignment, ...] = ()


class Pipeline(_Record):
    stages: tuple[Node, ...]
    negated: bool = False


class Chain(_Record):
    """`first && second || third`."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


class Block(_Record):
    """Commands in order. A `subshell` keeps its variables and folder to itself."""

    body: tuple[Node, ...]
    redirects: tuple[Redirect, ...] = ()
    subshell: bool = False


class Branch(_Record):
    """The body of the first arm whose condition holds, or else `otherwise`."""

    arms: tuple[tuple[Node, Node], ...]
    otherwise: Node | None = None


class Loop(_Record):
    """A body that runs any number of times, with `variable` set to each of `items` if named."""

    body: Node
    variable: str | None = None
    items: tuple[Word, ...] = ()
    condition: Node | None = None


class Function(_Record):
    name: str
    body: Node


class Evaluate(_Record):
    """Words that are expanded but not run, such as the subject of a `case`."""

    words: tuple[Word, ...]


class Unreadable(_Record):
    """Text that is not understood. `why` completes "The command cannot be read: ..."."""

    source: str
    why: str


Node: TypeAlias = (
    Command | Pipeline | Chain | Block | Branch | Loop | Function | Evaluate | Unreadable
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
                node = links[0][1] if len(links) == 1 else Chain(links[0][1], tuple(links[1:]))
                body.append(Block((node,), subshell=True) if item == "&" else node)
                links = []
    if links:
        body.append(Chain(links[0][1], tuple(links[1:])))
    return body[0] if len(body) == 1 else Block(tuple(body))
