"""Putting what a browser does before the gate, and before the browser's own guards."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from agentguard.browser.guards import FOR_A_PERSON, denial
from agentguard.browser.urls import HostPort, host_port_of, takes_payments
from agentguard.core.actions import Action, Fetch, Use
from agentguard.core.calls import ToolCall
from agentguard.core.decision import Decision, Finding, Verdict, settle
from agentguard.core.errors import Blocked
from agentguard.core.guard import Guard, judge
from agentguard.gate import Session
from agentguard.gate.api import state_of
from agentguard.policy.schema.browser import BrowserSettings

PAGE_CALL = ToolCall("browser_page", {}, "page")
"""Stands for the call when a page acts, and no tool has touched its tab."""
PAYMENT = Use("payment")

# Consent that a page was given as a whole, and that its images and scripts need not ask for again.
_FOR_THE_PAGE = {"mode.always_ask", "plan.required", "tool.ask", "category.fetch", "flow"}
# A tab that has shown a public page is kept from this machine by `LocalServices`.
_FOR_THE_PAGE |= {"host.new_port"}


class Enforcer:
    """Each refusal is raised as `Blocked`, and has been audited by then."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.gate = session.gate
        self.scopes: dict[str, tuple[str, bool]] = {}
        """For each tool: its scope, and whether that is on when the policy does not say."""

    @property
    def settings(self) -> BrowserSettings:
        return self.gate.policy.browser

    def in_scope(self, tool: str) -> bool:
        scope, default = self.scopes.get(tool, ("", True))
        return self.settings.scopes.get(scope, default)

    def recheck(self, call: ToolCall) -> None:
        """Before a call, and after each wait in it: has its time or its scope run out?"""
        try:
            self.session.raise_if_stopped()
        except Blocked as blocked:
            self.apply(blocked.decision, call)
        if not self.in_scope(call.tool):
            scope = self.scopes[call.tool][0]
            reason = f"The scope `{scope}` is off. Only the operator can turn it on."
            self.refuse(denial(reason, "browser.scope"), call)

    async def require(self, action: Action, call: ToolCall) -> None:
        """Decide, ask a person if need be, and audit."""
        await self.session.arequire(action, call=call)
        self.recheck(call)

    def enforce(self, action: Action, guards: Iterable[Guard], call: ToolCall) -> None:
        if guards := tuple(guards):
            self.apply(judge([action], guards), call, action)

    def refuse(self, finding: Finding, call: ToolCall, action: Action | None = None) -> None:
        """Raises, unless the policy only observes."""
        self.apply(settle([finding]), call, action)

    def apply(self, decision: Decision, call: ToolCall, action: Action | None = None) -> None:
        if decision.allowed:
            return
        # What guards the panel and the stop switch holds in observe mode too.
        firm = decision.rule in ("browser.own_port", "stopped")
        if self.gate.policy.observe and not firm:
            self.record(decision, "observed", call, action)
            return
        self.record(decision, "blocked", call, action)
        raise Blocked(decision)

    def forbid_payment(self, because: str, call: ToolCall) -> None:
        """Refuse if the policy denies payments outright, and leave asking for later."""
        decision = self.session.check(PAYMENT, call=call)
        if decision.rule == "category.payment":
            decision = replace(decision, reason=f"{because} {decision.reason} {FOR_A_PERSON}")
        if decision.verdict is Verdict.DENY:
            self.apply(decision, call, PAYMENT)

    def forbid_payment_host(self, server: HostPort, call: ToolCall) -> None:
        if takes_payments(self.settings, server):
            self.forbid_payment(f"`{server}` is a bank, or takes payments.", call)

    def forbid_host(self, fetch: Fetch, call: ToolCall) -> None:
        """For a request that has its consent: refuse it only if its host is out of bounds."""
        self.apply(self.of_subresource(fetch.url, call, [host_port_of(fetch.url)]), call, fetch)

    def of_subresource(
        self, url: str, call: ToolCall, approved: Iterable[HostPort] = (), *, frame: bool = False
    ) -> Decision:
        """Decide what a page loads by itself. Nobody is asked: a page loads far too much."""
        decision, server = self.session.check(Fetch(url), call=call), host_port_of(url)
        findings = [f for f in decision.findings if f.rule not in _FOR_THE_PAGE]
        if any(f.rule == "plan.required" for f in decision.findings):
            findings += self.gate.hosts.check(url).findings
        if server in approved:
            findings = [f for f in findings if f.verdict is Verdict.DENY]
        elif self.settings.unknown_subresources == "load" and not frame:
            findings = [f for f in findings if not (f.waivable and f.rule == "host.unknown")]
        if server not in approved and takes_payments(self.settings, server):
            findings[:0] = self.session.check(PAYMENT, call=call).findings
        if findings:
            return settle(replace(finding, verdict=Verdict.DENY) for finding in findings)
        return decision if decision.allowed else settle([])

    def record(
        self, decision: Decision, outcome: str, call: ToolCall, action: Action | None
    ) -> None:
        arguments = call.arguments if action is None else None
        state_of(self.session).record_own_decision(
            decision, call.tool, call.id, outcome=outcome, arguments=arguments, action=action
        )
