"""Each way that a message can be wrong runs nothing, and leaves a trace."""

import base64
import hashlib
import hmac
import json
import socket
import struct
import time
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519, mldsa, mlkem
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from agentguard.channel import Client, Operator, connection, trace, wire
from agentguard.channel.wire import Kind
from tests.channel.support import Wire, fails, relay, until

PLAIN = b'{"action": "echo", "args": {"text": "hi"}}'


def flipped(message, at):
    changed = bytearray(message)
    changed[at] ^= 1
    return bytes(changed)


def only(kind, change):
    return lambda seen, message: change(message) if seen == kind else message


def unpaired(host, message):
    with socket.create_connection(("127.0.0.1", host.server.address), 30) as link:
        link.sendall(message)
        return link.recv(100)


def test_a_client_written_from_the_documented_format_is_understood(host):
    file = json.loads(host.pair(secret_in="file").read_text())
    label, key = b"agentguard channel 1 ", mlkem.MLKEM1024PrivateKey.generate()
    hello = b"AGCH\1\1" + struct.pack(">I", 1584) + bytes.fromhex(file["pairing"])
    hello += key.public_key().public_bytes_raw()
    with socket.create_connection(("127.0.0.1", file["address"]), 30) as link:
        stream = link.makefile("rb")
        link.sendall(hello)
        offer = stream.read(10 + 8915)
        ed, ml, sealed, challenge, *signatures = struct.unpack("10x32s2592s1568s32s64s4627s", offer)
        assert [hashlib.sha384(k).hexdigest() for k in (ed, ml)] == list(file["pins"].values())
        signed = label + b"offer" + hello + offer[:-4691]
        ed25519.Ed25519PublicKey.from_public_bytes(ed).verify(signatures[0], signed)
        mldsa.MLDSA87PublicKey.from_public_bytes(ml).verify(signatures[1], signed)
        transcript, shared = hashlib.sha384(hello + offer).digest(), key.decapsulate(sealed)
        up, down = (
            AESGCM(HKDF(hashes.SHA384(), 32, transcript, label + purpose).derive(shared))
            for purpose in (b"request", b"reply")
        )
        nonce = bytes(12)
        header = b"AGCH\1\3" + struct.pack(">I8sQ", 124 + len(PLAIN), b"call", int(time.time()))
        header += nonce + challenge
        proved = label + b"proof" + transcript + header + PLAIN
        proof = hmac.digest(bytes.fromhex(file["secret"]), proved, "sha384")
        link.sendall(header + up.encrypt(nonce, proof + PLAIN, header))
        reply = stream.read()
    assert json.loads(down.decrypt(reply[10:22], reply[22:], reply[:22])) == {"result": "hi"}


def test_a_recorded_exchange_cannot_be_replayed(host):
    file = host.pair()
    with relay(file) as seen:
        Client(file).call("echo", {"text": "once"})
    with socket.create_connection(("127.0.0.1", host.server.address), 30) as link:
        link.sendall(seen[0] + seen[2])
        until(host.refusals)
    assert (host.ran, host.refusals()) == (["once"], ["unsealed"])


def test_a_request_sent_twice_on_one_connection_runs_once(host):
    line = Wire(host.pair())
    assert line.send(line.request() * 2) == "hi"
    host.stop()
    assert host.ran == ["hi"]


def test_a_challenge_is_spent_by_its_first_use():
    identity = wire.Identity()
    greeting = wire.Greeting("00" * 16, identity.pins)
    _, offer, server = identity.answer(greeting.hello)
    request = server.open_request(greeting.accept(offer).seal_request(b"secret", "call", b"{}"))
    server.verify(request, b"secret")
    with fails("replayed"):
        server.verify(request, b"secret")


def test_another_connections_challenge_is_refused(host):
    file = host.pair()
    first, second = Wire(file), Wire(file)
    second.exchange._challenge = first.exchange._challenge
    assert second.send(second.request()) == "replayed"
    assert host.ran == []
    assert first.send(first.request()) == "hi"


