"""The commands that cannot work in the sandbox, and the consent that they need."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from agentguard.core.actions import Action, Run
from agentguard.core.calls import Context
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.guards.redaction import redact

if TYPE_CHECKING:
    from agentguard.guards.shell.patterns import CommandPattern


class OutsideCommands:
    """A guard for the shell tool of an agent. `patterns` are the policy's `confine.outside`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._texts = patterns

    @cached_property
    def _patterns(self) -> list[CommandPattern]:
        from agentguard.guards.shell.patterns import CommandPattern  # File tools do without it.

        return [CommandPattern(text) for text in self._texts]

    def lists(self, action: Action) -> bool:
        """Whether this is one of them. One that only might be stays inside."""
        if not (isinstance(action, Run) and action.inferred):
            return False
        return any(pattern.catches(action) for pattern in self._patterns)

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if not (isinstance(action, Run) and action.inferred and not action.confined):
            return None
        shown = quoted(redact(action.command))
        if self.lists(action) or action.dialect != "bash":
            reason = f"{shown} cannot work in the sandbox, so it would run outside."
            return Finding(Verdict.ASK, reason, "confine.outside", waivable=True)
        # `docker run IMAGE make` starts `make`, but not on this machine.
        wrappers = getattr(action, "wrappers", ())
        starters = (Run("", inferred=True, words=w.words) for w in wrappers if not w.transparent)
        if action.risk in ("read_only", "writes") or any(map(self.lists, starters)):
            return None
        # A rule for it was written for the sandbox, and must not become a way out.
        reason = (
            f"{shown} would run outside the sandbox too, since its line holds a command that "
            "cannot work inside. Run the two in separate calls."
        )
        return Finding(Verdict.ASK, reason, "confine.outside")
