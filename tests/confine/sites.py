"""A loopback site that records what it receives."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_request(self):
        seen = SimpleNamespace(
            method=self.command,
            path=self.path,
            headers=self.headers,
            body=self.read_body(),
            peer=self.client_address,
        )
        self.server.seen.append(seen)
        if self.path == "/drop" and len(self.server.seen) == 2:
            self.close_connection = True
        elif self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\nfirst\n")
            for line in self.rfile:
                self.wfile.write(line.upper())
            self.close_connection = True
        elif self.path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            self.wfile.write(b"6\r\nfirst\n\r\n")
            self.rfile.read()
            self.server.hung_up.set()
            self.close_connection = True
        else:
            body = seen.body or self.server.page
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    do_GET = do_POST = handle_request

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *_):
        pass


@contextmanager
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.port, server.hung_up = [], server.server_port, threading.Event()
        server.page = b"hello"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
