"""The pairings that a server has issued. They live in its memory only."""

from __future__ import annotations

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from agentguard.channel import messages, wire
from agentguard.channel.trace import Trace

if TYPE_CHECKING:
    from agentguard.gate import Gate, Session


@dataclass(frozen=True)
class Pairing:
    id: str
    terms: messages.Pair
    expires: float
    session: Session
    timer: asyncio.TimerHandle
    ended: asyncio.Future[None]
    secret: bytes = field(repr=False)

    def describe(self) -> dict[str, Any]:
        expires = datetime.fromtimestamp(self.expires, UTC).isoformat(timespec="seconds")
        return {"id": self.id, **self.terms.model_dump(exclude={"seconds"}), "expires": expires}


class Pairings:
    def __init__(self, gate: Gate, trace: Trace) -> None:
        self._gate = gate
        self._trace = trace
        self._live: dict[str, Pairing] = {}

    def issue(self, terms: messages.Pair, secret: bytes) -> Pairing:
        loop = asyncio.get_running_loop()
        id = secrets.token_hex(wire.ID_SIZE)
        session = self._gate.session(id=id, agent=terms.agent, tools=terms.scopes)
        expires = time.time() + terms.seconds
        reason = f"Paired for {terms.seconds:.0f} seconds with {', '.join(terms.scopes)}."
        self._trace.record("paired", reason, session)
        timer = loop.call_later(terms.seconds, self.end, id, "expired")
        self._live[id] = Pairing(id, terms, expires, session, timer, loop.create_future(), secret)
        return self._live[id]

    def get(self, id: str) -> Pairing | None:
        # The timer's clock stands still while the machine sleeps.
        if id in self._live and self._live[id].expires <= time.time():
            self.end(id, "expired")
        return self._live.get(id)

    def all(self) -> list[Pairing]:
        return [pairing for id in list(self._live) if (pairing := self.get(id))]

    def end(self, id: str, outcome: str) -> None:
        pairing = self._live.pop(id)
        pairing.timer.cancel()
        pairing.ended.set_result(None)
        pairing.session.stop(f"pairing {outcome}")
        self._trace.record(outcome, f"The pairing has ended: {outcome}.", pairing.session)
