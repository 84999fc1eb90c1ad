"""URLs as the boundaries see them."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from agentguard.guards.domains import DomainMatcher
from agentguard.guards.domains.addresses import reach_of
from agentguard.guards.domains.hostlist import HostList
from agentguard.guards.domains.suffixes import site_of
from agentguard.policy.schema.browser import BrowserSettings, SiteInstructions, SiteSettings

_URLS = DomainMatcher()  # Only reads URLs here.
_USUAL_PORTS = (80, 443)


class HostPort(NamedTuple):
    """A canonical host and its port. The host is empty for what is not a web address."""

    host: str
    port: int

    @property
    def local(self) -> bool:
        """On this machine or a private network."""
        return bool(self.host) and reach_of(self.host) != "public"

    def __str__(self) -> str:
        return self.host if self.port in _USUAL_PORTS else f"{self.host}:{self.port}"


@lru_cache(maxsize=256)
def host_port_of(url: str) -> HostPort:
    found = _URLS.locate(url)
    return HostPort(found.host or "", found.port or 0)


def on_site(site: SiteSettings, url: str) -> bool:
    home, server = host_port_of(site.url), host_port_of(url)
    if site.kind == "developer":
        return server == home
    if site.url.startswith("https:") and not url.startswith("https:"):
        return False
    if server.port != home.port and not {server.port, home.port} <= set(_USUAL_PORTS):
        return False
    if site.hosts:
        return bool(_listed(site.hosts).covering(*server))
    return server.host == home.host or site_of(server.host) == site_of(home.host)


def extent(site: SiteSettings) -> str:
    """How far a site reaches, in words."""
    home = host_port_of(site.url)
    if site.kind == "developer":
        return str(home)
    return ", ".join(site.hosts) or str(HostPort(site_of(home.host), home.port))


def takes_payments(settings: BrowserSettings, server: HostPort) -> bool:
    return bool(_listed(settings.payment_hosts + settings.more_payment_hosts).covering(*server))


def instructions_for(entries: Iterable[SiteInstructions], url: str) -> list[str]:
    """Host and path are matched apart, so that no URL can spell another's host in its path."""
    server, path = host_port_of(url), urlsplit(url).path
    found = []
    for entry in entries:
        home, under = (
            host_port_of(entry.url),
            urlsplit(entry.url).path.rstrip("/").replace("[", "[[]"),
        )
        hosted = f".{server.host}".endswith(f".{home.host}")
        same_port = home.port in (*_USUAL_PORTS, server.port)
        if hosted and same_port and (fnmatchcase(path, under) or fnmatchcase(path, f"{under}/*")):
            found.append(entry.text)
    return found


@lru_cache(maxsize=64)
def _listed(entries: tuple[str, ...]) -> HostList:
    return HostList(entries, allowing=False)
