"""A PostgreSQL server of the tests' own, on loopback, from the installed binaries."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "-".join(["only", "for", "tests"])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come about"
        time.sleep(0.01)
    return value


def retried(function):
    """What `function` returns, once a busy machine lets it beat a short timeout."""
    for _ in range(20):
        with suppress(OSError):
            return function()
        time.sleep(0.25)
    return function()


class Server:
    def __init__(self, binaries, folder):
        import psycopg

        self._psycopg = psycopg
        self._binaries = binaries
        self._folder = folder
        self._names = count()
        self._as = {"cwd": folder}
        self.port = free_port()
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._as |= {"user": "nobody", "group": 65534, "extra_groups": []}
            shutil.chown(folder, "nobody")
            shutil.chown(folder / "password", "nobody")
        options = "-D data -U agent -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N"
        subprocess.run(
            [binaries / "initdb", *options.split()], check=True, capture_output=True, **self._as
        )

    def url(self, database="postgres", port=None):
        return f"postgresql://agent:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_url(self):
        """A URL whose tables go into a new, empty schema."""
        name = f"test{next(self._names)}"
        self.sql(self.url(), f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}&application_name={name}"

    def sql(self, url, statement, *values):
        with self._psycopg.connect(url, autocommit=True, application_name="tests") as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        options = f"-D data -h 127.0.0.1 -p {self.port} -F -N 200 -c unix_socket_directories="
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                [self._binaries / "postgres", *options.split()], stdout=log, stderr=log, **self._as
            )
        eventually(self._is_ready)

    def _is_ready(self, port=None):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            return self.sql(self.url(port=port), "SELECT 1")
        except self._psycopg.OperationalError:
            return False

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    @contextmanager
    def pooler(self, mode):
        """A PgBouncer in front of it, which resets nothing between clients. Gives its port."""
        program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        if not program:
            pytest.skip("needs PgBouncer: install the pgbouncer package")
        port = free_port()
        (self._folder / "users").write_text(f'"agent" "{PASSWORD}"\n')
        (self._folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n"
            "server_reset_query =\n"
        )
        with subprocess.Popen([program, "-q", "pooler.ini"], **self._as) as process:
            try:
                eventually(lambda: self._is_ready(port))
                yield port
            finally:
                process.kill()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open and nothing answers, as when the network drops every packet."""
        backends = self.sql(self.url(), "SELECT pid FROM pg_stat_activity WHERE usename = 'agent'")
        processes = [self._process.pid, *(pid for (pid,) in backends)]

        def tell(number):
            for pid in processes:
                try:
                    os.kill(pid, number)
                except ProcessLookupError:
                    continue

        tell(signal.SIGSTOP)
        try:
            yield
        finally:
            tell(signal.SIGCONT)


@contextmanager
def running():
    pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    if not found:
        pytest.skip("needs PostgreSQL's server: install the postgresql package")
    # Not under pytest's own folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="agentguard-postgres-") as folder:
        server = Server(Path(found).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
