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


# A count in the pattern itself would take pydantic 20 ms to compile, at each start of a hook.
Name: TypeAlias = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=64)]
Hosts: TypeAlias = Annotated[tuple[str, ...], Listed, AfterValidator(_hosts)]


class SiteSettings(Section):
    """A site that a site tab or a developer tab stays on."""

    url: Annotated[str, AfterValidator(_web_address)] = Field(
        description="The address at which the tab starts."
    )
    kind: Annotated[Literal["site", "developer"], Keyword] = Field(
        default="site",
        description="A `site` tab may go anywhere on the site, and its content is sanitized. A "
        "`developer` tab stays on the exact host and port of `url`, and its content "
        "is neither changed nor redacted.",
    )
    hosts: Hosts = Field(
        (),
        description="The only hosts of the site that the tab may go to. By default, it may go to "
        "all.",
    )
    sign_in: bool = Field(
        False, description="Whether to allow the site's login form, filled in from `[secrets]`."
    )
    private: bool = Field(
        False, description="Whether the site's content counts as private data for the flow rule."
    )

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
    """Guidance that the model is given with certain pages."""

    url: Annotated[str, AfterValidator(_web_address)] = Field(
        description="The pages that it is for. This covers subdomains and everything under the "
        "path, in which `*` is a wildcard."
    )
    text: str = Field(
        min_length=1, description="What the model is told. It must not hold a secret."
    )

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

    save: bool = Field(
        False, description="Whether `agentguard workbench` keeps an audit log in the workspace."
    )
    file: str = Field(
        "browser-audit.jsonl", description="The path of that log, relative to the workspace."
    )
    requests: bool = Field(
        False,
        description="Whether to also record each image, script or other subresource that is "
        "allowed.",
    )


class BrowserSettings(Section):
    """Settings for the guarded browser."""

    name: Name = Field(
        "workbench", description="The agent's name in prompts, in the audit and under `[agents]`."
    )
    chromium: str | None = Field(
        None, description="The path of the Chromium program. By default, it is looked for on PATH."
    )
    headless: bool = Field(default=True, description="Whether the browser hides its window.")
    profile: str | None = Field(
        None,
        min_length=1,
        description="A profile that keeps site tabs signed in. Give a name, which is kept under "
        "your state folder, or a path from the workspace. A place that file tools "
        "could read is refused. By default, the profile is temporary.",
    )
    max_tabs: int = Field(
        8, ge=1, le=100, description="The most tabs that may be open, popups included."
    )
    navigation_tabs: bool = Field(True, description="Whether the agent may browse outside `sites`.")
    sites: dict[Name, SiteSettings] = Field(
        {}, description="The sites that the agent may work on, by a name of your choice."
    )
    scopes: dict[Name, bool] = Field(
        {}, description="Switches each tool on or off. A tool's key is its name without `browser_`."
    )
    popups: Annotated[Literal["adopt", "block"], Keyword] = Field(
        default="adopt",
        description="Whether a popup becomes a tab of the same kind as its opener, or is blocked.",
    )
    unknown_subresources: Annotated[Literal["block", "load"], Keyword] = Field(
        "block",
        description="Whether pages may load images, scripts and styles from hosts that would be "
        "asked about, such as CDNs.",
    )
    payment_hosts: Hosts = Field(
        PAYMENT_HOSTS,
        description="The hosts of banks and payment processors. Setting this replaces the "
        "built-in list.",
    )
    more_payment_hosts: Hosts = Field((), description="Hosts to add to `payment_hosts`.")
    instructions: tuple[SiteInstructions, ...] = Field(
        default=(), description="Guidance that the model is given with certain pages."
    )
    page_size: int = Field(
        20_000, ge=200, description="The most characters in one page of content."
    )
    timeout: float = Field(
        30,
        gt=0,
        le=3600,
        description="The seconds to wait for a page, not counting the time that a person takes to "
        "answer.",
    )
    audit: BrowserAudit = Field(default_factory=BrowserAudit.model_construct)
