"""A real server on a thread, and a caller that a test can make misbehave."""

import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager

import pytest

from agentguard import Gate, Policy
from agentguard.channel import ChannelError, Client, Operator, Server, connection, wire


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


@contextmanager
def fails(code, match=None):
    with pytest.raises(ChannelError, match=match) as caught:
        yield caught
    assert caught.value.code == code


class Host:
    """Hosts `echo` and any other tools. `ran` and `events` say what happened."""

    def __init__(self, folder, *tools, policy=None, gate=None, **options):
        self.folder, self.ran, self.events = folder, [], []

        def echo(text: str) -> str:
            self.ran.append(text)
            return text

        policy = Policy(workspace=str(folder), **(policy or {"mode": "allow_all"}))
        self.gate = Gate(policy, audit=self, **(gate or {}))
        self.operator_file = options.pop("operator", folder / "operator.json")
        self.server = Server(self.gate, [echo, *tools], operator=self.operator_file, **options)

    def emit(self, event):
        self.events.append(event)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        try:
            self._loop.run_until_complete(self.server.__aenter__())
        except BaseException:
            self._loop.close()
            raise
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.operator = Operator(self.operator_file, timeout=30)
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self.server.__aexit__(), self._loop).result(30)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def pair(self, agent="helper", scopes=("*",), **terms):
        file = self.folder / f"{agent}.json"
        self.operator.pair(file, agent=agent, scopes=scopes, **terms)
        return file

    def client(self, *args, **terms):
        return Client(self.pair(*args, **terms), timeout=30)

    def found(self, **fields):
        return [e for e in self.events if fields.items() <= e.items()]

    def refusals(self):
        return [e["rule"].removeprefix("channel.") for e in self.found(outcome="refused")]


def read_frame(stream):
    header = stream.read(wire.FRAME.size)
    return header + stream.read(wire.FRAME.unpack(header)[3]) if header else b""


class Wire:
    """One connection, taken through the handshake."""

    def __init__(self, file):
        self.connection, self.secret = connection.load(file)
        self.link = socket.create_connection(("127.0.0.1", self.connection.address), 30)
        self.stream = self.link.makefile("rb")
        greeting = wire.Greeting(self.connection.pairing, self.connection.pins)
        self.link.sendall(greeting.hello)
        self.exchange = greeting.accept(read_frame(self.stream))

    def request(self, route="call", body=b'{"action":"echo","args":{"text":"hi"}}'):
        return self.exchange.seal_request(self.secret, route, body)

    def send(self, message):
        """The reply's result, or its error code."""
        with self.link, self.stream:
            self.link.sendall(message)
            reply = json.loads(self.exchange.open_reply(read_frame(self.stream)))
        return reply["error"]["code"] if "error" in reply else reply["result"]


@contextmanager
def relay(file, change=lambda kind, message: message):
    """Points a connection file at a relay for one exchange. Yields the messages that it saw."""
    original = file.read_text()
    settings, seen = json.loads(original), []

    def carry():
        near = listener.accept()[0]
        far = socket.create_connection(("127.0.0.1", settings["address"]), 30)
        with near, far, near.makefile("rb") as up, far.makefile("rb") as down:
            for source, target in [(up, far), (down, near)] * 2:
                if not (message := read_frame(source)):
                    return
                seen.append(message)
                target.sendall(change(wire.Kind(message[5]), message))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        file.write_text(json.dumps({**settings, "address": listener.getsockname()[1]}))
        thread = threading.Thread(target=carry, daemon=True)
        thread.start()
        yield seen
        thread.join(30)
    file.write_text(original)
