"""The second line: the proxy, which also sees the WebSockets that interception does not."""

from __future__ import annotations

from collections.abc import Callable
from ipaddress import ip_address

from agentguard.browser import guards
from agentguard.browser.places import Place, place_of
from agentguard.browser.referee import PAGE_CALL, Referee
from agentguard.browser.tab import Tab
from agentguard.confine.proxy import Proxy, Resolver
from agentguard.core.actions import Fetch
from agentguard.core.decision import Decision, settle
from agentguard.core.errors import Blocked


class Tunnels:
    """The proxy for the tabs of one kind. It cannot tell which of them is connecting."""

    def __init__(
        self,
        referee: Referee,
        reserved: set[int],
        tabs: Callable[[], list[Tab]],
        connecting: Callable[[], None],
        resolver: Resolver | None,
    ) -> None:
        self._referee = referee
        self._reserved = reserved
        self._tabs = tabs
        self._connecting = connecting
        self.proxy = Proxy(self._authorize, check_address=self._check_address, resolver=resolver)

    async def _authorize(self, url: str, method: str) -> None:
        tabs, place, fetch = self._tabs(), place_of(url), Fetch(url, method)
        if not tabs:
            raise Blocked(settle([guards.OWNERLESS]))
        if tab := next((t for t in tabs if (place, method == "CONNECT") in t.dialled), None):
            self._referee.forbid_host(fetch, tab.call)
            return
        call = tabs[-1].call
        if method != "CONNECT":
            # A page's plain request has been through interception, so this is Chromium's own.
            raise Blocked(settle([guards.OWNERLESS]))
        local = guards.LocalServices(self._reserved, any(tab.public for tab in tabs))
        self._referee.enforce(fetch, [local], call)
        approved = [place for tab in tabs for place in tab.approved]
        self._referee.uphold(self._referee.of_subresource(url, call, approved), call, fetch)

    def _check_address(self, host: str, address: str, port: int) -> Decision:
        self._connecting()
        decision = self._referee.gate.hosts.check_address(host, address, port)
        # By address, since any name can be made to lead here.
        if port in self._reserved and _is_this_machine(address):
            decision = settle([guards.own_port(port)])
        place = Place(host, port)
        tabs = [tab for tab in self._tabs() if any(to == place for to, _ in tab.dialled)]
        call = tabs[0].call if tabs else PAGE_CALL
        try:
            self._referee.uphold(decision, call, Fetch(f"//{host}:{port}", "CONNECT"))
        except Blocked as blocked:
            for tab in tabs:
                tab.unreachable = (place, blocked)
            return decision
        return settle([])


def _is_this_machine(address: str) -> bool:
    try:
        found = ip_address(address)
    except ValueError:
        return True
    found = getattr(found, "ipv4_mapped", None) or found
    return found.is_loopback or found.is_unspecified
