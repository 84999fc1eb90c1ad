"""The panel's HTTP side: who may ask, and what a browser may do with the answer."""

from __future__ import annotations

import json
import logging
import os
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError

from agentguard.browser.panel.commands import COMMANDS, CommandRefused, PanelCommand
from agentguard.core.errors import PolicyError, StoreError
from agentguard.core.text import printable

HOST = "127.0.0.1"

_MAX_BODY = 64 * 1024
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, some browsers send the page's own commands with the origin `null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class PanelServer(ThreadingTCPServer):
    """`queries` answer GET requests, by name. `execute` runs a command."""

    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # On Windows it would let another program bind too.
    request_queue_size = 64

    def __init__(
        self,
        port: int,
        queries: Mapping[str, Callable[[Mapping[str, str]], object]],
        execute: Callable[[PanelCommand], None],
    ) -> None:
        self.queries, self.execute = queries, execute
        self.token = secrets.token_urlsafe(32)
        self.pages = {
            "/" if file.name == "index.html" else f"/{file.name}": (file.read_bytes(), type)
            for file in (files(__package__) / "page").iterdir()
            if (type := _TYPES.get(file.name.rpartition(".")[2]))
        }
        super().__init__((HOST, port), _Handler)
        self.port = self.server_address[1]
        suffix = "" if self.port == 80 else f":{self.port}"
        self.hosts = {f"{HOST}{suffix}", f"localhost{suffix}"}

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A page that was closed.
            logging.getLogger("agentguard").exception("The panel failed to answer a request")


class _Rejected(Exception):
    """Holds a status and its reason."""


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "body"
        raise _Rejected(HTTPStatus.BAD_REQUEST, f"{where}: {first['msg']}.") from None
    except (CommandRefused, PolicyError) as error:
        raise _Rejected(HTTPStatus.CONFLICT, error) from None
    except StoreError as error:
        raise _Rejected(HTTPStatus.SERVICE_UNAVAILABLE, f"The store failed: {error}") from None


class _Handler(BaseHTTPRequestHandler):
    server: PanelServer
    timeout = 10

    def do_GET(self) -> None:
        self._serve(self._get)

    def do_POST(self) -> None:
        self._serve(self._post)

    def _serve(self, respond: Callable[[], tuple[bytes, str]]) -> None:
        status = HTTPStatus.OK
        try:
            body, type = respond()
        except _Rejected as rejected:
            status, reason = rejected.args
            body, type = _json({"error": printable(str(reason))})
        self.send_response(status)
        self.send_header("Content-Type", f"{type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _get(self) -> tuple[bytes, str]:
        self._check_source()
        path, _, query = self.path.partition("?")
        if page := self.server.pages.get(path):  # The page itself holds nothing of the gate's.
            return page
        self._check_token()
        if (answer := self.server.queries.get(path.removeprefix("/api/"))) is None:
            raise _Rejected(HTTPStatus.NOT_FOUND, "There is no such page.")
        with _explained():
            return _json(answer(dict(parse_qsl(query))))

    def _post(self) -> tuple[bytes, str]:
        body = self._body()  # First: closing on unread bytes can lose the answer.
        self._check_source()
        self._check_token()
        if (command := COMMANDS.get(self.path.removeprefix("/api/"))) is None:
            raise _Rejected(HTTPStatus.NOT_FOUND, "There is no such command.")
        with _explained():
            self.server.execute(command.model_validate_json(body))
        return _json({})

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise _Rejected(HTTPStatus.LENGTH_REQUIRED, "A command needs a Content-Length.")
        if len(length) > 9 or int(length) > _MAX_BODY:
            reason = f"A command may take {_MAX_BODY} bytes at most."
            raise _Rejected(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
        return self.rfile.read(int(length))

    def _check_source(self) -> None:
        """Host stops a name that was pointed at this machine, and Origin stops other pages."""
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or hosts[0] not in self.server.hosts:
            raise _Rejected(HTTPStatus.FORBIDDEN, f"Open the panel at {HOST}:{self.server.port}.")
        if any(origin != f"http://{hosts[0]}" for origin in self.headers.get_all("Origin", [])):
            raise _Rejected(HTTPStatus.FORBIDDEN, "Only the panel's own page may use it.")

    def _check_token(self) -> None:
        given = self.headers.get("Authorization", "").encode()
        if not secrets.compare_digest(given, f"Bearer {self.server.token}".encode()):
            raise _Rejected(HTTPStatus.UNAUTHORIZED, "The panel's token is missing or wrong.")

    def end_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        super().end_headers()

    def version_string(self) -> str:
        return "agentguard"

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


def _json(value: object) -> tuple[bytes, str]:
    return json.dumps(value).encode(), "application/json"
