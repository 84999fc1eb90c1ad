"""What the operator is told of pairings and refusals: the audit log and Python's logging."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING

from agentguard.channel.errors import ChannelError
from agentguard.core.text import printable

if TYPE_CHECKING:
    from agentguard.gate import Gate, Session

REFUSALS_A_MINUTE = 120

log = logging.getLogger("agentguard.channel")


class Trace:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._refusals = 0

    def record(
        self, outcome: str, reason: str, session: Session | None = None, code: str | None = None
    ) -> None:
        rule = f"channel.{code or outcome}"
        who = f" {session.agent} {session.id}" if session else ""
        level = logging.WARNING if outcome == "refused" else logging.INFO
        log.log(level, "%s", printable(f"{rule}{who}: {reason}"))
        self._gate.record("channel", session=session, outcome=outcome, rule=rule, reason=reason)

    def refused(self, error: ChannelError, session: Session | None) -> None:
        # Anyone who can connect can be refused, and must not be able to rotate the log away.
        if not self._refusals:
            asyncio.get_running_loop().call_later(60, self.flush)
        self._refusals += 1
        if self._refusals <= REFUSALS_A_MINUTE:
            self.record("refused", error.reason, session, error.code)

    def flush(self) -> None:
        left_out, self._refusals = self._refusals - REFUSALS_A_MINUTE, 0
        if left_out > 0:
            self.record("refused", f"{left_out} more requests were refused.", code="flood")
