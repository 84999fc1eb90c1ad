"""One connection to PostgreSQL that never waits past its bound, and that comes back by itself."""

from __future__ import annotations

import math
import os
import re
import selectors
import socket
import sys
import threading
import time
import weakref
from typing import Any, NamedTuple

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from agentguard.core.errors import StoreError

_RETRY_SECONDS = 0.2
# SQLSTATEs after which a new connection may do better: lost, shut down, or no longer the primary.
_LOST = (b"08", b"57P", b"25006")
_CURES = {
    b"3F000": ". Run CREATE SCHEMA for the schema in the URL's search path, and grant USAGE on it",
    b"42501": ". The tables' owner must create them first, and grant this role its privileges",
}
# For one transaction only: behind a pooler, the connection goes to other clients afterwards.
# The timeout keeps what this side has given up on from taking effect long afterwards.
_SETTINGS = (
    "SELECT set_config('statement_timeout', $1, true),"
    " set_config('search_path', coalesce(nullif($2, ''), current_setting('search_path')), true)"
)
_SEARCH_PATH_OPTION = re.compile(r"(?i)(?<!\S)(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)")


class QueryResult(NamedTuple):
    rows: list[list[str | None]]
    changed: int


class Database:
    """Runs single statements, each its own transaction. Safe across threads and forks.

    It drives libpq's asynchronous calls, since `execute` would wait for ever on a frozen server.
    """

    def __init__(self, url: str, *, timeout: float) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError("timeout must be a positive number of seconds")
        self.timeout = timeout
        self.announced_pid = 0
        """The process id that the other end gave on connecting. A pooler makes one up."""
        self._settings = _parse(url)
        self._search_path = _take_search_path(self._settings)
        self._settings.setdefault("connect_timeout", max(2, math.ceil(timeout)))
        self._settings.setdefault("fallback_application_name", "agentguard")
        self._settings["client_encoding"] = "UTF8"
        self._held: list[psycopg.Connection[Any]] = []  # One at most.
        self._lock = threading.Lock()
        self._down_since: float | None = None
        weakref.finalize(self, _drop, self._held).atexit = False
        _databases.add(self)

    def prepare(self, table: str, version: int, schema: str) -> None:
        """Create `agentguard_<table>` if it is missing, and refuse another version of it."""
        name, mark = f"agentguard_{table}", f"agentguard schema {version}"
        look = "SELECT to_regclass($1)::text, obj_description(to_regclass($1), 'pg_class')"
        try:
            # A role that may not create tables gets by, once another has done so.
            if self.run(look, name, patient=False).rows[0][0] is None:
                self.run(
                    "DO $do$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('agentguard'));"
                    f" {schema} COMMENT ON TABLE {name} IS '{mark}';"
                    " EXCEPTION WHEN duplicate_table THEN NULL; END $do$"
                )
            if (found := self.run(look, name).rows[0][1]) != mark:
                raise StoreError(f"the table {name} is marked {found!r}, not {mark!r} as needed")
        except StoreError:
            self.close()
            raise

    def run(
        self, statement: str, *values: str, repeatable: bool = True, patient: bool = True
    ) -> QueryResult:
        """Run a statement. If `patient`, ride out an outage that is shorter than the bound.

        One that is not `repeatable` is never sent twice, as the first may have taken effect.
        """
        if not self._lock.acquire(timeout=2 * self.timeout):
            raise self.unreachable("another thread is still waiting for it")
        try:
            while True:
                started, sent = time.monotonic(), False
                try:
                    connection = self._connection()
                    sent = True
                    result = self._exchange(connection, statement, values)
                    self._down_since = None
                    return result
                except StoreError:
                    _drop(self._held)  # Its transaction has failed, and is still open.
                    raise
                except (psycopg.Error, OSError) as error:
                    _drop(self._held)
                    self._down_since = self._down_since or started
                    cause = self._describe(error)
                except BaseException:  # The answer would otherwise go to the next statement.
                    _drop(self._held)
                    raise
                if sent and not repeatable:
                    raise StoreError(f"PostgreSQL was lost during a change, made or not: {cause}")
                if not patient:
                    raise StoreError(f"PostgreSQL is unreachable: {cause}")
                if time.monotonic() - self._down_since >= self.timeout:
                    raise self.unreachable(cause)
                time.sleep(_RETRY_SECONDS)
        finally:
            self._lock.release()

    def unreachable(self, cause: str) -> StoreError:
        cause = cause.removeprefix("PostgreSQL is unreachable: ")
        return StoreError(f"PostgreSQL has been unreachable for over {self.timeout:g} s: {cause}")

    def _connection(self) -> pq.abc.PGconn:
        if not self._held or not self._is_open(self._held[0].pgconn):
            _drop(self._held)
            self._held.append(psycopg.connect(**self._settings, autocommit=True))
            self.announced_pid = self._held[0].pgconn.backend_pid
            self._held[0].pgconn.enter_pipeline_mode()
        return self._held[0].pgconn

    @staticmethod
    def _is_open(connection: pq.abc.PGconn) -> bool:
        """Find out before sending, so that a restart of the server costs no change."""
        try:
            while _wait(connection.socket, selectors.EVENT_READ, 0):
                connection.consume_input()
        except psycopg.Error:
            return False
        return True

    def _exchange(
        self, connection: pq.abc.PGconn, text: str, values: tuple[str, ...]
    ) -> QueryResult:
        """One transaction, in one round trip."""
        deadline = time.monotonic() + self.timeout

        def wait(events: int) -> None:
            if not _wait(connection.socket, events, deadline - time.monotonic()):
                raise TimeoutError("it does not answer")
            connection.consume_input()

        for query, parameters in (
            ("BEGIN ISOLATION LEVEL READ COMMITTED", ()),
            (_SETTINGS, (f"{self.timeout * 1000:.0f}", self._search_path)),
            (text, values),
            ("COMMIT", ()),
        ):
            connection.send_query_params(query.encode(), [each.encode() for each in parameters])
        connection.pipeline_sync()
        while connection.flush():
            wait(selectors.EVENT_READ | selectors.EVENT_WRITE)
        results: list[pq.abc.PGresult] = []
        while True:
            while connection.is_busy():
                wait(selectors.EVENT_READ)
            if (result := connection.get_result()) is None:  # It stands between two statements.
                if connection.status == pq.ConnStatus.BAD:
                    raise ConnectionError("connection lost")
                continue
            if result.status == pq.ExecStatus.PIPELINE_SYNC:
                return _result(results[2])
            results.append(result)
            if result.status == pq.ExecStatus.FATAL_ERROR:
                state = result.error_field(pq.DiagnosticField.SQLSTATE) or _LOST[0]
                said = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"connection lost"
                cause = said.decode(errors="replace")
                if state.startswith(_LOST):
                    raise ConnectionError(cause)
                raise StoreError(f"PostgreSQL refused: {cause}{_CURES.get(state, '')}")

    def wait_for_notice(self, seconds: float, wake: socket.socket) -> None:
        """Return on a notification, a lost connection, input on `wake`, or after `seconds`."""
        with self._lock, selectors.DefaultSelector() as selector:
            selector.register(wake, selectors.EVENT_READ)
            for connection in self._held:
                # One may have come in along with the last answer.
                if list(iter(connection.pgconn.notifies, None)):
                    return
                selector.register(connection.pgconn.socket, selectors.EVENT_READ)
            selector.select(seconds)

    def close(self) -> None:
        with self._lock:
            _drop(self._held)

    def after_fork(self) -> None:
        """Closing an inherited connection would end it for the parent, so only its socket goes."""
        self._lock = threading.Lock()
        while self._held:
            _inherited.append(connection := self._held.pop())
            if not connection.closed:
                with open(os.devnull) as nothing:
                    os.dup2(nothing.fileno(), connection.pgconn.socket, inheritable=False)

    def _describe(self, error: Exception) -> str:
        text = str(error).partition("\n")[0].removeprefix("connection failed: ")
        for key in ("password", "sslpassword"):
            if secret := self._settings.get(key):
                text = text.replace(secret, "***")
        return text


