"""The messages of docs/reference/wire-format.md, as bytes. No I/O.

A connection carries one request: HELLO, OFFER, REQUEST, REPLY. So each key seals one message,
and a challenge cannot outlive the connection that it was made for.
"""

from __future__ import annotations

import json
import secrets
import struct
import time
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import constant_time, hashes, hmac
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA87PrivateKey, MLDSA87PublicKey
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM1024PrivateKey, MLKEM1024PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from agentguard.channel.errors import ChannelError

MAGIC = b"AGCH"
VERSION = 1
LABEL = b"agentguard channel 1 "
MAX_BODY = 8 * 1024 * 1024
FRESH_SECONDS = 30
ID_SIZE, SECRET_SIZE, NONCE_SIZE, TAG_SIZE, PROOF_SIZE = 16, 48, 12, 16, 48

FRAME = struct.Struct(">4sBBI")  # magic, version, kind, length of the rest
_HELLO = struct.Struct("16s1568s")  # pairing id, ML-KEM key
_OFFER = struct.Struct("32s2592s1568s32s")  # both identities, ML-KEM ciphertext, challenge
_SIGNATURES = struct.Struct("64s4627s")
_REQUEST = struct.Struct(">8sQ12s32s")  # route, timestamp, nonce, challenge


class Kind(IntEnum):
    HELLO = 1
    OFFER = 2
    REQUEST = 3
    REPLY = 4
    REFUSAL = 5


# The least that follows the frame header, and how much more may.
_SIZES = {
    Kind.HELLO: (_HELLO.size, 0),
    Kind.OFFER: (_OFFER.size + _SIGNATURES.size, 0),
    Kind.REQUEST: (_REQUEST.size + PROOF_SIZE + TAG_SIZE, MAX_BODY),
    Kind.REPLY: (NONCE_SIZE + TAG_SIZE, MAX_BODY),
}


def frame_header(kind: Kind, length: int) -> bytes:
    return FRAME.pack(MAGIC, VERSION, kind, length)


REFUSAL = frame_header(Kind.REFUSAL, 0)


def remaining(header: bytes, expected: Kind) -> int:
    """How many bytes follow a frame header. Refuses a message before any of them is read."""
    magic, version, kind, length = FRAME.unpack(header)
    if magic != MAGIC:
        raise ChannelError("plaintext", "The message is not in the channel's sealed format.")
    if version != VERSION:
        raise ChannelError("version", f"The peer speaks wire format {version}, not {VERSION}.")
    if kind != expected:
        raise ChannelError("malformed", f"Expected {expected.name}, not message type {kind}.")
    least, more = _SIZES[expected]
    if length > least + more:
        raise too_large(f"The {expected.name.lower()}")
    if length < least:
        raise ChannelError("malformed", f"The {expected.name.lower()} is too short.")
    return int(length)


def too_large(what: str) -> ChannelError:
    return ChannelError("oversized", f"{what} is past the limit of {MAX_BODY >> 20} MiB.")


def encode(value: Any) -> bytes:
    """A body. Raises `TypeError` or `ValueError` for what JSON cannot hold."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def _digest(data: bytes) -> bytes:
    digest = hashes.Hash(hashes.SHA384())
    digest.update(data)
    return digest.finalize()


@dataclass(frozen=True)
class Pins:
    """The SHA-384 of each of the server's public keys, in hex."""

    ed25519: str
    ml_dsa_87: str

    @classmethod
    def of(cls, ed25519: bytes, ml_dsa_87: bytes) -> Pins:
        return cls(_digest(ed25519).hex(), _digest(ml_dsa_87).hex())


@dataclass(frozen=True)
class Request:
    """A request as it was opened. Nothing in it is trusted until `Exchange.verify` passes."""

    route: str
    timestamp: int
    challenge: bytes
    header: bytes
    proof: bytes = field(repr=False)
    body: bytes = field(repr=False)


