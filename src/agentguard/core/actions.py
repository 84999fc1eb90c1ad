"""The things that a call can do. Guards judge these, wherever they come from."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Protocol, TypeAlias

from agentguard.core.decision import Decision

Dialect: TypeAlias = Literal["bash", "cmd", "powershell"]
SqlDialect: TypeAlias = Literal["postgres", "mysql", "sqlite", "tsql", "snowflake", "bigquery"]
Risk: TypeAlias = Literal["read_only", "writes", "network", "executes", "unknown", "destructive"]


@dataclass(frozen=True)
class PathAction:
    """What `Read` and `Write` share. A relative path starts at the workspace."""

    path: str
    _: KW_ONLY
    inferred: bool = False
    glob: bool = False
    """`path` is a shell pattern, with literal `*`, `?` and `[` escaped as by `glob.escape`."""
    recursive: bool = False
    """All that lies under `path` is copied, moved, changed or deleted with it."""
    unknown: bool = False
    """The path could not be worked out, and `path` is how the command spells it."""
    handed: bool = False
    """A program loads it as its settings, as with `--env-file`, and has no cause to print it."""

    def __post_init__(self) -> None:
        if type(self.path) is not str and isinstance(self.path, os.PathLike):
            object.__setattr__(self, "path", os.fspath(self.path))


class Read(PathAction):
    """Read a file or list a folder."""


class Write(PathAction):
    """Create, change, move or delete a file or folder."""


@dataclass(frozen=True)
class Run:
    """Run a command line or, when `inferred`, one simple command of it."""

    command: str
    _: KW_ONLY
    dialect: Dialect = "bash"
    cwd: str | None = None
    confined: bool = False
    inferred: bool = False
    words: tuple[str | None, ...] = ()
    """An inferred command's program and arguments, with None for a word not worked out.
    Empty when the text could not be read."""
    risk: Risk | None = None
    """What an inferred command does by itself, leaving its redirects aside."""
    discards: bool = False
    """It throws away work, as `git reset --hard` and recursive deletion do."""


@dataclass(frozen=True)
class Fetch:
    """Send a request."""

    url: str
    method: str = "GET"
    _: KW_ONLY
    body: bool = False
    inferred: bool = False
    unknown: bool = False
    """The destination could not be worked out, and `url` is how the command spells it."""
    details: tuple[tuple[str, str], ...] = ()
    """Names and values that a person is shown when asked. They are never judged."""


class ClassifiedForm(Protocol):
    """What the rest of the library needs from a form that `FormClassifier` has read."""

    @property
    def kind(self) -> str: ...
    @property
    def method(self) -> str: ...
    @property
    def action(self) -> str: ...
    @property
    def decision(self) -> Decision: ...


@dataclass(frozen=True)
class Submit:
    """Send a form."""

    form: ClassifiedForm
    _: KW_ONLY
    inferred: bool = False
    details: tuple[tuple[str, str], ...] = ()
    """Names and values that a person is shown when asked. They are never judged."""


@dataclass(frozen=True)
class Use:
    """Use a capability. With no category, a tool that says nothing about itself."""

    category: str | None = None
    _: KW_ONLY
    inferred: bool = False


SQL_EFFECTS = {
    "select": "read",
    **dict.fromkeys(
        ("insert", "update", "delete", "merge", "call", "lock", "transaction"), "write"
    ),
    **dict.fromkeys(("create", "alter", "drop", "truncate", "grant", "pragma"), "schema"),
}


@dataclass(frozen=True, kw_only=True)
class Query(Use):
    """One thing that SQL does. To a guard, it is the use of a category."""

    verb: str | None
    """One of `SQL_EFFECTS`, or None if the text was not understood."""
    name: str = ""
    """The table or function."""

    @property
    def reads(self) -> bool:
        return self.verb == "select"


Action: TypeAlias = Read | Write | Run | Fetch | Submit | Use


def target_of(action: Action) -> str:
    """What an action is about, as prompts and the audit name it."""
    match action:
        case Read() | Write():
            return action.path
        case Run():
            return action.command
        case Fetch():
            return f"{action.method} {action.url}"
        case Submit():
            return f"{action.form.method} {action.form.action}"
        case Query():
            return f"{action.verb or 'unknown'} {action.name}".rstrip()
    return action.category or ""
