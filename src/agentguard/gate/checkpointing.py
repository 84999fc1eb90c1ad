"""Which calls get a checkpoint, and taking it.

The checkpoints' own modules are imported when one is needed: most programs never take any.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from agentguard.core.actions import Run, Use, Write
from agentguard.core.calls import ARGUMENT_KEYS
from agentguard.core.decision import Verdict
from agentguard.core.text import printable
from agentguard.guards.paths.resolve import within
from agentguard.guards.redaction import redact
from agentguard.policy.active import ActivePolicies
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.inputs import DecisionInput, Evaluation
from agentguard.policy.schema.categories import READING

if TYPE_CHECKING:
    from agentguard.checkpoints.history import Checkpoint, History

_MAX_LABEL = 200


class Host(NamedTuple):
    """An agent that runs its tools itself, and starts a process of ours for each call."""

    key: str
    """Names the call alike before and after it runs."""
    seconds: float
    """The longest that a checkpoint may take."""


class Checkpoints:
    """A gate's. By itself it covers only the tools that run confined."""

    def __init__(self, own_files: Sequence[str]) -> None:
        self.own_files = tuple(own_files)
        self.tools: set[str] = set()
        """Further tools that are covered."""
        self.host: Host | None = None
        """If set, all tools are covered."""
        self._of_host: CallCheckpoint | None = None

    def wanted(
        self, policies: ActivePolicies, call: DecisionInput, evaluation: Evaluation
    ) -> CallCheckpoint | None:
        """The checkpoint that a call needs, not yet taken."""
        # A host's confined command gets its checkpoint later, in the process that runs it.
        covered = self.host is None if evaluation.spec.confined else call.undoable
        if not covered or call.action is not None:
            return None
        known = call.spec is not None or any(map(evaluation.spec.names, ARGUMENT_KEYS))
        wanted = self._of_host or self.for_actions(policies, call.tool, evaluation.actions, known)
        if self.host:  # Its one call is bound anew once it is known who asks.
            self._of_host = wanted
            if wanted and evaluation.decision.verdict is Verdict.ASK:
                wanted.asked = True
        return wanted

    def for_actions(
        self,
        policies: ActivePolicies,
        tool: str,
        actions: Sequence[CheckedAction],
        known: bool = True,
    ) -> CallCheckpoint | None:
        """None if they cannot change the workspace. `known` says that they are all it does."""
        paths = _changed_paths(actions, policies.paths.root, known)
        if not policies.policy.undo.enabled or paths == []:
            return None
        stated = (each for each in actions if not each.action.inferred)
        subjects = paths or [each.target for each in stated if each.kind == "shell"]
        return CallCheckpoint(self, policies, redact(" ".join([tool, *subjects])), paths)

    def end_for_host(self, policies: ActivePolicies) -> list[str]:
        """Note the end of the host's call, which another process has begun."""
        from agentguard.checkpoints.database import file_for

        if not policies.policy.undo.enabled or not os.path.exists(file_for(policies.paths.root)):
            return []
        return CallCheckpoint(self, policies, "", None).end()


class CallCheckpoint:
    def __init__(
        self, owner: Checkpoints, policies: ActivePolicies, label: str, paths: list[str] | None
    ) -> None:
        self._owner, self._policies, self._label = owner, policies, label[:_MAX_LABEL]
        self._key = owner.host.key if owner.host else ""
        self._taken: Checkpoint | None = None
        self.paths = paths
        self.problem: str | None = None
        """Why it could not be taken."""
        self.asked = self.ended = False

    @property
    def id(self) -> str | None:
        return self._taken.id if self._taken else None

    def take(self, *, again: bool = False) -> None:
        """`again` is for after a wait, in which a person may have changed the workspace."""
        from agentguard.checkpoints.database import CheckpointError

        if (self._taken or self.problem) and not again:
            return
        try:
            with self._history() as history:
                asked = self.asked and not again
                taken = history.begin(
                    self._key, self._label, self.paths, instead_of=self._taken, asked=asked
                )
        except CheckpointError as error:
            self.problem = None if self._taken else str(error)
        else:
            self._taken, self.problem = taken, None

    def withdraw(self) -> None:
        """The call does not run."""
        from agentguard.checkpoints.database import CheckpointError

        taken, self._taken = self._taken, None
        if taken:
            with suppress(CheckpointError), self._history() as history:
                history.withdraw(taken)

    def end(self) -> list[str]:
        """Note how the call has left the workspace. Returns what the model should be told."""
        from agentguard.checkpoints import losses
        from agentguard.checkpoints.database import CheckpointError

        self.ended = True
        if not (self._taken or self._key):
            return []
        try:
            with self._history() as history:
                taken = self._taken or history.unended(self._key)
                return losses.notes(taken.id, history.end(taken)) if taken else []
        except CheckpointError as error:  # It can still be undone, up to the next checkpoint.
            message = "The end of a call could not be noted for undo: %s"
            logging.getLogger("agentguard").warning(message, printable(str(error)))
            return []

    @contextmanager
    def _history(self) -> Iterator[History]:
        from agentguard.checkpoints import history
        from agentguard.checkpoints.scan import Limits
        from agentguard.guards.paths.repository import repository_of

        settings, host = self._policies.policy.undo, self._owner.host
        root, sizes = self._policies.paths.root, (settings.max_mb << 20, settings.max_file_mb << 20)
        found = None if self._taken else repository_of(root)
        outside = found.common_dir if found and not within(found.common_dir, [root]) else None
        limits = Limits(*sizes, self._owner.own_files, outside)
        seconds = host.seconds if host else None
        with history.opened(root, limits, seconds=seconds) as opened:
            yield opened


def _changed_paths(actions: Sequence[CheckedAction], root: str, known: bool) -> list[str] | None:
    """The paths in the workspace that may change, relative to it. None if any may."""
    paths, inside = list[str](), os.path.join(root, "")
    for checked in actions:
        match action := checked.action:
            case Run(inferred=True) if action.risk != "read_only":
                return None
            case Use() if not known and action.category not in READING:
                return None
            case Write():
                own = [path for path in checked.paths if f"{path}{os.sep}".startswith(inside)]
                if action.unknown or action.glob or action.recursive or (own and action.inferred):
                    return None
                if any(map(os.path.isdir, own)):
                    return None
                # A tool may replace a link itself, in place of what it leads to.
                own += (name for name in checked.names if name.startswith(inside))
                paths += (path[len(inside) :].replace(os.sep, "/") for path in own)
    return paths
