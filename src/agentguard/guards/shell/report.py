"""What has been found out about one command line."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from agentguard.core.actions import Action, Risk, Run
from agentguard.core.decision import Finding
from agentguard.guards.paths import PathSandbox
from agentguard.guards.shell.state import ShellPath
from agentguard.guards.shell.surveys.site import Site, Survey

RANK: dict[Risk, int] = {
    "read_only": 0,
    "writes": 1,
    "network": 2,
    "executes": 3,
    "unknown": 4,
    "destructive": 5,
}


class Wrapper(NamedTuple):
    """A command through which another is run."""

    words: tuple[str | None, ...]
    transparent: bool
    """It changes nothing that matters about the inner command, as `timeout` and unlike `sudo`."""
    settings: tuple[str, ...] = ()
    launcher: bool = False
    """Its own words and the inner command's make one name, as in `uv run pytest`."""


class CommandShape(NamedTuple):
    """A command's words as its program understands them, for rules to match."""

    names: tuple[str, ...] = ()
    """The program's name without its folder, and its other names."""
    path: tuple[tuple[str, ...], ...] = ()
    flags: frozenset[str] = frozenset()
    values: tuple[str | None, ...] = ()
    operands: tuple[str | None, ...] = ()
    unsure: frozenset[int] = frozenset()
    globs: tuple[str, ...] = ()
    vague: bool = False
    has_commands: bool = False
    """The first operand may be a subcommand that the data does not list."""
    open_ended: bool = False
    """The arguments name code to run, so no prefix of them is safe to remember."""
    prefix: int = 1
    """How many words say what the command is: two for `git commit -m x`."""


@dataclass(frozen=True, kw_only=True)
class SimpleCommand(Run):
    """An inferred `Run`, with what the classifier and the rules need to judge it."""

    reason: str = ""
    hazard: str | None = None
    shape: CommandShape = CommandShape()  # noqa: RUF009 (a tuple)
    wrappers: tuple[Wrapper, ...] = field(default=(), hash=False)
    settings: tuple[str, ...] = ()
    """The `NAME=value` in force that can change what the program does."""
    shadowed: bool = False
    """A function of this name runs in the program's place."""
    moves: tuple[str, ...] = ()
    """The paths that it moves elsewhere: absolute, or relative to where the line starts."""
    deletes: tuple[ShellPath, ...] = ()
    """What it deletes, unless it discards something else too."""
    discards_if_exists: tuple[str, ...] = ()
    """It `discards` if one of these paths exists, as `git checkout NAME` does if NAME is a file."""
    telling: frozenset[int] = frozenset()
    """The positions of the words that make it more harmful than its program's plain form."""
    surveys: tuple[Survey, ...] = ()
    """What only the disk can tell, such as which files a search opens."""
    shows_environment: bool = False
    """It prints variables that it inherits, which may hold secrets."""

    def objection_at(self, box: PathSandbox) -> Finding | None:
        """For the path sandbox, when no gate is there to say more of the place."""
        site = Site(box, box.root, self.confined)
        return next(filter(None, (survey.objection(site) for survey in self.surveys)), None)


@dataclass(frozen=True, slots=True)
class Classification:
    """What a command line would do.

    Attributes:
        risk: The highest risk of its parts. It is `read_only`, `writes`, `network`, `executes`,
            `unknown` or `destructive`.
        actions: The actions of all its parts.
        reason: One line that explains the risk.
        rule: The id of a destructive command, `shell.too_large`, or else `shell.` followed by the
            risk.
        alternative: What to do in place of a command that is refused.
    """

    risk: Risk
    actions: tuple[Action, ...]
    reason: str
    rule: str
    alternative: str | None = None