def _parse(url: str) -> dict[str, Any]:
    """libpq's own complaints quote the URL, and a misread password turns up as host or port."""
    try:
        settings = conninfo_to_dict(url.strip())
    except (psycopg.Error, UnicodeError):
        settings = None
    if settings is None or any("@" in str(settings.get(k)) for k in ("host", "port", "dbname")):
        raise StoreError(
            "the PostgreSQL URL cannot be read. It looks like postgresql://USER:PASSWORD@HOST/NAME,"
            " with any @, /, % or space in the password percent-encoded"
        )
    return settings


def _take_search_path(settings: dict[str, Any]) -> str:
    """Out of `options`, which a pooler either refuses or drops in silence."""
    if not (paths := _SEARCH_PATH_OPTION.findall(settings.get("options", ""))):
        return ""
    settings["options"] = _SEARCH_PATH_OPTION.sub("", settings["options"]).strip()
    return re.sub(r"\\(.)", r"\1", paths[-1])


def _result(result: pq.abc.PGresult) -> QueryResult:
    def text(row: int, column: int) -> str | None:
        value = result.get_value(row, column)
        return None if value is None else value.decode()

    rows = [[text(r, c) for c in range(result.nfields)] for r in range(result.ntuples)]
    return QueryResult(rows, result.command_tuples or 0)


def _wait(descriptor: int, events: int, seconds: float) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(descriptor, events)
        return bool(selector.select(seconds))


def _drop(held: list[psycopg.Connection[Any]]) -> None:
    while held:
        held.pop().close()


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_inherited: list[object] = []


def _after_fork() -> None:
    for database in _databases:
        database.after_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
