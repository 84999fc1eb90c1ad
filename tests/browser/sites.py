"""Loopback sites that remember what they were sent."""

import datetime
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    method: str
    path: str
    body: str
    cookie: str


class Site(ThreadingHTTPServer):
    """One host on a port of its own. A path that was not set up gives a small page."""

    request_queue_size = 128

    def __init__(self, host, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.port, self.tls = host, self.server_port, tls
        self.origin = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.released = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self):
        self.released.set()
        self.released = threading.Event()
        self.routes, self.received, self.connections = {}, [], 0

    def serve(self, path, body="", status=200, *, hang=False, **headers):
        headers = {"Content_Type": "text/html; charset=utf-8", **headers}
        self.routes[path] = (status, headers, body, hang)
        return self.origin + path

    def page(self, body, path="/page"):
        return self.serve(path, f"<!doctype html><title>{self.host}</title>{body}")

    def redirect(self, path, to, status=302):
        return self.serve(path, status=status, Location=to)

    def got(self, path):
        return [each for each in self.received if each.path.partition("?")[0] == path]

    def finish_request(self, request, address):
        self.connections += 1
        if self.tls:
            with self.tls.wrap_socket(request, server_side=True) as secured:
                return super().finish_request(secured, address)
        return super().finish_request(request, address)

    def handle_error(self, request, address):
        pass  # Browsers hang up at will.

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        site, path = self.server, self.path.partition("?")[0]
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if path != "/favicon.ico":
            cookie = self.headers.get("Cookie", "")
            site.received.append(Received(self.command, self.path, sent, cookie))
        default = (200, {"Content_Type": "text/html"}, f"<h1>{site.host} {path}</h1>", False)
        status, headers, body, hang = site.routes.get(path, default)
        if hang:
            site.released.wait()
        self.send_response(status)
        headers = {"Cache_Control": "no-store", "Content_Length": len(body.encode()), **headers}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = do_PUT = do_DELETE = do_OPTIONS = answer

    def log_message(self, *_):
        pass


def self_signed(folder):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    (file := folder / "site.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
