"""How PowerShell's expressions are put in terms of the common tree and its values."""

from __future__ import annotations

from collections.abc import Iterable

from agentguard.guards.shell import state
from agentguard.guards.shell.state import Value
from agentguard.guards.shell.tree import (
    Command,
    Computed,
    Node,
    Part,
    Substitution,
    Text,
    Word,
    literal,
)

# Further origins of a value.
FILES = 1 << 8
"""It may be a file object, which a cmdlet opens where it would only look at text."""
CODE = 1 << 9
"""It may be a script block whose text was not seen."""
SHADOW_COPIES = 1 << 10

GROUP, BLOCK = "(", "{"
"""The forms of a `Substitution`. Neither is a subshell."""


class ParameterName(Text):
    """`-Name` or `-Name:`. Only a bare word can be one, never a string or a variable."""


class Items(Computed):
    """`a, b`."""


class Table(Computed):
    """`@{ key = value }`, as keys and values in turn."""


class Splat(Computed):
    """`@name`."""


class Sum(Computed):
    """`a + b`."""


class Member(Computed):
    """`object.name`."""


class Parameter(Value):
    """The value of a `ParameterName`."""


class Several(Value):
    """An array, or with `keyed` a hash table, whose items are known one by one."""

    items: tuple[Value, ...] = ()
    keyed = False


class Further(Value):
    """An argument that is one more item of the array that the argument before it began."""


NUMBER = Computed(arithmetic=True)
FALSE = Value("False")
_BLOCK_MARK = "{\0"  # No script can spell it.


def block_value(output: Value) -> Value:
    return Value("{...}", False, prefix=_BLOCK_MARK, origin=output.origin, places=output.places)


def is_block(value: Value) -> bool:
    return value.prefix == _BLOCK_MARK


def items_of(value: Value) -> tuple[Value, ...]:
    return (
        value.items if isinstance(value, Several) and value.items and not value.keyed else (value,)
    )


def without(value: Value, origins: int) -> Value:
    return value._replace(origin=value.origin & ~origins) if value.origin & origins else value


def several(values: Iterable[Value], *, keyed: bool = False) -> Value:
    items = tuple(values)
    origin = state.origin_of(items)
    found = Several(",".join(item.text for item in items)[: state.MAX_VALUE], False, origin=origin)
    found.items, found.keyed = items if len(items) <= 256 else (), keyed
    return found


def word(part: Part, source: str = "...") -> Word:
    return Word((part,), source)


def group(body: Node, source: str = "...") -> Word:
    return word(Substitution(body, form=GROUP), source)


def invocation(name: str, arguments: Iterable[Word], source: str) -> Word:
    """A call of a method or a cmdlet, as an expression."""
    return group(Command((literal(name), *arguments), source), source)
