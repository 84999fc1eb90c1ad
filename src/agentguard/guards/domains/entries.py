"""One entry of a host list, as people type it."""

from __future__ import annotations

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.domains.addresses import Network, address_of
from agentguard.guards.domains.urls import canonical_host

_RANGE = re.compile(r"([0-9.]+|\[?[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*\]?)/([0-9.]+)")
_PORT = re.compile(r"(\[.*\]|[^:]*):([^:]*)")
_AFTER_HOST = re.compile(r"[/?#\\]")
_SEVERAL = re.compile(r"[\s,;]")


class Entry(NamedTuple):
    """A name with its subdomains, or a range of addresses, on one port or on all."""

    host: str
    port: int | None = None
    network: Network | None = None

    def __str__(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"


def normalize_entry(text: str) -> str:
    """An entry in its one spelling: `HOST`, `HOST:PORT` or a range. Raises `PolicyError`."""
    return str(parse_entry(text))


def parse_entry(text: object) -> Entry:
    if not isinstance(text, str):
        raise PolicyError(f"A host must be text, such as `example.com`, not {quoted(repr(text))}.")
    try:
        return _read(text.removeprefix("\ufeff").strip())
    except ValueError as error:
        raise PolicyError(f"{quoted(text)} cannot be listed as a host: {error}.") from None


def _read(text: str) -> Entry:
    # `str.lower` maps some letters otherwise than IDNA does, so only ASCII is folded here.
    text = text.lower() if text.isascii() else text
    if _SEVERAL.search(text):
        raise ValueError("give each host an entry of its own, with no spaces or commas")
    if found := _RANGE.fullmatch(text):
        return _range(found[1].strip("[]"), found[2])
    spelled, port = _split_port(_authority(text))
    spelled, wildcard = _drop_wildcard(spelled)
    host = canonical_host(spelled)
    if not (address := address_of(host)):
        return Entry(host, port)
    if wildcard:
        raise ValueError("an address has no subdomains; write a range such as `10.0.0.0/8`")
    if not host.startswith("[") and host != spelled.removesuffix("."):
        raise ValueError(f"it is an ambiguous address; write `{host}` if you mean that, or a range")
    return Entry(host if address.version == 6 else str(address), port, ip_network(address))


def _authority(text: str) -> str:
    scheme, mark, rest = text.partition("://")
    if mark and not _AFTER_HOST.search(scheme):
        if scheme.lower() not in ("http", "https", "*"):
            raise ValueError("only http and https are covered; write the host alone")
        text = rest
    text = text.removesuffix("/*").removesuffix("/")
    if path := _AFTER_HOST.search(text):
        host = text[: path.start()]
        advice = f"; write {quoted(host)} if you mean all of it" if host else ""
        raise ValueError(f"it has a path or query, and an entry covers a whole host{advice}")
    if "@" in text:
        raise ValueError("it has a user name; write the host alone")
    return text


def _split_port(text: str) -> tuple[str, int | None]:
    if not (found := _PORT.fullmatch(text)):
        return text, None
    host, port = found.groups()
    if port == "*":
        return host, None
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        raise ValueError("its port must be a number from 1 to 65535")
    return host, int(port)


def _drop_wildcard(text: str) -> tuple[str, bool]:
    if text in ("*", "**", "*.*"):
        raise ValueError("to cover every host, set `unknown` to allow or deny")
    host = text.removeprefix("**.").removeprefix("*.").removeprefix(".")
    if "*" in host:
        raise ValueError(
            "`*` can only stand first, as in `*.example.com`;"
            " for addresses, write a range such as `10.0.0.0/8`"
        )
    if not host:
        raise ValueError("it names no host")
    return host, host != text


def _range(address: str, length: str) -> Entry:
    try:
        network = ip_network(f"{address}/{length}", strict=False)
    except ValueError:
        raise ValueError("it is not a valid range, such as `10.0.0.0/8`") from None
    if network[0] != ip_network(address)[0]:
        raise ValueError(f"write `{network}` for the range, or `{address}` for the one address")
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        network = IPv4Network((mapped, network.prefixlen - 96))
    return Entry(str(network), None, network)
