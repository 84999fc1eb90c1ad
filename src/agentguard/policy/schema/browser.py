"""The policy's `[browser]` table."""

from __future__ import annotations

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, field_validator, model_validator

from agentguard.core.text import quoted
from agentguard.guards.domains import DomainMatcher
from agentguard.guards.domains.hostlist import HostList
from agentguard.guards.domains.suffixes import site_of
from agentguard.policy.schema.section import Keyword, Listed, Section

_BANKS = "bankofamerica.com barclays.co.uk chase.com citi.com hsbc.com revolut.com wellsfargo.com"
_WALLETS = "alipay.com cash.app pay.amazon.com pay.google.com paypal.com venmo.com wise.com"
_OTHERS = "adyen.com binance.com checkout.stripe.com coinbase.com js.stripe.com klarna.com"
PAYMENT_HOSTS = (*_BANKS.split(), *_WALLETS.split(), *_OTHERS.split())


def _hosts(entries: tuple[str, ...]) -> tuple[str, ...]:
    HostList(entries, allowing=False)
    return entries


def _with_scheme(url: str) -> str:
    if not url.strip().lower().startswith(("http://", "https://")):
        raise ValueError(f"{quoted(url)} should start with https:// or http://")
    return url.strip()


def _web_address(url: str) -> str:
    place = DomainMatcher().locate(_with_scheme(url))
    if place.host is None and place.finding:
        raise ValueError(place.finding.reason)
    return place.url


Name: TypeAlias = Annotated[str, Field(pattern=r"^\w[\w.-]{0,63}$")]
Hosts: TypeAlias = Annotated[tuple[str, ...], Listed, AfterValidator(_hosts)]


class SiteSettings(Section):
    """The one site that a site tab or a developer tab stays on."""

    url: Annotated[str, AfterValidator(_web_address)] = Field(description="Where the tab starts.")
    kind: Annotated[Literal["site", "developer"], Keyword] = "site"
    hosts: Hosts = Field((), description="Only these hosts of the site, in place of all of it.")
    sign_in: bool = Field(False, description="Allow its login form, filled from `[secrets]`.")
    private: bool = Field(False, description="Its content counts as private for the flow rule.")

    @model_validator(mode="after")
    def _one_site(self) -> Self:
        if not self.hosts:
            return self
        if self.kind == "developer":
            raise ValueError("a developer tab has the one host of its `url`, so takes no `hosts`")
        place = DomainMatcher().locate(self.url)
        site = site_of(place.host or "")
        for host in self.hosts:
            if site_of(host) != site:
                raise ValueError(f"{quoted(host)} is not a host of `{site}`. Give it its own site.")
        if not HostList(self.hosts, allowing=True).covering(place.host or "", place.port):
            raise ValueError(f"`hosts` leaves out `{place.host}`, where the tab starts")
        return self


class SiteInstructions(Section):
    """The operator's guidance for some pages."""

    url: Annotated[str, AfterValidator(_web_address)] = Field(
        description="Covers its subdomains and all under its path, in which `*` is a wildcard."
    )
    text: str = Field(min_length=1)

    @field_validator("url", mode="before")
    @classmethod
    def _subdomains_are_covered(cls, url: object) -> object:
        return url.replace("://*.", "://", 1) if isinstance(url, str) else url

    @field_validator("text")
    @classmethod
    def _no_secret(cls, text: str) -> str:
        from agentguard.guards.secrets import SecretScanner  # Slow to load.

        if kinds := dict.fromkeys(secret.kind for secret in SecretScanner().find(text)):
            raise ValueError(
                f"holds a secret ({', '.join(kinds)}), and the model would read it. "
                "Put it under [secrets], and write {{secret:NAME}} here."
            )
        return text


class BrowserAudit(Section):
    """What a workbench records."""

    save: bool = Field(False, description="`agentguard workbench` keeps a log in the workspace.")
    file: str = Field("browser-audit.jsonl", description="That log, relative to the workspace.")
    requests: bool = Field(False, description="Also record each subresource that is loaded.")


class BrowserSettings(Section):
    """The guarded browser."""

    name: Name = Field("workbench", description="The agent's name in the audit and in prompts.")
    chromium: str | None = Field(None, description="The program. By default, found on PATH.")
    headless: bool = True
    profile: str | None = Field(
        None,
        min_length=1,
        description="Keeps site tabs signed in: a name, or a folder relative to the workspace.",
    )
    max_tabs: int = Field(8, ge=1, le=100)
    navigation_tabs: bool = Field(True, description="If false, only `sites` can be opened.")
    sites: dict[Name, SiteSettings] = Field({})
    scopes: dict[Name, bool] = Field({}, description="Switches each tool on or off.")
    popups: Annotated[Literal["adopt", "block"], Keyword] = "adopt"
    unknown_subresources: Annotated[Literal["block", "load"], Keyword] = Field(
        "block", description="For images, scripts and styles on hosts that would be asked about."
    )
    payment_hosts: Hosts = Field(PAYMENT_HOSTS, description="In place of the built-in list.")
    more_payment_hosts: Hosts = Field((), description="Beside `payment_hosts`.")
    instructions: tuple[SiteInstructions, ...] = ()
    page_size: int = Field(20_000, ge=200, description="Characters in one page of content.")
    timeout: float = Field(30, gt=0, le=3600, description="Seconds to wait for a page.")
    audit: BrowserAudit = Field(default_factory=BrowserAudit.model_construct)
