"""Fetching a page: each redirect is judged, and only an address that was checked is dialled."""

from __future__ import annotations

import asyncio
import re
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import aclosing
from contextvars import copy_context
from functools import partial
from urllib.parse import urljoin

import httpx2
import webencodings

from agentguard import Blocked, Fetch, Gate, HtmlSanitizer, InputTooLarge, __version__
from agentguard.confine.proxy.dialling import DIAL_SECONDS, Resolver, dial_checked
from agentguard.guards.html.redaction import redacted
from agentguard.runner.encodings import decode
from agentguard.runner.text import PAGE, one_of, split, without_secrets

MAX_BYTES = 8 << 20
MAX_REDIRECTS = 10
REQUEST_SECONDS = 30

_HEADERS = {"User-Agent": f"agentguard/{__version__}", "Accept-Encoding": "gzip"}
_PACKINGS = ("gzip", "deflate", "identity", "")
# A declaration that can be read as ASCII is not in UTF-16, whatever it says.
_XML_DECLARATION = re.compile(
    rb"""\s{0,99}<\?xml[^>]{1,99}encoding ?= ?["'](?!(?i:utf-16))([\w.:-]+)"""
)
_HTML = ("text/html", "application/xhtml+xml", "")
_TEXT_ENDINGS = ("json", "xml", "yaml", "toml", "javascript", "x-sh")


async def fetch(gate: Gate, url: str, page: int, resolver: Resolver | None) -> str:
    for _ in range(MAX_REDIRECTS + 1):
        response, body = await _request(gate, url, resolver)
        if not response.has_redirect_location:
            return await _in_background(partial(_shown, gate, url, response, body, page))
        redirect = Fetch(urljoin(url, response.headers["location"]))
        url = (await gate.current_session.arequire(redirect)).url
    raise ConnectionError(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _in_background(work: Callable[[], str]) -> str:
    """Unlike with `asyncio.to_thread`, a stopped program need not wait for a large page."""
    result: Future[str] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(result)


async def _request(
    gate: Gate, url: str, resolver: Resolver | None
) -> tuple[httpx2.Response, bytes]:
    try:
        # A bare transport follows no redirect, keeps no cookie and knows of no proxy.
        async with asyncio.timeout(REQUEST_SECONDS), httpx2.AsyncHTTPTransport() as transport:
            response = await _dial(gate, httpx2.URL(url), resolver, transport)
            async with aclosing(response):
                return response, b"" if response.has_redirect_location else await _body(response)
    except TimeoutError:
        raise TimeoutError(f"{url} did not answer within {REQUEST_SECONDS} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ConnectionError, socket.gaierror) as error:
        why = str(error) or type(error).__name__
        raise ConnectionError(f"{url} could not be fetched: {why}") from None


async def _dial(
    gate: Gate, url: httpx2.URL, resolver: Resolver | None, transport: httpx2.AsyncHTTPTransport
) -> httpx2.Response:
    name, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)

    async def ask(address: str) -> httpx2.Response:
        # The URL holds the address, so nothing is looked up twice. TLS still checks the name.
        request = httpx2.Request(
            "GET",
            url.copy_with(host=address),
            headers={"Host": url.netloc.decode(), **_HEADERS},
            extensions={"sni_hostname": name, "timeout": {"connect": DIAL_SECONDS}},
        )
        try:
            return await transport.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise ConnectionError(str(error) or type(error).__name__) from None

    host = f"[{name}]" if ":" in name else name
    try:
        return await dial_checked(host, port, gate.hosts.check_address, resolver, ask)
    except Blocked as blocked:
        gate.current_session.record_refusal(Fetch(str(url)), blocked.decision)
        raise


async def _body(response: httpx2.Response) -> bytes:
    kind = _kind(response)
    if not (kind in _HTML or kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS)):
        raise ValueError(f"This is not text, but {kind[:80]!r} (HTTP {response.status_code}).")
    # The client would hand on, as it is, whatever it does not know.
    for packing in response.headers.get_list("content-encoding", split_commas=True):
        if packing.lower() not in _PACKINGS:
            raise ValueError(
                f"The page is compressed with {packing[:40]!r}, which cannot be undone."
            )
    body = bytearray()
    async for chunk in response.aiter_bytes():  # Decompressed, a bounded piece at a time.
        body += chunk
        if max(len(body), response.num_bytes_downloaded) > MAX_BYTES:
            raise InputTooLarge(f"The page is over {MAX_BYTES >> 20} MB.")
    return bytes(body)


def _kind(response: httpx2.Response) -> str:
    header: str = response.headers.get("content-type", "")
    return header.partition(";")[0].strip().lower()


def _shown(gate: Gate, url: str, response: httpx2.Response, body: bytes, page: int) -> str:
    head = f"HTTP {response.status_code} from {url}. What follows is untrusted content."
    # Only the web's own: some of Python's codecs, such as punycode, take quadratic time.
    charset = webencodings.lookup(response.charset_encoding or "")
    if not charset and (declared := _XML_DECLARATION.match(body)):
        charset = webencodings.lookup(declared[1].decode())
    if _kind(response) not in _HTML:
        text = webencodings.decode(body, charset)[0] if charset else decode(body, "The page")[0]
        text = text.removeprefix("\ufeff")
        return f"{head}\n\n{one_of(split(without_secrets(gate, text)), page)}"
    # Given bytes, the sanitizer looks for the page's own `<meta charset>`.
    source = webencodings.decode(body, charset)[0] if charset else body
    # Before a key is escaped for Markdown, or cut in two by a page's end.
    clean = redacted(HtmlSanitizer().sanitize(source, url=url), partial(without_secrets, gate))
    head = f"{head}\n{clean.notice}".rstrip()
    return f"{head}\n\n{one_of(clean.pages(PAGE, format='markdown'), page)}"
