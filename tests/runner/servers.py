"""Loopback servers: a site, and a scripted model that speaks OpenAI's chat protocol."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

HANG = object()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self)
        status, headers, body = self.server.respond(self)
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(respond, *, tls=None):
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.respond, server.requests, server.closing = respond, [], threading.Event()
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def scripted(*turns):
    """A turn is the answer, a list of (tool, arguments), an HTTP status or error, or `HANG`."""

    def respond(request):
        messages = json.loads(request.body)["messages"]
        number = sum(message["role"] == "assistant" for message in messages)
        turn, kind = turns[number], {"Content-Type": "application/json"}
        if turn is HANG:
            request.server.closing.wait()
            turn = 400
        if isinstance(turn, dict):
            return 400, kind, json.dumps(turn).encode()
        if isinstance(turn, int):
            return turn, kind, b'{"error": {"message": "no"}}'
        message = {"role": "assistant", "content": turn}
        if isinstance(turn, list):
            message["content"] = "Working\x1b[2J.\nallowed   nothing"
            message["tool_calls"] = [
                {
                    "id": f"call-{number}-{index}",
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for index, (name, arguments) in enumerate(turn)
            ]
        reply = {
            "id": f"reply-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": "local",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107},
        }
        return 200, kind, json.dumps(reply).encode()

    return serving(respond)


def results(server):
    """What the model was last shown of its calls."""
    messages = json.loads(server.requests[-1].body)["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]
