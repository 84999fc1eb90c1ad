"""Where a host leads: to this machine, into a private network, or onto the internet."""

from __future__ import annotations

from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Literal, TypeAlias

Address: TypeAlias = IPv4Address | IPv6Address
Network: TypeAlias = IPv4Network | IPv6Network
Reach: TypeAlias = Literal["loopback", "private", "public"]

# Our own table, since what `is_global` says differs between Python's patch releases.
NOT_PUBLIC = (
    "0.0.0.0/8",  # "this network", which Linux dials as loopback
    "10.0.0.0/8",
    "100.64.0.0/10",  # carrier-grade NAT and mesh VPNs
    "127.0.0.0/8",
    "168.63.129.16/32",  # Azure's host agent
    "169.254.0.0/16",  # link-local, where clouds serve credentials
    "172.16.0.0/12",
    "192.0.0.0/24",  # protocol assignments
    "192.0.2.0/24",  # documentation
    "192.88.99.0/24",  # 6to4 relays
    "192.168.0.0/16",
    "198.18.0.0/15",  # benchmarking
    "198.51.100.0/24",  # documentation
    "203.0.113.0/24",  # documentation
    "224.0.0.0/3",  # multicast, reserved and broadcast
    "::/3",  # this and the next two: all but global unicast
    "4000::/2",
    "8000::/1",
    "2001::/23",  # protocol assignments, with Teredo
    "2001:db8::/32",  # documentation
    "3fff::/20",  # documentation
)
PRIVATE_ZONES = (".internal", ".local", ".localdomain", ".home.arpa")
PRIVATE_NAMES = frozenset(
    {"instance-data", "ip6-localhost", "ip6-loopback", "localhost4", "localhost6"}
    | {"metadata", "metadata.goog"}
)
NAT64 = 0x0064_FF9B << 64  # the upper 96 bits of 64:ff9b::/96
ISATAP = (0x0000_5EFE, 0x0200_5EFE)


def address_of(host: str) -> Address | None:
    """The address that a canonical host spells, or None for a name.

    An IPv4-mapped address comes back as IPv4, since that is what a socket dials.
    """
    if ":" not in host and not host[-1:].isdigit():
        return None
    try:
        address = ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def carried(address: Address) -> IPv4Address | None:
    """The IPv4 address that a gateway or tunnel would pass this one on to."""
    if isinstance(address, IPv4Address):
        return None
    number = int(address)
    if number >> 32 == NAT64 or (number >> 32) & 0xFFFF_FFFF in ISATAP:
        return IPv4Address(number & 0xFFFF_FFFF)
    return address.sixtofour


def reach_of(host: str) -> Reach:
    """How far a canonical host is from this machine, going by its spelling alone."""
    if address := address_of(host):
        return address_reach(address)
    if host == "localhost" or host.endswith(".localhost"):
        return "loopback"
    return "private" if host in PRIVATE_NAMES or host.endswith(PRIVATE_ZONES) else "public"


def address_reach(address: Address) -> Reach:
    if address.is_loopback:
        return "loopback"
    if inner := carried(address):
        if address_reach(inner) != "public":
            return "private"
        if int(address) >> 32 == NAT64:  # how an IPv6-only machine reaches every IPv4 site
            return "public"
    return "private" if any(address in network for network in _not_public()) else "public"


@cache
def _not_public() -> tuple[Network, ...]:
    return tuple(map(ip_network, NOT_PUBLIC))
