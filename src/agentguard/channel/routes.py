"""What an authenticated request does."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from agentguard.channel import messages, wire
from agentguard.channel.errors import ChannelError
from agentguard.channel.pairings import Pairing, Pairings
from agentguard.channel.tools import by_name
from agentguard.channel.trace import Trace
from agentguard.core.errors import Blocked
from agentguard.core.text import quoted, suggestion
from agentguard.guards.redaction import redact

if TYPE_CHECKING:
    from agentguard.gate import Gate

_GRACE_SECONDS = 2


class Routes:
    def __init__(self, gate: Gate, tools: Iterable[Callable[..., Any]], trace: Trace) -> None:
        self.pairings = Pairings(gate, trace)
        self._gate = gate
        self._tools = by_name(tools)
        self._trace = trace
        self._running: set[asyncio.Task[Any]] = set()

    def live(self, id: str) -> Pairing:
        if pairing := self.pairings.get(id):
            return pairing
        raise ChannelError("unpaired", "The pairing is revoked, expired or unknown. Pair again.")

    def operate(self, request: wire.Request, exchange: wire.Exchange) -> Any:
        """The operator's routes."""
        if request.route == "pair":
            terms = messages.parse(messages.Pair, request.body)
            for scope in terms.scopes:
                if not self._within([scope]):
                    hint = suggestion(scope, self._tools)
                    raise ChannelError("bad_request", f"No tool matches {quoted(scope)}. {hint}")
            # Or one agent could read another's secret with a hosted tool.
            self._gate.hide(terms.file)
            return self.pairings.issue(terms, exchange.new_secret()).describe()
        chosen = self.pairings.all()
        if request.route == "revoke":
            name = messages.parse(messages.Revoke, request.body).name
            if not (chosen := [p for p in chosen if name in (p.id, p.terms.agent)]):
                raise ChannelError(
                    "bad_request", f"No live pairing has the id or agent {quoted(name)}."
                )
            for pairing in chosen:
                self.pairings.end(pairing.id, "revoked")
        return [pairing.describe() for pairing in chosen]

    async def call(
        self, id: str, request: wire.Request, hangup: Callable[[], Coroutine[Any, Any, None]]
    ) -> Any:
        """An agent's route. It ends when the tool does, the pairing does, or the caller leaves."""
        pairing = self.live(id)
        running = asyncio.create_task(self._run(pairing, request.body))
        self._running.add(running)
        running.add_done_callback(self._finished)
        gone = asyncio.create_task(hangup())
        try:
            await asyncio.wait([running, gone, pairing.ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            gone.cancel()
        if self.pairings.get(id) is None:  # Its stopped session ends the tool.
            raise ChannelError("aborted", "The pairing ended while the request was in flight.")
        if running.cancel() or running.cancelled():
            raise ChannelError("aborted", "The request was cancelled.")
        return running.result()

    async def close(self) -> None:
        for pairing in self.pairings.all():
            self.pairings.end(pairing.id, "closed")
        if self._running:
            await asyncio.wait(self._running, timeout=_GRACE_SECONDS)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # An aborted request has no reader; the gate has audited its end.

    def _within(self, scopes: list[str]) -> list[str]:
        return [name for name in self._tools if any(fnmatchcase(name, s) for s in scopes)]

    async def _run(self, pairing: Pairing, body: bytes) -> Any:
        call = None
        try:
            call = messages.parse(messages.Call, body)
            function, arguments = self._bind(pairing, call)
        except ChannelError as error:
            # The full reason can quote what the agent sent.
            tool = quoted(call.action) if call and call.action in self._tools else "any hosted tool"
            brief = ChannelError(error.code, f"The request does not fit {tool}.")
            self._trace.refused(brief, pairing.session)
            raise
        try:
            result = await self._gate.acall(
                call.action, arguments, function, call_id=call.call_id, session=pairing.session
            )
        except Blocked:
            raise
        except (Exception, SystemExit) as error:
            raise ChannelError("tool_error", redact(f"{type(error).__name__}: {error}")) from None
        try:
            result = to_jsonable_python(result, inf_nan_mode="null")
            wire.encode(result)
        except ValueError:
            raise ChannelError("bad_result", "The tool ran, but its result is not JSON.") from None
        return result

    def _bind(self, pairing: Pairing, call: messages.Call) -> tuple[Any, dict[str, Any]]:
        visible = self._within(pairing.terms.scopes)
        if call.action in visible:
            tool = self._tools[call.action]
            return tool.function, tool.bind(call.args)

        def missing(**_: Any) -> None:
            raise LookupError(call.action)

        if not any(fnmatchcase(call.action, scope) for scope in pairing.terms.scopes):
            return missing, {}  # The gate refuses and audits it, alike whether it exists or not.
        hint = suggestion(call.action, visible)
        raise ChannelError("unknown_action", f"No tool is named {quoted(call.action)}. {hint}")
