"""What the parts of one command line share while it is followed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from agentguard.core.actions import Action, Risk
from agentguard.core.errors import InputTooLarge
from agentguard.guards.shell.programs import Program
from agentguard.guards.shell.report import RANK
from agentguard.guards.shell.state import State, Value


class ActiveFunction(NamedTuple):
    """A function that is under way, and whether each call of itself is in a new process."""

    name: str
    forks: int
    calls: list[bool]


class Walk:
    """Everything found in one command line."""

    def __init__(
        self, size: int, parser: str, programs: Mapping[str, Program], asked: frozenset[str]
    ) -> None:
        self.parser, self.programs, self.asked = parser, programs, asked
        self.actions: dict[Action, None] = {}
        self.risk: Risk = "read_only"
        """The risk of the redirects."""
        self.reason = ""
        self.downloads: set[str] = set()
        self.listings: set[str] = set()
        """The files that a list of processes was saved in."""
        self.pipes: dict[str, Value] = {}
        """What flows through each `<(...)`."""
        self.shells: set[str] = set()
        """The `>(...)` that run what is written to them."""
        self.keyed = False
        self.fixed: set[str] = set()
        """Variables that were made read-only, so that assigning to them may do nothing."""
        self.active: list[ActiveFunction] = []
        self.inputs = {"0"}
        """The descriptors that may be open for reading."""
        self.exits: list[list[State]] = []
        """For each loop and function under way, the states in which it may be left early."""
        self.locals: list[set[str]] = []
        self._limit = self._steps = 20_000 + 2 * size

    def step(self, count: int = 1) -> None:
        """Loops, functions and expansions multiply the work, so it is bounded by the size."""
        self._steps -= count
        if self._steps < 0:
            raise InputTooLarge(f"The command expands past the limit of {self._limit} steps.")

    def redirected(self, risk: Risk, reason: str) -> None:
        if RANK[risk] > RANK[self.risk]:
            self.risk, self.reason = risk, reason
