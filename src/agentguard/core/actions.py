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
    """The fields that `Read` and `Write` share and describe."""

    path: str
    _: KW_ONLY
    inferred: bool = False
    glob: bool = False
    recursive: bool = False
    unknown: bool = False
    handed: bool = False

    def __post_init__(self) -> None:
        if type(self.path) is not str and isinstance(self.path, os.PathLike):
            object.__setattr__(self, "path", os.fspath(self.path))


class Read(PathAction):
    """The action of reading a file or listing a folder.

    Attributes:
        path: The path. A relative one starts at the workspace.
        inferred: Whether a guard worked this action out from another, such as a command. Otherwise
            the tool declared it.
        glob: Whether `path` is a shell pattern. A literal `*`, `?` or `[` in it is then escaped as
            by `glob.escape`.
        recursive: Whether everything under `path` is copied, moved, changed or deleted with it.
        unknown: Whether the path could not be worked out. `path` is then how the command spells it.
        handed: Whether a program loads the file as its settings, as with `--env-file`, and so has
            no cause to print it.
    """


class Write(PathAction):
    """The action of creating, changing, moving or deleting a file or folder.

    Attributes:
        path: The path. A relative one starts at the workspace.
        inferred: Whether a guard worked this action out from another, such as a command. Otherwise
            the tool declared it.
        glob: Whether `path` is a shell pattern. A literal `*`, `?` or `[` in it is then escaped as
            by `glob.escape`.
        recursive: Whether everything under `path` is copied, moved, changed or deleted with it.
        unknown: Whether the path could not be worked out. `path` is then how the command spells it.
        handed: Whether a program loads the file as its settings, as with `--env-file`, and so has
            no cause to print it.
    """


@dataclass(frozen=True)
class Run:
    """The action of running a command line or, when `inferred`, one simple command of it.

    Attributes:
        command: The text of the command.
        dialect: The shell that reads it.
        cwd: The folder in which it starts. By default, that is the workspace.
        confined: Whether it will run through `agentguard.confine`.
        inferred: Whether a guard worked this action out from another, such as a command. Otherwise
            the tool declared it.
        words: The program and arguments of an inferred command, with None for a word that could not
            be worked out. It is empty when the text could not be read.
        risk: What an inferred command does by itself, leaving its redirects aside.
        discards: Whether it throws away work, as `git reset --hard` and recursive deletion do.
    """

    command: str
    _: KW_ONLY
    dialect: Dialect = "bash"
    cwd: str | None = None
    confined: bool = False
    inferred: bool = False
    words: tuple[str | None, ...] = ()
    risk: Risk | None = None
    discards: bool = False


@dataclass(frozen=True)
class Fetch:
    """The action of sending an HTTP request.

    Attributes:
        url: Where the request goes.
        method: The HTTP method.
        body: Whether the request has a body.
        inferred: Whether a guard worked this action out from another, such as a command. Otherwise
            the tool declared it.
        unknown: Whether the destination could not be worked out. `url` is then how the command
            spells it.
        details: Names and values that a person is shown when asked. They are never judged.
    """

    url: str
    method: str = "GET"
    _: KW_ONLY
    body: bool = False
    inferred: bool = False
    unknown: bool = False
    details: tuple[tuple[str, str], ...] = ()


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
    """The action of sending a form.

    Attributes:
        form: The form, as `FormClassifier` returned it.
        inferred: Whether a guard worked this action out from another, such as a command. Otherwise
            the tool declared it.
        details: Names and values that a person is shown when asked. They are never judged.
    """

    form: ClassifiedForm
    _: KW_ONLY
    inferred: bool = False
    details: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Use:
    """The action of doing something that is known only by its category, such as `messaging`.

    Attributes:
        category: The category, or None for a tool that declares nothing about itself.
        inferred: Whether a guard worked this action out from another, such as a command. Otherwise
            the tool declared it.
    """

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
"""One thing that a call would do. The gate turns each call into actions, which guards judge."""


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
