"""The log's line format: an event's own keys, then a trailer that chains it to the line before.

    {...,"chain":"1:sha256","seq":7,"prev":"<64 hex digits>","hash":"<64 hex digits>"}

`chain` is the format version and the algorithm. `hash` covers the line's bytes up to `,"hash"`,
so nothing has to be made canonical, and each record can be checked without its neighbours.
"""

from __future__ import annotations

import hmac
import json
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

FORMAT_VERSION = 1
MAX_RECORD = 64 << 20
NO_HASH = b"0" * 64
TRAILER_ROOM = 256

_HASH_PART = len(b',"hash":""}') + 64
_TRAILER = re.compile(
    rb',"chain":"([\w:-]{1,48})","seq":([1-9]\d{0,17}),'
    rb'"prev":"([0-9a-f]{64})","hash":"([0-9a-f]{64})"\}\s*\Z'
)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class LogError(OSError):
    """A log, or a cursor into one, cannot be used as it is."""


class Link(NamedTuple):
    """A record's place in the chain."""

    label: bytes
    seq: int
    prev: bytes
    hash: bytes


def to_json(data: Mapping[str, object]) -> str:
    """One line of strict JSON, in ASCII, so that no reader finds a line break inside it."""
    try:
        return _encode(data)
    except ValueError:  # JSON has no NaN or Infinity, so they become strings.
        return _encode(json.loads(json.dumps(data), parse_constant=str))


def link_of(line: bytes) -> Link | None:
    """What the end of a line says about its place, unchecked. None if it is no record."""
    match = _TRAILER.match(line, max(0, line.rfind(b',"chain":"')))
    return match and Link(match[1], int(match[2]), match[3], match[4])


class Chain:
    """Seals and checks records, with HMAC-SHA-256 if there is a key and SHA-256 if not."""

    def __init__(self, key: bytes | str | None = None) -> None:
        self.keyed = key is not None
        self._mac = None
        algorithm = "sha256"
        if key is not None:
            # A key is the same key after an editor or `echo` has saved it.
            key = key.encode(errors="surrogateescape") if isinstance(key, str) else key
            if not (key := key.removeprefix(b"\xef\xbb\xbf").strip()):
                raise ValueError("the audit key is empty")
            self._mac = hmac.new(key, digestmod=sha256)
            # The key's id tells a wrong key from an edited record.
            algorithm = f"hmac-sha256:{self._digest(b'key id')[:8].decode()}"
        self.label = f"{FORMAT_VERSION}:{algorithm}".encode()

    def _digest(self, data: bytes) -> bytes:
        if self._mac is None:
            return sha256(data).hexdigest().encode()
        mac = self._mac.copy()
        mac.update(data)
        return mac.hexdigest().encode()

    def seal(self, event: bytes, seq: int, prev: bytes) -> tuple[bytes, bytes]:
        """The line for an event's JSON, and that line's hash."""
        body = b'%b,"chain":"%b","seq":%d,"prev":"%b"' % (event[:-1], self.label, seq, prev)
        digest = self._digest(body)
        return b'%b,"hash":"%b"}\n' % (body, digest), digest

    def holds(self, line: bytes, link: Link) -> bool:
        """Whether the line is as it was when this chain sealed it."""
        return hmac.compare_digest(self._digest(line.rstrip()[:-_HASH_PART]), link.hash)

    def mismatch(self, label: bytes) -> str:
        """Why a record with another label is not this chain's, to follow its subject."""
        version, _, algorithm = label.decode().partition(":")
        if version != str(FORMAT_VERSION):
            return f"has format version {version}, and this agentguard knows {FORMAT_VERSION}"
        if self._mac is None:
            return "is chained with a key, and none was given"
        return f"is chained {'without a key' if algorithm == 'sha256' else 'with another key'}"