@pytest.mark.parametrize(
    "at",
    [10, 25, 30, 50, 80, 125, -1],
    ids=["route", "time", "nonce", "challenge", "proof", "body", "tag"],
)
def test_an_altered_request_runs_nothing(host, at):
    line = Wire(host.pair())
    assert line.send(flipped(line.request(), at)) == "unsealed"
    assert (host.ran, host.refusals()) == ([], ["unsealed"])


@pytest.mark.parametrize("at", [10, 25, 30, 70 + 12], ids=["route", "time", "nonce", "body"])
def test_the_proof_covers_each_part_even_for_one_who_holds_the_keys(host, at):
    line = Wire(host.pair())
    opened = line.exchange.open_request(line.request())
    changed = flipped(opened.header + opened.body, at)
    header, body = changed[:70], changed[70:]
    cipher = AESGCM(line.exchange._derive(b"request"))
    forged = header + cipher.encrypt(header[26:38], opened.proof + body, header)
    assert line.send(forged) == "bad_proof"
    assert host.ran == []


def test_a_rerouted_request_runs_nothing(host):
    file = host.pair()
    line = Wire(host.operator_file)
    assert (
        line.send(line.request("list", b'{"name":"helper"}').replace(b"list\0\0", b"revoke"))
        == "unsealed"
    )
    mine, theirs = Wire(file), Wire(host.pair("other"))
    assert theirs.send(mine.request()) == "unsealed"
    assert host.ran == []
    assert mine.send(mine.request()) == "hi"


def test_a_pairing_id_is_worthless_without_its_own_secret(host):
    line = Wire(host.pair())
    line.secret = connection.load(host.pair("other"))[1]
    assert line.send(line.request()) == "bad_proof"
    assert host.ran == []
    assert host.found(rule="channel.bad_proof", agent="helper")


@pytest.mark.parametrize("offset", [-300, 300])
def test_a_stale_request_runs_nothing(host, monkeypatch, offset):
    line = Wire(host.pair())
    with monkeypatch.context() as patch:
        patch.setattr(wire, "time", SimpleNamespace(time=lambda: time.time() + offset))
        request = line.request()
    assert line.send(request) == "stale"
    assert (host.ran, host.refusals()) == ([], ["stale"])


def test_an_unused_challenge_expires(host, monkeypatch):
    file = host.pair()
    monkeypatch.setattr(wire, "FRESH_SECONDS", 1)
    assert Wire(file).send(b"") == "stale"


def test_an_oversized_request_is_refused_from_its_header_alone(host):
    line = Wire(host.pair())
    assert line.send(wire.frame_header(Kind.REQUEST, 124 + wire.MAX_BODY + 1)) == "oversized"
    with fails("oversized"):
        host.client().call("echo", {"text": "x" * wire.MAX_BODY})
    assert (host.ran, host.refusals()) == ([], ["oversized"])


def test_a_request_of_exactly_the_limit_is_taken(host):
    line = Wire(host.pair())
    assert line.send(line.request(body=PLAIN.ljust(wire.MAX_BODY))) == "hi"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (PLAIN, "plaintext"),
        (b"POST /call HTTP/1.1\r\n\r\n" + PLAIN, "plaintext"),
        (wire.frame_header(Kind.REQUEST, len(PLAIN)) + PLAIN, "malformed"),
        (wire.frame_header(Kind.HELLO, 5), "malformed"),
        (wire.frame_header(Kind.HELLO, 1584) + b"\xff" * 1584, "malformed"),
        (wire.frame_header(Kind.HELLO, 2**32 - 1), "oversized"),
        (b"AGCH\2\1\0\0\0\0", "version"),
    ],
    ids=["json", "http", "no-handshake", "short", "bad-key", "huge", "version"],
)
def test_a_bad_opening_runs_nothing(host, message, code):
    assert unpaired(host, message) == wire.REFUSAL
    assert (host.ran, host.refusals()) == ([], [code])


def test_a_plaintext_request_after_the_handshake_runs_nothing(host):
    file = host.pair()
    assert Wire(file).send(PLAIN) == "plaintext"
    line = Wire(file)
    opened = line.exchange.open_request(line.request())
    assert line.send(opened.header + opened.proof + opened.body + bytes(16)) == "unsealed"
    assert host.ran == []


