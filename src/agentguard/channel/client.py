"""The two kinds of caller: an agent, which calls tools, and the operator, who issues pairings."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from agentguard.channel import connection, messages, wire
from agentguard.channel.errors import ChannelError

_MAX_TIMEOUT = 1_000_000


class _Caller:
    def __init__(self, file: str | os.PathLike[str], /, *, timeout: float | None = None) -> None:
        if timeout is not None and not 0 < timeout <= _MAX_TIMEOUT:
            raise ValueError(f"timeout is None, or over 0 and at most {_MAX_TIMEOUT} seconds")
        self._connection, self._secret = connection.load(file)
        self._timeout = timeout

    def _ask(self, route: str, request: Mapping[str, Any]) -> tuple[Any, wire.Exchange]:
        try:
            body = wire.encode(request)
        except (TypeError, ValueError, RecursionError) as error:
            raise ChannelError("bad_request", f"The request is not JSON data: {error}.") from None
        if len(body) > wire.MAX_BODY:
            raise wire.too_large("The request")
        greeting = wire.Greeting(self._connection.pairing, self._connection.pins)
        try:
            with self._connect() as link, link.makefile("rb") as stream:
                link.sendall(greeting.hello)
                exchange = greeting.accept(_receive(stream, wire.Kind.OFFER))
                link.settimeout(self._timeout)
                reply = _send(
                    link, stream, exchange, exchange.seal_request(self._secret, route, body)
                )
        except OSError as error:
            raise ChannelError(
                "unreachable",
                f"No answer from the server at {self._connection.address}: {error}. "
                "Is `agentguard serve` running? After a restart, pair again.",
            ) from error
        return messages.result(json.loads(reply)), exchange

    def _connect(self) -> socket.socket:
        address = self._connection.address
        timeout = min(self._timeout or wire.FRESH_SECONDS, wire.FRESH_SECONDS)
        if isinstance(address, int):
            return socket.create_connection((connection.LOOPBACK, address), timeout)
        link = socket.socket(socket.AF_UNIX)
        try:
            link.settimeout(timeout)
            link.connect(address)
        except OSError:
            link.close()
            raise
        return link


def _send(link: socket.socket, stream: BinaryIO, exchange: wire.Exchange, request: bytes) -> bytes:
    try:
        link.sendall(request)
        return exchange.open_reply(_receive(stream, wire.Kind.REPLY))
    except (OSError, ChannelError) as error:
        # Anyone on the path can forge a refusal or cut the line, so neither proves anything.
        raise ChannelError(
            "unconfirmed", f"No sealed reply came, so the request may or may not have run: {error}"
        ) from error


def _receive(stream: BinaryIO, kind: wire.Kind) -> bytes:
    def read(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise ConnectionError("the connection was closed")
        return data

    if (header := read(wire.FRAME.size)) == wire.REFUSAL:
        raise ChannelError("refused", "The server refused the handshake. Its log says why.")
    return header + read(wire.remaining(header, kind))


class Client(_Caller):
    """An agent's connection to the tools that a `Server` hosts. It is safe across threads.

    A call that times out is cancelled on the server. Nothing is ever retried.

    Args:
        file: The connection file that the pairing wrote.
        timeout: The most seconds to wait for the server's answer. By default, there is no limit.

    Raises:
        ChannelError: The connection file cannot be used.
        ValueError: `timeout` is out of range.
    """

    def call(
        self, action: str, args: Mapping[str, Any] | None = None, *, call_id: str | None = None
    ) -> Any:
        """Call a tool on the server.

        Args:
            action: The name of the tool.
            args: Its arguments, by name, as JSON data.
            call_id: An id for the call, for approvals and the audit.

        Returns:
            The tool's result.

        Raises:
            Blocked: The server's gate refused the call.
            ChannelError: The request failed. The error's `code` says why.
        """
        request = {"action": action, "args": dict(args or {}), "call_id": call_id}
        return self._ask("call", request)[0]


class Operator(_Caller):
    """The operator's connection to a `Server`, which issues, lists and revokes pairings.

    Args:
        file: The operator file that the server wrote.
        timeout: The most seconds to wait for the server's answer. By default, there is no limit.

    Raises:
        ChannelError: The operator file cannot be used.
        ValueError: `timeout` is out of range.
    """

    def pair(
        self,
        file: str | os.PathLike[str],
        *,
        agent: str,
        scopes: Sequence[str],
        seconds: float = 3600,
        secret_in: connection.Keeping | None = None,
    ) -> dict[str, Any]:
        """Admit an agent, and write the connection file that it needs.

        Args:
            file: Where to write the connection file.
            agent: The name of the agent.
            scopes: The tools that it may call, as names or globs. They only narrow the policy.
            seconds: How long the pairing lasts.
            secret_in: Whether its secret is kept in the `"keyring"` or in the `"file"`. By default,
                it is kept as the operator's own is.

        Returns:
            The pairing, as `list` would give it.

        Raises:
            ChannelError: The request failed. The error's `code` says why.
        """
        secret_in = secret_in or ("file" if self._connection.secret else "keyring")
        path = Path(file).resolve()
        if connection.occupant(path) == self._connection:
            raise ChannelError("connection_file", "That is the operator file. Name another.")
        request = {"agent": agent, "scopes": scopes, "seconds": seconds, "file": str(path)}
        issued, exchange = self._ask("pair", request)
        theirs = self._connection.model_copy(update={"pairing": issued["id"], "secret": None})
        try:
            connection.save(path, theirs, exchange.new_secret(), secret_in)
        except BaseException:
            self.revoke(issued["id"])
            raise
        return dict(issued)

    def revoke(self, name: str) -> list[dict[str, Any]]:
        """End pairings, and abort the requests that they have under way.

        Args:
            name: The id of one pairing, or the name of an agent to end all of its pairings.

        Returns:
            The pairings that were ended.

        Raises:
            ChannelError: The request failed. The error's `code` says why.
        """
        return list(self._ask("revoke", {"name": name})[0])

    def list(self) -> list[dict[str, Any]]:
        """List the pairings that are in force.

        Returns:
            A dictionary for each, with its `id`, `agent`, `scopes`, `expires` and `file`.

        Raises:
            ChannelError: The request failed. The error's `code` says why.
        """
        return list(self._ask("list", {})[0])
