"""The proxy's listening side, and the way of one request through it."""

from __future__ import annotations

import asyncio
import base64
import hmac
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Self

import h11

from agentguard.confine.proxy import wire
from agentguard.confine.proxy.dialling import AddressCheck, Resolver
from agentguard.confine.proxy.upstream import Dialler, Upstream
from agentguard.confine.proxy.wire import HttpStream, Target
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.text import printable

MAX_CLIENTS = 256
REPEATABLE = (b"GET", b"HEAD", b"OPTIONS")


class Proxy:
    """An HTTP proxy that forwards requests, WebSockets and tunnels only where they are allowed.

    Use it in `async with`, or call `start` and `close`. A client that is refused gets a 403 with
    the header `X-Agentguard-Rule`. A GET or HEAD that has a body is always refused.

    Limits: a tunnel hides its methods, its paths and the site that TLS names inside it.

    Args:
        authorize: A coroutine function of a URL and a method, which is awaited before each request
            and refuses by raising `Blocked`. It sees a tunnel as `("https://host:port/",
            "CONNECT")`.
        check_address: A function of a host, an address and a port that decides whether to connect,
            such as `DomainMatcher.check_address`.
        resolver: A function from a host name and a port to IP addresses, to use in place of the
            system's DNS.
        listener: A listening socket to serve on. By default, a free loopback port is used.
        credentials: A user name and password that clients must give to the proxy.
        on_refused: A function that is called with the URL and the `Blocked` of each refusal.
    """

    def __init__(
        self,
        authorize: Callable[[str, str], Awaitable[object]],
        *,
        check_address: AddressCheck,
        resolver: Resolver | None = None,
        listener: socket.socket | None = None,
        credentials: tuple[str, str] | None = None,
        on_refused: Callable[[str, Blocked], object] | None = None,
    ) -> None:
        self._authorize = authorize
        self._dialler = Dialler(check_address, resolver)
        self._listener = listener
        self._credentials = credentials and base64.b64encode(":".join(credentials).encode())
        self._on_refused = on_refused
        self._clients: dict[asyncio.Task[None], HttpStream] = {}
        self._server: asyncio.Server | None = None

    async def start(self) -> None:
        """Start to accept connections."""
        self._loop = asyncio.get_running_loop()
        listener = self._listener or socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        self._server = await asyncio.start_server(self._accept, sock=listener, limit=wire.CHUNK)

    @property
    def url(self) -> str:
        """The address that clients use, without the credentials. It is known after `start`."""
        return f"http://127.0.0.1:{self.port}"

    def drop_connections(self) -> None:
        """Cut every open connection and go on listening. Any thread may call this."""
        if self._server:
            self._loop.call_soon_threadsafe(self._drop)

    async def close(self) -> None:
        """Stop listening, and cut every open connection."""
        if server := self._server:
            self._server = None
            server.close()
            self._drop()
            await asyncio.gather(*self._clients, return_exceptions=True)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _drop(self) -> None:
        self._dialler.clear()
        for task, client in self._clients.items():
            client.abort()
            task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = HttpStream(h11.SERVER, reader, writer)
        if self._server is None or len(self._clients) >= MAX_CLIENTS:
            client.abort()
            return
        # asyncio does this itself only for sockets made with an explicit protocol number.
        with suppress(OSError):
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = self._loop.create_task(self._serve(client))
        self._clients[task] = client
        task.add_done_callback(self._clients.pop)

    async def _serve(self, client: HttpStream) -> None:
        try:
            while isinstance(request := await client.receive(), h11.Request):
                await self._answer(client, request)
                if not client.reusable():
                    break
        except h11.ProtocolError as error:
            await _reply(client, error.error_status_hint, f"The request is malformed: {error}")
        except OSError:
            pass  # the client has gone
        finally:
            client.writer.close()

    async def _answer(self, client: HttpStream, request: h11.Request) -> None:
        if not self._admits(request):
            challenge = ("Proxy-Authenticate", 'Basic realm="agentguard"')
            await _reply(client, 407, "This proxy needs its credentials.", challenge)
            return
        url = request.target.decode("latin-1")
        try:
            target = wire.target_of(request)
            url = target.url
            await self._require(request, target)
            if request.method == b"CONNECT":
                await self._connect(client, target)
            else:
                await self._forward(client, request, target)
        except Blocked as blocked:
            if self._on_refused:
                self._on_refused(url, blocked)
            rule = ("X-Agentguard-Rule", ascii(blocked.decision.rule)[1:-1].strip())
            await _reply(client, 403, str(blocked), rule, head=request.method == b"HEAD")
        except (OSError, h11.ProtocolError) as error:
            text = f"The site could not be reached: {str(error) or type(error).__name__}"
            await _reply(client, 502, text, head=request.method == b"HEAD")

    def _admits(self, request: h11.Request) -> bool:
        if not self._credentials:
            return True
        scheme, _, token = wire.header(request, b"proxy-authorization").partition(b" ")
        return scheme.lower() == b"basic" and hmac.compare_digest(token, self._credentials)

    async def _require(self, request: h11.Request, target: Target) -> None:
        method = request.method.decode()
        if method.upper() in ("GET", "HEAD") and wire.has_body(request):
            reason = f"A {method} request with a body would pass for a read. Send it as a POST."
            raise Blocked(refusal(reason, "proxy.body"))
        try:
            await self._authorize(target.url, method)
        except Blocked:
            raise
        except Exception as error:
            reason = f"The check failed ({type(error).__name__}: {error}). Tell the operator."
            raise Blocked(refusal(reason, "guard.error")) from error

    async def _connect(self, client: HttpStream, target: Target) -> None:
        if not isinstance(await client.receive(), h11.EndOfMessage):
            raise Blocked(refusal("A CONNECT request cannot have a body.", "proxy.body"))
        upstream = await self._dialler.dial(target)
        try:
            await client.send(h11.Response(status_code=200, headers=[], reason=b"OK"))
            await wire.tunnel(client, upstream.wire)
            upstream.wire.writer.close()
        except BaseException:
            upstream.wire.abort()
            raise

    async def _forward(self, client: HttpStream, request: h11.Request, target: Target) -> None:
        outgoing = wire.forwarded_request(request, target)
        # A site may close an idle connection at any moment, so only what can be repeated uses one.
        repeatable = request.method in REPEATABLE and not wire.has_body(request)
        if repeatable and (kept := self._dialler.reuse(target)):
            try:
                return await self._exchange(client, outgoing, kept)
            except (OSError, h11.ProtocolError):
                if client.http.our_state is not h11.SEND_RESPONSE or client.reader.at_eof():
                    raise
        return await self._exchange(client, outgoing, await self._dialler.dial(target))

    async def _exchange(self, client: HttpStream, request: h11.Request, upstream: Upstream) -> None:
        site = upstream.wire
        try:
            await site.send(request)
            # The body goes up while the answer comes down: sites may answer early, or `100`.
            upload = asyncio.create_task(_upload(client, site))
            try:
                await asyncio.sleep(0)
                await _download(site, client)
            finally:
                upload.cancel()
                await asyncio.wait([upload])
            if site.http.our_state is h11.SWITCHED_PROTOCOL:
                await wire.tunnel(client, site)
        except BaseException:
            site.abort()
            raise
        if not self._dialler.keep(upstream):
            site.writer.close()


