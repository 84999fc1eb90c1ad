"""Resolving a name once, and connecting only to an address that has been checked."""

from __future__ import annotations

import asyncio
import inspect
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias, TypeVar

from agentguard.core.decision import Decision
from agentguard.core.errors import Blocked

T = TypeVar("T")
Resolver: TypeAlias = Callable[[str, int], Sequence[str] | Awaitable[Sequence[str]]]
"""A function, sync or async, from a host name and a port to a list of IP addresses.

It raises `OSError` for a name that it does not know.
"""
AddressCheck: TypeAlias = Callable[[str, str, int], Decision]

DIAL_SECONDS = 10


async def dial_checked(
    host: str,
    port: int,
    check: AddressCheck,
    resolver: Resolver | None,
    connect: Callable[[str], Awaitable[T]],
) -> T:
    """What `connect` gives for the first address that passes the check and answers.

    `connect` raises `OSError` to try the next. Raises `Blocked` if every address is refused.
    """
    failure: Exception | None = None
    for address in await _addresses(host, port, resolver or _system_resolver):
        if not (decision := check(host, address, port)).allowed:
            failure = failure or Blocked(decision)
            continue
        try:
            return await connect(address)
        except OSError as error:
            failure = error
    raise failure or ConnectionError("the name has no address")


async def _addresses(host: str, port: int, resolver: Resolver) -> Sequence[str]:
    try:
        return [str(ipaddress.ip_address(host.strip("[]")))]
    except ValueError:
        found = resolver(host, port)
    return await found if inspect.isawaitable(found) else found


async def _system_resolver(host: str, port: int) -> list[str]:
    if f".{host}".endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]
