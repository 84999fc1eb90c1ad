"""What is known, at one point in a script, of words, variables and the current folder."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from agentguard.guards.shell.surveys.site import Survey

if TYPE_CHECKING:  # Slow to load, and reading a rule does without it.
    from agentguard.guards.shell.tree import FunctionDefinition

# Where a value came from, for the hazards that span several commands.
DOWNLOAD = 1
PROCESSES = 2
# The rest of a script that a shell is reading from its input.
SCRIPT = 4
# An inherited variable that is named like a secret.
ENVIRONMENT = 8

_SECRET_NAME = (
    r"^(?=[A-Z\d_]+$).*(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|(?:_|API)KEY|_PASS|_PAT"
    r"|SALT|_DSN|_AUTH|(?:DATABASE|DB|REDIS|MONGO(?:DB)?|AMQP|WEBHOOK)_UR[LI])(?:_BASE|_\d+)?$"
)

# Past these, a script's state is "not worked out", which keeps each step's cost constant.
MAX_VARIABLES = 128
MAX_FOLDERS = 8
MAX_VALUE = 4096


class ShellPath(NamedTuple):
    """A path that is absolute, or relative to the workspace."""

    path: str
    glob: bool = False
    whole: bool = False
    """It stands for everything under `path`."""
    unknown: bool = False
    names: tuple[str, ...] | None = None
    """It stands for what a search found under `path`: files of these names, where "" is any."""
    shallow: bool = False
    """The search did not go into subfolders."""
    found: Survey | None = None
    """What to look into if the files that it stands for are read."""
    filtered: bool = False
    """Some of what was found may have been dropped on the way."""


class Value(NamedTuple):
    """An expanded word, or what flows through a pipe."""

    text: str
    """The value itself if `known`, and otherwise how the command spells it."""
    known: bool = True
    pattern: str | None = None
    """The word as a glob, if the shell or the program will match it against file names."""
    many: bool = False
    """It may turn out to be several words, or none."""
    prefix: str = ""
    """What a value that is not known is sure to start with."""
    number: bool = False
    origin: int = 0
    places: tuple[ShellPath, ...] = ()
    """The files that a value that is not known can name, as with `{}` in `find`."""
    commit: bool = False
    """It is the ids of git commits, so neither a flag nor a path."""

    @property
    def exact(self) -> bool:
        return self.known and self.pattern is None

    @property
    def may_be_flag(self) -> bool:
        """Whether a word that is not exact could turn out to start with a dash."""
        if self.known:
            return self.pattern is not None and (self.many or self.pattern[0] in "*?[-")
        return not (self.number or self.commit) and self.prefix[:1] in ("", "-")

    def after(self, count: int) -> Value:
        """The value without its first `count` characters."""
        if self.known:
            pattern = self.pattern and self.pattern[count:]
            return self._replace(text=self.text[count:], pattern=pattern or None)
        return self._replace(text=self.text[count:], prefix=self.prefix[count:], places=())

    def guessed(self) -> Value:
        """No longer certain. The text is kept, since it may still be plainly destructive."""
        return Value(self.text, False, origin=self.origin) if self.known else self


def unknown(text: str = "...", origin: int = 0, *, many: bool = False) -> Value:
    return Value(text, False, many=many, origin=origin)


# How many of `$1`, `$2`... there are. It is all digits so as to come and go with them.
COUNT = "9" * 20

UNKNOWN = unknown()
NOTHING = Value("")
NUMBER = Value("...", False, number=True)


def is_number(value: Value) -> bool:
    """Whether it is a whole number, or nothing, which arithmetic takes for zero."""
    digits = value.text.strip(" \n").removeprefix("-")
    return value.number or (value.exact and (digits.isdecimal() or not value.text))


def either(first: Value, second: Value) -> Value:
    """A value that may be either of two."""
    if first == second:
        return first
    number = is_number(first) and is_number(second)
    empty = number and any(value.many or not value.text for value in (first, second))
    return Value("...", False, many=empty, number=number, origin=first.origin | second.origin)


class State(NamedTuple):
    """Never changed in place, so that branches and subshells can share it."""

    folders: tuple[str | None, ...]
    """Where the shell may be: "" is the workspace, and None a folder not worked out."""
    variables: Mapping[str, Value] = {}
    functions: Mapping[str, FunctionDefinition | None] = {}
    """None stands for a name that may or may not have been defined."""
    settings: tuple[str, ...] = ()
    """The `NAME=value` in force that can change what a program does."""
    ended: bool = False
    """The shell has exited. What follows is still judged, but says nothing about later state."""

    def assign(self, name: str, value: Value) -> State:
        variables = {**self.variables, name: value}
        if len(value.text) > MAX_VALUE:
            variables[name] = unknown(origin=value.origin)
        # These two change what other words mean, so they are never forgotten.
        if len(variables) > MAX_VARIABLES and name not in ("IFS", "HOME"):
            del variables[name]
        return self._replace(variables=variables)

    def forget(self) -> State:
        return self._replace(variables=dict.fromkeys(self.variables, UNKNOWN))

    def places(self) -> tuple[ShellPath, ...]:
        """The current folder."""
        return tuple(
            ShellPath("$PWD", unknown=True) if f is None else ShellPath(f or ".")
            for f in self.folders
        )

    def moved(self, folders: list[str | None]) -> State:
        distinct = tuple(dict.fromkeys(folders))
        return self._replace(folders=distinct if len(distinct) <= MAX_FOLDERS else (None,))


def merge(first: State, second: State) -> State:
    """What holds whichever of two ways the script took."""
    if first is second or second.ended > first.ended:
        return first
    if first.ended > second.ended:
        return second
    ours, theirs = first.variables, second.variables
    if ours is not theirs:
        ours = {
            name: either(ours.get(name, UNKNOWN), theirs.get(name, UNKNOWN))
            for name in {**ours, **theirs}
        }
        # What a variable is only likely to hold stays likely if either way gave it that.
        for each in (first.variables, theirs):
            ours |= {name: v for name, v in each.items() if v.known and name.endswith("[@]")}
    functions = first.functions
    if functions is not second.functions:
        functions = {
            name: body if functions.get(name) is second.functions.get(name) else None
            for name, body in {**functions, **second.functions}.items()
        }
    settings = tuple(dict.fromkeys(first.settings + second.settings))[:MAX_VARIABLES]
    merged = State((), ours, functions, settings, first.ended)
    return merged.moved([*first.folders, *second.folders])


def origin_of(values: Iterable[Value]) -> int:
    origin = 0
    for value in values:
        origin |= value.origin
    return origin


def inherited(name: str) -> int:
    """The origin of a variable that the command line has not set."""
    return ENVIRONMENT if re.search(_SECRET_NAME, name) else 0


def escape(text: str) -> str:
    """`text` as a glob that matches only itself."""
    return text.translate({ord(c): f"[{c}]" for c in "*?["})


def joined(words: Sequence[Value]) -> Value:
    """Words with spaces between them, as `eval` and `ssh` put them together."""
    text, origin = " ".join(word.text for word in words), origin_of(words)
    return Value(text, all(word.exact for word in words), origin=origin)


def parameters(words: list[Value]) -> dict[str, Value]:
    """`$1` to `$9`, as far as the words keep their positions."""
    found = {}
    for at, word in enumerate(words[1:10], 1):
        if word.many or word.pattern:
            break
        found[str(at)] = word
    if len(found) == len(words) - 1:
        found[COUNT] = Value(str(len(found)))
    return found