async def _upload(client: HttpStream, site: HttpStream) -> None:
    """Pass the request's body on, then hang up on the site if the client leaves."""
    with suppress(OSError, h11.ProtocolError):
        if client.http.their_state is h11.SEND_BODY:
            await client.pass_body(site)
        else:
            await site.send(h11.EndOfMessage())
        if early := await client.reader.read(wire.CHUNK):
            client.http.receive_data(early)
            return
    if not site.writer.is_closing():
        site.abort()


async def _download(site: HttpStream, client: HttpStream) -> None:
    while isinstance(response := await site.receive(), h11.InformationalResponse):
        await client.send(wire.forwarded_response(response))
        if response.status_code == 101:
            return
    if not isinstance(response, h11.Response):
        raise ConnectionResetError("it closed the connection")
    await client.send(wire.forwarded_response(response))
    await site.pass_body(client)


async def _reply(
    client: HttpStream, status: int, text: str, *extra: tuple[str, str], head: bool = False
) -> None:
    """Answer in the proxy's own name, and end the connection."""
    if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return
    body = f"{printable(text)}\n".encode()
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("X-Content-Type-RunOptions", "nosniff"),
        ("Cache-Control", "no-store"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
        *extra,
    ]
    response = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
    with suppress(OSError, h11.ProtocolError):
        await client.send(response, h11.Data(b"" if head else body), h11.EndOfMessage())
        # Closing over an unread body would reset the connection before the client sees why.
        client.writer.write_eof()
        async with asyncio.timeout(2):
            while await client.reader.read(wire.CHUNK):
                pass
