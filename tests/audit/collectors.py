"""Collectors on loopback, for the tests: a real rsyslog, and a scripted HTTP server."""

import datetime
import ipaddress
import re
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.postgres_server import eventually, free_port


def certificate(path):
    """A self-signed certificate for 127.0.0.1, with its key in the same file."""
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(signed.public_bytes(pem) + private)
    return str(path)


class Rsyslog:
    """Has no local inputs and no default rules: it reads one port and writes one file."""

    def __init__(self, folder, *, pem=None, client=None):
        self._program = shutil.which("rsyslogd") or shutil.which("/usr/sbin/rsyslogd")
        if not self._program:
            pytest.skip("needs rsyslogd: install the rsyslog package")
        if pem and not any(Path("/usr/lib").glob("*/rsyslog/lmnsd_gtls.so")):
            pytest.skip("needs rsyslog's TLS driver: install the rsyslog-gnutls package")
        self.port = free_port()
        self.url = f"{'tls' if pem else 'tcp'}://127.0.0.1:{self.port}"
        self.output = folder / "received"
        self.output.touch()
        self._config = folder / "rsyslog.conf"
        files = driver = ""
        if pem:
            files = (
                f'defaultNetstreamDriverCAFile="{client or pem}"'
                f' defaultNetstreamDriverCertFile="{pem}" defaultNetstreamDriverKeyFile="{pem}"'
            )
            mode = "x509/certvalid" if client else "anon"
            driver = (
                f'StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="{mode}"'
            )
        self._config.write_text(
            f'global(workDirectory="{folder}" {files})\n'
            f'module(load="imtcp" {driver})\n'
            f'input(type="imtcp" address="127.0.0.1" port="{self.port}" ruleset="r")\n'
            'template(name="t" type="string" string="%pri-text% %app-name% %msg%\\n")\n'
            f'ruleset(name="r") {{ action(type="omfile" file="{self.output}" template="t") }}\n'
        )

    def start(self):
        with open(self.output, "a") as file:  # The last one may have died in the middle of a line.
            file.write("\n")
        self.process = subprocess.Popen([self._program, "-n", "-iNONE", "-f", self._config])
        eventually(self._listens)
        return self

    def _listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self, *error):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill

    def ids(self):
        """Of the ECS events that arrived whole."""
        with open(self.output) as file:
            found = (re.search(r'"id":"(\w+)"', line) for line in file if line.endswith('"}}\n'))
            return [match[1] for match in found]


@contextmanager
def http_collector(pem=None):
    """Answers with each of its `statuses` in turn and then 200, and keeps what it accepts."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, self.headers))
            if (status := server.statuses.pop(0) if server.statuses else 200) == 200:
                server.lines += body.decode().splitlines()
            if status:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                if server.retry_after:
                    self.send_header("Retry-After", server.retry_after)
                self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.statuses, server.requests, server.lines = [], [], []
        server.retry_after = None
        server.url = f"{'https' if pem else 'http'}://127.0.0.1:{server.server_port}/in"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
