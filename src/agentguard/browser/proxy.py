"""The second line: the proxy, which also sees the WebSockets that interception does not."""

from __future__ import annotations

from collections.abc import Callable
from ipaddress import ip_address

from agentguard.browser import guards
from agentguard.browser.enforcement import PAGE_CALL, Enforcer
from agentguard.browser.tab import Tab
from agentguard.browser.urls import HostPort, host_port_of
from agentguard.confine.proxy import Proxy, Resolver
from agentguard.core.actions import Fetch
from agentguard.core.decision import Decision, settle
from agentguard.core.errors import Blocked


class TabProxy:
    """The proxy for the tabs of one kind. It cannot tell which of them is connecting."""

    def __init__(
        self,
        enforcer: Enforcer,
        reserved: set[int],
        tabs: Callable[[], list[Tab]],
        connecting: Callable[[], None],
        resolver: Resolver | None,
    ) -> None:
        self._enforcer = enforcer
        self._reserved = reserved
        self._tabs = tabs
        self._connecting = connecting
        self.proxy = Proxy(self._authorize, check_address=self._check_address, resolver=resolver)

    async def _authorize(self, url: str, method: str) -> None:
        tabs, server, fetch = self._tabs(), host_port_of(url), Fetch(url, method)
        if not tabs:
            raise Blocked(settle([guards.OWNERLESS]))
        if tab := next((t for t in tabs if (server, method == "CONNECT") in t.dialled), None):
            self._enforcer.forbid_host(fetch, tab.call)
            return
        call = tabs[-1].call
        if method != "CONNECT":
            # A page's plain request has been through interception, so this is Chromium's own.
            raise Blocked(settle([guards.OWNERLESS]))
        local = guards.LocalServices(self._reserved, any(tab.public for tab in tabs))
        self._enforcer.enforce(fetch, [local], call)
        approved = [server for tab in tabs for server in tab.approved]
        self._enforcer.apply(self._enforcer.of_subresource(url, call, approved), call, fetch)

    def _check_address(self, host: str, address: str, port: int) -> Decision:
        self._connecting()
        decision = self._enforcer.gate.hosts.check_address(host, address, port)
        # By address, since any name can be made to lead here.
        if port in self._reserved and _is_this_machine(address):
            decision = settle([guards.own_port(port)])
        server = HostPort(host, port)
        tabs = [tab for tab in self._tabs() if any(to == server for to, _ in tab.dialled)]
        call = tabs[0].call if tabs else PAGE_CALL
        try:
            self._enforcer.apply(decision, call, Fetch(f"//{host}:{port}", "CONNECT"))
        except Blocked as blocked:
            for tab in tabs:
                tab.unreachable = (server, blocked)
            return decision
        return settle([])


def _is_this_machine(address: str) -> bool:
    try:
        found = ip_address(address)
    except ValueError:
        return True
    found = getattr(found, "ipv4_mapped", None) or found
    return found.is_loopback or found.is_unspecified