class Exchange:
    """The keys of one connection, the same at both ends."""

    def __init__(self, shared: bytes, transcript: bytes, challenge: bytes) -> None:
        self._shared = shared
        self._transcript = _digest(transcript)
        self._challenge = challenge
        self._spent = False

    def _derive(self, purpose: bytes, size: int = 32) -> bytes:
        return HKDF(hashes.SHA384(), size, self._transcript, LABEL + purpose).derive(self._shared)

    def _proof(self, secret: bytes, header: bytes, body: bytes) -> bytes:
        mac = hmac.HMAC(secret, hashes.SHA384())
        for part in (LABEL, b"proof", self._transcript, header, body):
            mac.update(part)
        return mac.finalize()

    def _open(self, purpose: bytes, nonce: bytes, message: bytes, split: int) -> bytes:
        try:
            return AESGCM(self._derive(purpose)).decrypt(nonce, message[split:], message[:split])
        except InvalidTag:
            reason = f"The {purpose.decode()} was altered, replayed or not encrypted."
            raise ChannelError("unsealed", reason) from None

    def new_secret(self) -> bytes:
        """The secret of the pairing that this exchange issues: each end derives it, none sends."""
        return self._derive(b"pairing", SECRET_SIZE)

    def seal_request(self, secret: bytes, route: str, body: bytes) -> bytes:
        nonce = secrets.token_bytes(NONCE_SIZE)
        header = frame_header(Kind.REQUEST, _SIZES[Kind.REQUEST][0] + len(body))
        header += _REQUEST.pack(route.encode(), int(time.time()), nonce, self._challenge)
        plain = self._proof(secret, header, body) + body
        return header + AESGCM(self._derive(b"request")).encrypt(nonce, plain, header)

    def open_request(self, message: bytes) -> Request:
        route, timestamp, nonce, challenge = _REQUEST.unpack_from(message, FRAME.size)
        split = FRAME.size + _REQUEST.size
        plain = self._open(b"request", nonce, message, split)
        name = route.rstrip(b"\0").decode("latin-1")
        proof, body = plain[:PROOF_SIZE], plain[PROOF_SIZE:]
        return Request(name, timestamp, challenge, message[:split], proof, body)

    def verify(self, request: Request, secret: bytes) -> None:
        """Spend the challenge, then check who sent the request and when."""
        spent, self._spent = self._spent, True
        if spent or not constant_time.bytes_eq(request.challenge, self._challenge):
            raise ChannelError("replayed", "The request's challenge is spent or another's.")
        proof = self._proof(secret, request.header, request.body)
        if not constant_time.bytes_eq(request.proof, proof):
            raise ChannelError("bad_proof", "The request was not made with the pairing's secret.")
        if abs(time.time() - request.timestamp) > FRESH_SECONDS:
            raise ChannelError("stale", f"The request's time is over {FRESH_SECONDS} seconds off.")

    def seal_reply(self, body: bytes) -> bytes:
        nonce = secrets.token_bytes(NONCE_SIZE)
        header = frame_header(Kind.REPLY, _SIZES[Kind.REPLY][0] + len(body)) + nonce
        return header + AESGCM(self._derive(b"reply")).encrypt(nonce, body, header)

    def open_reply(self, message: bytes) -> bytes:
        split = FRAME.size + NONCE_SIZE
        return self._open(b"reply", message[FRAME.size : split], message, split)


class Identity:
    """The server's side of the handshake. Its keys are never stored, so a restart ends all pins."""

    def __init__(self) -> None:
        self._ed25519 = Ed25519PrivateKey.generate()
        self._ml_dsa = MLDSA87PrivateKey.generate()
        self._public = [k.public_key().public_bytes_raw() for k in (self._ed25519, self._ml_dsa)]
        self.pins = Pins.of(*self._public)

    def answer(self, hello: bytes) -> tuple[str, bytes, Exchange]:
        """The pairing id that a HELLO claims, the OFFER to send, and the keys."""
        pairing, key = _HELLO.unpack_from(hello, FRAME.size)
        try:
            shared, ciphertext = MLKEM1024PublicKey.from_public_bytes(key).encapsulate()
        except ValueError:
            raise ChannelError("malformed", "The hello holds no valid ML-KEM key.") from None
        challenge = secrets.token_bytes(32)
        offer = frame_header(Kind.OFFER, _SIZES[Kind.OFFER][0])
        offer += _OFFER.pack(*self._public, ciphertext, challenge)
        signed = LABEL + b"offer" + hello + offer
        offer += _SIGNATURES.pack(self._ed25519.sign(signed), self._ml_dsa.sign(signed))
        return pairing.hex(), offer, Exchange(shared, hello + offer, challenge)


class Greeting:
    """The client's side of the handshake: send `hello`, then `accept` the offer."""

    def __init__(self, pairing: str, pins: Pins) -> None:
        self._pins = pins
        self._key = MLKEM1024PrivateKey.generate()
        self.hello = frame_header(Kind.HELLO, _HELLO.size)
        self.hello += _HELLO.pack(bytes.fromhex(pairing), self._key.public_key().public_bytes_raw())

    def accept(self, offer: bytes) -> Exchange:
        ed25519, ml_dsa, ciphertext, challenge = _OFFER.unpack_from(offer, FRAME.size)
        if Pins.of(ed25519, ml_dsa) != self._pins:
            raise ChannelError(
                "wrong_server",
                "This is not the server that issued the pairing. After a restart, pair again.",
            )
        split = FRAME.size + _OFFER.size
        signed = LABEL + b"offer" + self.hello + offer[:split]
        by_ed25519, by_ml_dsa = _SIGNATURES.unpack_from(offer, split)
        try:
            Ed25519PublicKey.from_public_bytes(ed25519).verify(by_ed25519, signed)
            MLDSA87PublicKey.from_public_bytes(ml_dsa).verify(by_ml_dsa, signed)
        except InvalidSignature:
            raise ChannelError("wrong_server", "The server's signature is not valid.") from None
        return Exchange(self._key.decapsulate(ciphertext), self.hello + offer, challenge)
