"""A list of hosts whose look-up time does not grow with its length."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.domains.addresses import Address, address_of, carried, reach_of
from agentguard.guards.domains.entries import Entry, parse_entry
from agentguard.guards.domains.suffixes import is_public_suffix
from agentguard.guards.domains.urls import canonical_host

Ports: TypeAlias = dict[int | None, str]
"""The entries for one name or range, by port. None stands for every port."""

_THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


class HostList:
    """Names with their subdomains, addresses and ranges.

    A list that is `allowing` refuses public suffixes, and stops at one under an entry.
    One that is not errs towards matching: it
    sees through tunnel addresses, and when the port is not known, an entry for any port counts.
    """

    def __init__(self, entries: Iterable[str], *, allowing: bool) -> None:
        self._allowing = allowing
        self._names: dict[str, Ports] = {}
        # By IP version, then by the number of host bits, then by the remaining bits.
        self._ranges: dict[int, dict[int, dict[int, Ports]]] = {}
        if isinstance(entries, str):
            entries = [entries]
        elif not isinstance(entries, Iterable):
            raise PolicyError(f"Hosts must come as a list, not {quoted(repr(entries))}.")
        for text in entries:
            entry = parse_entry(text)
            if allowing and entry.network is None and is_public_suffix(entry.host):
                raise PolicyError(
                    f"{quoted(text)} is a public suffix: allowing it would allow everyone's sites"
                    f" under it. List the ones you mean, such as `name.{entry.host}`."
                )
            self._ports_of(entry)[entry.port] = str(entry)

    def __bool__(self) -> bool:
        return bool(self._names or self._ranges)

    def match(self, host: str, port: int | None = None) -> str | None:
        """The entry that covers a host, however that is spelled, or None."""
        if not self:
            return None
        try:
            return self.covering(canonical_host(host), port)
        except ValueError:
            return None

    def covering(self, host: str, port: int | None) -> str | None:
        """`match`, for a host that is canonical already."""
        if self._ranges and (address := address_of(host)):
            return self.covering_address(address, port)
        names, name = self._names, host
        while names and name:
            if name in names and (entry := self._on_port(names[name], port)):
                return None if self._allowing and _is_tenant(host, name) else entry
            name = name.partition(".")[2]
        return None

    def catching(self, host: str, port: int | None) -> str | None:
        """`covering`, for a list that denies: one name of this machine stands for them all."""
        if (entry := self.covering(host, port)) or not self or reach_of(host) != "loopback":
            return entry
        return next(filter(None, (self.covering(name, port) for name in _THIS_MACHINE)), None)

    def covering_address(self, address: Address, port: int | None) -> str | None:
        for host_bits, networks in self._ranges.get(address.version, {}).items():
            ports = networks.get(int(address) >> host_bits)
            if ports and (entry := self._on_port(ports, port)):
                return entry
        if not self._allowing and (inner := carried(address)):
            return self.covering_address(inner, port)
        return None

    def _on_port(self, ports: Ports, port: int | None) -> str | None:
        if port is None and not self._allowing:
            return next(iter(ports.values()))
        return ports.get(None) or ports.get(port)

    def _ports_of(self, entry: Entry) -> Ports:
        if (network := entry.network) is None:
            return self._names.setdefault(entry.host, {})
        host_bits = network.max_prefixlen - network.prefixlen
        networks = self._ranges.setdefault(network.version, {}).setdefault(host_bits, {})
        return networks.setdefault(int(network.network_address) >> host_bits, {})


def _is_tenant(host: str, entry: str) -> bool:
    """Whether a public suffix lies between them, as with a bucket under `amazonaws.com`."""
    name = host.partition(".")[2]
    while len(name) > len(entry):
        if is_public_suffix(name):
            return True
        name = name.partition(".")[2]
    return False
