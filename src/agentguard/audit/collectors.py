"""Handing a batch of records to a collector, and finding out whether it has them."""

from __future__ import annotations

import http.client
import ipaddress
import json
import re
import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import SplitResult, urlsplit

from agentguard.audit.formats import MAX_SIZE, Record, export, moment
from agentguard.audit.sinks import is_alarming

_PORTS = {"tcp": 514, "tls": 6514, "http": 80, "https": 443}
_LOG_AUDIT, _WARNING, _INFO = 13 * 8, 4, 6
_SPLUNK_EVENTS = re.compile(r".*/services/collector(/event)?(/1\.0)?/?")
_LONGEST_RETRY_AFTER = 3600  # A mistaken header must not silence the export for days.


class NotDelivered(OSError):
    """The collector may not have the batch. It may have asked for `retry_after` seconds' rest."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True, kw_only=True)
class CollectorOptions:
    format: str = "ecs"
    max_size: int = MAX_SIZE
    timeout: float = 30
    settle: float = 2
    framing: str | None = None
    authorization: str | None = None
    ca: str | None = None
    certificate: str | None = None


class Collector:
    """`deliver` returns only if the collector has the records, and raises `OSError` if in doubt."""

    batch: int
    """How many records it takes at once, unless the operator says otherwise."""

    def __init__(self, url: SplitResult, options: CollectorOptions) -> None:
        self._url = url
        self._options = options
        self._host = url.hostname or ""
        self._port = url.port or _PORTS[url.scheme]
        # A path or query may hold a token, so they go into the cursor's hashed name only.
        self.address = f"{url.scheme}://{self._host}:{self._port}"
        self.identity = self.address + url.path.rstrip("/") + url.query
        self._tls = None
        if url.scheme in ("tls", "https"):
            try:
                self._tls = ssl.create_default_context(cafile=options.ca)
                if options.certificate:
                    self._tls.load_cert_chain(options.certificate, password="")
            except OSError as error:
                raise ValueError(f"certificates must be unencrypted PEM files: {error}") from None
        elif options.ca or options.certificate:
            raise ValueError("certificates need a tls:// or https:// collector")

    def deliver(self, records: Iterable[Record]) -> None:
        raise NotImplementedError

    def _export(self, record: Record) -> bytes:
        return export(record, self._options.format, max_size=self._options.max_size)


class SyslogCollector(Collector):
    """RFC 5424 over TCP or TLS.

    Syslog has no acknowledgement, and a dying collector loses what its kernel has accepted and
    what it has not yet written out. Two facts stand in for one. It closed the batch's connection
    after our end of it, so it has read everything. And an idle connection, opened before the
    batch, outlasts it by `settle` seconds, so that same process has had the time to store it.
    """

    batch = 20_000

    def __init__(self, url: SplitResult, options: CollectorOptions) -> None:
        super().__init__(url, options)
        if options.authorization:
            raise ValueError("an authorization header needs an http:// or https:// collector")
        self._counted = options.framing == "octets" if options.framing else url.scheme == "tls"
        self._machine = re.sub(r"[^!-~]", "", socket.gethostname())[:255] or "-"

    def deliver(self, records: Iterable[Record]) -> None:
        with self._connect() as witness:
            with self._connect() as connection:
                with connection.makefile("wb", 65536) as stream:
                    stream.writelines(map(self._frame, records))
                self._close_cleanly(connection)
            time.sleep(self._options.settle)
            self._close_cleanly(witness)

    def _frame(self, record: Record) -> bytes:
        alarming = is_alarming(record.get("kind"), record.get("outcome"))
        priority = _LOG_AUDIT + (_WARNING if alarming else _INFO)
        stamp = when.isoformat() if (when := moment(record)) else "-"
        header = f"<{priority}>1 {stamp} {self._machine} agentguard - audit - "
        message = header.encode() + self._export(record)
        return b"%d %b" % (len(message), message) if self._counted else message + b"\n"

    def _connect(self) -> socket.socket:
        plain = socket.create_connection((self._host, self._port), self._options.timeout)
        if not self._tls:
            return plain
        try:
            return self._tls.wrap_socket(plain, server_hostname=self._host)
        except TimeoutError:
            raise TimeoutError("no TLS handshake came: is it a plain tcp:// port?") from None

    def _close_cleanly(self, connection: socket.socket) -> None:
        """Close our side, and see the collector close its own: then, and not before."""
        connection.setblocking(False)
        with suppress(BlockingIOError, ssl.SSLWantReadError):
            connection.recv(1)
            raise ConnectionError("the collector hung up, or does not speak syslog")
        connection.settimeout(self._options.timeout)
        if isinstance(connection, ssl.SSLSocket):
            with suppress(ssl.SSLEOFError):  # Many hang up without returning the notice.
                connection.unwrap()
        else:
            connection.shutdown(socket.SHUT_WR)
            if connection.recv(1):
                raise ConnectionError("the collector does not speak syslog")
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise ConnectionError(code, "the collector dropped the connection")


class HttpCollector(Collector):
    """A POST of one event a line. Only a 2xx counts, and a redirect is never followed."""

    batch = 500

    def __init__(self, url: SplitResult, options: CollectorOptions) -> None:
        super().__init__(url, options)
        self._is_splunk = bool(_SPLUNK_EVENTS.fullmatch(url.path))
        kind = "application/x-ndjson" if options.format == "ecs" else "text/plain; charset=utf-8"
        kind = "application/json" if self._is_splunk else kind
        self._headers = {"Content-Type": kind, "User-Agent": "agentguard"}
        self._target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        if not re.fullmatch("[!-~]+", self._target):
            raise ValueError("the collector's URL has spaces or other letters to percent-encode")
        if options.authorization:
            if not re.fullmatch("[ -~]+", options.authorization):
                raise ValueError("the authorization must be one line of ASCII")
            if not self._tls and not _is_loopback(self._host):
                raise ValueError("the authorization would travel in the clear: use https://")
            self._headers["Authorization"] = options.authorization

    def deliver(self, records: Iterable[Record]) -> None:
        body = b"".join(self._line(record) + b"\n" for record in records)
        host, port, timeout = self._host, self._port, self._options.timeout
        connection = (
            http.client.HTTPSConnection(host, port, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=timeout)
        )
        try:
            with closing(connection):
                connection.request("POST", self._target, body, self._headers)
                with connection.getresponse() as response:
                    status, reason = response.status, response.reason
                    wait = _seconds_until(response.getheader("Retry-After", ""))
        except http.client.HTTPException as error:
            raise ConnectionError(f"no HTTP answer ({type(error).__name__})") from error
        if status // 100 == 2:
            return
        answer = f"the collector answered {status} {reason}"
        if wait > 0:
            raise NotDelivered(f"{answer}, and asks for a wait of {wait:.0f} s", wait)
        raise ConnectionError(answer + (": try a smaller --batch" if status == 413 else ""))

    def _line(self, record: Record) -> bytes:
        line = self._export(record)
        if not self._is_splunk:
            return line
        # Splunk refuses a bare event, and dates one without `time` by its arrival.
        is_ecs = self._options.format == "ecs"
        envelope = {"source": "agentguard", "event": json.loads(line) if is_ecs else line.decode()}
        if when := moment(record):
            envelope["time"] = round(when.timestamp(), 3)
        return json.dumps(envelope).encode()


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else asks for no wait."""
    seconds = 0.0
    if retry_after.strip().isdecimal():
        seconds = float(retry_after)
    elif date := parsedate_tz(retry_after):
        with suppress(ValueError, OverflowError):
            seconds = mktime_tz(date) - time.time()
    return min(seconds, _LONGEST_RETRY_AFTER)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def collector_at(address: str, options: CollectorOptions) -> Collector:
    """Raises `ValueError` for an address or options that cannot work."""
    try:
        url = urlsplit(address.strip())
        usable = url.scheme in _PORTS and url.port != 0
    except ValueError:  # Its text may quote a password that it took for a host or port.
        usable = False
    if not usable or not url.hostname:
        raise ValueError(
            "a collector is tcp://HOST:PORT, tls://HOST:PORT or an http(s) URL, "
            "with a port from 1 to 65535 and no password"
        )
    if "@" in url.netloc:
        raise ValueError("a password in the URL shows in process lists: use --authorization-file")
    url.hostname.encode("idna")  # A name that can never resolve should fail now.
    return (HttpCollector if url.scheme.startswith("http") else SyslogCollector)(url, options)