@pytest.mark.parametrize(
    "forge",
    [
        lambda reply: b'{"result": "forged"}',
        lambda reply: wire.frame_header(Kind.REPLY, 60) + bytes(12) + b'{"result":1}'.ljust(48),
        lambda reply: wire.REFUSAL,
        lambda reply: flipped(reply, 25),
        lambda reply: reply[:-1],
        lambda reply: wire.frame_header(Kind.REPLY, 2**32 - 1),
    ],
    ids=["plain", "framed", "refusal", "altered", "cut", "huge"],
)
def test_only_a_sealed_reply_is_believed(host, forge):
    file = host.pair()
    with relay(file, only(Kind.REPLY, forge)), fails("unconfirmed", "may or may not"):
        Client(file).call("echo", {"text": "hi"})


def test_an_earlier_reply_is_not_believed(host):
    file = host.pair()
    with relay(file) as seen:
        Client(file).call("echo", {"text": "first"})
    with relay(file, only(Kind.REPLY, lambda _: seen[3])), fails("unconfirmed"):
        Client(file).call("echo", {"text": "second"})


@pytest.mark.parametrize("pin", ["ed25519", "ml_dsa_87"])
def test_each_identity_is_pinned(host, pin):
    file = host.pair()
    settings = json.loads(file.read_text())
    settings["pins"][pin] = getattr(wire.Identity().pins, pin)
    file.write_text(json.dumps(settings))
    with relay(file) as seen, fails("wrong_server"):
        Client(file).call("echo", {"text": "hi"})
    assert (len(seen), host.ran, until(host.refusals)) == (2, [], ["abandoned"])


@pytest.mark.parametrize(
    ("kind", "at"),
    [
        (Kind.HELLO, 10),
        (Kind.OFFER, 3000),
        (Kind.OFFER, 4210),
        (Kind.OFFER, 4240),
        (Kind.OFFER, -99),
    ],
    ids=["pairing", "ciphertext", "challenge", "ed25519", "ml-dsa"],
)
def test_both_signatures_cover_the_handshake(host, kind, at):
    file = host.pair()
    with relay(file, only(kind, lambda m: flipped(m, at))) as seen, fails("wrong_server"):
        Client(file).call("echo", {"text": "hi"})
    assert (len(seen), host.ran) == (2, [])


def test_no_secret_or_argument_is_on_the_wire_and_no_secret_in_a_log(host, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    bodies, encode = [], wire.encode
    monkeypatch.setattr(wire, "encode", lambda value: bodies.append(encode(value)) or bodies[-1])
    file = host.folder / "agent.json"
    with relay(host.operator_file) as issuing:
        Operator(host.operator_file).pair(file, agent="helper", scopes=["echo"])
    file.write_text(json.dumps({**json.loads(file.read_text()), "address": host.server.address}))
    with relay(file) as calling:
        assert Client(file).call("echo", {"text": "quarterly figures"}) == "quarterly figures"
    traffic = b"".join(issuing + calling)
    assert len(issuing) == len(calling) == 4
    assert b"quarterly" not in traffic
    assert b"helper" not in traffic
    everything = traffic + b"".join(bodies) + f"{caplog.text}{host.events}".encode()
    for secret in (connection.load(file)[1], connection.load(host.operator_file)[1]):
        for spelling in (
            secret,
            secret.hex().encode(),
            base64.b64encode(secret),
            repr(secret).encode(),
        ):
            assert spelling not in everything


def test_a_flood_of_refusals_is_counted_not_copied(host, monkeypatch):
    monkeypatch.setattr(trace, "REFUSALS_A_MINUTE", 3)
    for _ in range(10):
        unpaired(host, PLAIN)
    assert host.client().call("echo", {"text": "hi"}) == "hi"
    host.stop()
    assert host.refusals() == ["plaintext"] * 3 + ["flood"]
    assert host.found(reason="7 more requests were refused.")
