"""The browser's own guards. Like all guards they only object; the gate has the other say."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agentguard.browser.urls import extent, host_port_of, on_site
from agentguard.core.actions import Action, Fetch, Submit
from agentguard.core.calls import Context
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.guards.forms import Form
from agentguard.policy.schema.browser import SiteSettings

TabKind: TypeAlias = Literal["navigation", "site", "developer"]

READING = ("GET", "HEAD", "OPTIONS")
FOR_A_PERSON = "Ask the person to do this step."
_SIGN_IN = "The person can sign a site tab in with `agentguard workbench --sign-in SITE`."
_USE_A_SITE = (
    "To send more, give browser_open_tab a `site` from browser_list_sessions. "
    "If there is none for this host, ask the person to add one."
)


def denial(reason: str, rule: str) -> Finding:
    return Finding(Verdict.DENY, reason, rule)


@dataclass(frozen=True)
class SiteBoundary:
    """Keeps the documents of a site or developer tab, and its forms, on its one site."""

    site: SiteSettings

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if not isinstance(action, Fetch | Submit):
            return None
        url = action.url if isinstance(action, Fetch) else action.form.action
        if on_site(self.site, url):
            return None
        reason = (
            f"This {self.site.kind} tab stays on `{extent(self.site)}`, and {quoted(url, 80)} "
            "is not on it. Use a navigation tab for other sites."
        )
        return denial(reason, "tab.boundary")


@dataclass(frozen=True)
class LocalServices:
    """Keeps pages from the ports of agentguard itself, and public pages from all that is local."""

    reserved: set[int] = field(default_factory=set)
    public: bool = False

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if not isinstance(action, Fetch) or not (server := host_port_of(action.url)).local:
            return None
        if server.port in self.reserved:
            return own_port(server.port)
        if not self.public:
            return None
        reason = (
            f"This tab has shown a public site, so it cannot reach `{server}`, which is local. "
            "To go there yourself, open a new tab."
        )
        return denial(reason, "tab.local")


def own_port(port: int) -> Finding:
    return denial(f"Port {port} is agentguard's own. No tab may reach it.", "browser.own_port")


class OnlyReads:
    """A navigation tab sends nothing but safe GET searches."""

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if isinstance(action, Submit) and not action.form.decision.allowed:
            reason = f"{action.form.decision.reason} A navigation tab sends only safe searches."
            return denial(f"{reason} {_USE_A_SITE}", "tab.form")
        if isinstance(action, Fetch) and (action.body or action.method not in READING):
            reason = f"A navigation tab only reads, so the page's {action.method} was not sent."
            return denial(f"{reason} {_USE_A_SITE}", "tab.write")
        return None


@dataclass(frozen=True)
class SensitiveForms:
    """Stops forms that carry credentials or files, and those that cannot be made out.

    Card and bank fields are left to the `payment` category.
    """

    sign_in: bool = False
    field_types: frozenset[str] = frozenset()
    by_script: bool = False
    """The form's own method and destination may not be the ones that get used."""

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if not isinstance(action, Submit) or not isinstance(form := action.form, Form):
            return None
        rules = {finding.rule for finding in form.decision.findings}
        if "form.unreadable" in rules or ("form.destination" in rules and not self.by_script):
            return denial(f"{form.decision.reason} {FOR_A_PERSON}", "form.ambiguous")
        only_pays = form.payment and self.field_types.isdisjoint(("password", "file"))
        signs_in = (
            self.sign_in and form.kind == "login" and (self.by_script or form.method == "POST")
        )
        if not form.sensitive or only_pays or (signs_in and "file" not in self.field_types):
            return None
        reason = "This form takes a password, a file or a like secret, so it cannot be sent."
        advice = _SIGN_IN if form.kind == "login" else FOR_A_PERSON
        return denial(f"{reason} {advice}", "form.sensitive")


AMBIGUOUS = denial(
    "A form was sent that could not be read at that moment, or that changed as it was sent. "
    f"Read the page again and retry. If it is still refused: {FOR_A_PERSON}",
    "form.ambiguous",
)
DOWNLOAD = denial("Downloads are blocked. Ask the person for the file.", "browser.download")
UPLOAD = denial(f"Files cannot be uploaded. {FOR_A_PERSON}", "browser.upload")
SENSITIVE_FIELD = denial(
    "This field takes a password or a like secret, so it cannot be filled. "
    f"{FOR_A_PERSON} {_SIGN_IN}",
    "browser.sensitive_field",
)
PLAIN_PASSWORD = denial(
    "A password is given as {{secret:NAME}}, never written out.", "browser.sensitive_field"
)
POPUP = denial("Popups are blocked. Navigate to its address if you need it.", "browser.popup")
OWNERLESS = denial(
    "The request came from a service worker, a shared worker or a window that is no guarded tab.",
    "tab.unknown",
)


def tab_limit(most: int) -> Finding:
    return denial(f"The limit of {most} open tabs is reached. Close one first.", "tab.limit")
