"""The trusted end: it holds the gate and the tools, and answers paired callers."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from agentguard.channel import connection, messages, wire
from agentguard.channel.errors import ChannelError
from agentguard.channel.listener import listen
from agentguard.channel.routes import Routes
from agentguard.channel.trace import Trace
from agentguard.core.errors import Blocked, PolicyError
from agentguard.core.text import quoted

if TYPE_CHECKING:
    from agentguard.gate import Gate


class Server:
    """Hosts tools behind a gate for agents in other processes, inside an `async with` block.

    Limits: an agent that can run unconfined code as this process's user can read the operator file.

    Args:
        gate: The gate that decides each call.
        tools: The functions to host. They may be sync or async, with or without `@guarded`.
        operator: Where to write the operator file. Only its holder can issue and revoke pairings.
        socket: The path of a unix socket to listen on, in place of a port.
        port: The loopback port to listen on. By default, a free one is used.
        secret_in: Whether the operator's secret is kept in the system's keyring or in the file.

    Raises:
        ChannelError: The block is entered while another server uses the operator file.
    """

    def __init__(
        self,
        gate: Gate,
        tools: Iterable[Callable[..., Any]],
        *,
        operator: str | os.PathLike[str],
        socket: str | os.PathLike[str] | None = None,
        port: int = 0,
        secret_in: connection.Keeping = "keyring",
    ) -> None:
        self._gate = gate
        self._operator = Path(operator).resolve()
        self._where = (socket, port)
        self._secret_in = secret_in
        self._trace = Trace(gate)
        self._routes = Routes(gate, tools, self._trace)
        self._handlers: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._identity = wire.Identity()
        self._id, self._secret = (
            secrets.token_hex(wire.ID_SIZE),
            secrets.token_bytes(wire.SECRET_SIZE),
        )
        with ExitStack() as stack:
            try:
                self._operator.parent.mkdir(0o700, parents=True, exist_ok=True)
                # Another thread may be the one that stops the server.
                lock = FileLock(f"{self._operator}.lock", timeout=0, thread_local=False)
                stack.enter_context(lock)
                listener, address = stack.enter_context(listen(*self._where))
            except Timeout:
                reason = (
                    f"Another server is using the operator file {quoted(str(self._operator))}. "
                    "Give this one its own with --operator."
                )
                raise ChannelError("listen", reason) from None
            except OSError as error:
                raise ChannelError("listen", f"The server cannot start: {error}.") from error
            self._gate.hide(self._operator)
            own = connection.Connection(address=address, pins=self._identity.pins, pairing=self._id)
            connection.save(self._operator, own, self._secret, self._secret_in)
            stack.callback(connection.remove, self._operator, self._id)
            self._server = await asyncio.start_server(self._accept, sock=listener)
            self.address: str | int = address
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._cleanup:
            self._server.close()
            await self._routes.close()
            for handler in self._handlers:
                handler.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)
            self._trace.flush()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        handler = asyncio.create_task(self._handle(reader, writer))
        self._handlers.add(handler)
        handler.add_done_callback(self._handlers.discard)

    async def _handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            writer.write(await self._converse(reader, writer))
            writer.close()
            with suppress(OSError):
                await asyncio.wait_for(writer.wait_closed(), wire.FRESH_SECONDS)
        finally:
            writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
        """The last message of a connection: a sealed reply once there are keys to seal it."""
        id, exchange = "", None
        try:
            hello = await _receive(reader, wire.Kind.HELLO)
            with self._gate.span("encryption"):
                id, offer, exchange = self._identity.answer(hello)
            writer.write(offer)
            request = self._authenticate(id, exchange, await _receive(reader, wire.Kind.REQUEST))
        except ChannelError as error:
            pairing = self._routes.pairings.get(id)
            self._trace.refused(error, pairing.session if pairing else None)
            return self._seal(exchange, messages.failure(error)) if exchange else wire.REFUSAL
        try:
            if id == self._id:
                result = self._routes.operate(request, exchange)
            else:
                result = await self._routes.call(id, request, lambda: _hangup(reader))
        except PolicyError as error:
            return self._seal(exchange, messages.failure(ChannelError("bad_request", str(error))))
        except (Blocked, ChannelError) as error:
            return self._seal(exchange, messages.failure(error))
        return self._seal(exchange, {"result": result})

    def _authenticate(self, id: str, exchange: wire.Exchange, message: bytes) -> wire.Request:
        with self._gate.span("encryption"):
            request = exchange.open_request(message)
            operator = id == self._id
            exchange.verify(request, self._secret if operator else self._routes.live(id).secret)
        if request.route not in (("pair", "list", "revoke") if operator else ("call",)):
            holder = "The operator file" if operator else "An agent's pairing"
            raise ChannelError("route", f"{holder} cannot use the route {quoted(request.route)}.")
        return request

    def _seal(self, exchange: wire.Exchange, reply: dict[str, Any]) -> bytes:
        if len(body := wire.encode(reply)) > wire.MAX_BODY:
            reason = wire.too_large("The tool ran, but its result").reason
            body = wire.encode(messages.failure(ChannelError("bad_result", reason)))
        with self._gate.span("encryption"):
            return exchange.seal_reply(body)


async def _receive(reader: asyncio.StreamReader, kind: wire.Kind) -> bytes:
    name = kind.name.lower()
    try:
        async with asyncio.timeout(wire.FRESH_SECONDS):
            header = await reader.readexactly(wire.FRAME.size)
            return header + await reader.readexactly(wire.remaining(header, kind))
    except TimeoutError:
        raise ChannelError("stale", f"No {name} came in {wire.FRESH_SECONDS} seconds.") from None
    except (EOFError, OSError):
        raise ChannelError("abandoned", f"The caller hung up before its {name}.") from None


async def _hangup(reader: asyncio.StreamReader) -> None:
    """Returns when the caller has gone. The challenge is spent, so what it sends is dropped."""
    with suppress(OSError):
        while await reader.read(65536):
            pass
