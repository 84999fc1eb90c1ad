"""Judging each request of each tab before it is sent, every redirect hop among them."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from agentguard.browser import guards
from agentguard.browser.enforcement import PAYMENT, Enforcer
from agentguard.browser.forms import LiveForm, details_of
from agentguard.browser.tab import Tab
from agentguard.browser.urls import host_port_of, on_site, takes_payments
from agentguard.core.actions import Fetch, Submit
from agentguard.core.calls import ToolCall
from agentguard.core.errors import Blocked
from agentguard.core.guard import Guard
from agentguard.policy.schema.browser import SiteSettings

_BY_SCRIPT = ("XHR", "Fetch")


class Interceptor:
    """The rules of tabs, as the order in which the guards and the gate are consulted."""

    def __init__(self, enforcer: Enforcer, reserved: set[int]) -> None:
        self._enforcer = enforcer
        self._session = enforcer.session
        self._reserved = reserved

    def site(self, tab: Tab) -> SiteSettings | None:
        if tab.site is None:
            return None
        site = self._enforcer.settings.sites.get(tab.site)
        if site is None or site.kind != tab.kind:
            reason = f"The policy no longer has the {tab.kind} `{tab.site}`. Close this tab."
            self._enforcer.refuse(guards.denial(reason, "tab.boundary"), tab.call)
        return site

    def bounds(self, site: SiteSettings | None, *, public: bool) -> list[Guard]:
        """The guards on where a tab's documents come from."""
        local = guards.LocalServices(self._reserved, public)
        return [guards.SiteBoundary(site), local] if site else [local]

    def screen_form(
        self, tab: Tab, live: LiveForm, call: ToolCall, *, by_script: bool = False
    ) -> None:
        """Refuse a form that no answer could let through. A script may send it elsewhere."""
        site, submit = self.site(tab), Submit(live.form)
        if live.form.payment:
            self._enforcer.forbid_payment("This form takes a payment.", call)
        sign_in = bool(site and site.sign_in)
        rules: list[Guard] = [guards.SensitiveForms(sign_in, live.field_types, by_script)]
        if site is None:
            rules.append(guards.OnlyReads())
        elif not by_script:
            rules.append(guards.SiteBoundary(site))
        self._enforcer.enforce(submit, rules, call)

    async def admit(self, tab: Tab, event: Mapping[str, Any]) -> None:
        """Return if the request may be sent. Otherwise tell the tab why not, and raise."""
        request = event["request"]
        fetch = Fetch(request["url"], request["method"], body=request.get("hasPostData", False))
        server, top = host_port_of(fetch.url), False
        writes = fetch.body or fetch.method not in guards.READING
        try:
            if event["resourceType"] in _BY_SCRIPT and (writes or "?" in fetch.url):
                await tab.frames.catch_up(event["frameId"])
            if not writes:
                recent = (tab.opener or tab).submissions.recent()
                self._screen_scripted(tab, [live for live in recent if live.leaks_in(request)])
            if event["resourceType"] == "Document":
                top = event["frameId"] == tab.target
                await self._document(tab, fetch, event, top)
                tab.public = tab.public or not server.local
            else:
                self._enforcer.enforce(fetch, self.bounds(None, public=tab.public), tab.call)
                self._subresource(tab, fetch)
                if writes:
                    await self._script_write(tab, fetch, event)
        except Blocked as blocked:
            if top or (event["resourceType"] == "Document" and writes):
                (tab.opener or tab).stopped_by(blocked)
            elif server.host and (tab.opener or tab).refusal is not blocked:
                tab.note(f"A request to `{server}` was not sent. {blocked}")
            raise
        tab.dialled.add((server, fetch.url.startswith("https:")))
        if event["resourceType"] in _BY_SCRIPT and tab.ready:
            tab.fetches.add(tab.page, fetch.url)

    async def _document(self, tab: Tab, fetch: Fetch, event: Mapping[str, Any], top: bool) -> None:
        server, call, redirected = host_port_of(fetch.url), tab.call, "redirectedRequestId" in event
        if top:
            # The newer navigation has replaced the one that was being asked about.
            if tab.departure in tab.questions and tab.departure:
                tab.departure.cancel()
            tab.departure = asyncio.current_task()
        allowed = top and not redirected and fetch.method == "GET" and _is_expected(tab, fetch.url)
        live = None if allowed or redirected else self._form(tab, fetch, event["request"])
        if live:
            self.screen_form(tab, live, call)
        self._enforcer.enforce(fetch, self.bounds(self.site(tab), public=tab.public), call)
        if fetch.method != "GET" and tab.site is None:
            self._enforcer.enforce(fetch, [guards.OnlyReads()], call)
        if not top and not live and fetch.method == "GET":
            self._subresource(tab, fetch, frame=True)
            return
        with tab.question():
            self._enforcer.forbid_payment_host(server, call)
            if takes_payments(self._enforcer.settings, server) and server not in tab.paying:
                await self._enforcer.require(PAYMENT, call)
                tab.paying.add(server)
            if live:
                self._enforcer.forbid_host(fetch, call)
                details = live.details(event["request"])
                await self._enforcer.require(Submit(live.form, details=details), call)
            elif allowed or self._answered(tab, fetch):
                tab.expected = None
                self._enforcer.forbid_host(fetch, call)
            else:
                await self._enforcer.require(fetch, call)
        tab.approve(server, leaving=top)

    def _answered(self, tab: Tab, fetch: Fetch) -> bool:
        """Whether the only question is a host that a person has just agreed to, for this call."""
        if not tab.acting or tab.approved.get(host_port_of(fetch.url)) != tab.call.id:
            return False
        findings = self._session.check(fetch, call=tab.call).findings
        return fetch.method == "GET" and [f.rule for f in findings] == ["host.unknown"]

    def _form(self, tab: Tab, fetch: Fetch, request: Mapping[str, Any]) -> LiveForm | None:
        """The form that a navigation sends, if it sends one."""
        certain = fetch.method != "GET"
        for each in tab.family:
            if fetch.url in each.submissions.announced:
                each.submissions.announced.remove(fetch.url)
                certain = True
        # Chromium does not announce a form that goes to another window.
        senders = [each for each in (tab, *tab.family) if certain or each is not tab]
        live = next(filter(None, (each.submissions.take(fetch.url) for each in senders)), None)
        if live and (fetch.method == "GET" or live.form.method != "GET"):
            return live.as_sent(request)
        if certain:
            self._enforcer.refuse(guards.AMBIGUOUS, tab.call, fetch)
        return None

    def _subresource(self, tab: Tab, fetch: Fetch, *, frame: bool = False) -> None:
        enforcer = self._enforcer
        decision = enforcer.of_subresource(fetch.url, tab.call, tab.approved, frame=frame)
        enforcer.apply(decision, tab.call, fetch)
        if enforcer.settings.audit.requests and decision.allowed:
            enforcer.record(decision, "allowed", tab.call, fetch)

    def _screen_scripted(self, tab: Tab, forms: list[LiveForm]) -> None:
        """A script that sends a form's values is refused as the form would be."""
        try:
            for live in forms:
                self.screen_form(tab, live, tab.call, by_script=True)
        except Blocked as blocked:
            (tab.opener or tab).stopped_by(blocked)
            raise

    async def _script_write(self, tab: Tab, fetch: Fetch, event: Mapping[str, Any]) -> None:
        """A POST or the like by `fetch`, a beacon or a ping. It may carry a form all the same."""
        scripted = event["resourceType"] in _BY_SCRIPT
        forms = [live.as_sent(event["request"]) for live in tab.submissions.recent()]
        self._screen_scripted(tab, forms)
        if (site := self.site(tab)) is None:
            self._enforcer.enforce(fetch, [guards.OnlyReads()], tab.call)
            return
        if scripted and on_site(site, fetch.url) and (tab.acting or not tab.driven):
            sent = tab.submissions.take_for_script()
            form = next((live.form for live in sent if not live.form.decision.allowed), None)
            # A sensitive form knows which of the values to withhold.
            source = max(forms, key=lambda live: live.form.sensitive, default=None)
            details = (source.details if source else details_of)(event["request"])
            action: Fetch | Submit = replace(fetch, details=details)
            if form:
                action = Submit(replace(form, action=fetch.url), details=details)
            with tab.question():
                await self._enforcer.require(action, tab.call)
            return
        # Nobody is asked about what a page sends in the background.
        decision = self._session.check(fetch, call=tab.call)
        self._enforcer.apply(decision, tab.call, fetch)
        if decision.allowed:
            self._enforcer.record(decision, "allowed", tab.call, fetch)


def _is_expected(tab: Tab, url: str) -> bool:
    """Chromium escapes a few characters that the gate's normal form leaves as they are."""
    return tab.expected is not None and unquote(tab.expected.partition("#")[0]) == unquote(url)
