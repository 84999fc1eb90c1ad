"""HTTP/1.1 events on a stream, and the rewriting that a message needs to cross a proxy."""

from __future__ import annotations

import asyncio
import re
from typing import NamedTuple

import h11

from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.guards.domains import DomainMatcher

CHUNK = 256 * 1024
MAX_HEAD = 256 * 1024

_ABSOLUTE = re.compile(r"(?i:http)://([^/?#@]+)([/?][^#]*)?")
_AUTHORITY = re.compile(r"[^/?#@]+:[0-9]+")
_FOR_ONE_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection".split()
    + b"te upgrade host".split()
)
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_URLS = DomainMatcher()  # only reads URLs here; it decides nothing


class HttpStream:
    """One side of the proxy: a connection and its HTTP state."""

    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)
        self.reader, self.writer = reader, writer

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(CHUNK))
        return event

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.http.send(event) or b"" for event in events))
        await self.writer.drain()

    async def pass_body(self, to: HttpStream) -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await to.send(h11.Data(event.data))
        await to.send(h11.EndOfMessage())

    def reusable(self) -> bool:
        """Get ready for another request, if both sides have finished the last."""
        if self.http.our_state is h11.DONE and self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
            return True
        return False

    def abort(self) -> None:
        self.writer.transport.abort()


class Target(NamedTuple):
    """Where a request goes. `url` is what gets authorized, and the rest is read from it."""

    url: str
    host: str
    port: int
    authority: str
    path: str


def target_of(request: h11.Request) -> Target:
    text = request.target.decode("latin-1")
    if request.method == b"CONNECT" and _AUTHORITY.fullmatch(text):
        origin, path = f"https://{text}/", "/"
    elif request.method != b"CONNECT" and (found := _ABSOLUTE.fullmatch(text)):
        origin, path = f"http://{found[1]}/", "/" + (found[2] or "").removeprefix("/")
    else:
        reason = "This proxy takes `CONNECT host:port`, or a full http:// URL with no user name."
        raise Blocked(refusal(reason, "url.malformed"))
    located = _URLS.locate(origin)
    if located.host is None or located.port is None:
        raise Blocked(_URLS.check(origin))
    origin = located.url.removesuffix("/")
    return Target(origin + path, located.host, located.port, origin.partition("://")[2], path)


def forwarded_request(request: h11.Request, target: Target) -> h11.Request:
    # The client's own Host header could name another site on the same address.
    headers = [(b"Host", target.authority.encode()), *_end_to_end(request)]
    # Any other upgrade, such as h2c, would carry requests that nobody checks.
    if header(request, b"upgrade").lower() == b"websocket":
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    return h11.Request(method=request.method, target=target.path, headers=headers)


def forwarded_response(response: h11.Response | h11.InformationalResponse) -> h11.Event:
    headers = _end_to_end(response)
    if response.status_code == 101:
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    return type(response)(status_code=response.status_code, headers=headers, reason=response.reason)


def header(message: h11.Request | h11.Response | h11.InformationalResponse, name: bytes) -> bytes:
    return b",".join(value for key, value in message.headers if key == name)


def has_body(request: h11.Request) -> bool:
    length = header(request, b"content-length")
    return bool(header(request, b"transfer-encoding") or length.strip(b"0"))


def _end_to_end(
    message: h11.Request | h11.Response | h11.InformationalResponse,
) -> list[tuple[bytes, bytes]]:
    named = {word.strip() for word in header(message, b"connection").lower().split(b",")}
    dropped = (named - _FRAMING) | _FOR_ONE_HOP
    if header(message, b"transfer-encoding"):
        # With both, the next hop might end the body elsewhere and find a second request in it.
        dropped.add(b"content-length")
    return [(k, v) for k, v in message.headers.raw_items() if k.lower() not in dropped]


async def tunnel(one: HttpStream, other: HttpStream) -> None:
    """Carry bytes both ways until both sides have finished, or one fails."""

    async def carry(source: HttpStream, sink: HttpStream) -> None:
        try:
            sink.writer.write(source.http.trailing_data[0])
            while data := await source.reader.read(CHUNK):
                sink.writer.write(data)
                await sink.writer.drain()
            sink.writer.write_eof()
        except OSError:
            source.abort()
            sink.abort()

    await asyncio.gather(carry(one, other), carry(other, one))
